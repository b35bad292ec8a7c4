"""Measure the curves of curves.py, which stand in for the similarity models while attention stays put."""

from functools import cached_property
from itertools import pairwise, starmap

import numpy as np
from scipy.interpolate import BSpline
from scipy.special import expit, logit

from catbayes.compiled.likelihood import Likelihood
from catbayes.compiled.parameter_map import Layout
from catbayes.compiled.pointers import Binding, Routine
from catbayes.compiled.simd import aligned
from catbayes.compiled.vector_math import WIDTH
from catbayes.families.similarity.arrays import (
    LAPSE,
    PROTOTYPE_SENSITIVITY,
    PROTOTYPE_SHARE,
    RESPONSE_SCALING,
    SENSITIVITY,
    SimilarityData,
)
from catbayes.families.similarity.curves import EXEMPLAR_NODES, LAST_KNOT, PROTOTYPE_NODES, Curves, curve_log_likelihood
from catbayes.families.similarity.equations import on_lanes

_SLOTS = [SENSITIVITY, PROTOTYPE_SENSITIVITY, PROTOTYPE_SHARE, LAPSE, RESPONSE_SCALING]
_GENTLE = 0.01  # a response scaling under which no probability underflows
_CERTAIN = 40.0  # a logit
_WIDTH, _LEAST_SD = 2.5, 0.8  # a width is that many posterior SDs
_PASSES, _BANK_PRODUCTS = 8, 40_000  # what a move costs: to measure and correct its curves, and to follow them


