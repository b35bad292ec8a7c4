"""Advance four chains together. Each takes two of the kernel's eight lanes."""

from math import exp, inf, log
from typing import NamedTuple

import numpy as np

from catbayes.jit import entry, helper
from catbayes.kernel.arrays import Design, Layout
from catbayes.kernel.evaluate import batch_log_likelihood
from catbayes.kernel.numbers import after, lanes, numbers
from catbayes.kernel.vector_math import WIDTH
from catbayes.sampling.population_moves import log_hyperprior, unit_population, update_population
from catbayes.sampling.sites import (
    RESPONSIBILITY,
    Sites,
    aligned_rows,
    colour,
    combine,
    log_population,
    log_proposal,
    mixture_space,
    pick,
    prepare,
    propose,
    site_shares,
    whiten,
)
from catbayes.sampling.target import Population

CHAINS = 4
LOCAL_SHARE = 0.5  # of each chain's first lane; the second is always an independent draw
JOINT_ACCEPTANCE = 0.55


class State(NamedTuple):
    population: np.ndarray  # (chains, vector)
    units: np.ndarray  # (chains, units, coordinates)
    log_likelihood: np.ndarray  # (chains, units)


class Tuning(NamedTuple):
    sites: Sites
    effort: np.ndarray  # (units,): pairs of proposals per iteration
    directions: np.ndarray  # (directions, vector), for joint moves
    rates: np.ndarray  # joint moves per iteration along each
    step_sizes: np.ndarray


class Tally(NamedTuple):
    accepted: np.ndarray  # (units,): independent proposals
    jumps: np.ndarray  # (vector, vector): summed squares and products of the population's own steps
    joint: np.ndarray  # (directions, 2): tried and accepted


