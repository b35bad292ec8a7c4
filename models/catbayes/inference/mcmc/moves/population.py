"""Update the population given the participants, by slice sampling. No likelihood is needed."""

from math import inf, log, sqrt
from typing import NamedTuple

import numpy as np
from numba import njit

from catbayes.compiled.jit import helper, hot, inline
from catbayes.compiled.simd import at, short_loop
from catbayes.inference.mcmc.moves.copula import between_sd, correlates_people, find_copula, log_density_of
from catbayes.inference.mcmc.state import State
from catbayes.inference.mcmc.target import CHAINS, Population

_NESTED_STEPS = 16


@inline
def log_prior(population: Population, index: int, x: float) -> float:
    low, high = population.prior_pieces[index, 0], population.prior_pieces[index, 1]
    x -= population.prior_centre[index]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if population.knots[middle, 0] <= x else (low, middle)
    t = (x - population.knots[low, 0]) / population.knots[low, 1]
    if not 0 <= t <= 1 + 1e-9:
        return -inf
    return population.quadratics[low, 0] + t * (population.quadratics[low, 1] + t * population.quadratics[low, 2])


@inline
def unit_population(population: Population, vector: np.ndarray, unit: int, mean: np.ndarray, sd: np.ndarray) -> None:
    for i in range(len(mean)):
        total = 0.0
        for j in range(population.spans[unit, i, 0], population.spans[unit, i, 1]):
            short_loop()
            total += at(population.predictors, unit * len(population.axes) + j) * at(vector, j)
        mean[i], sd[i] = total, vector[population.coordinate_sd[i]]


@inline
def add_person_effect(population: Population, people: np.ndarray, unit: int, mean: np.ndarray) -> None:
    for i in range(len(population.person_sd)):
        mean[i] += people[population.unit_person[unit], i]


@inline
def effect_variance(population: Population, vector: np.ndarray, i: int, n: int) -> float:
    """Of a person's effect on a coordinate, given `n` of their units. Its mean is this times the units'
    summed residuals over their variance."""
    return 1 / (1 / vector[population.person_sd[i]] ** 2 + n / vector[population.coordinate_sd[i]] ** 2)


@hot
def draw_effect(
    population: Population, vector: np.ndarray, i: int, n: int, residuals: float, rng: np.random.Generator
) -> float:
    variance = effect_variance(population, vector, i, n)
    return variance * residuals / vector[population.coordinate_sd[i]] ** 2 + sqrt(variance) * rng.standard_normal()


@njit(inline="always")  # a hot function cannot return an array
def members_of(population: Population, person: int) -> np.ndarray:
    """The person's units."""
    return population.members[population.person_starts[person] : population.person_starts[person + 1]]


@inline
def _summed(population: Population, person: int, values: np.ndarray) -> tuple[int, float]:
    """How many units the person has, and the sum of their values."""
    first, stop, total = population.person_starts[person], population.person_starts[person + 1], 0.0
    for j in range(first, stop):
        short_loop()
        total += values[population.members[j]]
    return stop - first, total


class PopulationScratch(NamedTuple):
    rows: np.ndarray  # (5, at least as many as the units, and as the vector's entries)
    deviations: np.ndarray  # (people, correlated coordinates)
    products: np.ndarray  # their summed products
    sums: np.ndarray  # see `_nested_density`
    totals: np.ndarray  # (people, coordinates): their units' summed residuals


@helper
def population_scratch(population: Population, members: int) -> PopulationScratch:
    n, longest = len(population.correlated), max(len(population.predictors), len(population.prior_pieces))
    n_people, size = len(population.person_starts) - 1, len(population.person_sd)
    return PopulationScratch(
        np.empty((5, longest)),
        np.empty((n_people, n)),
        np.empty((n, n)),
        np.empty((members + 1, 2)),
        np.empty((n_people, size)),
    )


@inline
def _conditional(
    population: Population, vector: np.ndarray, index: int, a: float, b: float, products: np.ndarray, step: float
) -> float:
    """Log density after a step: along an axis of the coefficients, in a partial correlation or in the log of an SD.

    For coefficients, a and b are the slope and curvature of the normal log likelihood. Otherwise they are the number
    of residuals and their sum of squares, which is negative where `products` stands for it.
    """
    if index >= population.coordinate_coefficients[-1]:
        is_sd, old = index >= len(population.axes), vector[index]
        vector[index] = new = old * np.exp(step) if is_sd else old + step
        total = log_density_of(population, vector, products, a) if b < 0 else -a * step - 0.5 * b / new**2
        vector[index] = old
        return total + log_prior(population, index, new) + step * is_sd
    total = step * (a - 0.5 * b * step)
    for j in range(population.axis_spans[index, 0], population.axis_spans[index, 1]):
        if at(population.axes, index * len(population.axes) + j) != 0:
            total += log_prior(population, j, vector[j] + step * population.axes[index, j])
    return total


