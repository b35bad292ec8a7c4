"""A model's settings: which equations, which memory, and what is free, fixed or predicted."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from catbayes.errors import InputError
from catbayes.families.parameters import MODELS, OPTIONAL, PARAMETERS, SLOPES, Family
from catbayes.specification.priors import Prior
from catbayes.support.options import Checked, Choice, Flag, Options, Pairs, Several, Text, declare, whole
from catbayes.support.options import as_list as as_list
from catbayes.support.options import choose as choose

FORMAT_VERSION = 2
SEED = whole(0, 2**63 - 1)
_MEANINGS = "; ".join(f"{parameter.name}, {parameter.meaning}" for parameter in PARAMETERS.values())


def checked_value(name: str, value: Any) -> float | tuple[float, ...]:
    parameter = PARAMETERS[name]
    try:
        values = [float(str(part)) for part in as_list(value)]  # by way of text, so that true is not 1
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


def _prototypes(option: str, value: Any) -> str | dict[str, dict[str, Any]]:
    if isinstance(value, str) and value in ("mean", "modal"):
        return value
    if isinstance(value, Mapping):
        return Pairs(Text(numbers=True), Checked(_prototype)).check(option, value)

    from catbayes.trials.side_tables import read_prototypes

    return read_prototypes(value)


def _prototype(category: str, values: Any) -> dict[str, Any]:
    return Pairs(Text(numbers=True), Checked(_feature_value)).check(f"The prototype of {category}", values)


def _feature_value(feature: str, value: Any) -> Any:
    Text(numbers=True).check(f"A prototype's {feature}", value)
    return value.item() if hasattr(value, "item") else value


def _prior(variable: str, value: Any) -> str:
    return str(value) if isinstance(value, Prior) else Text().check(f"The prior of {variable}", value)


@dataclass(frozen=True)
class Settings(Options):
    """Build one with `model_settings`, which also refuses options that contradict each other."""

    model: str = declare(Choice(MODELS))
    name: str = declare(Text())
    memory: str = declare(
        Choice(("past", "all")),
        "past",
        "past: only earlier trials are in memory (default). all: every item, from the start.",
    )
    traces: str | None = declare(  # None means "latest", but only a user's own choice allows two labels for one item
        Choice(("latest", "every")),
        None,
        "latest: one trace per item and category (default). every: one per presentation.",
    )
    prototypes: str | dict[str, dict[str, Any]] = declare(  # or category -> feature -> value
        Checked(_prototypes),
        "mean",
        "mean: of the traces in memory (default). modal: fixed. Or a table with a row per category.",
        "mean|modal|FILE",
    )
    metric: str = declare(
        Choice(("cityblock", "euclidean")), "cityblock", "How features add up to a distance. Default: cityblock."
    )
    kernel: str = declare(
        Choice(("exponential", "gaussian")), "exponential", "How similarity falls with distance. Default: exponential."
    )
    forgetting: str = declare(
        Choice(("power", "exponential")), "power", "How a trace weakens with lag. Default: power."
    )
    free: tuple[str, ...] = declare(
        Several(Choice(OPTIONAL, "free parameter")),
        (),
        f"Optional parameters to estimate: {', '.join(OPTIONAL)}.",
        "NAMES",
    )
    set: dict[str, Any] = declare(
        Pairs(Choice(PARAMETERS, "parameter"), Checked(checked_value)),
        {},
        f"Fix a parameter: {_MEANINGS}.",
        "NAME=VALUE",
    )
    learning: bool = declare(Flag(), True, "Let sensitivity and prototype share change with segment (default).")
    formulas: tuple[str, ...] = declare(Several(Text(), commas=False), (), "Such as 'decay ~ group + age'.", "TEXT")
    priors: dict[str, str] = declare(
        Pairs(Text(), Checked(_prior), "NAME=PRIOR"), {}, "Such as 'decay_mean=Normal(0, 0.5)'.", "NAME=PRIOR"
    )
    # Options that `analyse` added, so that models are compared like with like.
    lent: tuple[str, ...] = declare(Several(Text(), commas=False), ())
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
        """The options, as `model_settings` takes them."""
        options = asdict(self)
        del options["format_version"]
        if not self.lent:
            del options["lent"]
        return options


@dataclass(frozen=True)
class Sampling(Options):
    seed: int = declare(SEED, 1, "Default: 1.")
    draws: int = declare(whole(25, 20_000), 1000, "Draws kept per chain. Default: 1,000.")
    max_iterations: int = declare(  # per chain, warm-up included
        whole(1, 10**9), 100_000, "When to give up on convergence. Default: 100,000."
    )


@dataclass(frozen=True)
class Running(Options):
    """Where the work is done, and what it may replace. No number depends on these."""

    cores: int | None = declare(whole(1), None, "Fits to run at once. Default: one per core.")
    scheduler: str | None = declare(Text(), None, "Run the fits on this Dask cluster.", "ADDRESS")
    overwrite: bool = declare(Flag(), False, "Replace this folder's results of other inputs.")


def model_settings(model: str | Settings, **options: Any) -> Settings:
    """Check a model's name and options. `None` means the default."""
    base = model if isinstance(model, Settings) else Settings(model, "")
    given = Settings.checked(options)
    settings = replace(base, **{"name": base.name or base.model, **given}, format_version=FORMAT_VERSION)
    _refuse_contradictions(settings)
    return replace(settings, free=tuple(sorted(set(settings.free))))


def _refuse_contradictions(settings: Settings) -> None:
    if not settings.name.replace("_", "").replace("-", "").isalnum() or len(settings.name.encode()) > 200:
        raise InputError(f"{settings.name!r} cannot name a model's file. Use up to 200 letters, digits, - and _.")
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