@helper
def _move_participants(
    design: Design,
    layout: Layout,
    population: Population,
    tuning: Tuning,
    state: State,
    tally: Tally,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    size = layout.n_coordinates
    mixtures, batch = mixture_space(CHAINS, size), aligned_rows(1, 1)[0]
    mean, sd = np.empty((CHAINS, size)), np.empty((CHAINS, size))
    proposed, correction, current = np.empty((WIDTH, size)), np.empty(WIDTH), np.empty(CHAINS)
    for unit in range(len(tuning.effort)):
        for chain in range(CHAINS):
            unit_population(population, state.population[chain], unit, mean[chain], sd[chain])
            prepare(tuning.sites, unit, mean[chain], sd[chain], mixtures[chain])
        for _ in range(tuning.effort[unit]):
            for chain in range(CHAINS):
                x, mixture = state.units[chain, unit], mixtures[chain]
                current[chain] = log_population(x, mean[chain], sd[chain]) - log_proposal(mixture, x)
                for lane in range(2 * chain, 2 * chain + 2):
                    local = lane == 2 * chain and rng.random() < LOCAL_SHARE
                    y = proposed[lane]
                    propose(mixture, x, 0.15 + 0.65 * rng.random() if local else 1.0, rng, y)
                    correction[lane] = log_population(y, mean[chain], sd[chain]) - log_proposal(mixture, y)
                    for i in range(size):
                        work[i, lane] = y[i]
            batch_log_likelihood(design, layout, unit, work, batch)
            # The second proposal does not depend on the state, so it stays valid if the first is accepted.
            for lane in range(WIDTH):
                chain = lane // 2
                gain = batch[0, lane] + correction[lane] - state.log_likelihood[chain, unit] - current[chain]
                if gain > -rng.standard_exponential():
                    for i in range(size):
                        state.units[chain, unit, i] = proposed[lane, i]
                    state.log_likelihood[chain, unit], current[chain] = batch[0, lane], correction[lane]
                    tally.accepted[unit] += lane % 2


@helper
def _move_jointly(
    design: Design,
    layout: Layout,
    population: Population,
    sites: Sites,
    direction: np.ndarray,
    step_size: float,
    state: State,
    work: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Move the population, and carry each participant along as far as their own data allow.

    A participant keeps their standardised place within one component of their mixture: the well measured stay
    put, and the poorly measured follow the population. Gives the number of chains that moved.
    """
    n_units, size = state.units.shape[1], layout.n_coordinates
    n_places, zero = len(direction), lanes(0.0)
    # The current point and two candidates lie evenly along a line, in random order.
    candidates, new, old = np.empty((WIDTH, n_places)), np.empty(WIDTH), np.empty(CHAINS)
    for chain in range(CHAINS):
        step, position = step_size * rng.standard_normal(), int(3 * rng.random())
        old[chain] = log_hyperprior(population, state.population[chain])
        for lane in range(2 * chain, 2 * chain + 2):
            offset = step * ((position + 1 + lane % 2) % 3 - position)
            for j in range(n_places):
                candidates[lane, j] = state.population[chain, j] + offset * direction[j]
            new[lane] = log_hyperprior(population, candidates[lane])

    site, shares, totals = aligned_rows(1, size * size + size)[0], mixture_space(1, size)[0], aligned_rows(1, 2)[0]
    moments, factor = aligned_rows(4, size), aligned_rows(1, size * size + 2 * size)[0]
    moved, likelihood = np.empty((n_units, WIDTH, size)), aligned_rows(n_units, 1)
    mean, sd, component = np.empty(size), np.empty(size), np.empty(CHAINS, np.int64)
    site_rows, factor_rows = numbers(site, zero), numbers(factor, zero)
    shift, centre, z = after(site_rows, size * size), after(factor_rows, size * size), after(factor_rows, size * size + size)
    for unit in range(n_units):
        for chain in range(CHAINS):
            x = state.units[chain, unit]
            site_shares(sites, unit, x, shares)
            c = component[chain] = pick(shares, RESPONSIBILITY, rng.random())
            unit_population(population, state.population[chain], unit, mean, sd)
            old[chain] += state.log_likelihood[chain, unit] + log_population(x, mean, sd) + log(shares[RESPONSIBILITY, c])
            for lane in range(2 * chain, 2 * chain + 2):
                for i in range(size * size):
                    site[i, lane] = sites.precision[unit, i, c]
                for i in range(size):
                    site[size * size + i, lane] = sites.shift[unit, i, c]
                    moments[0, i, lane], moments[1, i, lane] = mean[i], sd[i]
                    factor[size * size + size + i, lane] = x[i]
        for lane in range(WIDTH):
            valid = candidates[lane] if new[lane] > -inf else state.population[lane // 2]
            unit_population(population, valid, unit, mean, sd)
            for i in range(size):
                moments[2, i, lane], moments[3, i, lane] = mean[i], sd[i]

        means, sds = numbers(moments[2], zero), numbers(moments[3], zero)
        before = combine(size, site_rows, shift, numbers(moments[0], zero), numbers(moments[1], zero), factor_rows, centre)[0]
        for i in range(size):
            z[i] -= centre[i]
        whiten(size, factor_rows, z)
        change = before - combine(size, site_rows, shift, means, sds, factor_rows, centre)[0]  # the Jacobian
        colour(size, factor_rows, z)
        for i in range(size):
            y = centre[i] + z[i]
            numbers(work, zero)[i] = y
            standardised = (y - means[i]) / sds[i]
            change -= 0.5 * standardised * standardised
        batch_log_likelihood(design, layout, unit, work, likelihood[unit])
        numbers(totals, zero)[0] += change + numbers(likelihood[unit], zero)[0]
        for lane in range(WIDTH):
            for i in range(size):
                moved[unit, lane, i] = work[i, lane]
            site_shares(sites, unit, moved[unit, lane], shares)
            new[lane] += log(shares[RESPONSIBILITY, component[lane // 2]])

    n_moved = 0
    for chain in range(CHAINS):
        a, b = new[2 * chain] + totals[0, 2 * chain], new[2 * chain + 1] + totals[0, 2 * chain + 1]
        top = max(a, b, old[chain])
        first, second, here = exp(a - top), exp(b - top), exp(old[chain] - top)
        lane = 2 * chain + (rng.random() * (first + second) >= first)
        if rng.random() * (here + (first if lane % 2 else second)) < first + second:
            n_moved += 1
            for j in range(n_places):
                state.population[chain, j] = candidates[lane, j]
            for unit in range(n_units):
                state.log_likelihood[chain, unit] = likelihood[unit, 0, lane]
                for i in range(size):
                    state.units[chain, unit, i] = moved[unit, lane, i]
    return n_moved


@entry
def advance(
    design: Design,
    layout: Layout,
    population: Population,
    tuning: Tuning,
    state: State,
    tally: Tally,
    iterations: int,
    adapt: bool,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """`work` is the kernel's workspace, as (numbers, lanes)."""
    n_places = state.population.shape[1]
    jump = np.empty(n_places)
    for _ in range(iterations):
        _move_participants(design, layout, population, tuning, state, tally, work, rng)
        for chain in range(CHAINS):
            vector = state.population[chain]
            for j in range(n_places):
                jump[j] = vector[j]
            update_population(population, vector, state.units[chain], rng)
            for j in range(n_places):
                jump[j] -= vector[j]
                for k in range(j + 1):
                    tally.jumps[j, k] += jump[j] * jump[k]
        for j in range(len(tuning.rates)):
            if rng.random() < tuning.rates[j]:
                direction, step_size = tuning.directions[j], tuning.step_sizes[j]
                moved = _move_jointly(design, layout, population, tuning.sites, direction, step_size, state, work, rng)
                tally.joint[j, 0] += 1
                tally.joint[j, 1] += moved / CHAINS
                if adapt:
                    tuning.step_sizes[j] *= exp(1.5 * (moved / CHAINS - JOINT_ACCEPTANCE) / tally.joint[j, 0] ** 0.6)
