"""Each response's probability as a curve in sensitivity, for catbayes.compiled.jit.

While attention stays put, the curves stand in for the kernel: sensitivities, prototype share and lapse can then be
tried without comparing any stimulus with any trace. A curve is a cubic spline. Repeated responses share one, and
eight curves make a *bank*.

To try response scaling too, the exemplars have a curve for each *alternative* category: the log of its evidence over the
response's. That grows with sensitivity, so it is stored over 1 + sensitivity / its value at the knots' centre.
"""

from itertools import pairwise, starmap
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit, logit

from catbayes.compiled.jit import hot, inline
from catbayes.compiled.losses import probabilities
from catbayes.compiled.simd import Number, Numbers, after, aligned, at, lane_sum, lanes, larger, numbers, short_loop
from catbayes.compiled.vector_math import WIDTH
from catbayes.families.similarity.arrays import (
    LAPSE,
    PROTOTYPE_SENSITIVITY,
    PROTOTYPE_SHARE,
    RESPONSE_SCALING,
    SENSITIVITY,
    Design,
    Layout,
)

EXEMPLAR_NODES, PROTOTYPE_NODES = 14, 18  # the latter are cheap to measure
_SLOTS = [SENSITIVITY, PROTOTYPE_SENSITIVITY, PROTOTYPE_SHARE, LAPSE, RESPONSE_SCALING]
_GENTLE = 0.01  # a response scaling under which no probability underflows
# Knots lie evenly in u / sqrt(1 + u^2), for a log sensitivity u widths from their centre. Beyond them a curve is flat.
_END, _WIDTH, _LEAST_SD = 0.92, 2.5, 0.8  # a width is that many posterior SDs
_CERTAIN = 40.0  # a logit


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


