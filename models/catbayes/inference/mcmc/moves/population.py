"""Update the population given the participants, by slice sampling. No likelihood is needed."""

from math import inf, log, sqrt

import numpy as np

from catbayes.compiled.jit import hot, inline
from catbayes.compiled.simd import at, short_loop
from catbayes.inference.mcmc.target import Population


@inline
def log_prior(population: Population, index: int, x: float) -> float:
    low, high = population.prior_pieces[index, 0], population.prior_pieces[index, 1]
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
        for j in range(population.coordinate_coefficients[i], population.coordinate_coefficients[i + 1]):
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


@inline
def _summed(population: Population, person: int, values: np.ndarray) -> tuple[int, float]:
    """How many units the person has, and the sum of their values."""
    first, stop, total = population.person_starts[person], population.person_starts[person + 1], 0.0
    for j in range(first, stop):
        short_loop()
        total += values[population.members[j]]
    return stop - first, total


@hot
def _conditional(population: Population, vector: np.ndarray, index: int, a: float, b: float, step: float) -> float:
    """Log density after a step: along an axis of the coefficients, or in the log of an SD.

    For coefficients, a and b are the slope and curvature of the normal log likelihood. For an SD,
    they are the number of residuals and their sum of squares.
    """
    if index >= len(population.axes):
        sd = vector[index] * np.exp(step)
        return log_prior(population, index, sd) - (a - 1) * step - 0.5 * b / sd**2
    total = step * (a - 0.5 * b * step)
    for j in range(len(population.axes)):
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
    width: float,
    rng: np.random.Generator,
) -> float:
    """Neal's (2003) shrinking slice, from an interval wide enough to need no stepping out."""
    level = _conditional(population, vector, index, a, b, 0.0) - rng.standard_exponential()
    left = -width * rng.random()
    right = left + width
    for _ in range(200):
        step = left + (right - left) * rng.random()
        if _conditional(population, vector, index, a, b, step) > level:
            return step
        left, right = (step, right) if step < 0 else (left, step)
    return 0.0


@hot
def update_population(
    population: Population,
    vector: np.ndarray,
    units: np.ndarray,
    people: np.ndarray,
    scratch: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """The coefficients move with any person effects integrated out, and those are then drawn afresh.

    `scratch` has four rows, each as long as the units and as the vector.
    """
    n_units, size = units.shape
    n_coefficients = len(population.axes)
    residual, along, squares, n_residuals = scratch[0], scratch[1], scratch[2], scratch[3]
    for index in range(len(vector)):
        squares[index] = n_residuals[index] = 0.0
    for i in range(size):
        first, stop = population.coordinate_coefficients[i], population.coordinate_coefficients[i + 1]
        sd_index = population.coordinate_sd[i]
        precision = 1 / vector[sd_index] ** 2
        for unit in range(n_units):
            residual[unit] = units[unit, i]
            for j in range(first, stop):
                residual[unit] -= population.predictors[unit, j] * vector[j]
        for axis in range(first, stop):
            slope = curvature = 0.0
            for unit in range(n_units):
                along[unit] = 0.0
                for j in range(first, stop):
                    along[unit] += population.predictors[unit, j] * population.axes[axis, j]
                slope += along[unit] * residual[unit] * precision
                curvature += along[unit] ** 2 * precision
            for person in range(len(people)):
                n, together = _summed(population, person, along)
                absorbed = together * effect_variance(population, vector, i, n) * precision**2
                slope -= absorbed * _summed(population, person, residual)[1]
                curvature -= absorbed * together
            step = _slice(population, vector, axis, slope, curvature, 12 / sqrt(abs(curvature) + 1e-12), rng)
            for j in range(first, stop):
                vector[j] += step * population.axes[axis, j]
            for unit in range(n_units):
                residual[unit] -= step * along[unit]
        for person in range(len(people)):
            n, total = _summed(population, person, residual)
            people[person, i] = draw_effect(population, vector, i, n, total, rng)
            squares[population.person_sd[i]] += people[person, i] ** 2
            n_residuals[population.person_sd[i]] += 1
        for unit in range(n_units):
            shared = people[population.unit_person[unit], i] if len(people) else 0.0
            squares[sd_index] += (residual[unit] - shared) ** 2
        n_residuals[sd_index] += n_units
    for index in range(n_coefficients, len(vector)):
        count = n_residuals[index]
        vector[index] *= np.exp(_slice(population, vector, index, count, squares[index], 10 / sqrt(count), rng))


@hot
def log_priors(population: Population, vector: np.ndarray) -> float:
    total = 0.0
    for index in range(len(vector)):
        total += log_prior(population, index, vector[index])
    return total


@hot
def log_hyperprior(population: Population, vector: np.ndarray) -> float:
    """The priors, and the log SDs that `log_population` leaves out."""
    total = log_priors(population, vector)
    if total > -inf:
        for index in population.coordinate_sd:
            total -= len(population.predictors) * log(vector[index])
        for index in population.person_sd:
            total -= (len(population.person_starts) - 1) * log(vector[index])
    return total
