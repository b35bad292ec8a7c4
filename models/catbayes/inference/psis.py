"""Pareto-smoothed leave-one-out for many trials at once (Vehtari et al., 2024).

ArviZ smooths one trial at a time, which would take longer than sampling. A test holds this to its values.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax


class Scores(NamedTuple):
    elpd_loo: np.ndarray
    elpd_waic: np.ndarray
    lppd: np.ndarray
    pareto_k: np.ndarray  # NaN where there is no tail to fit, as when the likelihood is constant
    worst: np.ndarray  # the lowest log-likelihood of any draw, which bounds elpd_loo below


def _fit_pareto(excess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Zhang and Stephens' (2009) estimate of shape and scale, from rows sorted upwards."""
    n = excess.shape[1]
    grid = 30 + int(n**0.5)
    quartile = excess[:, int(n / 4 + 0.5) - 1, None]
    b = (1 - np.sqrt(grid / (np.arange(grid) + 0.5))) / (3 * quartile) + 1 / excess[:, -1:]
    k = np.column_stack([np.log1p(-column[:, None] * excess).mean(axis=1) for column in b.T])
    best = (b * softmax(n * (np.log(-b / k) - k - 1), axis=1)).sum(axis=1)
    shape = np.log1p(-best[:, None] * excess).mean(axis=1)
    shrunk = np.where(np.isnan(shape), np.inf, (n * shape + 5) / (n + 10))
    return np.where(quartile[:, 0] > excess[:, 0], shrunk, np.nan), -shape / best


def score(likelihood: np.ndarray, relative_ess: float) -> Scores:
    """`likelihood` is (observations, draws), not logged."""
    n_draws = likelihood.shape[1]
    n_tail = int(3 * (n_draws / relative_ess) ** 0.5 if n_draws * relative_ess > 225 else n_draws / 5)
    split = np.partition(likelihood, n_tail, axis=1)
    tail = np.sort(split[:, :n_tail], axis=1)[:, ::-1]
    least = tail[:, -1:]
    weights, cutoff = least / tail, least / split[:, n_tail, None]
    with np.errstate(all="ignore"):
        k, sigma = _fit_pareto(weights - cutoff)
        k[weights[:, 0] > 1 - 1e-12] = np.nan
        quantiles = np.expm1(-k[:, None] * np.log1p(-(np.arange(n_tail) + 0.5) / n_tail)) / k[:, None]
        smoothed = np.minimum(cutoff + sigma[:, None] * quantiles, 1)
    weights = np.where(np.isfinite(k)[:, None], smoothed, weights)
    total = weights.sum(axis=1) + (least / split[:, n_tail:]).sum(axis=1)
    # Outside the tail, weight times likelihood is the same for every draw.
    elpd_loo = np.log((weights * tail).sum(axis=1) + (n_draws - n_tail) * least[:, 0]) - np.log(total)
    lppd = np.log(likelihood.mean(axis=1))
    return Scores(elpd_loo, lppd - np.log(likelihood).var(axis=1, ddof=1), lppd, k, np.log(least[:, 0]))
