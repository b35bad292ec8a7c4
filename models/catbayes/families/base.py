"""What a model declares. This, and the `Likelihood` that it makes, are all that the rest of catbayes sees of it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self

from catbayes.compiled.links import LINKS
from catbayes.families.parameters import Parameter
from catbayes.support.options import Kind
from catbayes.support.wording import in_words

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from catbayes.compiled.likelihood import Grouping, Likelihood
    from catbayes.compiled.parameter_map import Layout
    from catbayes.families.design import Design


class Option(NamedTuple):
    """A choice of equations or conventions, which no fit estimates."""

    kind: Kind
    default: Any
    help: str | None = None
    metavar: str | None = None
    words: Mapping[str, str] = {}  # each value, as a methods section would put it


class Variant(Protocol):
    """A model with its options, as the user asked for it."""

    @property
    def family(self) -> "Family": ...
    @property
    def options(self) -> Mapping[str, Any]: ...
    @property
    def free(self) -> tuple[str, ...]: ...
    @property
    def set(self) -> Mapping[str, Any]: ...


@dataclass(frozen=True)
class Offer:
    """Something that `analyse` lends to every model that can take it, so that none wins by what another lacks."""

    name: str  # the end of the variant's name
    words: str
    frees: str | None = None  # an optional parameter
    sets: Mapping[str, Any] = field(default_factory=dict)  # options, whose default must be None
    changes: str | None = None  # a parameter that is to change with practice
    applies: Callable[[Variant], bool] = lambda variant: True
    suits: Callable[["pd.DataFrame"], bool] = lambda trials: True


CHANGING_LAPSE = Offer("lapse", "a lapse that changes with practice", changes="lapse")


@dataclass(frozen=True)
class Assignment:
    """Which trials have which values: what a family needs, besides the design, to make its likelihood."""

    grouping: "Grouping"
    layout: "Layout"
    given: Collection[str]  # the parameters that are estimated or have a value
    choices: Mapping[str, "np.ndarray"]  # each block's number, for the choices that have values


class Family:
    """A model of category learning. `define_model` makes one from plain functions."""

    name: str
    description: str  # what it does, as it would follow "The model ..."
    parameters: Mapping[str, Parameter]  # every one that can be given a value, the lapse and the bias included
    options: Mapping[str, Option] = {}
    # Parameters that are slopes over segments, and those that each moves.
    slopes: Mapping[str, tuple[str, ...]] = {}
    offers: tuple[Offer, ...] = (CHANGING_LAPSE,)
    covariates: tuple[str, ...] = ()
    shown: tuple[str, ...] = ()  # the states that a report draws
    learns_by_parameters = False  # what it has learned depends on the parameters, so a unit must hold whole runs
    depends_on_responses = False
    digest = ""  # of any code of its own that the package's digest leaves out
    cost = 1.0  # beside other models with as many parameters, so that slow fits can start first
    borrowed_in_format_1 = False  # saved fits of that format show lent options only in their names

    def current(self) -> Self:
        """As it is now, whatever is later done to its functions."""
        return self

    @property
    def slots(self) -> list[Parameter | None]:
        """The order in which its routine reads a block's parameters. None is a place that it does not use."""
        return [own for name, own in self.parameters.items() if name not in self.slopes and own.choices is None]

    def likelihood(self, design: "Design", assignment: Assignment) -> "Likelihood":
        raise NotImplementedError

    def refuse_settings(self, variant: Variant) -> None:
        """Raise an InputError for options that contradict each other."""

    def refuse_design(self, design: "Design") -> None:
        """Raise an InputError for a table on which the model is undefined."""

    def idle(self, variant: Variant) -> dict[str, str]:
        """Parameters that the set values leave without effect, and why."""
        return {}

    def shown_options(self, variant: Variant) -> dict[str, Any]:
        """Those that bear on this model."""
        return dict(variant.options)

    def conventions_in_words(self, variant: Variant) -> list[str]:
        """Its options, each as it would follow "It used ..."."""
        return [
            self.options[name].words.get(str(value), f"{value} as its {in_words(name)} setting")
            for name, value in self.shown_options(variant).items()
        ]

    def references(self, variant: Variant) -> dict[str, str]:
        """Each work to cite, by its author and year."""
        return {}

    def contains(self, variant: Variant, other: Variant) -> bool:
        """Whether it becomes the other when a parameter is at an extreme."""
        return False

    def notes(self, design: "Design") -> list[str]:
        """What a reader must know about this model on this design."""
        return []

    def starts(self, parameter: Parameter, design: "Design", n: int, rng: "np.random.Generator") -> "np.ndarray":
        """Where point fits begin, as (n, elements) on the natural scale."""
        import numpy as np

        centre, sd = parameter.prior_on(design)
        shape = n, len(parameter.column_names(design))
        return LINKS[parameter.link].to_natural(
            rng.normal(centre, np.hypot(sd, parameter.spread_on(design)), shape), np
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and (self.name, self.digest) == (other.name, other.digest)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"<{self.name}: {self.description}>"