@hot
def _slice(
    population: Population,
    vector: np.ndarray,
    index: int,
    a: float,
    b: float,
    products: np.ndarray,
    width: float,
    rng: np.random.Generator,
) -> float:
    """Neal's (2003) shrinking slice, from an interval wide enough to need no stepping out."""
    level = _conditional(population, vector, index, a, b, products, 0.0) - rng.standard_exponential()
    left = -width * rng.random()
    right = left + width
    for _ in range(200):
        step = left + (right - left) * rng.random()
        if _conditional(population, vector, index, a, b, products, step) > level:
            return step
        left, right = (step, right) if step < 0 else (left, step)
    return 0.0


@inline
def residual(population: Population, vector: np.ndarray, units: np.ndarray, unit: int, i: int) -> float:
    total = units[unit, i]
    for j in range(population.spans[unit, i, 0], population.spans[unit, i, 1]):
        short_loop()
        total -= at(population.predictors, unit * len(population.axes) + j) * at(vector, j)
    return total


@hot
def _find_deviations(population: Population, state: State, chain: int, scratch: PopulationScratch) -> None:
    """How far each counted person lies from the population's mean, in the correlated coordinates."""
    deviations, vector, units = scratch.deviations, state.population[chain], state.units[chain]
    for k, i in enumerate(population.correlated):
        for person in range(len(deviations)):
            if not population.counted[chain, person]:
                deviations[person, k] = 0.0
            elif correlates_people(population):
                deviations[person, k] = state.people[chain, person, i]
            else:
                deviations[person, k] = residual(population, vector, units, person, i)
        for other in range(k + 1):
            total = 0.0
            for person in range(len(deviations)):
                total += deviations[person, k] * deviations[person, other]
            scratch.products[k, other] = scratch.products[other, k] = total


@hot
def _given_the_rest(population: Population, state: State, chain: int, i: int, scratch: PopulationScratch) -> float:
    """Fill in what each person's other coordinates predict of this one. Gives the share of its SD that is left."""
    vector, expected, left = state.population[chain], scratch.rows[4], 1.0
    for person in range(len(scratch.deviations)):
        expected[person] = 0.0
    for k in range(len(population.correlated)):
        if population.correlated[k] == i:
            _find_deviations(population, state, chain, scratch)
            find_copula(population, vector, np.int64(0))
            precision = population.copulas[0, k]
            left = 1 / sqrt(precision[k])
            for other, j in enumerate(population.correlated):
                slope = (
                    precision[other]
                    / precision[k]
                    * vector[between_sd(population, i)]
                    / vector[between_sd(population, j)]
                )
                for person in range(len(scratch.deviations) if other != k else 0):
                    expected[person] -= slope * scratch.deviations[person, other]
    return left


@hot
def _update_means(
    population: Population, state: State, chain: int, i: int, scratch: PopulationScratch, rng: np.random.Generator
) -> None:
    """One coordinate's coefficients move with any person effects integrated out, and those are then drawn afresh.

    Adds to the sums of squares, and to their counts.
    """
    vector, people, counted, n_units = (
        state.population[chain],
        state.people[chain],
        population.counted[chain],
        state.units.shape[1],
    )
    rows, person_of = scratch.rows, population.unit_person
    gaps, along, squares, n_residuals, expected = rows[0], rows[1], rows[2], rows[3], rows[4]
    first, stop = population.coordinate_coefficients[i], population.coordinate_coefficients[i + 1]
    between, sd_index = between_sd(population, i), population.coordinate_sd[i]
    whole_sd = vector[between]
    vector[between] *= _given_the_rest(population, state, chain, i, scratch)
    precision = 1 / vector[sd_index] ** 2
    for unit in range(n_units):
        own = residual(population, vector, state.units[chain], unit, i) - expected[person_of[unit]]
        gaps[unit] = own if counted[person_of[unit]] else 0.0
    for axis in range(first, stop):
        slope = curvature = 0.0
        for unit in range(n_units):
            own = 0.0
            for j in range(population.axis_spans[axis, 0], population.axis_spans[axis, 1]):
                short_loop()
                own += at(population.predictors, unit * len(population.axes) + j) * population.axes[axis, j]
            along[unit] = own * counted[person_of[unit]]
            slope += along[unit] * gaps[unit] * precision
            curvature += along[unit] ** 2 * precision
        for person in range(len(people)):
            n, together = _summed(population, person, along)
            absorbed = together * effect_variance(population, vector, i, n) * precision**2
            slope -= absorbed * _summed(population, person, gaps)[1]
            curvature -= absorbed * together
        step = _slice(
            population, vector, axis, slope, curvature, scratch.products, 12 / sqrt(abs(curvature) + 1e-12), rng
        )
        for j in range(first, stop):
            vector[j] += step * population.axes[axis, j]
        for unit in range(n_units):
            gaps[unit] -= step * along[unit]
    for person in range(len(population.person_starts) - 1):
        if not counted[person]:
            continue
        n, total = _summed(population, person, gaps)
        shared = draw_effect(population, vector, i, n, total, rng) if len(people) else 0.0
        if len(people):
            people[person, i] = shared + expected[person]
            squares[between] += people[person, i] ** 2
            n_residuals[between] += 1
        for j in range(population.person_starts[person], population.person_starts[person + 1]):
            squares[sd_index] += (gaps[population.members[j]] - shared) ** 2
        n_residuals[sd_index] += n
    vector[between] = whole_sd


