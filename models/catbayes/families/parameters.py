"""Every parameter, declared once. Help texts, bounds, priors and the report's methods derive from this."""

from dataclasses import dataclass
from typing import Any, Literal

type Link = Literal["log", "logit", "softmax", "identity"]


@dataclass(frozen=True)
class Parameter:
    name: str
    meaning: str
    link: Link
    neutral: float | None  # its value when nothing is said; None where it must be given
    bounds: tuple[float, float]  # for point fits
    prior: tuple[float, float]  # centre and SD of its population mean, on the link scale
    per: Literal["feature", "category"] | None = None
    in_feature_units: bool = False  # bounds and prior are for 0/1 features, and follow their scale


_SENSITIVITY: dict[str, Any] = {
    "link": "log",
    "neutral": None,
    "bounds": (0, 20),
    "prior": (2, 1),
    "in_feature_units": True,
}

PARAMETERS = {
    parameter.name: parameter
    for parameter in [
        Parameter("sensitivity", "how steeply similarity falls with distance", **_SENSITIVITY),
        Parameter("prototype_sensitivity", "the same, for a mixture's prototypes", **_SENSITIVITY),
        Parameter("decay", "how fast a trace weakens with its lag", "log", None, (0, 5), (-0.5, 1)),
        Parameter("prototype_share", "the weight of the prototypes in a mixture", "logit", None, (0, 1), (0, 1)),
        Parameter("response_scaling", "how deterministic exemplar choices are", "log", 1, (0, 20), (0, 1)),
        Parameter("background", "evidence that every category always has", "log", 0, (0, 10), (-3, 1.5)),
        Parameter("lapse", "the share of responses that are guesses", "logit", 0, (0, 1), (-3, 1)),
        Parameter("attention", "each feature's weight in the distance", "softmax", 1, (0, 1), (0, 0.5), "feature"),
        Parameter("bias", "each category's weight in the choice", "softmax", 1, (0, 1), (0, 0.5), "category"),
        Parameter(
            "sensitivity_slope",
            "the change in log sensitivity from the first segment to the last",
            "identity",
            0,
            (-10, 10),
            (0, 1),
        ),
        Parameter(
            "prototype_share_slope",
            "the change in logit prototype share from the first segment to the last",
            "identity",
            0,
            (-10, 10),
            (0, 1),
        ),
    ]
}

# The parameters that each slope moves.
SLOPES = {
    "sensitivity_slope": ("sensitivity", "prototype_sensitivity"),
    "prototype_share_slope": ("prototype_share",),
}
OPTIONAL = ("bias", "response_scaling", "background")
POPULATION_SD_SCALE = 1.0  # of every population SD's half-normal prior
WITHIN_SD_SCALE = 0.5  # a person differs less from one condition to the next than from other people
# A rate per trial is far smaller than a power: the prior's centre halves a trace in about eight trials.
EXPONENTIAL_DECAY_PRIOR = (-2.5, 1.0)


@dataclass(frozen=True)
class Family:
    description: str
    parameters: tuple[str, ...]  # besides attention and lapse
    exemplars: bool
    prototypes: bool


_MIXTURE = ("sensitivity", "prototype_sensitivity", "prototype_share")
MODELS = {
    "prototype": Family("compares the stimulus with one prototype per category", ("sensitivity",), False, True),
    "exemplar": Family("sums similarity to the stored items of each category", ("sensitivity",), True, False),
    "forgetting": Family(
        "sums similarity to stored items that weaken with time", ("sensitivity", "decay"), True, False
    ),
    "mixture": Family("mixes the prototype and exemplar models' choices", _MIXTURE, True, True),
    "forgetting_mixture": Family(
        "mixes the prototype and forgetting models' choices", (*_MIXTURE, "decay"), True, True
    ),
}
DEFAULT_MODELS = ("prototype", "exemplar", "forgetting", "mixture")


def default_models(memory: str | None) -> list[str]:
    """With every item in memory from the start, there is no forgetting to fit."""
    return [name for name in DEFAULT_MODELS if memory != "all" or "decay" not in MODELS[name].parameters]
