"""What the five similarity models declare: parameters, options, sources and what they may borrow."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from catbayes.errors import InputError
from catbayes.families.base import CHANGING_LAPSE, Assignment, Family, Offer, Option, Variant
from catbayes.families.parameters import BIAS, LAPSE, Pair, Parameter
from catbayes.families.similarity.conventions import Conventions
from catbayes.support.options import Checked, Choice, Pairs, Text

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from catbayes.compiled.likelihood import Likelihood
    from catbayes.families.design import Design


def _per_distance(design: "Design") -> float:
    """What a sensitivity of 1 on 0/1 features amounts to on these."""
    return design.scale ** (-2 if design.options.kernel == "gaussian" else -1)


def _decay_prior(design: "Design") -> Pair:
    # A rate per trial is far smaller than a power: that prior's centre halves a trace in about eight trials.
    return (-2.5, 1) if design.options.forgetting == "exponential" else (-0.5, 1)


def _slope(name: str, what: str) -> Parameter:
    meaning = f"the change in {what} from the first segment to the last"
    return Parameter(f"{name}_slope", meaning, bounds=(-10, 10), default=0)


_STEEPNESS = Parameter(
    "sensitivity",
    "how steeply similarity falls with distance",
    "log",
    prior=lambda design: (2 + math.log(_per_distance(design)), 1),
    bounds=lambda design: (0, 20 * _per_distance(design)),
)
PARAMETERS = {
    own.name: own
    for own in [
        _STEEPNESS,
        replace(_STEEPNESS, name="prototype_sensitivity", meaning="the same, for a mixture's prototypes"),
        Parameter("prototype_share", "the weight of the prototypes in a mixture", "logit", bounds=(0, 1)),
        Parameter("decay", "how fast a trace weakens with its lag", "log", prior=_decay_prior, bounds=(0, 5)),
        LAPSE,
        Parameter("attention", "each feature's weight in the distance", "softmax", per="feature"),
        BIAS,
        Parameter("response_scaling", "how deterministic exemplar choices are", "log", bounds=(0, 20), default=1),
        Parameter(
            "background", "evidence that every category always has", "log", prior=(-3, 1.5), bounds=(0, 10), default=0
        ),
        _slope("sensitivity", "log sensitivity"),
        _slope("prototype_share", "logit prototype share"),
    ]
}
_SLOPES = {"sensitivity_slope": ("sensitivity", "prototype_sensitivity"), "prototype_share_slope": ("prototype_share",)}
_OF_EXEMPLARS = ("response_scaling", "background")
_SKEW = {"prototype_share": 1, "lapse": 4, "response_scaling": 4, "background": 6}  # of starts, towards small values


def _prototypes(option: str, value: Any) -> str | dict[str, dict[str, Any]]:
    if isinstance(value, str) and value in ("mean", "modal"):
        return value
    if isinstance(value, Mapping):
        return Pairs(Text(numbers=True), Checked(_prototype)).check(option, value)

    from catbayes.families.similarity.prototypes import read_prototypes

    return read_prototypes(value)


def _prototype(category: str, values: Any) -> dict[str, Any]:
    return Pairs(Text(numbers=True), Checked(_feature_value)).check(f"The prototype of {category}", values)


def _feature_value(feature: str, value: Any) -> Any:
    Text(numbers=True).check(f"A prototype's {feature}", value)
    return value.item() if hasattr(value, "item") else value


OPTIONS = {
    "memory": Option(
        Choice(("past", "all")),
        "past",
        "past: only earlier trials are in memory (default). all: every item, from the start.",
    ),
    "traces": Option(  # None means "latest", but only a user's own choice allows two labels for one item
        Choice(("latest", "every")),
        None,
        "latest: one trace per item and category (default). every: one per presentation.",
    ),
    "prototypes": Option(  # or category -> feature -> value
        Checked(_prototypes, words=("mean", "modal")),
        "mean",
        "mean: of the traces in memory (default). modal: fixed. Or a table with a row per category.",
        "mean|modal|FILE",
    ),
    "metric": Option(
        Choice(("cityblock", "euclidean")), "cityblock", "How features add up to a distance. Default: cityblock."
    ),
    "kernel": Option(
        Choice(("exponential", "gaussian")), "exponential", "How similarity falls with distance. Default: exponential."
    ),
    "forgetting": Option(Choice(("power", "exponential")), "power", "How a trace weakens with lag. Default: power."),
}
_WORDS = {
    "memory": {"past": "a memory of earlier trials only", "all": "a memory that held every item from the start"},
    "traces": {"latest": "one trace per item and category", "every": "a trace for every presentation"},
    "prototypes": {"mean": "prototypes that were the means of the traces", "modal": "modal prototypes"},
    "metric": {"cityblock": "city-block distance", "euclidean": "Euclidean distance"},
    "kernel": {"exponential": "exponential similarity", "gaussian": "Gaussian similarity"},
    "forgetting": {"power": "power-law forgetting", "exponential": "exponential forgetting"},
}


def _taught_again(trials: "pd.DataFrame") -> bool:
    from catbayes.families.similarity.memory import teaches_again

    return teaches_again(trials)


_OFFERS = (
    Offer("scaling", "free response scaling", frees="response_scaling"),
    CHANGING_LAPSE,
    Offer(
        "every",
        "a trace for every presentation",
        sets={"traces": "every"},
        applies=lambda variant: "background" in variant.family.parameters or variant.options["prototypes"] == "mean",
        suits=_taught_again,
    ),
)
_PROTOTYPE_SOURCE = {
    "Smith & Minda, 1998": "Smith, J. D., & Minda, J. P. (1998). Prototypes in the mist: The early epochs of category "
    "learning. Journal of Experimental Psychology: Learning, Memory, and Cognition, 24, 1411-1436."
}
_EXEMPLAR_SOURCE = {
    "Nosofsky, 1986": "Nosofsky, R. M. (1986). Attention, similarity, and the identification-categorization "
    "relationship. Journal of Experimental Psychology: General, 115, 39-57."
}
_POWER_LAW_SOURCE = {
    "Donkin & Nosofsky, 2012": "Donkin, C., & Nosofsky, R. M. (2012). A power-law model of psychological memory "
    "strength in short- and long-term recognition. Psychological Science, 23, 625-634."
}


class SimilarityModel(Family):
    options, offers = OPTIONS, _OFFERS

    def __init__(self, name: str, description: str, *, exemplars: bool, prototypes: bool, forgets: bool) -> None:
        self.name, self.description, self.cost = name, description, 1.0 + exemplars
        self.exemplars, self.prototypes, self.forgets = exemplars, prototypes, forgets
        self.borrowed_in_format_1 = name == "exemplar"
        has = dict.fromkeys(["prototype_sensitivity", "prototype_share", "prototype_share_slope"], self.mixes)
        has |= {"decay": forgets, **dict.fromkeys(_OF_EXEMPLARS, exemplars)}
        self.parameters = {name: own for name, own in PARAMETERS.items() if has.get(name, True)}
        self.slopes = {
            slope: tuple(name for name in moved if name in self.parameters)
            for slope, moved in _SLOPES.items()
            if slope in self.parameters
        }

    def __reduce__(self) -> Any:
        return _named, (self.name,)

    @property
    def mixes(self) -> bool:
        return self.exemplars and self.prototypes

    @property
    def slots(self) -> list[Parameter | None]:
        """As arrays.py numbers them."""
        first = ("sensitivity", "prototype_sensitivity") if self.exemplars else ("", "sensitivity")
        names = (*first, "decay", *_OF_EXEMPLARS, "prototype_share", "lapse", "attention", "bias")
        return [self.parameters.get(name) for name in names]

    def conventions(self, design: "Design") -> Conventions:
        options = vars(design.options)
        return Conventions(
            **options, has_exemplars=self.exemplars, has_prototypes=self.prototypes, forgets=self.forgets
        )

    def likelihood(self, design: "Design", assignment: Assignment) -> "Likelihood":
        from catbayes.families.similarity.likelihood import SimilarityLikelihood

        return SimilarityLikelihood(design, self.conventions(design), assignment)

    def refuse_settings(self, variant: Variant) -> None:
        if "response_scaling" in (*variant.free, *variant.set) and not self.exemplars:
            raise InputError(
                "A prototype model cannot have response_scaling: it multiplies sensitivity there, "
                "so the two cannot be told apart."
            )
        if self.forgets and variant.options["memory"] == "all":
            raise InputError(
                f'The {self.name} model needs memory="past": with every item present from the start, '
                "traces have no lags and decay cannot be identified."
            )

    def refuse_design(self, design: "Design") -> None:
        from catbayes.families.similarity.memory import check_memory

        check_memory(design.trials, self.conventions(design))

    def idle(self, variant: Variant) -> dict[str, str]:
        unused: dict[Any, list[str]] = {0: ["prototype_sensitivity"], 1: ["sensitivity", "decay", *_OF_EXEMPLARS]}
        return {
            name: f"With prototype_share set to 0 or 1, {name} has no effect and cannot be identified. "
            "Fit the model that is not a mixture."
            for name in unused.get(variant.set.get("prototype_share"), [])
        }

    def shown_options(self, variant: Variant) -> dict[str, Any]:
        hidden = ["prototypes"] * (not self.prototypes) + ["forgetting"] * (not self.forgets)
        return {name: value or "latest" for name, value in variant.options.items() if name not in hidden}

    def conventions_in_words(self, variant: Variant) -> list[str]:
        shown = self.shown_options(variant)
        return [
            _WORDS[name][own] if isinstance(own, str) else "prototypes that we supplied" for name, own in shown.items()
        ]

    def references(self, variant: Variant) -> dict[str, str]:
        power = self.forgets and variant.options["forgetting"] == "power"
        sources = [(_PROTOTYPE_SOURCE, self.prototypes), (_EXEMPLAR_SOURCE, self.exemplars), (_POWER_LAW_SOURCE, power)]
        return {key: text for source, used in sources if used for key, text in source.items()}

    def contains(self, variant: Variant, other: Variant) -> bool:
        small = other.family
        if not isinstance(small, SimilarityModel) or small.name == self.name:
            return False
        nested = all(getattr(self, part) >= getattr(small, part) for part in ("exemplars", "prototypes", "forgets"))
        shared = ["memory", "metric", "kernel", *["prototypes"] * small.prototypes]
        alike = all(variant.options[name] == other.options[name] for name in shared)
        return nested and alike and not {"decay", "prototype_share"} & set(variant.set)

    def notes(self, design: "Design") -> list[str]:
        from catbayes.families.similarity.prototypes import coinciding_note

        return coinciding_note(design, self.conventions(design)) if self.prototypes else []

    def starts(self, parameter: Parameter, design: "Design", n: int, rng: "np.random.Generator") -> "np.ndarray":
        if parameter.per:
            return rng.dirichlet([5 if parameter.name == BIAS.name else 0.5] * len(design.labels(parameter.per)), n)
        high = parameter.bounds_on(design)[1]
        return high * rng.uniform(0.1, 1, (n, 1)) ** _SKEW.get(parameter.name, 2) + 1e-3 * high


def _model(name: str, description: str, parts: str) -> SimilarityModel:
    has = {part: part in parts.split() for part in ("exemplars", "prototypes", "forgets")}
    return SimilarityModel(name, description, **has)


MODELS = (
    _model("prototype", "compares the stimulus with one prototype per category", "prototypes"),
    _model("exemplar", "sums similarity to the stored items of each category", "exemplars"),
    _model("forgetting", "sums similarity to stored items that weaken with time", "exemplars forgets"),
    _model("mixture", "mixes the prototype and exemplar models' choices", "exemplars prototypes"),
    _model("forgetting_mixture", "mixes the prototype and forgetting models' choices", "exemplars prototypes forgets"),
)


def _named(name: str) -> SimilarityModel:
    return next(model for model in MODELS if model.name == name)