def curves_for(likelihood: Likelihood, data: SimilarityData, n_units: int) -> Curves:
    layout = likelihood.layout
    n_slots, n_blocks = len(layout.varies), layout.unit_blocks[n_units]
    weights = np.zeros((n_blocks, layout.n_coordinates, len(_SLOTS)))
    alternatives = (data.n_categories - 1) * (data.scaled and not data.biased)
    for level, slot in enumerate(_SLOTS if alternatives else _SLOTS[:-1]):
        own = slice(*layout.slot_terms[n_slots + slot :][:2])
        weights[:, layout.term_coordinate[own], level] = layout.term_weight[:n_blocks, own]
    coordinates = np.flatnonzero(weights.any(axis=(0, 2)))
    base = layout.offsets[:n_blocks, _SLOTS]
    if not data.exemplars:
        base[:, 2] = 1
    offsets = np.log(base.clip(1e-300))
    offsets[:, 2:4] = logit(base[:, 2:4]).clip(-_CERTAIN, _CERTAIN)
    offsets += layout.offsets[:n_blocks, n_slots:][:, _SLOTS]

    outcome = np.arange(likelihood.unit_outcomes[n_units])
    unit, index = np.searchsorted(likelihood.unit_outcomes, outcome, "right") - 1, likelihood.outcome_index[outcome]
    row = likelihood.unit_rows[unit] + index // data.n_categories
    block = layout.unit_blocks[unit] + data.group_block[np.searchsorted(data.group_rows, row, "right") - 1]
    order, sizes = np.argsort(block, kind="stable"), np.bincount(block, minlength=n_blocks)
    block_banks = np.cumsum([0, *-(-sizes // WIDTH)])
    outcomes, counts = np.zeros((block_banks[-1], WIDTH), int), aligned(block_banks[-1], WIDTH)
    places = outcome + (WIDTH * block_banks[:-1] - (np.cumsum(sizes) - sizes))[block[order]]
    outcomes.flat[places], counts.flat[places] = index[order], likelihood.outcome_count[order]
    return Curves(
        coordinates,
        offsets,
        np.ascontiguousarray(weights[:, coordinates]),
        layout.unit_blocks[: n_units + 1],
        block_banks,
        outcomes,
        counts,
        1 / data.n_categories,
        alternatives,
        np.empty((n_blocks, 2, 2)),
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
    """(banks, lanes, alternatives, points, chains), from gentle probabilities as (outcomes, points, chains)."""
    n_categories, (first, stop) = curves.alternatives + 1, curves.unit_blocks[unit : unit + 2]
    own, evidence = outcomes[..., None], np.log(p.clip(1e-300)) / _GENTLE
    alternatives = own - own % n_categories + (own + np.arange(1, n_categories)) % n_categories
    width = np.repeat(curves.knots[first:stop, 0, 1], np.diff(curves.block_banks[first : stop + 1]))
    return (evidence[alternatives] - evidence[own]) * expit(-np.outer(width, widths))[:, None, None, :, None]


class CurveEmulator:
    def __init__(self, likelihood: Likelihood, data: SimilarityData, curves: Curves, n_chains: int) -> None:
        self.likelihood, self.data, self.curves, self.coordinates = likelihood, data, curves, curves.coordinates
        n_units, n_nodes = len(curves.unit_blocks) - 1, PROTOTYPE_NODES + max(curves.alternatives, 1) * EXEMPLAR_NODES
        self.tables = aligned(n_chains, len(curves.bank_outcomes), n_nodes, WIDTH)  # the prototypes' nodes come first
        self.cost = float(_PASSES * likelihood.products[:n_units].sum() + _BANK_PRODUCTS * len(curves.bank_outcomes))
        # A person's attention suits the half of a mixture that explains them, so the halves change roles slowly.
        self.changes_roles = data.exemplars and data.prototypes
        self._measured = np.full((n_chains, n_units, likelihood.size - len(self.coordinates)), np.nan)

    @cached_property
    def _binding(self) -> Binding:
        return Binding(curve_log_likelihood, (self.curves, self.tables))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_binding"}

    @property
    def routine(self) -> Routine:
        return self._binding.routine

    def copy(self) -> "CurveEmulator":
        curves = self.curves._replace(knots=self.curves.knots.copy())
        return CurveEmulator(self.likelihood, self.data, curves, len(self.tables))

    def adapt(self, visited: np.ndarray) -> None:
        place_knots(self.curves, visited)
        self._measured[:] = np.nan

    def measure(self, units: np.ndarray) -> None:
        """Only for the units whose other coordinates have moved."""
        held = np.delete(units, self.coordinates, axis=2)
        stale, self._measured = np.flatnonzero((held != self._measured).any(axis=(0, 2))), held
        layout = _measuring_layout(self.likelihood.layout, self.curves)
        for half in np.flatnonzero([self.data.exemplars, self.data.prototypes]):
            alone = self.data._replace(exemplars=bool(half == 0), prototypes=bool(half == 1))
            self._measure_half(int(half), Binding(on_lanes, (alone, layout)), units, stale)

    def _measure_half(self, half: int, binding: Binding, units: np.ndarray, chosen: np.ndarray) -> None:
        curves, model = self.curves, self.likelihood.compiled(binding, False)
        nodes, n = np.split(self.tables, [PROTOTYPE_NODES], axis=2)[1 - half], (EXEMPLAR_NODES, PROTOTYPE_NODES)[half]
        abscissae = np.sort([*range(n - 2), 0.5, n - 3.5])  # in steps between knots
        to_nodes = np.linalg.inv(BSpline.design_matrix(abscissae, np.arange(-3.0, n + 1), 3).toarray())
        squashed = LAST_KNOT * (2 * abscissae / (n - 3) - 1)
        widths = squashed / np.sqrt(1 - squashed**2)
        vectors = np.tile(units.swapaxes(0, 1), (1, n, 1))
        vectors[..., curves.coordinates[0]] = np.repeat(widths, len(units))
        for unit in chosen:
            banks = slice(*curves.block_banks[curves.unit_blocks[unit : unit + 2]])
            found = self.likelihood.predictions(model, unit, vectors[unit]).reshape(-1, n, len(units))
            outcomes = curves.bank_outcomes[banks]
            if half == 0 and curves.alternatives:
                found = _against_alternatives(curves, unit, outcomes, found, widths)
            else:
                found = found[outcomes][:, :, None]
            nodes[:, banks] = (to_nodes @ found.transpose(4, 0, 2, 3, 1)).reshape(nodes[:, banks].shape)
