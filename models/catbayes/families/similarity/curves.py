"""Each response's probability as a curve in sensitivity.

While attention stays put, the curves stand in for the equations: sensitivities, prototype share and lapse can then be
tried without comparing any stimulus with any trace. A curve is a cubic spline. Repeated responses share one, and
eight curves make a *bank*.

To try response scaling too, the exemplars have a curve for each *alternative* category: the log of its evidence over
the response's. That grows with sensitivity, so it is stored over 1 + sensitivity / its value at the knots' centre.
"""

from math import sqrt
from typing import Any, NamedTuple

import numpy as np

from catbayes.compiled.arithmetic import bounded_exp, bounded_log, larger
from catbayes.compiled.jit import inline, routine
from catbayes.compiled.pointers import load
from catbayes.compiled.simd import Number, Numbers, after, at, lane_sum, lanes, numbers, short_loop

EXEMPLAR_NODES, PROTOTYPE_NODES = 14, 18  # the latter are cheap to measure
# Knots lie evenly in u / sqrt(1 + u^2), for a log sensitivity u widths from their centre. Beyond them a curve is flat.
LAST_KNOT = 0.92


class Curves(NamedTuple):
    """A block's five *levels* are its log sensitivities, logit share, logit lapse and log response scaling."""

    coordinates: np.ndarray  # those that move the levels
    offsets: np.ndarray  # (blocks, levels)
    weights: np.ndarray  # (blocks, coordinates, levels)
    unit_blocks: np.ndarray
    block_banks: np.ndarray
    bank_outcomes: np.ndarray  # (banks, lanes): row * categories + response, within the unit
    bank_counts: np.ndarray  # how often each occurred, which is 0 in the lanes that fill a block's last bank
    chance: float
    alternatives: int  # or 0, if response scaling stays put
    knots: np.ndarray  # (blocks, halves, 2): their centre and width. Exemplars are the first half


@inline
def _basis(curves: Curves, block: int, half: int, level: float) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The first of the four nodes that count at this level, their weights, and the slopes of those."""
    offset, width = level - at(curves.knots, 4 * block + 2 * half), at(curves.knots, 4 * block + 2 * half + 1)
    end, squash = (PROTOTYPE_NODES if half else EXEMPLAR_NODES) - 3, 1 / sqrt(width * width + offset * offset)
    place, rate = end / 2 + end / (2 * LAST_KNOT) * offset * squash, end / (2 * LAST_KNOT) * width * width * squash**3
    if not 0 < place < end:
        place, rate = (end - 1e-9) * (place > 0), 0.0
    t = place - int(place)
    s = 1 - t
    weights = (s * s * s * (1 / 6), 2 / 3 - t * t * (1 - t / 2), 2 / 3 - s * s * (1 - s / 2), t * t * t * (1 / 6))
    slopes = (-rate * s * s / 2, rate * t * (1.5 * t - 2), rate * s * (2 - 1.5 * s), rate * t * t / 2)
    return (1 - half) * PROTOTYPE_NODES + int(place), weights, slopes


@inline
def _blend(nodes: Numbers, weights: tuple[float, ...]) -> Number:
    return nodes[0] * weights[0] + nodes[1] * weights[1] + nodes[2] * weights[2] + nodes[3] * weights[3]


@routine
def curve_log_likelihood(pointer: Any, chain: int, unit: int, value: int, x: Numbers, gradient: Numbers) -> float:
    """At the values `x` of the curves' coordinates. The logarithms wait for `value`."""
    (curves, tables), zero = load(pointer), lanes(0.0)
    table, size, total = tables[chain], len(curves.coordinates), zero
    for j in range(size):
        gradient[j] = 0.0
    for block in range(curves.unit_blocks[unit], curves.unit_blocks[unit + 1]):
        a, b, c, d = (
            curves.offsets[block, 0],
            curves.offsets[block, 1],
            curves.offsets[block, 2],
            curves.offsets[block, 3],
        )
        e = curves.offsets[block, 4]
        for j in range(size):
            short_loop()
            i, own = 5 * (block * size + j), x[j]
            a, b = a + own * at(curves.weights, i), b + own * at(curves.weights, i + 1)
            c, d = c + own * at(curves.weights, i + 2), d + own * at(curves.weights, i + 3)
            e += own * at(curves.weights, i + 4)
        exemplar_node, exemplar_weights, exemplar_slopes = _basis(curves, block, 0, a)
        prototype_node, prototype_weights, prototype_slopes = _basis(curves, block, 1, b)
        share, lapse = 1 / (1 + bounded_exp(-c)), 1 / (1 + bounded_exp(-d))
        scaling, growth = (
            (bounded_exp(e), bounded_exp(a - curves.knots[block, 0, 0])) if curves.alternatives else (1.0, 0.0)
        )
        by_exemplars = by_prototypes = by_share = by_lapse = by_scaling = zero
        for bank in range(at(curves.block_banks, block), at(curves.block_banks, block + 1)):
            short_loop()
            nodes = after(numbers(table, zero), bank * table.shape[1])
            exemplars, prototypes = after(nodes, exemplar_node), after(nodes, prototype_node)
            choice, slope, sharpening = _blend(exemplars, exemplar_weights), _blend(exemplars, exemplar_slopes), zero
            if curves.alternatives:
                odds, slope = lanes(1.0), zero
                for alternative in range(curves.alternatives):
                    short_loop()
                    curve = after(exemplars, alternative * EXEMPLAR_NODES)
                    height = _blend(curve, exemplar_weights) * scaling
                    against = bounded_exp(height * (1 + growth))
                    odds, sharpening = odds + against, sharpening - against * height * (1 + growth)
                    slope -= against * (_blend(curve, exemplar_slopes) * (scaling * (1 + growth)) + height * growth)
                choice = 1.0 / odds
                slope, sharpening = slope * choice * choice, sharpening * choice * choice
            gap = _blend(prototypes, prototype_weights) - choice
            choice += share * gap
            guess = curves.chance - choice
            p, count = larger(choice + lapse * guess, 1e-6), numbers(curves.bank_counts, zero)[bank]
            if value:
                total += count * bounded_log(p)
            inverse = count / p
            by_exemplars, by_scaling = by_exemplars + slope * inverse, by_scaling + sharpening * inverse
            by_prototypes += _blend(prototypes, prototype_slopes) * inverse
            by_share += gap * inverse
            by_lapse += guess * inverse
        a, b = lane_sum(by_exemplars) * (1 - share) * (1 - lapse), lane_sum(by_prototypes) * share * (1 - lapse)
        c, d = lane_sum(by_share) * share * (1 - share) * (1 - lapse), lane_sum(by_lapse) * lapse * (1 - lapse)
        e = lane_sum(by_scaling) * (1 - share) * (1 - lapse) if curves.alternatives else 0.0
        for j in range(size):
            short_loop()
            i = 5 * (block * size + j)
            gradient[j] += a * at(curves.weights, i) + b * at(curves.weights, i + 1)
            gradient[j] += c * at(curves.weights, i + 2) + d * at(curves.weights, i + 3) + e * at(curves.weights, i + 4)
    return lane_sum(total)
