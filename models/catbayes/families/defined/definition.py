"""The parts of a defined model, and the names that its functions see."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from catbayes.families.base import CHANGING_LAPSE, Family, Option
from catbayes.families.parameters import LAPSE, Parameter

if TYPE_CHECKING:
    from catbayes.families.design import Design

type Dimension = str | int | Callable[[Any], int]
type Step = Callable[..., None]

STEPS = {
    "start": ("p", "state", "run"),
    "choose": ("p", "state", "trial", "evidence"),
    "observe": ("p", "state", "trial", "response"),
    "learn": ("p", "state", "trial", "taught"),
}
SIZES = {"category": "n_categories", "feature": "n_features", "item": "n_items", "trial": "n_trials"}
TRIAL_FIELDS = ("x", "item", "clock", "position", "run")


@dataclass(frozen=True, eq=False, repr=False)
class Definition(Family):
    name: str
    description: str
    parameters: Mapping[str, Parameter]
    state: Mapping[str, tuple[Dimension, ...]]
    steps: Mapping[str, Step]
    options: Mapping[str, Option] = field(default_factory=dict)
    covariates: tuple[str, ...] = ()
    sources: Mapping[str, str] = field(default_factory=dict)
    check: Callable[["Design"], str | None] | None = None
    shown: tuple[str, ...] = ()
    interpreted: bool = False
    digest: str = ""  # only of a snapshot
    source: str = ""

    def __post_init__(self) -> None:
        facts = {
            "learns_by_parameters": bool(self.state),
            "depends_on_responses": "observe" in self.steps,
            "offers": (CHANGING_LAPSE,) * (LAPSE.name in self.parameters),
            "cost": 1.0 + 4 * bool(self.state),
        }
        vars(self).update(facts)
