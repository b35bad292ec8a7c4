"""SUSTAIN, under supervision: a new cluster is recruited whenever the nearest one has the wrong label.

It decides by multiplying with 1 or 0, and never by branching, so that it runs eight parameter vectors at a time.
"""

import math
from typing import Any

from catbayes.families.defined.masks import at_least
from catbayes.families.defined.model import define_model
from catbayes.families.helpers import mark_best, marked, share_of_range
from catbayes.families.parameters import Parameter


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
            state.x[i], i = share_of_range(trial.x, m, run), i + 1


def _output(p: Any, state: Any, n: int) -> Any:
    """The winner's activation, less what its competitors take."""
    own, total = max(marked(state.activation, n, state.wins), 1e-300), 1.0
    for j in range(n):
        ratio = min(max(state.activation[j] / own, 1e-300), 1.0)
        total += (state.exists[j] - state.wins[j]) * math.exp(p.competition * math.log(ratio))
    return own / total


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    _place(state, trial)
    sharpest, total, n = max(state.tuning), 0.0, at_least(state.n_clusters)
    for m in range(len(trial.x)):
        state.attention[m] = (state.tuning[m] / sharpest) ** p.focus
        total += state.attention[m]
    for j in range(n):
        state.activation[j] = 0
    for m in range(len(trial.x)):
        state.attention[m] /= total
        i, attention, tuning = int(state.column[m]), state.attention[m], state.tuning[m]
        for j in range(n):
            state.activation[j] += (
                state.exists[j] * attention * math.exp(-tuning * abs(state.x[i] - state.position[i, j]))
            )
    mark_best(state.activation, n, state.wins)
    state.output = _output(p, state, n)
    for k in range(len(evidence)):
        evidence[k] = p.decisiveness * state.output * marked(state.weight[k], n, state.wins)


def _recruit(state: Any, taught: int, wrong: Any) -> None:
    """Where one item has two labels, a cluster that is already there serves again."""
    wanted = wrong
    for j in range(at_least(state.n_clusters) + 1):
        new, same = wanted * (state.n_clusters == j), wanted * state.label[taught, j]
        for i in range(len(state.x)):
            same *= state.position[i, j] == state.x[i]
            state.position[i, j] += new * state.x[i]
        state.wins[j] = (1 - wrong) * state.wins[j] + same + new
        state.label[taught, j] += new
        state.exists[j] += new
        state.activation[j] += new
        state.n_clusters += new
        wanted = wanted - same - new


def learn(p: Any, state: Any, trial: Any, taught: int) -> None:
    wrong = 1 - marked(state.label[taught], at_least(state.n_clusters), state.wins)
    if at_least(wrong):
        _recruit(state, taught, wrong)
        state.output = _output(p, state, at_least(state.n_clusters))
    n = at_least(state.n_clusters)
    for k in range(trial.run.n_categories):
        output = state.output * marked(state.weight[k], n, state.wins)
        step = p.learning_rate * (max(1 - output, 0) if k == taught else min(-output, 0)) * state.output
        for j in range(n):
            state.weight[k, j] += state.wins[j] * step
    for m in range(len(trial.x)):
        i = int(state.column[m])
        spread = state.tuning[m] * abs(state.x[i] - marked(state.position[i], n, state.wins))
        state.tuning[m] += p.learning_rate * math.exp(-spread) * (1 - spread)
    for i in range(len(state.x)):
        for j in range(n):
            state.position[i, j] += state.wins[j] * p.learning_rate * (state.x[i] - state.position[i, j])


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
        "position": (_width, "trial"),
        **dict.fromkeys(["weight", "label"], ("category", "trial")),
        "x": (_width,),
        **dict.fromkeys(["exists", "wins", "activation"], "trial"),
        **dict.fromkeys(["tuning", "attention", "column"], "feature"),
        **dict.fromkeys(["n_clusters", "output"], ()),
    },
    shown=["n_clusters", "attention"],
    start=start,
    choose=choose,
    learn=learn,
    references="Love, B. C., Medin, D. L., & Gureckis, T. M. (2004). SUSTAIN: A network model of category learning. "
    "Psychological Review, 111, 309-332.",
)
