"""A model's settings: its options, and what is free, fixed or predicted."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from catbayes.errors import InputError
from catbayes.families.base import Family
from catbayes.families.parameters import Parameter
from catbayes.families.registry import family_of, known_models
from catbayes.specification.priors import Prior
from catbayes.support.options import Checked, Flag, Options, Pairs, Several, Text, as_list, choose, declare
from catbayes.support.wording import listed

FORMAT_VERSION = 2
ALL = "all"
NAMED = ("free", "shared", "correlated")  # the options that list parameters
_RARE = ("lent", "shared", "correlated")  # left out when empty, so that they change no other fit's digest


def _prior(variable: str, value: Any) -> str:
    return str(value) if isinstance(value, Prior) else Text().check(f"The prior of {variable}", value)


def _value(name: str, value: Any) -> Any:
    """Only its form, until the model is known."""
    parts = [Text(numbers=True).check(f"The value of {name}", own) for own in as_list(value)]
    return value if isinstance(value, str) else ",".join(parts)


class _Names(Several):
    def check(self, name: str, value: Any) -> tuple[Any, ...]:
        return (ALL,) * value if isinstance(value, bool) else super().check(name, value)


@dataclass(frozen=True)
class Settings(Options):
    """Build one with `model_settings`, which also refuses options that contradict each other."""

    family: Family
    options: dict[str, Any]  # the family's own, defaults included
    name: str = declare(Text())
    free: tuple[str, ...] = declare(Several(Text()), (), "Optional parameters to estimate, such as bias.", "NAMES")
    set: dict[str, Any] = declare(
        Pairs(Text(), Checked(_value)), {}, "Fix a parameter. `catbayes models` lists them.", "NAME=VALUE"
    )
    learning: bool = declare(Flag(), True, "Estimate a model's slopes over segments (default).")
    formulas: tuple[str, ...] = declare(Several(Text(), commas=False), (), "Such as 'lapse ~ group + age'.", "TEXT")
    priors: dict[str, str] = declare(
        Pairs(Text(), Checked(_prior), "NAME=PRIOR"), {}, "Such as 'lapse_mean=Normal(-2, 0.5)'.", "NAME=PRIOR"
    )
    shared: tuple[str, ...] = declare(Several(Text()), (), "Parameters that have one value for everybody.", "NAMES")
    correlated: tuple[str, ...] = declare(_Names(Text()), (), "Parameters that may go together, or all.", "NAMES")
    # Offers that `analyse` added, so that models are compared like with like.
    lent: tuple[str, ...] = declare(Several(Text(), commas=False), ())
    format_version: int = FORMAT_VERSION  # a saved fit keeps the hierarchy that its own format gave these options

    def __post_init__(self) -> None:
        super().__post_init__()
        self.family.refuse_settings(self)
        known = self.family.parameters
        for name in (
            name for name in (*self.free, *self.set, *self.shared, *{*self.correlated} - {ALL}) if name not in known
        ):
            raise InputError(f"The {self.model} model has no {name}. Its parameters are {', '.join(known)}.")
        object.__setattr__(self, "set", {name: known[name].checked(value) for name, value in self.set.items()})
        optional = [name for name, own in known.items() if own.default is not None and name not in self.family.slopes]
        for name in self.free:
            choose("free parameter", name, optional)

    @property
    def model(self) -> str:
        return self.family.name

    @property
    def estimated(self) -> list[Parameter]:
        """The parameters that a fit estimates, slopes aside."""
        known = self.family.parameters
        names = [*(name for name, own in known.items() if own.default is None), *self.free]
        return [known[name] for name in names if name not in self.set]

    @property
    def idle(self) -> dict[str, str]:
        """Estimated parameters that have no effect, and why."""
        idle = self.family.idle(self)
        return {own.name: idle[own.name] for own in self.estimated if own.name in idle}

    def summary(self) -> str:
        """The options that bear on this model, in one line."""
        return ", ".join(f"{key}={value}" for key, value in (self.family.shown_options(self) | self.set).items())

    def as_dict(self) -> dict[str, Any]:
        """The options, as `model_settings` takes them."""
        common = {name: getattr(self, name) for name in self.declared() if name not in _RARE or getattr(self, name)}
        return {"model": self.model, "name": self.name, **self.options, **common}


def checked_options(given: Mapping[str, Any], families: Iterable[Family] | None = None) -> dict[str, Any]:
    """Options for any of these models, or for any that is known. Those that are None are left out."""
    takers: dict[str, list[Family]] = {}
    for family in known_models().values() if families is None else families:
        for name in family.options:
            takers.setdefault(name, []).append(family)
    found = {}
    for name, value in ((name, value) for name, value in given.items() if value is not None):
        if name not in takers and (others := [own.name for own in known_models().values() if name in own.options]):
            raise InputError(f"The option {name} is for {listed(others)}, and for no model that was chosen.")
        choose("option", name, [*Settings.declared(), *takers])
        kinds = [family.options[name].kind for family in takers.get(name, [])] or [Settings.declared()[name]["kind"]]
        # Where two models mean different things by a name, each checks it later.
        found[name] = kinds[0].check(name, value) if kinds.count(kinds[0]) == len(kinds) else value
    return found


def model_settings(model: str | Family | Settings, **options: Any) -> Settings:
    """Check a model and its options, for use wherever a model's name can stand. `None` means the default.

    Examples
    --------
    >>> cb.model_settings("exemplar", metric="euclidean", free="bias").summary()
    'memory=past, traces=latest, metric=euclidean, kernel=exponential'
    """
    family = family_of(model.family if isinstance(model, Settings) else model)
    defaults = {name: option.default for name, option in family.options.items()}
    base = model if isinstance(model, Settings) else Settings(family, defaults, family.name)
    given = checked_options(options, [family])
    own = base.options | {name: given.pop(name) for name in family.options if name in given}
    settings = replace(base, **given, options=own, format_version=FORMAT_VERSION)
    if not settings.name.replace("_", "").replace("-", "").isalnum() or len(settings.name.encode()) > 200:
        raise InputError(f"{settings.name!r} cannot name a model's file. Use up to 200 letters, digits, - and _.")
    if both := sorted(set(settings.free) & set(settings.set)):
        raise InputError(f"{both[0]} is both free and set. Choose one.")
    for name in set(settings.shared) & {*settings.set, *settings.correlated}:
        raise InputError(f"{name} is both shared and {'set' if name in settings.set else 'correlated'}. Choose one.")
    for name in settings.idle.keys() & set(settings.free):
        raise InputError(settings.idle[name])
    ordered: dict[str, Any] = {key: tuple(sorted({*getattr(settings, key)})) for key in NAMED}
    return replace(settings, **ordered)


type Model = str | Family | Settings
type Models = Model | Mapping[str, Any] | Iterable[Model | Mapping[str, Any]] | None
