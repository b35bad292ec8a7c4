"""The compiled parts of warm-up: find each participant's modes, and weigh them."""

import numpy as np

from catbayes.compiled.jit import entry
from catbayes.compiled.losses import CompiledModel, batch_log_likelihood
from catbayes.compiled.simd import lane_sum, lanes, numbers, short_loop
from catbayes.compiled.vector_math import WIDTH
from catbayes.inference.mcmc.proposals.mixture import (
    Components,
    aligned_rows,
    log_constant,
    log_population,
    log_proposal,
    mixture_space,
    prepare,
    propose,
    redraw_few,
    shares_in_lanes,
)

SNAPSHOTS = 8
EVEN_SHARE = 0.5  # a light component needs draws of its own to find its shape


@entry
def explore(
    model: CompiledModel,
    unit: int,
    mean: np.ndarray,
    sd: np.ndarray,
    n_walkers: int,
    n_steps: int,
    work: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Anneal walkers from the population into the unit's posterior. Gives late positions and log densities.

    Nothing is resampled, so a mode that looks poor at first keeps its walkers.
    """
    size, batch = len(mean), aligned_rows(1, 1)[0]
    x, likelihood = np.zeros((n_walkers, size)), np.zeros(n_walkers)
    proposed, prior_gain = np.empty((WIDTH, size)), np.empty(WIDTH)
    seen, density = np.empty((SNAPSHOTS, n_walkers, size)), np.empty((SNAPSHOTS, n_walkers))
    gap = max(n_steps // (3 * SNAPSHOTS), 1)
    for step in range(n_steps):
        heat = min(1.0, 0.01 ** (1 - 2 * step / n_steps))
        for first in range(0, n_walkers, WIDTH):
            for lane in range(WIDTH):
                here, y = x[first + lane], proposed[lane]
                prior_gain[lane] = 0.0
                if step == 0:
                    for i in range(size):
                        y[i] = mean[i] + sd[i] * rng.standard_normal()
                elif rng.random() < 0.3:  # other walkers' differences follow ridges
                    a, b, reach = (
                        int(rng.random() * n_walkers),
                        int(rng.random() * n_walkers),
                        0.05 ** rng.random(),
                    )
                    for i in range(size):
                        y[i] = here[i] + reach * (x[a, i] - x[b, i])
                    prior_gain[lane] = log_population(y, mean, sd) - log_population(here, mean, sd)
                else:
                    redraw_few(here, mean, sd, rng, y)
                for i in range(size):
                    work[i, lane] = y[i]
            batch_log_likelihood(model, unit, work, batch)
            for lane in range(WIDTH):
                gain = heat * (batch[0, lane] - likelihood[first + lane]) + prior_gain[lane]
                if step == 0 or gain > -rng.standard_exponential():
                    likelihood[first + lane] = batch[0, lane]
                    for i in range(size):
                        x[first + lane, i] = proposed[lane, i]
        left = n_steps - 1 - step
        if left % gap == 0 and left // gap < SNAPSHOTS:
            for walker in range(n_walkers):
                for i in range(size):
                    seen[left // gap, walker, i] = x[walker, i]
                density[left // gap, walker] = likelihood[walker] + log_population(seen[left // gap, walker], mean, sd)
    return seen.reshape(-1, size), density.reshape(-1)


@entry
def weigh(
    model: CompiledModel,
    components: Components,
    unit: int,
    mean: np.ndarray,
    sd: np.ndarray,
    points: np.ndarray,
    n_given: int,
    work: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Fill `points`, after the first `n_given`, with draws from the unit's mixture under this population.

    Gives every point's log importance weight and log-likelihood. The weights' mean over the draws
    estimates the unit's likelihood with its parameters integrated out.
    """
    n_points, size = points.shape
    mixture, batch = mixture_space(components), aligned_rows(1, 1)[0]
    prepare(components, unit, mean, sd, EVEN_SHARE, mixture)
    constant = log_constant(sd)
    weights, likelihood = np.empty(n_points), np.empty(n_points)
    for first in range(0, n_points, WIDTH):
        stop = min(first + WIDTH, n_points)
        for n in range(first, stop):
            if n >= n_given:
                propose(mixture, mean, 1.0, rng, points[n])
            weights[n] = constant + log_population(points[n], mean, sd) - log_proposal(mixture, points[n])
        for lane in range(WIDTH):
            for i in range(size):
                work[i, lane] = points[min(first + lane, stop - 1), i]
        batch_log_likelihood(model, unit, work, batch)
        for n in range(first, stop):
            likelihood[n] = batch[0, n - first]
            weights[n] += likelihood[n]
    return weights, likelihood


@entry
def component_moments(components: Components, units: np.ndarray, points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For these units, each component's sums of w^2, w, w x and w x x' (lower triangle) over its share."""
    (n_units, n_points, size), zero, n_components = points.shape, lanes(0.0), components.level.shape[1] * WIDTH
    batch, shares = aligned_rows(1, size + 1)[0], aligned_rows(1, n_components)[0]
    sums, x = aligned_rows(n_components, 2 + size + size * size), numbers(batch, zero)
    moments = np.empty((n_units, n_components, sums.shape[1]))
    for unit in range(n_units):
        sums[:] = 0.0
        counted = np.flatnonzero(weights[unit] >= 1e-3 / n_points)
        for first in range(0, len(counted), WIDTH):
            for lane in range(WIDTH):
                n = counted[min(first + lane, len(counted) - 1)]
                batch[size, lane] = weights[unit, n] * (first + lane < len(counted))
                for i in range(size):
                    batch[i, lane] = points[unit, n, i]
            shares_in_lanes(components, units[unit], x, shares)
            for component in range(n_components):
                own, weight = numbers(sums[component], zero), numbers(shares, zero)[component] * x[size]
                own[0] += weight * weight
                own[1] += weight
                for i in range(size):
                    weighted = weight * x[i]
                    own[2 + i] += weighted
                    for j in range(i + 1):
                        short_loop()
                        own[2 + size + i * size + j] += weighted * x[j]
        for component in range(n_components):
            for i in range(sums.shape[1]):
                moments[unit, component, i] = lane_sum(numbers(sums[component], zero)[i])
    return moments
