"""Similarities without an exponential per pair, for few features and stimuli that do not repeat.

With city-block distance and an exponential kernel, similarity is a factor of the probe times a factor of the item,
once it is known which of the two is larger on each feature: that is, which orthant the probe lies in.
"""

from math import exp

from catbayes.compiled.jit import hot, inline
from catbayes.compiled.simd import Numbers, after, any_below, at, like, short_loop
from catbayes.families.similarity.arrays import ATTENTION, SENSITIVITY, Design

MAX_FEATURES = 3
_LARGEST_EXPONENT = 290.0  # within the range of vector_math.exp


@inline
def factors_are_finite(design: Design, values: Numbers) -> bool:
    reach = like(values[SENSITIVITY], 0.0)
    for m in range(design.n_features):
        short_loop()
        reach += values[ATTENTION + m] * design.bounds[1, m]
    return not any_below(-values[SENSITIVITY] * reach, -_LARGEST_EXPONENT)


@hot
def _factors(design: Design, point: int, sign: float, values: Numbers, out: Numbers) -> None:
    for orthant in range(design.n_factors):
        total = like(values[SENSITIVITY], 0.0)
        for m in range(design.n_features):
            short_loop()
            offset = sign * (design.points[point, m] - design.bounds[0, m])
            total += values[ATTENTION + m] * (offset if orthant >> m & 1 else -offset)
        out[orthant] = exp(values[SENSITIVITY] * total)


@inline
def _multiply(design: Design, n_features: int, probe: int, first: int, n: int, factors: Numbers, out: Numbers) -> None:
    x, y, z = (
        design.points[probe, 0],
        design.points[probe, min(1, n_features - 1)],
        design.points[probe, n_features - 1],
    )
    for i in range(n):
        short_loop()
        item = at(design.pairs, 2 * (first + i) + 1) * n_features
        orthant = int(x > at(design.points, item))
        if n_features > 1:
            orthant += 2 * int(y > at(design.points, item + 1))
        if n_features > 2:
            orthant += 4 * int(z > at(design.points, item + 2))
        out[i] = factors[orthant] * factors[(i + 1 << n_features) + orthant]


@hot
def factorised_similarities(
    design: Design, probe: int, first: int, known: int, n: int, values: Numbers, factors: Numbers, out: Numbers
) -> None:
    """To the `n` items from pair `first` on. `factors` has the probe's, then each item's; `known` items are done."""
    _factors(design, probe, -1.0, values, factors)
    for i in range(known, n):
        _factors(design, at(design.pairs, 2 * (first + i) + 1), 1.0, values, after(factors, (i + 1) * design.n_factors))
    if design.n_features == 1:  # constant arguments give each case a loop of its own
        _multiply(design, 1, probe, first, n, factors, out)
    elif design.n_features == 2:
        _multiply(design, 2, probe, first, n, factors, out)
    else:
        _multiply(design, 3, probe, first, n, factors, out)
