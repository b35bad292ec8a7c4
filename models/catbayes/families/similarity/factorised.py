"""Similarities without an exponential per pair, for few features and stimuli that do not repeat.

With city-block distance and an exponential kernel, similarity is a factor of the probe times a factor of the item,
once it is known which of the two is larger on each feature: that is, which orthant the probe lies in.
"""

from catbayes.compiled.arithmetic import bounded_exp
from catbayes.compiled.jit import hot, inline
from catbayes.compiled.simd import Numbers, after, any_below, at, like, short_loop
from catbayes.families.similarity.arrays import ATTENTION, SENSITIVITY, SimilarityData

MAX_FEATURES = 3
_LARGEST_EXPONENT = 290.0  # within the range of bounded_exp


@inline
def factors_are_finite(data: SimilarityData, values: Numbers) -> bool:
    reach = like(values[SENSITIVITY], 0.0)
    for m in range(data.n_features):
        short_loop()
        reach += values[ATTENTION + m] * data.bounds[1, m]
    return not any_below(-values[SENSITIVITY] * reach, -_LARGEST_EXPONENT)


@hot
def _factors(data: SimilarityData, point: int, sign: float, values: Numbers, out: Numbers) -> None:
    for orthant in range(data.n_factors):
        total = like(values[SENSITIVITY], 0.0)
        for m in range(data.n_features):
            short_loop()
            offset = sign * (data.points[point, m] - data.bounds[0, m])
            total += values[ATTENTION + m] * (offset if orthant >> m & 1 else -offset)
        out[orthant] = bounded_exp(values[SENSITIVITY] * total)


@inline
def _multiply(
    data: SimilarityData, n_features: int, probe: int, first: int, n: int, factors: Numbers, out: Numbers
) -> None:
    x, y, z = (
        data.points[probe, 0],
        data.points[probe, min(1, n_features - 1)],
        data.points[probe, n_features - 1],
    )
    for i in range(n):
        short_loop()
        item = at(data.pairs, 2 * (first + i) + 1) * n_features
        orthant = int(x > at(data.points, item))
        if n_features > 1:
            orthant += 2 * int(y > at(data.points, item + 1))
        if n_features > 2:
            orthant += 4 * int(z > at(data.points, item + 2))
        out[i] = factors[orthant] * factors[(i + 1 << n_features) + orthant]


@hot
def factorised_similarities(
    data: SimilarityData, probe: int, first: int, known: int, n: int, values: Numbers, factors: Numbers, out: Numbers
) -> None:
    """To the `n` items from pair `first` on. `factors` has the probe's, then each item's; `known` items are done."""
    _factors(data, probe, -1.0, values, factors)
    for i in range(known, n):
        _factors(data, at(data.pairs, 2 * (first + i) + 1), 1.0, values, after(factors, (i + 1) * data.n_factors))
    if data.n_features == 1:  # constant arguments give each case a loop of its own
        _multiply(data, 1, probe, first, n, factors, out)
    elif data.n_features == 2:
        _multiply(data, 2, probe, first, n, factors, out)
    else:
        _multiply(data, 3, probe, first, n, factors, out)
