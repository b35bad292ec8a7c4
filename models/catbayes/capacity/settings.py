"""The task, network and training of Hewson, Sloman & Dubova (2024). See docs/capacity.md."""

from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar

from catbayes.errors import InputError
from catbayes.support.options import Choice, Number, Options, Several, declare, whole

MAX_WIDTH = 10_000
MAX_EPOCHS = 100_000_000
_EPOCHS, _POSITIVE = whole(1, MAX_EPOCHS), Number(positive=True)


def check_number(name: str, value: Any, kind: type, low: float, high: float = inf, positive: bool = False) -> Any:
    return Number(low, high, positive, whole=kind is int).check(name, value)


def check_levels(name: str, values: Any, low: float, high: float = inf, positive: bool = False) -> list[float]:
    levels = sorted(Several(Number(low, high, positive)).check(name, values))
    if not levels or len(set(levels)) < len(levels):
        raise InputError(f"{name} must hold at least one value, and none twice, but is {values}.")
    return levels


@dataclass(frozen=True)
class Settings(Options):
    """The defaults follow the paper and, where it is silent, the authors' code."""

    UNKNOWN: ClassVar[tuple[str, str]] = ("Unknown", "setting")

    items: int = declare(whole(2, 1000), 10, "Pairs in each list")
    dimensions: int = declare(whole(1, 1000), 5, "Coordinates of each item")
    rule: tuple[int, ...] | None = declare(
        Several(whole(1)), None, "The order in which the rule puts the coordinates, counted from 1"
    )
    context_units: int = declare(whole(0, 1000), 5, "Input units that are 1 during each list; 0 removes the context")
    spread: float = declare(_POSITIVE, 1.0, "Weights and biases start uniform within this over sqrt(fan-in)")
    rate: float = declare(_POSITIVE, 0.01, "The learning rate of full-batch gradient descent")
    tolerance: float = declare(Number(), 1e-5, "Training stops when the loss falls by less than this in one window")
    window: int = declare(_EPOCHS, 5000, "Epochs between checks of the loss")
    max_epochs: int = declare(_EPOCHS, 1_000_000, "The cap on each block")
    block_2_epochs: int | None = declare(_EPOCHS, None, "A cap of its own for Block 2")
    match: str = declare(Choice(("cosine", "distance")), "cosine", "How the nearest target is found")
    search_noise: float | None = declare(
        Number(0, 1), None, "Find sufficient capacity at this noise, not the task's own"
    )
    max_width: int = declare(
        whole(1, MAX_WIDTH), 50, "The widest network that the search for sufficient capacity tries"
    )
    precision: str = declare(Choice(("float32", "float64")), "float32", "The arithmetic")

    def __post_init__(self) -> None:
        super().__post_init__()
        places = list(range(1, self.dimensions + 1))
        if self.rule is None:
            object.__setattr__(self, "rule", (*places[1::-1], *places[2:]))
        elif sorted(self.rule) != places:
            raise InputError(f"rule must hold each of the numbers 1 to {self.dimensions} once, not {self.rule!r}.")


def settings_from(options: dict[str, Any]) -> Settings:
    return Settings(**options | Settings.checked(options))
