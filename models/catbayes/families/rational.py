"""The rational model: each item joins its most probable cluster, and the clusters together predict the label."""

import math
from typing import Any

from catbayes.families.defined.model import define_model
from catbayes.families.parameters import Parameter

_TIE = 1 + 1e-12  # rounding must not decide between clusters that are equally probable


def _width(run: Any) -> Any:
    """A discrete feature has a count for each value, and a continuous one a mean and a sum of squares."""
    return int(run.n_values.clip(2).sum())


def student_density(x: Any, n: Any, mean: Any, squares: Any, prior: Any) -> Any:
    """Of x in a cluster of n values. `prior` is a mean, an SD, and how many items' worth each of those counts for."""
    centre, sd, kappa, nu = prior
    variance = (nu * sd**2 + squares + kappa * n * (mean - centre) ** 2 / (kappa + n)) / (nu + n)
    centre, spread, nu = (kappa * centre + n * mean) / (kappa + n), (nu + n) * variance * (1 + 1 / (kappa + n)), nu + n
    height = math.lgamma((nu + 1) / 2) - math.lgamma(nu / 2) - (nu + 1) / 2 * math.log1p((x - centre) ** 2 / spread)
    return math.exp(height) / math.sqrt(math.pi * spread)


def _value(trial: Any, m: int) -> Any:
    """A discrete feature's value as a number from 0, or a continuous one's as a share of its range."""
    run = trial.run
    if run.is_text[m]:
        return min(trial.x[m], run.n_values[m] - 1)
    share = (trial.x[m] - run.low[m]) / (run.high[m] - run.low[m]) if run.high[m] > run.low[m] else 0.0
    return 1.0 * (share > 0.5) if run.n_values[m] else share


def choose(p: Any, state: Any, trial: Any, evidence: Any) -> None:
    """The cluster after the last is the empty one. Its prior's denominator is everybody's, and cancels."""
    n_clusters, n_values, i = int(state.n_clusters), trial.run.n_values, 0
    for j in range(n_clusters + 1):
        prior = p.coupling * state.size[j] if j < n_clusters else 1 - p.coupling
        state.fit[j] = prior / (state.size[j] + len(evidence) * p.label_prior)
    for m in range(len(trial.x)):
        x = _value(trial, m)
        for j in range(n_clusters + 1):
            if n_values[m]:
                state.fit[j] *= (state.seen[j, i + int(x)] + p.feature_prior) / (
                    state.size[j] + n_values[m] * p.feature_prior
                )
            else:
                beliefs = 0.5, 0.25, p.feature_prior, p.feature_prior
                state.fit[j] *= student_density(x, state.size[j], state.seen[j, i], state.seen[j, i + 1], beliefs)
        i += max(n_values[m], 2)
    for k in range(len(evidence)):
        total = 1e-300
        for j in range(n_clusters + 1):
            total += state.fit[j] * (state.labels[j, k] + p.label_prior)
        evidence[k] = p.response_scaling * math.log(total)


def learn(p: Any, state: Any, trial: Any, taught: int) -> None:
    best, highest, i = 0, -1.0, 0
    for j in range(int(state.n_clusters) + 1):
        posterior = state.fit[j] * (state.labels[j, taught] + p.label_prior)
        if posterior > _TIE * highest:
            best, highest = j, posterior
    state.n_clusters = max(state.n_clusters, best + 1)
    state.size[best] += 1
    state.labels[best, taught] += 1
    for m in range(len(trial.x)):
        x = _value(trial, m)
        if trial.run.n_values[m]:
            state.seen[best, i + int(x)] += 1
        else:  # Welford's update
            deviation = x - state.seen[best, i]
            state.seen[best, i] += deviation / state.size[best]
            state.seen[best, i + 1] += deviation * (x - state.seen[best, i])
        i += max(trial.run.n_values[m], 2)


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
        "seen": ("trial", _width),
        "labels": ("trial", "category"),
        **dict.fromkeys(["size", "fit"], "trial"),
        "n_clusters": (),
    },
    shown="n_clusters",
    choose=choose,
    learn=learn,
    references="Anderson, J. R. (1991). The adaptive nature of human categorization. "
    "Psychological Review, 98, 409-429.",
)