@inline
def _nested_density(population: Population, i: int, between: float, within: float, sums: np.ndarray) -> float:
    """Of an analysis of variance. `sums` has counts and sums of squares: within people, and then of the means of
    people with one unit, two units and so on."""
    total = log_prior(population, population.person_sd[i], between) + log_prior(
        population, population.coordinate_sd[i], within
    )
    for n in range(len(sums)):
        variance = within**2 + n * between**2
        total -= 0.5 * (sums[n, 0] * log(variance) + sums[n, 1] / variance)
    return total


@hot
def _update_nested_sds(
    population: Population,
    state: State,
    chain: int,
    first: int,
    stop: int,
    scratch: PopulationScratch,
    rng: np.random.Generator,
) -> None:
    """The two SDs of these coordinates, with the people's effects integrated out. Given those effects, a small SD
    between people could hardly move."""
    vector, sums, totals, count, squares = state.population[chain], scratch.sums, scratch.totals, 0.0, 0.0
    for n in range(len(sums)):
        sums[n, 0] = sums[n, 1] = 0.0
    for person in range(len(totals)):
        members = members_of(population, person)
        for i in range(first, stop if population.counted[chain, person] else first):
            total = own = 0.0
            for unit in members:
                gap = residual(population, vector, state.units[chain], unit, i)
                total, own = total + gap, own + gap * gap
            n, totals[person, i], count, squares = len(members), total, count + len(members), squares + own
            sums[0, 0], sums[0, 1] = sums[0, 0] + n - 1, sums[0, 1] + own - total**2 / n
            sums[n, 0], sums[n, 1] = sums[n, 0] + 1, sums[n, 1] + total**2 / n
    between, within = vector[population.person_sd[first]], vector[population.coordinate_sd[first]]
    here = _nested_density(population, first, between, within, sums)
    for step in range(_NESTED_STEPS if count else 0):
        change = sqrt(squares / count) * count ** (-0.6 * rng.random()) * rng.standard_normal()
        new = (abs(between + change), within) if step % 2 else (between, abs(within + change))
        there = _nested_density(population, first, new[0], new[1], sums)
        if there - here > -rng.standard_exponential():
            here, (between, within) = there, new
    vector[population.person_sd[first]], vector[population.coordinate_sd[first]] = between, within
    for person in range(len(totals)):
        n = len(members_of(population, person))
        for i in range(first, stop if population.counted[chain, person] else first):
            state.people[chain, person, i] = draw_effect(population, vector, i, n, totals[person, i], rng)


@hot
def update_population(
    population: Population, state: State, chain: int, scratch: PopulationScratch, rng: np.random.Generator
) -> None:
    vector, squares, n_residuals = state.population[chain], scratch.rows[2], scratch.rows[3]
    for index in range(len(vector)):
        squares[index] = n_residuals[index] = 0.0
    for i in range(state.units.shape[2]):
        _update_means(population, state, chain, i, scratch, rng)
    _find_deviations(population, state, chain, scratch)
    for i in population.correlated:
        squares[between_sd(population, i)] = -1.0
        for index in range(population.coordinate_coefficients[-1], len(population.axes)):
            squares[index], n_residuals[index] = -1.0, n_residuals[between_sd(population, i)]
    for index in range(population.coordinate_coefficients[-1], len(vector)):
        count = n_residuals[index]
        step = _slice(population, vector, index, count, squares[index], scratch.products, 10 / sqrt(max(count, 1)), rng)
        vector[index] = vector[index] * np.exp(step) if index >= len(population.axes) else vector[index] + step
    size = len(population.person_sd)
    first = 0 * size  # a literal would have the move compiled twice
    for i in range(size):
        if i == size - 1 or population.person_sd[i + 1] != population.person_sd[i]:
            independent = True
            for own in population.correlated:
                independent &= own != i
            if independent:
                _update_nested_sds(population, state, chain, first, i + 1, scratch, rng)
            first = i + 1


@hot
def log_priors(population: Population, vector: np.ndarray) -> float:
    total = 0.0
    for index in range(len(vector)):
        total += log_prior(population, index, vector[index])
    return total


@hot
def log_scales(population: Population, vector: np.ndarray, chain: int) -> float:
    """The log SDs that `log_population` leaves out."""
    total, n_units, n_people = 0.0, 0, 0
    for person in range(len(population.person_starts) - 1):
        if population.counted[chain, person]:
            n_units += population.person_starts[person + 1] - population.person_starts[person]
            n_people += 1
    for index in population.coordinate_sd:
        total -= n_units * log(vector[index])
    for index in population.person_sd:
        total -= n_people * log(vector[index])
    return total


@inline
def is_counted(population: Population, person: int) -> bool:
    """In any chain. Whatever a chain holds for somebody whom it does not count is never used."""
    found = False
    for chain in range(CHAINS):
        found |= population.counted[chain, person]
    return found
