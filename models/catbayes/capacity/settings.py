"""The task, network and training of Hewson, Sloman & Dubova (2024). See docs/capacity.md."""

from dataclasses import dataclass, field, fields
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any

from catbayes.errors import InputError
from catbayes.settings import as_list, choose

MAX_WIDTH = 10_000
MAX_EPOCHS = 100_000_000
CHOICES = {"match": ["cosine", "distance"], "precision": ["float32", "float64"]}


def _setting(default: Any, meaning: str, low: float = 0, high: float = inf, positive: bool = False) -> Any:
    return field(default=default, metadata={"meaning": meaning, "range": (low, high, positive)})


def check_number(name: str, value: Any, kind: type, low: float, high: float = inf, positive: bool = False) -> Any:
    """Gives the value as a plain int or float, so that equal settings have equal digests."""
    numeric = isinstance(value, Integral if kind is int else Real) and not isinstance(value, bool)
    if not numeric or not isfinite(value) or not low <= value <= high or (positive and value == 0):
        start = "above 0" if positive else f"at least {low:,}"
        wanted = f"{'a whole number' if kind is int else 'a number'} {start}" + f" and at most {high:,}" * (high < inf)
        raise InputError(f"{name} must be {wanted}, not {value!r}.")
    return kind(value)


def check_levels(name: str, values: Any, low: float, high: float = inf, positive: bool = False) -> list[float]:
    values = as_list(values)
    levels = sorted(check_number(f"Each of {name}", value, float, low, high, positive) for value in values)
    if not levels or len(set(levels)) < len(levels):
        raise InputError(f"{name} must hold at least one value, and none twice, but is {values}.")
    return levels


@dataclass(frozen=True)
class Settings:
    """The defaults follow the paper and, where it is silent, the authors' code."""

    items: int = _setting(10, "Pairs in each list", 2, 1000)
    dimensions: int = _setting(5, "Coordinates of each item", 1, 1000)
    rule: tuple[int, ...] | None = _setting(None, "The order in which the rule puts the coordinates, counted from 1")
    context_units: int = _setting(5, "Input units that are 1 during each list; 0 removes the context", 0, 1000)
    spread: float = _setting(1.0, "Weights and biases start uniform within this over sqrt(fan-in)", positive=True)
    rate: float = _setting(0.01, "The learning rate of full-batch gradient descent", positive=True)
    tolerance: float = _setting(1e-5, "Training stops when the loss falls by less than this in one window")
    window: int = _setting(5000, "Epochs between checks of the loss", 1, MAX_EPOCHS)
    max_epochs: int = _setting(1_000_000, "The cap on each block", 1, MAX_EPOCHS)
    block_2_epochs: int | None = _setting(None, "A cap of its own for Block 2", 1, MAX_EPOCHS)
    match: str = _setting("cosine", "How the nearest target is found")
    search_noise: float | None = _setting(None, "Find sufficient capacity at this noise, not the task's own", 0, 1)
    max_width: int = _setting(50, "The widest network that the search for sufficient capacity tries", 1, MAX_WIDTH)
    precision: str = _setting("float32", "The arithmetic")

    def __post_init__(self) -> None:
        for own in fields(self):
            value = getattr(self, own.name)
            if own.name in CHOICES:
                choose(own.name, value, CHOICES[own.name])
            elif own.name == "rule":
                value = self._checked_rule()
            elif value is not None or own.default is not None:
                kind = int if own.type in (int, int | None) else float
                value = check_number(own.name, value, kind, *own.metadata["range"])
            object.__setattr__(self, own.name, value)

    def _checked_rule(self) -> tuple[int, ...]:
        places = list(range(1, self.dimensions + 1))
        if self.rule is None:
            return (*places[1::-1], *places[2:])
        given = as_list(self.rule)
        if not all(isinstance(place, Integral) for place in given) or sorted(given) != places:
            raise InputError(f"rule must hold each of the numbers 1 to {self.dimensions} once, not {self.rule!r}.")
        return tuple(map(int, given))


def settings_from(options: dict[str, Any]) -> Settings:
    for name in options:
        choose("setting", name, [own.name for own in fields(Settings)])
    return Settings(**options)
