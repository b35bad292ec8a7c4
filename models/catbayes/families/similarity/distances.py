"""Attention-weighted distances."""

from math import sqrt

from catbayes.compiled.jit import hot, inline
from catbayes.compiled.simd import Number, Numbers, after, at, short_loop
from catbayes.families.similarity.arrays import (
    SimilarityData,
)


@inline
def _gap(data: SimilarityData, euclidean: bool, value: float, place: int) -> float:
    gap = value - at(data.points, place)
    return gap * gap if euclidean else abs(gap)


@inline
def _raised(data: SimilarityData, total: Number) -> Number:
    if data.euclidean == data.gaussian:
        return total
    return sqrt(total) if data.euclidean else total * total


@inline
def _distances(
    data: SimilarityData, euclidean: bool, probe: int, points: tuple[int, ...], attention: Numbers, zero: Number
) -> tuple[Number, ...]:
    """From one probe to four points, already raised to the kernel's power."""
    a, b, c, d, width = zero, zero, zero, zero, data.points.shape[1]
    for m in range(data.n_features):
        short_loop()
        column = at(data.probe_column, probe * data.n_features + m)
        value = at(data.points, probe * width + column)
        a += attention[m] * _gap(data, euclidean, value, points[0] * width + column)
        b += attention[m] * _gap(data, euclidean, value, points[1] * width + column)
        c += attention[m] * _gap(data, euclidean, value, points[2] * width + column)
        d += attention[m] * _gap(data, euclidean, value, points[3] * width + column)
    return _raised(data, a), _raised(data, b), _raised(data, c), _raised(data, d)


@inline
def distance_between(data: SimilarityData, probe: int, point: int, attention: Numbers, zero: Number) -> Number:
    return _distances(data, data.euclidean, probe, (point, point, point, point), attention, zero)[0]


@hot
def measure_pairs(
    data: SimilarityData, own_probe: int, first: int, stop: int, attention: Numbers, out: Numbers, zero: Number
) -> None:
    """The distances of consecutive pairs: four at a time, if they share their probe."""
    pair = first
    while own_probe >= 0 and pair + 4 <= stop:
        place = 2 * pair + 1
        points = (
            at(data.pairs, place),
            at(data.pairs, place + 2),
            at(data.pairs, place + 4),
            at(data.pairs, place + 6),
        )
        if data.euclidean:
            out[0], out[1], out[2], out[3] = _distances(data, True, own_probe, points, attention, zero)
        else:
            out[0], out[1], out[2], out[3] = _distances(data, False, own_probe, points, attention, zero)
        pair, out = pair + 4, after(out, 4)
    for i in range(stop - pair):
        probe = max(own_probe, at(data.pairs, 2 * (pair + i)))
        out[i] = distance_between(data, probe, at(data.pairs, 2 * (pair + i) + 1), attention, zero)
