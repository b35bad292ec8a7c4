"""Find where the population's own steps are small beside its spread: the directions that joint moves take."""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from catbayes.inference.mcmc.proposals.surrogates import needs_surrogates
from catbayes.inference.mcmc.target import SHARED, Population, indices_of

_WEAK, _DOUBT = 0.25, 2.5  # correlations under the first, or within so many standard errors of zero, are dropped
_THINNEST = 0.02  # the least eigenvalue of what is left


class Directions(NamedTuple):
    """Slowest last. One that changes only a condition's own parameters needs a pass over only its people."""

    vectors: np.ndarray  # (directions, population vector), one posterior SD long
    group: np.ndarray  # the condition that each moves, or SHARED
    cost: np.ndarray  # of a move along each, in passes over everybody
    times: np.ndarray  # autocorrelation times without joint moves
    rigid: np.ndarray  # whether everybody keeps their z scores, whatever their components say


def clear_covariance(covariance: np.ndarray, effective_draws: np.ndarray | float) -> np.ndarray:
    """Without weak or doubtful correlations. Those would mix unrelated parameters into one direction, whose steps
    could then be no longer than the most delicate of them allows."""
    sd, identity = np.sqrt(np.diag(covariance) + 1e-300), np.eye(len(covariance))
    z = np.arctanh((covariance / sd / sd[:, None] * (1 - identity)).clip(-1 + 1e-9, 1 - 1e-9))
    limit = np.maximum(_WEAK, _DOUBT / np.sqrt(effective_draws))
    variances, axes = np.linalg.eigh(np.tanh(z * (1 - (limit / np.maximum(np.abs(z), limit)) ** 4)) + identity)
    return axes * np.maximum(np.abs(variances), _THINNEST) @ axes.T * sd * sd[:, None]


def slow_directions(population: Population, costs: np.ndarray, spread: np.ndarray, jumps: np.ndarray) -> Directions:
    """`spread` is the covariance of the population vector, and `jumps` that of its steps."""
    index_group, unit_group = population.index_group, population.unit_group[: len(population.predictors)]
    variances, weighted = np.diag(spread), indices_of(population, population.weights)
    if len(population.person_sd):
        weighted = np.union1d(weighted, population.person_sd[population.weights])
    # With many features, the noise in all of their weights' correlations would keep every step short.
    if many_features := needs_surrogates(population.weights, len(population.coordinate_sd)):
        related = np.ones(spread.shape, bool)
        related[weighted] = related[:, weighted] = False
        spread, jumps = (matrix * (related | np.eye(len(spread), dtype=bool)) for matrix in (spread, jumps))
    # Conditions' parameters follow the shared ones by regression. In what is left, conditions are independent.
    shared, follow = index_group == SHARED, np.eye(len(spread))
    follow[shared] = np.linalg.solve(spread[np.ix_(shared, shared)], spread[shared])
    residual = np.linalg.inv(follow)
    spread, jumps = (residual.T @ matrix @ residual for matrix in (spread, jumps))
    vectors, times = np.empty(spread.shape), np.empty(len(spread))
    for group in np.unique(index_group):
        own = index_group == group
        ratios, axes = scipy.linalg.eigh(block := spread[np.ix_(own, own)], jumps[np.ix_(own, own)])
        vectors[own], times[own] = (block @ axes / np.sqrt(ratios)).T @ follow[own], np.maximum(4 * ratios - 1, 1)
    # Nobody is carried by a change in a correlation, so a joint move would add nothing.
    leading = (vectors**2 / variances).argmax(axis=1)
    times[(leading >= population.coordinate_coefficients[-1]) & (leading < len(population.axes))] = 1
    order = np.argsort(times, kind="stable")
    cost = np.where(index_group == SHARED, 1.0, ((index_group[:, None] == unit_group) * costs).mean(axis=1))
    # Their components are then too noisy to help with anything but the weights.
    rigid = many_features & ~np.isin(leading, weighted)
    return Directions(vectors[order], index_group[order], cost[order], times[order], rigid[order])
