"""ALCOVE: exemplar nodes whose associations and attention are both learned from error."""

import math
from typing import Any

from catbayes.families.defined.model import define_model
from catbayes.families.helpers import RATES
from catbayes.families.parameters import Parameter

_FEW = 32  # with up to this many items, their differences are worked out only once


def _n_rows(run: Any) -> Any:
    return 1 + run.n_items * (run.n_items <= _FEW)


def _find_gaps(gap: Any, x: Any, run: Any) -> None:
    for m in range(run.n_features):
        for j in range(run.n_items):
            gap[j, m] = 1.0 * (run.items[j, m] != x[m]) if run.is_text[m] else abs(run.items[j, m] - x[m])


def _row(item: int, run: Any) -> Any:
    """Of `state.gap`. The first is for any stimulus that has none of its own."""
    return (item + 1) * (run.n_items <= _FEW)


def _activate(p: Any, state: Any, gap: Any, run: Any) -> None:
    for j in range(run.n_items):
        distance = 0.0
        for m in range(run.n_features):
            distance += state.attention[m] * gap[j, m]
        state.activation[j] = -p.sensitivity * distance
    for j in range(run.n_items):
        state.activation[j] = math.exp(state.activation[j])


def start(p: Any, state: Any, run: Any) -> None:
    for m in range(run.n_features):
        state.attention[m] = p.attention[m]
    # A relative rate is divided by the largest summed squared activation, so that it starts stable on any design.
    state.strongest = 1.0
    for i in range(run.n_items):
        _find_gaps(state.gap[_row(i, run)], run.items[i], run)
        if run.options.rate == "relative":
            _activate(p, state, state.gap[_row(i, run)], run)
            strength = 0.0
            for j in range(run.n_items):
                strength += state.activation[j] ** 2
            state.strongest = max(state.strongest, strength)


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    run = trial.run
    if _row(trial.item, run) == 0:
        _find_gaps(state.gap[0], trial.x, run)
    _activate(p, state, state.gap[_row(trial.item, run)], run)
    for k in range(len(evidence)):
        output = 0.0
        for j in range(run.n_items):
            output += state.weight[k, j] * state.activation[j]
        if trial.run.options.choice == "background":
            state.output[k] = max(output, 0)
            evidence[k] = math.log(max(state.output[k] + p.decisiveness, 1e-300))
        else:
            state.output[k], evidence[k] = output, p.decisiveness * output


def learn(p: Any, state: Any, trial: Any, taught: int) -> None:
    run, error, blame, gap = trial.run, state.error, state.blame, state.gap[_row(trial.item, trial.run)]
    state.seen[trial.item] = 1
    for k in range(len(error)):
        error[k] = (1 if k == taught else 0 if run.options.choice == "background" else -1) - state.output[k]
        if run.options.teacher == "humble":  # an output that is beyond its target is no error
            error[k] = max(error[k], 0) if k == taught else min(error[k], 0)
    rate = p.learning_rate / state.strongest
    for j in range(run.n_items):
        # A node that is not there yet learns nothing, so its weights stay at zero.
        back, activation = 0.0, state.activation[j] * (state.seen[j] if run.options.nodes == "seen" else 1.0)
        for k in range(len(error)):
            back += error[k] * state.weight[k, j]
            state.weight[k, j] += rate * activation * error[k]
        blame[j] = back * activation
    mean = total = 0.0
    for m in range(len(trial.x)):
        slope = 0.0
        for j in range(run.n_items):
            slope += blame[j] * gap[j, m]
        state.attention[m] -= p.attention_rate * p.sensitivity * slope
        mean += p.attention_rate * p.sensitivity * slope / len(trial.x) if run.options.attention_sum == "one" else 0.0
    for m in range(len(trial.x)):
        state.attention[m] = max(state.attention[m] + mean, 0)
        total += state.attention[m]
    for m in range(len(trial.x) if run.options.attention_sum == "one" else 0):
        state.attention[m] /= total


ALCOVE = define_model(
    "alcove",
    "learns from its errors which exemplars predict each category, and which features to attend to",
    parameters=[
        Parameter(
            "sensitivity",
            "how steeply similarity falls with distance",
            "log",
            prior=lambda design: (2 - math.log(design.scale), 1),
            bounds=lambda design: (0.1 / design.scale, 50 / design.scale),
        ),
        Parameter(
            "decisiveness",
            "how strongly outputs decide the choice or, with a background, how weakly",
            "log",
            prior=lambda design: (-3, 1.5) if design.options.choice == "background" else (0.7, 1),
            bounds=(1e-3, 50),
        ),
        Parameter("learning_rate", "how fast associations are learned", "logit", prior=(-2, 1.5)),
        # Where most rates are near zero, the data hardly bound their spread, and its tail is too rough to sample.
        Parameter("attention_rate", "how fast attention is learned", "logit", prior=(-5, 2.5), spread=0.5),
        Parameter("attention", "each feature's weight in the distance, at first", "softmax", per="feature"),
    ],
    state={
        "attention": "feature",
        "weight": ("category", "item"),
        "gap": (_n_rows, "item", "feature"),
        **dict.fromkeys(["activation", "blame", "seen"], "item"),
        **dict.fromkeys(["output", "error"], "category"),
        "strongest": (),
    },
    shown="attention",
    start=start,
    choose=choose,
    learn=learn,
    options={
        "nodes": {"all": "a node for every item from the start", "seen": "nodes for the items seen so far"},
        "teacher": {"humble": "a humble teacher", "strict": "a strict teacher"},
        "choice": {"softmax": "a softmax choice rule", "background": "a ratio choice rule with background noise"},
        "attention_sum": {"free": "attention without a limit on its sum", "one": "attention that summed to one"},
        "rate": RATES,
    },
    references="Kruschke, J. K. (1992). ALCOVE: An exemplar-based connectionist model of category learning. "
    "Psychological Review, 99, 22-44.",
)
