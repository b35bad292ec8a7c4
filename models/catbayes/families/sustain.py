"""SUSTAIN, under supervision: a new cluster is recruited whenever the nearest one has the wrong label."""

import math
from typing import Any

from catbayes.families.defined.model import define_model
from catbayes.families.parameters import Parameter

_TIE = 1 + 1e-12  # rounding must not decide between clusters that are equally near


def _width(run: Any) -> Any:
    """A text feature has a column for each of its values."""
    return int((run.n_values * run.is_text + ~run.is_text).sum())


def start(p: Any, state: Any, run: Any) -> None:
    for m in range(run.n_features):
        state.tuning[m] = 1


def _place(state: Any, trial: Any) -> None:
    """The stimulus, from 0 to 1 in each column. A feature that already fills most of that range is left alone."""
    run, i = trial.run, 0
    for m in range(len(trial.x)):
        low, span = run.low[m], run.high[m] - run.low[m]
        state.column[m] = i + min(trial.x[m], run.n_values[m] - 1) if run.is_text[m] else i
        if run.is_text[m]:
            for value in range(run.n_values[m]):
                state.x[i], i = trial.x[m] == value, i + 1
        elif low >= 0 and low + span <= 1 and span >= 0.5 and run.n_values[m] == 0:
            state.x[i], i = trial.x[m], i + 1
        else:
            state.x[i], i = (trial.x[m] - low) / span if span > 0 else 0.0, i + 1


def _distance(state: Any, j: int, m: int) -> Any:
    i = int(state.column[m])
    return abs(state.x[i] - state.position[j, i])


def _output(p: Any, state: Any, winner: int) -> Any:
    """The winner's activation, less what its competitors take."""
    own, total = max(state.activation[winner], 1e-300), 0.0
    for j in range(int(state.n_clusters)):
        total += 1.0 if j == winner else min(state.activation[j] / own, 1.0) ** p.competition
    return own / total


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    _place(state, trial)
    sharpest, total, winner = max(state.tuning), 0.0, 0
    for m in range(len(trial.x)):
        state.attention[m] = (state.tuning[m] / sharpest) ** p.focus
        total += state.attention[m]
    for m in range(len(trial.x)):
        state.attention[m] /= total
    for j in range(int(state.n_clusters)):
        activation = 0.0
        for m in range(len(trial.x)):
            distance = _distance(state, j, m)
            activation += state.attention[m] * (math.exp(-state.tuning[m] * distance) if distance else 1.0)
        state.activation[j] = activation
        winner = j if activation > _TIE * state.activation[winner] else winner
    state.winner = winner
    if state.n_clusters:
        state.output = _output(p, state, winner)
        for k in range(len(evidence)):
            evidence[k] = p.decisiveness * state.output * state.weight[winner, k]


def _recruit(state: Any, taught: int) -> int:
    """Where one item has two labels, a cluster that is already there serves again."""
    n = int(state.n_clusters)
    for j in range(n):
        if state.label[j] == taught and state.activation[j] * _TIE >= 1:
            differs = False
            for i in range(len(state.x)):
                differs |= state.position[j, i] != state.x[i]
            if not differs:
                return j
    for i in range(len(state.x)):
        state.position[n, i] = state.x[i]
    state.n_clusters, state.label[n], state.activation[n] = n + 1, taught, 1
    return n


def learn(p: Any, state: Any, trial: Any, taught: int) -> None:
    winner = int(state.winner)
    if state.n_clusters == 0 or state.label[winner] != taught:
        winner = _recruit(state, taught)
        state.output = _output(p, state, winner)
    for k in range(trial.run.n_categories):
        output = state.output * state.weight[winner, k]
        error = max(1 - output, 0) if k == taught else min(-output, 0)
        state.weight[winner, k] += p.learning_rate * error * state.output
    for m in range(len(trial.x)):
        spread = state.tuning[m] * _distance(state, winner, m)
        state.tuning[m] += p.learning_rate * (math.exp(-spread) if spread else 1.0) * (1 - spread)
    for i in range(len(state.x)):
        state.position[winner, i] += p.learning_rate * (state.x[i] - state.position[winner, i])


SUSTAIN = define_model(
    "sustain",
    "recruits a cluster for each surprising item, and tunes its attention to the clusters' features",
    parameters=[
        Parameter("focus", "how much the best-tuned features dominate", "log", prior=(1, 1), bounds=(0.01, 30)),
        Parameter(
            "competition", "how little other clusters inhibit the winner", "log", prior=(0.5, 1), bounds=(0.01, 20)
        ),
        Parameter("decisiveness", "how strongly outputs decide the choice", "log", prior=(2, 1), bounds=(0.1, 50)),
        Parameter("learning_rate", "how fast clusters, tunings and weights change", "logit", prior=(-2.3, 1)),
    ],
    state={
        "position": ("trial", _width),
        "weight": ("trial", "category"),
        "x": (_width,),
        **dict.fromkeys(["label", "activation"], "trial"),
        **dict.fromkeys(["tuning", "attention", "column"], "feature"),
        **dict.fromkeys(["n_clusters", "winner", "output"], ()),
    },
    shown=["n_clusters", "attention"],
    start=start,
    choose=choose,
    learn=learn,
    references="Love, B. C., Medin, D. L., & Gureckis, T. M. (2004). SUSTAIN: A network model of category learning. "
    "Psychological Review, 111, 309-332.",
)
