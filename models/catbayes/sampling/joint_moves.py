"""Move the population and carry each participant along, as far as their own data allow.

A participant keeps their standardised place within one component of their mixture. The well measured stay
put, and the poorly measured follow the population, so neither case slows the chain.
"""

from math import inf, log
from typing import NamedTuple

import numpy as np

from catbayes.jit import helper, hot
from catbayes.kernel.arrays import Design, Layout
from catbayes.kernel.evaluate import batch_log_likelihood
from catbayes.kernel.numbers import Number, after, lanes, numbers
from catbayes.kernel.vector_math import WIDTH
from catbayes.sampling.choice import choose_candidate
from catbayes.sampling.directions import Directions
from catbayes.sampling.population_moves import log_hyperprior, unit_population
from catbayes.sampling.sites import (
    RESPONSIBILITY,
    Sites,
    aligned_rows,
    colour,
    combine,
    log_population,
    mixture_space,
    pick,
    site_shares,
    whiten,
)
from catbayes.sampling.state import CHAINS, State
from catbayes.sampling.target import SHARED, Population


class JointScratch(NamedTuple):
    candidates: np.ndarray  # (lanes, vector)
    densities: np.ndarray  # (1, 3, lanes): of the candidates, in two parts, and of the current states
    moments: np.ndarray  # (4, coordinates, lanes): means and SDs, before and after
    site: np.ndarray  # each lane's chosen precision and shift, then room for a factor and a centre
    component: np.ndarray  # (chains, 2)
    shares: np.ndarray
    one: np.ndarray  # (2, coordinates): one population's mean and SD
    moved: np.ndarray  # (units, lanes, coordinates)
    likelihood: np.ndarray  # (units, 1, lanes)


@helper
def joint_scratch(sites: Sites, n_places: int) -> JointScratch:
    n_units, _, size, _ = sites.shift.shape
    return JointScratch(
        np.empty((WIDTH, n_places)),
        aligned_rows(1, 3),
        aligned_rows(4, size),
        aligned_rows(1, 2 * (size * size + size))[0],
        np.empty((CHAINS, 2), np.int64),
        mixture_space(sites),
        np.empty((2, size)),
        np.empty((n_units, WIDTH, size)),
        aligned_rows(n_units, 1),
    )


@hot
def _carry(size: int, site: np.ndarray, moments: np.ndarray, work: np.ndarray) -> Number:
    """Move the vectors that start `work`. Gives the log Jacobian plus the new log population density."""
    zero = lanes(0.0)
    precision, x = numbers(site, zero), numbers(work, zero)
    shift = after(precision, size * size)
    factor = after(shift, size)
    centre = after(factor, size * size)
    mean, sd = numbers(moments[2], zero), numbers(moments[3], zero)
    total = combine(size, precision, shift, numbers(moments[0], zero), numbers(moments[1], zero), factor)[0]
    for i in range(size):
        x[i] -= centre[i]
    whiten(size, factor, x)
    total -= combine(size, precision, shift, mean, sd, factor)[0]
    colour(size, factor, x)
    for i in range(size):
        x[i] += centre[i]
        z = (x[i] - mean[i]) / sd[i]
        total -= 0.5 * z * z
    return total


@hot
def move_jointly(
    design: Design,
    layout: Layout,
    population: Population,
    sites: Sites,
    directions: Directions,
    index: int,
    step_size: float,
    state: State,
    scratch: JointScratch,
    work: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Move one condition or, for SHARED, everybody. Gives the number of chains that moved."""
    candidates, densities, moments, site, component, shares, one, moved, likelihood = scratch
    group, direction, rigid = directions.group[index], directions.vectors[index], directions.rigid[index]
    n_units, size, zero = len(moved), layout.n_coordinates, lanes(0.0)
    new, carried, old, mean, sd = densities[0, 0], densities[0, 1], densities[0, 2], one[0], one[1]
    # The current point and two candidates lie evenly along a line, in random order.
    for chain in range(CHAINS):
        step, position = step_size * rng.standard_normal(), int(3 * rng.random())
        old[chain] = log_hyperprior(population, state.population[chain])
        for lane in range(2 * chain, 2 * chain + 2):
            offset = step * ((position + 1 + lane % 2) % 3 - position)
            for j in range(len(direction)):
                candidates[lane, j] = state.population[chain, j] + offset * direction[j]
            new[lane], carried[lane] = log_hyperprior(population, candidates[lane]), 0.0

    for unit in range(n_units):
        if group not in (SHARED, population.unit_group[unit]):
            continue
        for chain in range(CHAINS):
            x, bank, c = state.units[chain, unit], 0, 0  # the flat site
            unit_population(population, state.population[chain], unit, mean, sd)
            old[chain] += state.log_likelihood[chain, unit] + log_population(x, mean, sd)
            if not rigid:
                site_shares(sites, unit, x, shares)
                bank, c = pick(shares, RESPONSIBILITY, rng.random())
                component[chain, 0], component[chain, 1] = bank, c
                old[chain] += log(shares[bank, RESPONSIBILITY, c])
            for lane in range(2 * chain, 2 * chain + 2):
                for i in range(size * size):
                    site[i, lane] = sites.precision[unit, bank, i, c]
                for i in range(size):
                    site[size * size + i, lane] = sites.shift[unit, bank, i, c]
                    moments[0, i, lane], moments[1, i, lane], work[i, lane] = mean[i], sd[i], x[i]
        for lane in range(WIDTH):
            valid = candidates[lane] if new[lane] > -inf else state.population[lane // 2]
            unit_population(population, valid, unit, mean, sd)
            for i in range(size):
                moments[2, i, lane], moments[3, i, lane] = mean[i], sd[i]
        change = _carry(size, site, moments, work)
        batch_log_likelihood(design, layout, unit, work, likelihood[unit])
        numbers(carried, zero)[0] += change + numbers(likelihood[unit], zero)[0]
        for lane in range(WIDTH):
            for i in range(size):
                moved[unit, lane, i] = work[i, lane]
            if not rigid:
                site_shares(sites, unit, moved[unit, lane], shares)
                new[lane] += log(shares[component[lane // 2, 0], RESPONSIBILITY, component[lane // 2, 1]])

    n_moved = 0
    for chain in range(CHAINS):
        a, b = new[2 * chain] + carried[2 * chain], new[2 * chain + 1] + carried[2 * chain + 1]
        chosen = choose_candidate(old[chain], a, b, rng)
        if chosen >= 0:
            lane, n_moved = 2 * chain + chosen, n_moved + 1
            for j in range(len(direction)):
                state.population[chain, j] = candidates[lane, j]
            for unit in range(n_units):
                if group in (SHARED, population.unit_group[unit]):
                    state.log_likelihood[chain, unit] = likelihood[unit, 0, lane]
                    for i in range(size):
                        state.units[chain, unit, i] = moved[unit, lane, i]
    return n_moved
