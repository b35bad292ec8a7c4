"""What warm-up draws say about where the sampler's work should go."""

import numpy as np

from catbayes.compiled.likelihood import Likelihood
from catbayes.inference.mcmc.crew import MOVE_PRODUCTS
from catbayes.inference.mcmc.proposals.directions import Directions
from catbayes.inference.mcmc.proposals.fitting import Reference
from catbayes.inference.mcmc.state import Draws
from catbayes.inference.mcmc.target import CHAINS, Population, total_sds, unit_means

MOST_PROPOSALS = 64
_MOST_EXTRA = 1.5  # passes over everybody. Where most people mix badly, it is better proposals that they need
_OWN_SHARE = 0.15  # of a measured autocorrelation time is put down to the participants' own moves
_SLOW = 80  # an autocorrelation time at which a whole pass is spread over all directions
SHORTEST_TIME = 4  # the participants' own moves mix no faster, whatever the joint moves do


def autocorrelation_times(draws: np.ndarray, batches: int = 4) -> np.ndarray:
    """A rough estimate from batch means, in draws, that also counts disagreement between chains."""
    length = draws.shape[1] // batches
    means = draws[:, : length * batches].reshape(CHAINS * batches, length, *draws.shape[2:]).mean(axis=1)
    return length * means.var(axis=0, ddof=1) / (draws.var(axis=(0, 1)) + 1e-300)


def slowest_time(vectors: np.ndarray) -> float:
    """The longest autocorrelation time within a typical chain, in draws: twice the lag at which it falls to 1/e.

    Unlike a pooled estimate, it is not swayed by chains that lie in different modes.
    """
    variance, lag = vectors.var(axis=1) + 1e-300, 1
    slow = np.ones(vectors.shape[2], bool)
    while slow.any() and lag < vectors.shape[1] // 2:
        lag = int(1.2 * lag) + 1
        apart = ((vectors[:, lag:] - vectors[:, :-lag]) ** 2).mean(axis=1) / (2 * variance)
        slow &= np.median(apart, axis=0) < 1 - np.exp(-1)
    return 2.0 * lag


def unit_costs(likelihood: Likelihood, n_units: int) -> np.ndarray:
    """Of one move, relative to the mean."""
    costs = 1 + likelihood.products[:n_units] // MOVE_PRODUCTS
    return costs / costs.mean()


def reference_for(population: Population, vectors: np.ndarray) -> Reference:
    """From draws of the population vector."""
    means = unit_means(population, vectors[:: max(len(vectors) // 100, 1)])
    sd = np.quantile(total_sds(population, vectors), 0.75, axis=0)
    return Reference(means.mean(axis=0), np.sqrt(sd**2 + means.var(axis=0).mean(axis=0)))


def _drag(population: Population, directions: Directions, draws: Draws, scores: np.ndarray) -> np.ndarray:
    """How much each unit holds the population back: the long-run variance of its pull on the slowest directions."""
    n_units, indices = len(population.predictors), population.coordinate_sd
    drag = np.zeros(n_units)
    for vectors, z in zip(draws.population, scores, strict=True):
        sd = vectors[:, None, indices]
        for direction, time in zip(directions.vectors[-4:], directions.times[-4:], strict=True):
            pull = ((z * unit_means(population, direction) + (z**2 - 1) * direction[indices]) / sd).sum(axis=-1)
            centred = pull - pull.mean(axis=0)
            batches = centred[: len(pull) // 10 * 10].reshape(10, -1, n_units).mean(axis=1)
            drag += time * (batches**2).mean(axis=0) / (centred.var(axis=0).mean() + 1e-300)
    return drag + 1e-300


def share_proposals(
    population: Population,
    directions: Directions,
    draws: Draws,
    n_proposals: np.ndarray,
    acceptance: np.ndarray,
    costs: np.ndarray,
    regulars: np.ndarray | slice,
) -> np.ndarray:
    """More proposals for those who accept few, mix slowly all the same, or hold the population back, and where
    they are cheap."""
    # What a unit owes to its population and its person is not for its own proposals to mend.
    own = draws.units - unit_means(population, draws.population, draws.people)
    z = own / draws.population[..., None, population.coordinate_sd]
    slowest = n_proposals * autocorrelation_times(z).max(axis=-1)
    drag = np.sqrt(
        n_proposals * _drag(population, directions, draws, z)
    )  # the best split of a budget goes with the root
    found, slowest, drag = np.ones(len(costs)), slowest[regulars], drag[regulars]
    if len(drag):
        typical = max(np.median(drag), 0.9 * drag.mean())
        wanted = [0.3 / (acceptance[regulars] + 1e-3), slowest / (2.5 * np.median(slowest)), 1.3 * drag / typical]
        found[regulars] = np.round(np.max(wanted, axis=0) / np.sqrt(costs[regulars]))
    extra = found.clip(1, MOST_PROPOSALS) - 1
    return 1 + np.round(extra * min(1, _MOST_EXTRA / ((extra * costs).mean() + 1e-9)))


def share_joint_moves(
    directions: Directions, gain: np.ndarray, others: float, measured: float
) -> tuple[np.ndarray, float]:
    """The rates that make an effective draw cheapest, and the autocorrelation time that they should give.

    `gain` is how much one move decorrelates its direction. `others` is the cost of all other moves, in passes,
    and `measured` is the longest time that the chains have shown.
    """
    times, effort = directions.times, np.sqrt(directions.cost / gain)
    floor = max(SHORTEST_TIME, _OWN_SHARE * measured)
    # Times and gains are rough, so cheap directions get more than their due: the split that is best for the mean time.
    targets = np.geomspace(SHORTEST_TIME / effort.max(), (times / effort).max() + 1, 60)[:, None] * effort
    targets = np.minimum(targets.clip(SHORTEST_TIME), times)
    rates, slowest = (1 / targets - 1 / times) / gain, targets.max(axis=1).clip(SHORTEST_TIME)
    best = np.argmin((0.5 + others + rates @ directions.cost) * (slowest + floor))
    # In slow chains, and with few people above all, no direction is as quick as its steps suggest.
    even = np.sqrt(times / directions.cost)
    return np.maximum(rates[best], min(measured / _SLOW, 1) * even / (even @ directions.cost)), slowest[best]
