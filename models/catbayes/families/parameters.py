"""A model's parameter, declared once. Help texts, bounds, priors and the report's methods derive from it."""

import keyword
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

from catbayes.compiled.links import LINKS
from catbayes.errors import InputError
from catbayes.support.options import Number, Text, as_list, choose

if TYPE_CHECKING:
    from catbayes.families.design import Design

type Pair = tuple[float, float]
type OfDesign[Value] = Value | Callable[[Design], Value]
type Choices = Literal["feature", "category"] | Sequence[float] | Mapping[str, float]

DIMENSIONS = ("feature", "category")
_REACH = 5  # default bounds lie this many SDs out, for a person drawn from the priors


def check_name(what: str, name: Any, taken: Sequence[str] = ()) -> None:
    if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
        raise InputError(f"{name!r} cannot name a {what}. Use letters, digits and _, starting with a letter.")
    if name in taken:
        raise InputError(f"catbayes already uses the name {name!r}. Call that {what} something else.")


def _pair(what: str, value: Any) -> Pair:
    values = as_list(value)
    if len(values) != 2 or not all(isinstance(own, Real) and math.isfinite(own) for own in values):
        raise InputError(f"{what} must be two finite numbers, not {value!r}.")
    return float(values[0]), float(values[1])


@dataclass(frozen=True)
class Parameter:
    """One of a model's parameters. Each participant has their own value of it.

    Parameters
    ----------
    name, meaning
        The model reads it as `p.<name>`. The meaning appears in help and reports.
    link
        The scale on which people are normal: "log" for a positive number, "logit" for one between 0 and 1,
        "identity" for any number, and "softmax" for weights that sum to one.
    prior
        The centre and SD of the population mean, on the link scale; or a function of the design that gives them.
    per
        "feature" or "category", for a parameter with one element for each.
    spread
        The scale of the half-normal prior on the SD between people: by default 1 or, under the identity link,
        the SD of `prior`.
    bounds
        For point fits, on the natural scale; or a function of the design. By default they follow from the priors.
    default
        Makes the parameter optional: it has this value unless `free=` or `set=` names it.
    choices
        Makes it a choice among a few values: numbers, a dict of labelled numbers, "feature" or "category" for an
        index, or a function of the design that gives one of those. All are equally likely beforehand.

    Examples
    --------
    >>> rate = cb.Parameter("rate", "how fast weights change", link="logit", prior=(-1, 1))
    >>> criterion = cb.Parameter("criterion", "where the bound lies", prior=lambda design: (0, design.scale))
    >>> side = cb.Parameter("side", "which side of it is A", choices=(-1, 1))
    """

    name: str
    meaning: str
    link: Literal["identity", "log", "logit", "softmax"] = "identity"
    _: KW_ONLY
    prior: OfDesign[Pair] | None = None
    per: Literal["feature", "category"] | None = None
    spread: float | None = None
    bounds: OfDesign[Pair] | None = None
    default: float | None = None
    choices: OfDesign[Choices] | None = None

    def __post_init__(self) -> None:
        check_name("parameter", self.name)
        Text().check(f"The meaning of {self.name}", self.meaning)
        choose(f"link for {self.name}:", self.link, LINKS)
        if self.per is not None or self.link == "softmax":
            choose(f"value of per for {self.name}:", self.per, DIMENSIONS)
        if self.spread is not None:
            Number(positive=True).check(f"The spread of {self.name}", self.spread)
        if self.choices is not None and (
            self.per or self.prior or self.bounds or self.link != "identity" or self.default is not None
        ):
            raise InputError(f"{self.name} is a choice, so it takes no link, prior, bounds, default or per.")
        if self.default is not None:
            link = LINKS[self.link]
            Number(link.low, link.high).check(f"The default of {self.name}", self.default)
        for method, value in [(self.prior_on, self.prior), (self.bounds_on, self.bounds)]:
            if value is not None and not callable(value):
                method(None)

    def prior_on(self, design: Any) -> Pair:
        given = self.prior(design) if callable(self.prior) else self.prior
        centre, sd = _pair(f"The prior of {self.name}", (0, 0.5 if self.sums_to_one else 1) if given is None else given)
        if sd <= 0:
            raise InputError(f"The prior of {self.name} is a centre and a positive SD, not {given!r}.")
        if centre and self.sums_to_one:
            raise InputError(f"The weights of {self.name} sum to one, so their prior's centre must be 0.")
        return centre, sd

    def unit_on(self, design: "Design") -> float:
        """A large change on the link scale."""
        return self.prior_on(design)[1] if self.link == "identity" else 1.0

    def spread_on(self, design: "Design") -> float:
        return self.spread or self.unit_on(design)

    def bounds_on(self, design: Any) -> Pair:
        link = LINKS[self.link]
        if self.bounds is None:
            import numpy as np

            centre, sd = self.prior_on(design)
            ends = centre + _REACH * math.hypot(sd, self.spread_on(design)) * np.array([-1, 1])
            return (0, 1) if self.sums_to_one else tuple(link.to_natural(ends, np))
        low, high = _pair(f"The bounds of {self.name}", self.bounds(design) if callable(self.bounds) else self.bounds)
        if not link.low <= low < high <= link.high:
            raise InputError(f"The bounds of {self.name} must rise, between {link.low} and {link.high}.")
        return low, high

    def choices_on(self, design: "Design") -> dict[Any, float]:
        """Each choice's label, and the number that the model gets for it."""
        given: Any = self.choices(design) if callable(self.choices) else self.choices
        if isinstance(given, str):
            choose(f"value of choices for {self.name}:", given, DIMENSIONS)
            return {label: index for index, label in enumerate(design.labels(given))}
        values = list(given.values()) if isinstance(given, Mapping) else as_list(given)
        if not values or not all(isinstance(own, Real) and math.isfinite(own) for own in values):
            raise InputError(f"The choices of {self.name} must be numbers, or a dict of labelled ones, not {given!r}.")
        return dict(given) if isinstance(given, Mapping) else {own: own for own in values}

    def column_names(self, design: "Design") -> list[str]:
        """In a table of parameters."""
        return [f"{self.name}_{label}" for label in design.labels(self.per)] or [self.name]

    @property
    def sums_to_one(self) -> bool:
        return self.link == "softmax"

    @property
    def neutral(self) -> float | None:
        """Its value in a prediction that gives none; None where one must be given."""
        return 1.0 if self.sums_to_one else 0.0 if self.name == LAPSE.name else self.default

    def checked(self, value: Any) -> Any:
        """A value that a user set, in its one plain form."""
        if self.choices is not None:
            return Text(numbers=True).check(self.name, value)
        try:
            values = [float(str(part)) for part in as_list(value)]  # by way of text, so that true is not 1
        except (TypeError, ValueError):
            raise InputError(f"{self.name} must be set to numbers, not {value!r}.") from None
        if not self.per and len(values) != 1:
            raise InputError(f"{self.name} takes one number, not {value!r}. Write decimals with a point.")
        link = LINKS[self.link]
        if not all(link.low <= part <= link.high and math.isfinite(part) for part in values):
            raise InputError(f"{self.name} must be finite and between {link.low} and {link.high}, not {value!r}.")
        if self.sums_to_one and abs(sum(values) - 1) > 0.02:  # published weights are rounded
            raise InputError(f"The {self.name} weights must sum to 1, but {value!r} sums to {sum(values):g}.")
        return tuple(values) if self.per else values[0]


# The two that the package applies to any model's choices.
LAPSE = Parameter("lapse", "the share of responses that are guesses", "logit", prior=(-3, 1), bounds=(0, 1))
BIAS = Parameter("bias", "each category's weight in the choice", "softmax", per="category", default=1)
WITHIN_SPREAD = 0.5  # of a parameter's spread: a person differs less between conditions than from other people
