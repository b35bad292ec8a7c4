"""Update the population given the participants, by slice sampling. No likelihood is needed."""

from math import inf, log, sqrt

import numpy as np

from catbayes.jit import hot
from catbayes.kernel.numbers import at, short_loop
from catbayes.sampling.target import LIFT_STEP, Population


@hot
def lift_index(population: Population, sd: float) -> int:
    return int(min(sd / LIFT_STEP, len(population.lift) - 1))


@hot
def log_prior(population: Population, place: int, x: float) -> float:
    low, high = population.prior_pieces[place, 0], population.prior_pieces[place, 1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if population.knots[middle, 0] <= x else (low, middle)
    t = (x - population.knots[low, 0]) / population.knots[low, 1]
    if not 0 <= t <= 1 + 1e-9:
        return -inf
    level = population.lift[lift_index(population, x)] if place == population.lapse_sd else 0.0
    level += population.quadratics[low, 0]
    return level + t * (population.quadratics[low, 1] + t * population.quadratics[low, 2])


@hot
def unit_population(population: Population, vector: np.ndarray, unit: int, mean: np.ndarray, sd: np.ndarray) -> None:
    for i in range(len(mean)):
        total = 0.0
        for j in range(population.coordinate_coefficients[i], population.coordinate_coefficients[i + 1]):
            short_loop()
            total += at(population.design, unit * len(population.axes) + j) * at(vector, j)
        mean[i], sd[i] = total, vector[population.coordinate_sd[i]]


@hot
def _conditional(population: Population, vector: np.ndarray, place: int, a: float, b: float, step: float) -> float:
    """Log density after a step: along an axis of the coefficients, or in the log of an SD.

    For coefficients, a and b are the slope and curvature of the normal log likelihood. For an SD,
    they are the number of residuals and their sum of squares.
    """
    if place >= len(population.axes):
        sd = vector[place] * np.exp(step)
        return log_prior(population, place, sd) - (a - 1) * step - 0.5 * b / sd**2
    total = step * (a - 0.5 * b * step)
    for j in range(len(population.axes)):
        if population.axes[place, j] != 0:
            total += log_prior(population, j, vector[j] + step * population.axes[place, j])
    return total


@hot
def _slice(
    population: Population,
    vector: np.ndarray,
    place: int,
    a: float,
    b: float,
    width: float,
    rng: np.random.Generator,
) -> float:
    """Neal's (2003) shrinking slice, from an interval wide enough to need no stepping out."""
    level = _conditional(population, vector, place, a, b, 0.0) - rng.standard_exponential()
    left = -width * rng.random()
    right = left + width
    for _ in range(200):
        step = left + (right - left) * rng.random()
        if _conditional(population, vector, place, a, b, step) > level:
            return step
        left, right = (step, right) if step < 0 else (left, step)
    return 0.0


@hot
def update_population(
    population: Population,
    vector: np.ndarray,
    units: np.ndarray,
    scratch: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """`scratch` has four rows, each as long as the units and as the vector. The third is left with
    the sum of squared residuals behind each SD."""
    n_units, size = units.shape
    n_coefficients = len(population.axes)
    residual, along, squares, n_residuals = scratch[0], scratch[1], scratch[2], scratch[3]
    for place in range(len(vector)):
        squares[place] = n_residuals[place] = 0.0
    for i in range(size):
        first, stop = population.coordinate_coefficients[i], population.coordinate_coefficients[i + 1]
        sd_place = population.coordinate_sd[i]
        precision = 1 / vector[sd_place] ** 2
        for unit in range(n_units):
            residual[unit] = units[unit, i]
            for j in range(first, stop):
                residual[unit] -= population.design[unit, j] * vector[j]
        for axis in range(first, stop):
            slope = curvature = 0.0
            for unit in range(n_units):
                along[unit] = 0.0
                for j in range(first, stop):
                    along[unit] += population.design[unit, j] * population.axes[axis, j]
                slope += along[unit] * residual[unit] * precision
                curvature += along[unit] ** 2 * precision
            step = _slice(population, vector, axis, slope, curvature, 12 / sqrt(curvature + 1e-12), rng)
            for j in range(first, stop):
                vector[j] += step * population.axes[axis, j]
            for unit in range(n_units):
                residual[unit] -= step * along[unit]
        for unit in range(n_units):
            squares[sd_place] += residual[unit] ** 2
        n_residuals[sd_place] += n_units
    for place in range(n_coefficients, len(vector)):
        count = n_residuals[place]
        vector[place] *= np.exp(_slice(population, vector, place, count, squares[place], 10 / sqrt(count), rng))


@hot
def log_hyperprior(population: Population, vector: np.ndarray) -> float:
    """The priors, and the log SDs that `log_population` leaves out."""
    total = 0.0
    for place in range(len(vector)):
        total += log_prior(population, place, vector[place])
    if total > -inf:
        for place in population.coordinate_sd:
            total -= len(population.design) * log(vector[place])
    return total
