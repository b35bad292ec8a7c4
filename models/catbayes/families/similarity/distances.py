"""Attention-weighted distances."""

from math import sqrt

from catbayes.compiled.jit import hot, inline
from catbayes.compiled.simd import Number, Numbers, after, at, short_loop
from catbayes.families.similarity.arrays import (
    Design,
)


@inline
def _gap(design: Design, euclidean: bool, value: float, place: int) -> float:
    gap = value - at(design.points, place)
    return gap * gap if euclidean else abs(gap)


@inline
def _raised(design: Design, total: Number) -> Number:
    if design.euclidean == design.gaussian:
        return total
    return sqrt(total) if design.euclidean else total * total


@inline
def _distances(
    design: Design, euclidean: bool, probe: int, points: tuple[int, ...], attention: Numbers, zero: Number
) -> tuple[Number, ...]:
    """From one probe to four points, already raised to the kernel's power."""
    a, b, c, d, width = zero, zero, zero, zero, design.points.shape[1]
    for m in range(design.n_features):
        short_loop()
        column = at(design.probe_column, probe * design.n_features + m)
        value = at(design.points, probe * width + column)
        a += attention[m] * _gap(design, euclidean, value, points[0] * width + column)
        b += attention[m] * _gap(design, euclidean, value, points[1] * width + column)
        c += attention[m] * _gap(design, euclidean, value, points[2] * width + column)
        d += attention[m] * _gap(design, euclidean, value, points[3] * width + column)
    return _raised(design, a), _raised(design, b), _raised(design, c), _raised(design, d)


@inline
def distance_between(design: Design, probe: int, point: int, attention: Numbers, zero: Number) -> Number:
    return _distances(design, design.euclidean, probe, (point, point, point, point), attention, zero)[0]


@hot
def measure_pairs(
    design: Design, own_probe: int, first: int, stop: int, attention: Numbers, out: Numbers, zero: Number
) -> None:
    """The distances of consecutive pairs: four at a time, if they share their probe."""
    pair = first
    while own_probe >= 0 and pair + 4 <= stop:
        place = 2 * pair + 1
        points = (
            at(design.pairs, place),
            at(design.pairs, place + 2),
            at(design.pairs, place + 4),
            at(design.pairs, place + 6),
        )
        if design.euclidean:
            out[0], out[1], out[2], out[3] = _distances(design, True, own_probe, points, attention, zero)
        else:
            out[0], out[1], out[2], out[3] = _distances(design, False, own_probe, points, attention, zero)
        pair, out = pair + 4, after(out, 4)
    for i in range(stop - pair):
        probe = max(own_probe, at(design.pairs, 2 * (pair + i)))
        out[i] = distance_between(design, probe, at(design.pairs, 2 * (pair + i) + 1), attention, zero)
