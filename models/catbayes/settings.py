"""A model's settings: which equations, which memory, and what is free, fixed or predicted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from numbers import Integral
from typing import Any

from catbayes.errors import InputError
from catbayes.parameters import MODELS, OPTIONAL, PARAMETERS, SLOPES, Family

FORMAT_VERSION = 2
CHOICES = {
    "memory": ("past", "all"),
    "traces": ("latest", "every"),
    "metric": ("cityblock", "euclidean"),
    "kernel": ("exponential", "gaussian"),
    "forgetting": ("power", "exponential"),
}
HELP = {
    "memory": "past: only earlier trials are in memory (default). all: every item, from the start.",
    "traces": "latest: one trace per item and category (default). every: one per presentation.",
    "prototypes": "mean: of the traces in memory (default). modal: fixed. Or a table with a row per category.",
    "metric": "How features add up to a distance. Default: cityblock.",
    "kernel": "How similarity falls with distance. Default: exponential.",
    "forgetting": "How a trace weakens with lag. Default: power.",
    "free": f"Optional parameters to estimate: {', '.join(OPTIONAL)}.",
}


def choose(what: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"Unknown {what} {value!r}. Choose from: {', '.join(choices[:30])}.")


def as_list(value: Any) -> list[Any]:
    """Options that take several values also take one, or a comma-separated string."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return list(value) if hasattr(value, "__iter__") else [value]


def checked_value(name: str, value: Any) -> float | tuple[float, ...]:
    parameter = PARAMETERS[name]
    try:
        values = [float(part) for part in as_list(value)]
    except (TypeError, ValueError):
        raise InputError(f"{name} must be set to numbers, not {value!r}.") from None
    if not parameter.per and len(values) != 1:
        raise InputError(f"{name} takes one number, not {value!r}. Write decimals with a point.")
    low = -math.inf if parameter.link == "identity" else 0
    high = 1 if parameter.link in ("logit", "softmax") else math.inf
    if not all(low <= part <= high and math.isfinite(part) for part in values):
        raise InputError(f"{name} must be finite and between {low} and {high}, not {value!r}.")
    if parameter.per and abs(sum(values) - 1) > 0.02:  # published weights are rounded
        raise InputError(f"The {name} weights must sum to 1, but {value!r} sums to {sum(values):g}.")
    return tuple(values) if parameter.per else values[0]


@dataclass(frozen=True)
class Settings:
    """Build one with `model_settings`, which checks it."""

    model: str
    name: str
    memory: str = "past"
    traces: str | None = None  # "latest", but only a user's own choice allows two labels for one item
    prototypes: str | dict[str, dict[str, Any]] = "mean"  # or category -> feature -> value
    metric: str = "cityblock"
    kernel: str = "exponential"
    forgetting: str = "power"
    free: tuple[str, ...] = ()
    set: dict[str, Any] = field(default_factory=dict)
    learning: bool = True
    formulas: tuple[str, ...] = ()
    priors: dict[str, str] = field(default_factory=dict)
    format_version: int = FORMAT_VERSION  # a saved fit keeps the hierarchy that its own format gave these options

    @property
    def family(self) -> Family:
        return MODELS[self.model]

    @property
    def forgets(self) -> bool:
        return "decay" in self.family.parameters

    @property
    def possible(self) -> list[str]:
        """Every parameter that can be given a value."""
        own = [*self.family.parameters, "lapse", "attention"]
        slopes = [slope for slope, moved in SLOPES.items() if moved[0] in own]
        return [*own, *(OPTIONAL if self.family.exemplars else ["bias"]), *slopes]

    @property
    def estimated(self) -> list[str]:
        """The parameters that a fit estimates, slopes aside."""
        names = [*self.family.parameters, "lapse", "attention", *self.free]
        return [name for name in names if name not in self.set]

    @property
    def idle(self) -> list[str]:
        """Estimated parameters of the half of a mixture that a fixed share leaves unused."""
        unused: dict[Any, list[str]] = {0: ["prototype_sensitivity"], 1: ["sensitivity", "decay", *OPTIONAL[1:]]}
        return [name for name in unused.get(self.set.get("prototype_share"), []) if name in self.estimated]

    def summary(self) -> str:
        """The options that bear on this model, in one line."""
        shown: dict[str, Any] = {"memory": self.memory, "traces": self.traces or "latest"}
        if self.family.prototypes:
            shown["prototypes"] = self.prototypes
        shown |= {"metric": self.metric, "kernel": self.kernel}
        if self.forgets:
            shown["forgetting"] = self.forgetting
        return ", ".join(f"{key}={value}" for key, value in (shown | self.set).items())

    def as_dict(self) -> dict[str, Any]:
        options = asdict(self)
        if self.format_version == FORMAT_VERSION:
            del options["format_version"]
        return options


