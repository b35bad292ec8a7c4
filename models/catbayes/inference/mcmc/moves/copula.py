"""Correlations between people's parameters, as a Gaussian copula.

The moves propose as if parameters were independent, and weigh each person by the copula's density.
A population's copula is worked out once, into a slot: its precision, a row of room, and its log determinant.
"""

from math import cosh, log, tanh

import numpy as np

from catbayes.compiled.jit import hot, inline
from catbayes.inference.mcmc.target import CHAINS, Population

SPARE = 3 * CHAINS  # the slot after those of the chains and of their candidates


@inline
def correlates_units(population: Population) -> bool:
    """With person effects, it is those that go together."""
    return len(population.correlated) > 0 and len(population.person_sd) == 0


@inline
def correlates_people(population: Population) -> bool:
    return len(population.correlated) > 0 and len(population.person_sd) > 0


@inline
def between_sd(population: Population, i: int) -> int:
    """The index of a coordinate's SD between people."""
    return population.person_sd[i] if len(population.person_sd) else population.coordinate_sd[i]


@hot
def find_copula(population: Population, vector: np.ndarray, slot: int) -> None:
    """Inverts the factor that specification/correlations.py describes, a row at a time."""
    own, n, index = population.copulas[slot], len(population.correlated), population.coordinate_coefficients[-1]
    own[n + 1, 0] = 0.0
    for i in range(n):
        for k in range(n):
            own[i, k] = 1.0 * (k == i)
        for j in range(i):
            partial, stretch = tanh(vector[index]), cosh(vector[index])
            own[n + 1, 0], index = own[n + 1, 0] + log(stretch), index + 1
            for k in range(i + 1):
                own[i, k] = (own[i, k] - partial * own[j, k]) * stretch
    for i in range(n):  # the precision, over that inverse
        for j in range(n):
            own[n, j] = 0.0
            for k in range(max(i, j), n):
                own[n, j] += own[k, i] * own[k, j]
        for j in range(n):
            own[i, j] = own[n, j] if j >= i else own[j, i]


@hot
def log_copula(population: Population, slot: int, vector: np.ndarray, x: np.ndarray, mean: np.ndarray) -> float:
    """At a unit's vector or, ignoring `mean`, at a person's effect."""
    own, n = population.copulas[slot], len(population.correlated)
    z, total = own[n], own[n + 1, 0]
    for k, i in enumerate(population.correlated):
        z[k] = (x[i] - (mean[i] if correlates_units(population) else 0.0)) / vector[between_sd(population, i)]
    for i in range(n):
        total -= 0.5 * (own[i, i] - 1) * z[i] ** 2
        for j in range(i):
            total -= own[i, j] * z[i] * z[j]
    return total


@hot
def log_density_of(population: Population, vector: np.ndarray, products: np.ndarray, count: float) -> float:
    """Of `count` people's deviations in the correlated coordinates, from their summed products. Uses slot 0."""
    find_copula(population, vector, np.int64(0))
    own = population.copulas[0]
    total = count * own[len(products) + 1, 0]
    for k, i in enumerate(population.correlated):
        sd = vector[between_sd(population, i)]
        total -= count * log(sd)
        for other, j in enumerate(population.correlated):
            total -= 0.5 * own[k, other] * products[k, other] / (sd * vector[between_sd(population, j)])
    return total
