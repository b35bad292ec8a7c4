"""Hypothesis testing: a person holds one rule about one feature, and may swap it after feedback.

Nobody sees which rule they hold, so the model keeps the probability of each, given their responses so far.
"""

import math
from typing import Any

from catbayes.families.defined.model import define_model
from catbayes.families.parameters import Parameter


def _n_tests(run: Any, m: int) -> Any:
    """A test asks for one value of a text feature, or whether a number is above a criterion."""
    return run.options.criteria if run.n_values[m] == 0 else 1 if run.n_values[m] <= 2 else run.n_values[m]


def _all_tests(run: Any) -> Any:
    return sum(_n_tests(run, m) for m in range(run.n_features))


def start(p: Any, state: Any, run: Any) -> None:
    """Each test makes two rules, as either category can go with passing it. Features are equally likely."""
    i = 0
    for m in range(run.n_features):
        n = _n_tests(run, m)
        for test in range(n):
            state.feature[i], state.prior[i] = m, 0.5 / (n * run.n_features)
            if run.n_values[m] > 2:
                state.low[i], state.high[i] = test - 0.5, test + 0.5
            else:
                state.low[i], state.high[i] = run.low[m] + (run.high[m] - run.low[m]) * (test + 1) / (n + 1), math.inf
            state.belief[i, 0] = state.belief[i, 1] = state.prior[i]
            i += 1


def _saying(state: Any, i: int, category: int) -> int:
    """Which of a test's two rules gives this category to the present stimulus."""
    return category if state.passes[i] else 1 - category


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    for m in range(len(trial.x)):
        state.attention[m] = 0
    for i in range(len(state.prior)):
        m = int(state.feature[i])
        state.passes[i] = state.low[i] < trial.x[m] < state.high[i]
        state.attention[m] += state.belief[i, 0] + state.belief[i, 1]
    for k in range(2):
        total = 1e-300
        for i in range(len(state.prior)):
            total += state.belief[i, _saying(state, i, k)]
        evidence[k] = math.log(total)


def observe(p: Any, state: Any, trial: Any, response: int) -> None:
    slip, total = max(p.lapse / 2, 1e-12), 0.0
    for i in range(len(state.prior)):
        state.belief[i, _saying(state, i, response)] *= 1 - slip
        state.belief[i, _saying(state, i, 1 - response)] *= slip
        total += state.belief[i, 0] + state.belief[i, 1]
    scale = 1 / total
    for i in range(len(state.prior)):
        state.belief[i, 0] *= scale
        state.belief[i, 1] *= scale


def learn(p: Any, state: Any, trial: Any, taught: int) -> None:
    given_up = 0.0
    for i in range(len(state.prior)):
        right, wrong = _saying(state, i, taught), _saying(state, i, 1 - taught)
        given_up += state.belief[i, right] * p.switch_right + state.belief[i, wrong] * p.switch_wrong
        state.belief[i, right] *= 1 - p.switch_right
        state.belief[i, wrong] *= 1 - p.switch_wrong
    for i in range(len(state.prior)):
        state.belief[i, 0] += given_up * state.prior[i]
        state.belief[i, 1] += given_up * state.prior[i]


def _refusal(design: Any) -> str | None:
    if design.n_categories != 2:
        return f"a rule on one feature sorts stimuli into two categories, and there are {design.n_categories}"
    return "criteria must be at least 1" if design.options.criteria < 1 else None


RULES = define_model(
    "rules",
    "answers by a rule on one feature, which it may swap for another after feedback",
    parameters=[
        Parameter(
            "switch_wrong", "the chance of drawing a new rule after the rule was wrong", "logit", prior=(-0.5, 1.5)
        ),
        Parameter("switch_right", "the same, after it was right", "logit", prior=(-3, 1.5)),
    ],
    state={
        "belief": (_all_tests, 2),
        "attention": "feature",  # the probability that the rule is about each
        **dict.fromkeys(["prior", "feature", "low", "high", "passes"], (_all_tests,)),
    },
    shown="attention",
    start=start,
    choose=choose,
    observe=observe,
    learn=learn,
    options={"criteria": 9},  # evenly spaced, on each continuous feature
    references=[
        "Restle, F. (1962). The selection of strategies in cue learning. Psychological Review, 69, 329-343.",
        "Wilson, R. C., & Niv, Y. (2012). Inferring relevance in a changing world. Frontiers in Human Neuroscience, "
        "5, 189.",
    ],
    check=_refusal,
)