@dataclass(frozen=True)
class Sampling:
    seed: int = 1
    draws: int = 1000  # kept per chain
    max_iterations: int = 100_000  # per chain, warm-up included

    def __post_init__(self) -> None:
        for name, low, high in [("seed", 0, 2**63 - 1), ("draws", 25, 20_000), ("max_iterations", 1, 10**9)]:
            value = getattr(self, name)
            if not isinstance(value, Integral) or not low <= int(value) <= high:
                raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}.")
            object.__setattr__(self, name, int(value))


def _prototype_table(source: Any) -> dict[str, dict[str, Any]]:
    from catbayes.side_tables import read_prototypes

    return read_prototypes(source)


def model_settings(model: str | Settings, **options: Any) -> Settings:
    """Check a model's name and options. `None` means the default."""
    given = {key: value for key, value in options.items() if value is not None}
    if isinstance(model, Settings):
        return model_settings(**{**model.as_dict(), **given}) if given else model
    choose("model", model, list(MODELS))
    for key, value in given.items():
        choose("option", key, [f.name for f in fields(Settings)][1:])
        if key in CHOICES:
            choose(key, value, CHOICES[key])
    prototypes = given.get("prototypes", "mean")
    if not isinstance(prototypes, Mapping) and not (isinstance(prototypes, str) and prototypes in ("mean", "modal")):
        given["prototypes"] = _prototype_table(prototypes)
    formulas = given.get("formulas", ())
    given["formulas"] = (formulas,) if isinstance(formulas, str) else tuple(formulas)
    given["free"] = tuple(sorted(set(as_list(given.get("free", ())))))
    given["priors"] = {name: str(prior) for name, prior in given.get("priors", {}).items()}
    for name in given["free"]:
        choose("free parameter", name, OPTIONAL)
    for name in given.get("set", {}):
        choose("parameter", name, list(PARAMETERS))
    given["set"] = {name: checked_value(name, value) for name, value in given.get("set", {}).items()}
    settings = Settings(model, **{"name": model, **given})
    _refuse_contradictions(settings)
    return settings


def _refuse_contradictions(settings: Settings) -> None:
    if not settings.name.replace("_", "").replace("-", "").isalnum():
        raise InputError(f"{settings.name!r} cannot name a model's file. Use letters, digits, - and _.")
    for name in (*settings.free, *settings.set):
        if name == "response_scaling" and not settings.family.exemplars:
            raise InputError(
                "A prototype model cannot have response_scaling: it multiplies sensitivity there, "
                "so the two cannot be told apart."
            )
        if name not in settings.possible:
            raise InputError(
                f"The {settings.model} model has no {name}. Its parameters are {', '.join(settings.possible)}."
            )
    if both := sorted(set(settings.free) & set(settings.set)):
        raise InputError(f"{both[0]} is both free and set. Choose one.")
    if settings.forgets and settings.memory == "all":
        raise InputError(
            f'The {settings.model} model needs memory="past": with every item present from the start, '
            "traces have no lags and decay cannot be identified."
        )
    if idle := [name for name in settings.idle if name in settings.free]:
        raise InputError(f"With prototype_share set to 0 or 1, {idle[0]} has no effect and cannot be identified.")