def curves_for(design: Design, layout: Layout, n_units: int) -> Curves:
    n_slots, n_blocks = len(layout.varies), layout.unit_blocks[n_units]
    weights = np.zeros((n_blocks, layout.n_coordinates, len(_SLOTS)))
    alternatives = (design.n_categories - 1) * (design.scaled and not design.biased)
    for level, slot in enumerate(_SLOTS if alternatives else _SLOTS[:-1]):
        own = slice(*layout.slot_terms[n_slots + slot :][:2])
        weights[:, layout.term_coordinate[own], level] = layout.term_weight[:n_blocks, own]
    coordinates = np.flatnonzero(weights.any(axis=(0, 2)))
    base = layout.offsets[:n_blocks, _SLOTS]
    if not design.exemplars:
        base[:, 2] = 1
    offsets = np.log(base.clip(1e-300))
    offsets[:, 2:4] = logit(base[:, 2:4]).clip(-_CERTAIN, _CERTAIN)
    offsets += layout.offsets[:n_blocks, n_slots:][:, _SLOTS]

    outcome = np.arange(design.unit_outcomes[n_units])
    unit, index = np.searchsorted(design.unit_outcomes, outcome, "right") - 1, design.outcome_index[outcome]
    row = design.group_rows[design.unit_groups[unit]] + index // design.n_categories
    block = layout.unit_blocks[unit] + design.group_block[np.searchsorted(design.group_rows, row, "right") - 1]
    order, sizes = np.argsort(block, kind="stable"), np.bincount(block, minlength=n_blocks)
    block_banks = np.cumsum([0, *-(-sizes // WIDTH)])
    outcomes, counts = np.zeros((block_banks[-1], WIDTH), int), aligned(block_banks[-1], WIDTH)
    places = outcome + (WIDTH * block_banks[:-1] - (np.cumsum(sizes) - sizes))[block[order]]
    outcomes.flat[places], counts.flat[places] = index[order], design.outcome_count[order]
    return Curves(
        coordinates,
        offsets,
        np.ascontiguousarray(weights[:, coordinates]),
        layout.unit_blocks[: n_units + 1],
        block_banks,
        outcomes,
        counts,
        1 / design.n_categories,
        alternatives,
        np.empty((n_blocks, 2, 2)),
    )


def empty_tables(curves: Curves, chains: int) -> np.ndarray:
    """(chains, banks, nodes, lanes). The prototypes' nodes come first."""
    return aligned(
        chains, len(curves.bank_outcomes), PROTOTYPE_NODES + max(curves.alternatives, 1) * EXEMPLAR_NODES, WIDTH
    )


def place_knots(curves: Curves, visited: np.ndarray) -> None:
    """Crowd them where each half matters in these parameter vectors, which are (draws, units, coordinates)."""
    for unit, own in enumerate(starmap(slice, pairwise(curves.unit_blocks))):
        levels = curves.offsets[own, None] + visited[:, unit, curves.coordinates] @ curves.weights[own]
        weights = 0.01 + expit(levels[..., 2:3] * [-1, 1])
        centre = np.average(levels[..., :2], 1, weights)
        variance = np.average((levels[..., :2] - centre[:, None]) ** 2, 1, weights)
        curves.knots[own] = np.stack([centre, _WIDTH * np.sqrt(variance + _LEAST_SD**2)], axis=-1)


def _measuring_layout(layout: Layout, curves: Curves) -> Layout:
    """No lapse, and the curves' first coordinate puts each sensitivity that many widths from its knots' centre."""
    n_slots, n_blocks = len(layout.varies), len(curves.knots)
    column = np.repeat(np.arange(2 * n_slots), np.diff(layout.slot_terms))
    slots = _SLOTS if curves.alternatives else _SLOTS[:-1]
    weights = np.hstack([layout.term_weight[:n_blocks] * ~np.isin(column % n_slots, slots), curves.knots[..., 1]])
    shifts, offsets, varies = n_slots + np.array(_SLOTS[:2]), layout.offsets[:n_blocks].copy(), layout.varies.copy()
    offsets[:, slots] = [1, 1, 0, 0, _GENTLE][: len(slots)]
    offsets[:, shifts], varies[_SLOTS[:2]] = curves.knots[..., 0], True
    order = np.argsort(column := np.append(column, shifts), kind="stable")
    return layout._replace(
        offsets=offsets,
        slot_terms=np.searchsorted(column[order], np.arange(2 * n_slots + 1)),
        term_coordinate=np.append(layout.term_coordinate, curves.coordinates[[0, 0]])[order],
        term_weight=np.ascontiguousarray(weights[:, order]),
        varies=varies,
    )


def _against_alternatives(
    curves: Curves, unit: int, outcomes: np.ndarray, p: np.ndarray, widths: np.ndarray
) -> np.ndarray:
    """(banks, lanes, alternatives, abscissae, chains), from gentle probabilities as (rows * categories, abscissae, chains)."""
    n_categories, (first, stop) = curves.alternatives + 1, curves.unit_blocks[unit : unit + 2]
    own, evidence = outcomes[..., None], np.log(p.clip(1e-300)) / _GENTLE
    alternatives = own - own % n_categories + (own + np.arange(1, n_categories)) % n_categories
    width = np.repeat(curves.knots[first:stop, 0, 1], np.diff(curves.block_banks[first : stop + 1]))
    return (evidence[alternatives] - evidence[own]) * expit(-np.outer(width, widths))[:, None, None, :, None]


def measure(
    design: Design,
    layout: Layout,
    curves: Curves,
    units: np.ndarray,
    chosen: list[int],
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill the `chosen` units' part of the tables `out`, at the chains' `units`."""
    layout = _measuring_layout(layout, curves)
    for half in np.flatnonzero([design.exemplars, design.prototypes]):
        nodes, n = np.split(out, [PROTOTYPE_NODES], axis=2)[1 - half], (EXEMPLAR_NODES, PROTOTYPE_NODES)[half]
        abscissae = np.sort([*range(n - 2), 0.5, n - 3.5])  # in steps between knots
        to_nodes = np.linalg.inv(BSpline.design_matrix(abscissae, np.arange(-3.0, n + 1), 3).toarray())
        squashed = _END * (2 * abscissae / (n - 3) - 1)
        widths = squashed / np.sqrt(1 - squashed**2)
        vectors = np.tile(units.swapaxes(0, 1), (1, n, 1))
        vectors[..., curves.coordinates[0]] = np.repeat(widths, len(units))
        alone = design._replace(exemplars=bool(half == 0), prototypes=bool(half == 1))
        for unit in chosen:
            banks = slice(*curves.block_banks[curves.unit_blocks[unit : unit + 2]])
            found = probabilities(alone, layout, unit, vectors[unit].copy(), work).reshape(-1, n, len(units))
            outcomes = curves.bank_outcomes[banks]
            scaled = half == 0 and curves.alternatives
            found = (
                _against_alternatives(curves, unit, outcomes, found, widths) if scaled else found[outcomes][:, :, None]
            )
            nodes[:, banks] = (to_nodes @ found.transpose(4, 0, 2, 3, 1)).reshape(nodes[:, banks].shape)


@inline
def _basis(curves: Curves, block: int, half: int, level: float) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The first of the four nodes that count at this level, their weights, and the slopes of those."""
    offset, width = level - at(curves.knots, 4 * block + 2 * half), at(curves.knots, 4 * block + 2 * half + 1)
    end, squash = (PROTOTYPE_NODES if half else EXEMPLAR_NODES) - 3, 1 / sqrt(width * width + offset * offset)
    place, rate = end / 2 + end / (2 * _END) * offset * squash, end / (2 * _END) * width * width * squash**3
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


@hot
def curve_log_likelihood(
    curves: Curves, table: np.ndarray, unit: int, x: np.ndarray, value: bool, gradient: np.ndarray
) -> float:
    """From one chain's `table`, at the values `x` of the curves' coordinates. The logarithms wait for `value`."""
    zero, size = lanes(0.0), len(x)
    total = zero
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
            i, own = 5 * (block * size + j), at(x, j)
            a, b = a + own * at(curves.weights, i), b + own * at(curves.weights, i + 1)
            c, d = c + own * at(curves.weights, i + 2), d + own * at(curves.weights, i + 3)
            e += own * at(curves.weights, i + 4)
        exemplar_node, exemplar_weights, exemplar_slopes = _basis(curves, block, 0, a)
        prototype_node, prototype_weights, prototype_slopes = _basis(curves, block, 1, b)
        share, lapse = 1 / (1 + exp(-c)), 1 / (1 + exp(-d))
        scaling, growth = (exp(e), exp(a - curves.knots[block, 0, 0])) if curves.alternatives else (1.0, 0.0)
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
                    against = exp(height * (1 + growth))
                    odds, sharpening = odds + against, sharpening - against * height * (1 + growth)
                    slope -= against * (_blend(curve, exemplar_slopes) * (scaling * (1 + growth)) + height * growth)
                choice = 1.0 / odds
                slope, sharpening = slope * choice * choice, sharpening * choice * choice
            gap = _blend(prototypes, prototype_weights) - choice
            choice += share * gap
            guess = curves.chance - choice
            p, count = larger(choice + lapse * guess, 1e-6), numbers(curves.bank_counts, zero)[bank]
            if value:
                total += count * log(p)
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
