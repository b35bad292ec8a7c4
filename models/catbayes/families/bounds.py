"""Decision bounds: a fixed boundary between two categories, blurred by normal noise.

Criteria and noise are in shares of each feature's range, so that one person's can be on any feature.
"""

import math
from itertools import combinations
from typing import Any

from catbayes.families.defined.model import define_model
from catbayes.families.helpers import share_of_range
from catbayes.families.parameters import Parameter


def _above(z: Any, run: Any) -> Any:
    """How often a stimulus that lies z SDs above a bound is seen above it."""
    if run.options.clip > 0:
        z = max(-run.options.clip, min(run.options.clip, z))
    return max(math.erfc(-z * math.sqrt(0.5)) * 0.5, 1e-300)


def choose_by_one(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    z = p.side * (share_of_range(trial.x, p.feature, trial.run, 0.5) - p.criterion) / p.noise
    evidence[0], evidence[1] = math.log(_above(-z, trial.run)), math.log(_above(z, trial.run))


def choose_by_both(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    first, second = divmod(p.pair, len(trial.x))
    inside = _above(
        p.first_side * (share_of_range(trial.x, first, trial.run, 0.5) - p.first_criterion) / p.noise, trial.run
    )
    inside *= _above(
        p.second_side * (share_of_range(trial.x, second, trial.run, 0.5) - p.second_criterion) / p.noise, trial.run
    )
    evidence[p.corner], evidence[1 - p.corner] = math.log(max(inside, 1e-300)), math.log(max(1 - inside, 1e-300))


def choose_by_sum(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    z = p.offset
    for m in range(len(trial.x)):
        z += p.weight[m] * (share_of_range(trial.x, m, trial.run, 0.5) - 0.5)
    evidence[0], evidence[1] = math.log(_above(-z, trial.run)), math.log(_above(z, trial.run))


def _refusal(design: Any, fewest_features: int = 1) -> str | None:
    if design.n_categories != 2:
        return f"a bound separates two categories, and there are {design.n_categories}"
    if (unordered := design.is_text & (design.n_values > 2)).any():
        return f"the values of {design.features[unordered.argmax()]!r} are text, so they have no order to cut"
    return "a conjunction needs two features" if design.n_features < fewest_features else None


def _pairs(design: Any) -> dict[str, int]:
    pairs = combinations(enumerate(design.features), 2)
    return {f"{a} and {b}": i * design.n_features + j for (i, a), (j, b) in pairs} or {"none": 0}


def _criterion(name: str, which: str) -> Parameter:
    return Parameter(name, f"where {which} is cut, as a share of its range", prior=(0.5, 0.15), bounds=(0, 1))


_NOISE = Parameter("noise", "the noise's SD, as a share of a feature's range", "log", prior=(-2, 1), bounds=(1e-3, 5))
_SHARED: dict[str, Any] = {
    "options": {"clip": 0.0},  # if positive, z goes no further than this, as where some fit no lapse
    "references": "Maddox, W. T., & Ashby, F. G. (1993). Comparing decision bound and exemplar models of "
    "categorization. Perception & Psychophysics, 53, 49-70.",
}
ONE_DIMENSIONAL = define_model(
    "one_dimensional",
    "compares one feature with a criterion",
    parameters=[
        Parameter("feature", "the feature that is cut", choices="feature"),
        Parameter("side", "1 if high values mean the second category", choices=(-1, 1)),
        _criterion("criterion", "the feature"),
        _NOISE,
    ],
    choose=choose_by_one,
    check=_refusal,
    **_SHARED,
)
CONJUNCTIVE = define_model(
    "conjunctive",
    "gives one category to stimuli that pass criteria on two features at once",
    parameters=[
        Parameter("pair", "the two features that are cut", choices=_pairs),
        Parameter("corner", "the category of stimuli that pass both criteria", choices="category"),
        Parameter("first_side", "1 if high values of the first feature pass", choices=(-1, 1)),
        Parameter("second_side", "the same, for the second", choices=(-1, 1)),
        _criterion("first_criterion", "the first feature"),
        _criterion("second_criterion", "the second feature"),
        _NOISE,
    ],
    choose=choose_by_both,
    check=lambda design: _refusal(design, 2),
    **_SHARED,
)
LINEAR_BOUND = define_model(
    "linear_bound",
    "compares a weighted sum of the features with a criterion",
    parameters=[
        Parameter(
            "weight",
            "how far a feature's whole range moves towards the second category, in noise SDs",
            prior=(0, 4),
            per="feature",
            bounds=(-200, 200),
        ),
        Parameter("offset", "the same, for a stimulus in the middle of every range", bounds=(-100, 100)),
    ],
    choose=choose_by_sum,
    check=_refusal,
    **_SHARED,
)
