"""The rational model: each item joins its most probable cluster, and the clusters together predict the label.

A cluster is the sum of its members' records. Under weak coupling, every item stays alone, so clusters of one that are
alike share a column. As in sustain.py, decisions are made by multiplying with 1 or 0.
"""

import math
from typing import Any

from catbayes.families.defined.masks import at_least
from catbayes.families.defined.model import define_model
from catbayes.families.helpers import mark_best, marked, share_of_range
from catbayes.families.parameters import Parameter


def _width(run: Any) -> Any:
    """A record has a one, a place for each label and each discrete value, and a continuous value with its square."""
    return 1 + run.n_categories + int(run.n_values.clip(2).sum())


def _gamma_ratio(a: Any) -> Any:
    """Gamma(a + 1/2) / Gamma(a), to 1e-12: Stirling's series at a + 8, and the recurrence back from there."""
    top, bottom, z = 1.0, 1.0, 1 / (a + 8)
    for i in range(8):
        top, bottom = top * (a + i), bottom * (a + i + 0.5)
    series = -1 / 8 + z**2 * (1 / 192 + z**2 * (-1 / 640 + z**2 * (17 / 14336 - z**2 * 31 / 18432)))
    return math.exp(z * series) * math.sqrt(a + 8) * top / bottom


def student_density(x: Any, n: Any, total: Any, squares: Any, prior: Any) -> Any:
    """Of x in a cluster of n values. `prior` is a mean, an SD, and how many items' worth each of those counts for."""
    before, sd, kappa, nu = prior
    centre = (kappa * before + total) / (kappa + n)
    spread = (nu * sd**2 + max(squares + kappa * before**2 - (kappa + n) * centre**2, 0)) * (1 + 1 / (kappa + n))
    height = math.exp(-(nu + n + 1) / 2 * math.log(1 + (x - centre) ** 2 / spread))
    return _gamma_ratio((nu + n) / 2) * height / math.sqrt(math.pi * spread)


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    """The column after the last is the empty cluster. Its prior's denominator is everybody's, and cancels."""
    run, size, n, i = trial.run, state.sums[0], at_least(state.n_columns) + 1, 1 + len(evidence)
    state.record = 0
    for j in range(n):
        prior = p.coupling * size[j] + (1 - p.coupling) * (state.n_columns == j)
        state.fit[j] = prior / (size[j] + len(evidence) * p.label_prior)
    for m in range(len(trial.x)):
        x, n_values = share_of_range(trial.x, m, run), run.n_values[m]
        if n_values:
            own = i + int(min(trial.x[m], n_values - 1) if run.is_text[m] else 1.0 * (x > 0.5))
            state.record[own] = 1
            for j in range(n):
                state.fit[j] *= (state.sums[own, j] + p.feature_prior) / (size[j] + n_values * p.feature_prior)
        else:
            state.record[i], state.record[i + 1], beliefs = x, x * x, (0.5, 0.25, p.feature_prior, p.feature_prior)
            for j in range(n):
                state.fit[j] *= student_density(x, size[j], state.sums[i, j], state.sums[i + 1, j], beliefs)
        i += max(n_values, 2)
    for k in range(len(evidence)):
        total = 1e-300
        for j in range(n):
            total += state.fit[j] * (1 + state.copies[j]) * (state.sums[1 + k, j] + p.label_prior)
        evidence[k] = p.response_scaling * math.log(total)


def _open(state: Any, n: int, alone: Any) -> None:
    """A new cluster takes a column, unless it is a copy of one that is there."""
    state.n_clusters += alone
    for j in range(n):
        same = alone
        for i in range(len(state.record)):
            same *= state.sums[i, j] == state.record[i]
        state.copies[j] += same
        alone = alone - same
        state.joins[j] *= max(alone, state.sums[0, j] > 0)
    state.n_columns += alone


def _part(state: Any, n: int, copies: Any) -> None:
    """The copies of a cluster that is about to grow move to a column of their own."""
    for j in range(n):
        new = (copies > 0) * (state.n_columns == j)
        state.copies[j] = (1 - state.joins[j]) * state.copies[j] + new * (copies - 1)
        for i in range(len(state.record) if at_least(new) else 0):
            state.sums[i, j] += new * marked(state.sums[i], n, state.joins)
    state.n_columns += copies > 0


def learn(p: Any, state: Any, trial: Any, taught: int) -> None:
    n = at_least(state.n_columns) + 1
    state.record[0] = state.record[1 + taught] = 1
    for j in range(n):
        state.fit[j] *= state.sums[1 + taught, j] + p.label_prior
    mark_best(state.fit, n, state.joins)
    alone, copies = 1.0 * (marked(state.sums[0], n, state.joins) == 0), marked(state.copies, n, state.joins)
    if at_least(alone):
        _open(state, n, alone)
    if at_least(copies):
        _part(state, n, copies)
    for i in range(len(state.record)):
        for j in range(n if state.record[i] else 0):
            state.sums[i, j] += state.joins[j] * state.record[i]


def _strength(name: str, what: str) -> Parameter:
    return Parameter(
        name, f"how strongly a cluster expects {what} to be even", "log", prior=(-0.5, 1), bounds=(1e-3, 30)
    )


RATIONAL = define_model(
    "rational",
    "assigns each item to its most probable cluster, and predicts from all the clusters",
    parameters=[
        Parameter("coupling", "the prior probability that two items share a cluster", "logit", prior=(-0.8, 1)),
        _strength("feature_prior", "a feature's values"),
        _strength("label_prior", "the labels"),
        Parameter("response_scaling", "how deterministic choices are", "log", prior=(0.5, 1), bounds=(0.05, 20)),
    ],
    state={
        "sums": (_width, "trial"),
        "record": (_width,),
        **dict.fromkeys(["copies", "fit", "joins"], "trial"),
        **dict.fromkeys(["n_clusters", "n_columns"], ()),
    },
    shown="n_clusters",
    choose=choose,
    learn=learn,
    references="Anderson, J. R. (1991). The adaptive nature of human categorization. "
    "Psychological Review, 98, 409-429.",
)
