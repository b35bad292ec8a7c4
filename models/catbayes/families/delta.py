"""The delta rule: cues gain associations in proportion to the error of prediction."""

from typing import Any

from catbayes.families.defined.model import define_model
from catbayes.families.helpers import RATES, share_of_range
from catbayes.families.parameters import Parameter


def _n_cues(run: Any) -> Any:
    """Configural cues are too many to hold, so that model keeps a weight for each item and sums their overlaps."""
    if run.options.cues == "configural":
        return run.n_items
    total = run.options.constant
    for m in range(run.n_features):
        total += 1 if run.options.cues == "raw" else max(run.n_values[m], 2)
    return total


def _overlap(x: Any, y: Any, run: Any) -> Any:
    """How many configural cues two stimuli share: one for each set of features on which they match."""
    total = 1.0
    for m in range(len(x)):
        a, b = share_of_range(x, m, run), share_of_range(y, m, run)
        total *= 1 + ((x[m] == y[m]) if run.is_text[m] else a * b + (1 - a) * (1 - b))
    return total - 1 + run.options.constant


def _find_cues(x: Any, run: Any, cue: Any) -> None:
    if run.options.cues == "configural":
        for j in range(len(cue)):
            cue[j] = _overlap(x, run.items[j], run)
        return
    i = 0
    for m in range(len(x)):
        if run.options.cues == "raw":
            cue[i], i = x[m], i + 1
        elif run.is_text[m] and run.n_values[m] > 2:
            for value in range(run.n_values[m]):
                cue[i], i = x[m] == value, i + 1
        else:  # a number is partly its feature's lowest value, and partly its highest
            cue[i], cue[i + 1], i = 1 - share_of_range(x, m, run), share_of_range(x, m, run), i + 2
    if run.options.constant:
        cue[i] = 1


def start(p: Any, state: Any, run: Any) -> None:
    """A relative rate of 1 would remove all of the strongest item's error at once."""
    state.strongest = 1e-100 if run.options.rate == "relative" else 1.0
    for j in range(run.n_items if run.options.rate == "relative" else 0):
        if run.options.cues == "configural":
            strength = _overlap(run.items[j], run.items[j], run)
        else:
            _find_cues(run.items[j], run, state.cue)
            strength = 0.0
            for cue in state.cue:
                strength += cue * cue
        state.strongest = max(state.strongest, strength)


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    _find_cues(trial.x, trial.run, state.cue)
    for k in range(len(evidence)):
        output = 0.0
        for i in range(len(state.cue)):
            output += state.weight[k, i] * state.cue[i]
        state.output[k], evidence[k] = output, p.decisiveness * output


def learn(p: Any, state: Any, trial: Any, taught: int) -> None:
    for k in range(len(state.output)):
        target = 1 if k == taught else trial.run.options.absent
        step = p.learning_rate * (1 / state.strongest) * (target - state.output[k])
        if trial.run.options.cues == "configural":
            state.weight[k, trial.item] += step
        else:
            for i in range(len(state.cue)):
                state.weight[k, i] += step * state.cue[i]


def _refusal(design: Any) -> str | None:
    if design.options.cues == "raw" and design.is_text.any():
        return f'raw cues must be numbers, but {design.features[design.is_text.argmax()]!r} is text. Use cues="values"'
    return None


DELTA = define_model(
    "delta",
    "associates cues with categories, in proportion to its errors",
    parameters=[
        Parameter("learning_rate", "how much of an error is corrected", "logit", prior=(-2, 1.5)),
        Parameter("decisiveness", "how strongly outputs decide the choice", "log", prior=(0.7, 1), bounds=(0.05, 50)),
    ],
    state={"weight": ("category", _n_cues), "cue": (_n_cues,), "output": "category", "strongest": ()},
    start=start,
    choose=choose,
    learn=learn,
    options={
        "cues": {
            "values": "a cue for each feature value",
            "raw": "the features as cues",
            "configural": "configural cues",
        },
        "constant": {0: "no constant cue", 1: "a constant cue"},
        "absent": {-1: "targets of 1 and -1", 0: "targets of 1 and 0"},
        "rate": RATES,
    },
    references="Gluck, M. A., & Bower, G. H. (1988). From conditioning to category learning: An adaptive network "
    "model. Journal of Experimental Psychology: General, 117, 227-247.",
    check=_refusal,
)
