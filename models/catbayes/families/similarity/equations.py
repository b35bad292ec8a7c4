"""The five models' response probabilities, from distances and evidence. See docs/models.md."""

from typing import Any

from catbayes.compiled.arithmetic import bounded_exp, bounded_log, larger
from catbayes.compiled.jit import hot, inline, routine
from catbayes.compiled.parameter_map import Layout, block_parameters
from catbayes.compiled.pointers import load
from catbayes.compiled.simd import Number, Numbers, after, any_below, at, dual, lanes, like, numbers
from catbayes.compiled.vector_math import LOG_ZERO
from catbayes.families.similarity.arrays import (
    ATTENTION,
    DECAY,
    LAPSE,
    PROTOTYPE_SENSITIVITY,
    PROTOTYPE_SHARE,
    RESPONSE_SCALING,
    SENSITIVITY,
    SimilarityData,
)
from catbayes.families.similarity.distances import distance_between, measure_pairs
from catbayes.families.similarity.evidence import evidence_from_logs, summed_evidence
from catbayes.families.similarity.factorised import factorised_similarities, factors_are_finite

UNDERFLOW = 1e-200  # summed similarity below this is computed again from logarithms


def scratch_size(data: SimilarityData, layout: Layout) -> int:
    """The numbers that the equations need, besides a parameter vector and the probabilities."""
    decay_blocks = layout.max_blocks if layout.varies[DECAY] else 1
    return (
        data.max_rows * data.n_categories
        + (layout.max_blocks + 1) * len(layout.varies)
        + 2 * data.max_pairs
        + (data.max_pairs + 1) * data.n_factors
        + data.n_categories
        + decay_blocks * len(data.ages)
    )


@inline
def _choice_rule(data: SimilarityData, n_categories: int, evidence: Numbers, bias: Numbers, total: Number) -> None:
    """Turn evidence, whose sum is `total`, into choice probabilities."""
    if data.biased:
        total = like(total, 0.0)
        for k in range(n_categories):
            evidence[k] = evidence[k] * larger(bias[k], 1e-100)
            total += evidence[k]
    scale = 1.0 / total
    for k in range(n_categories):
        evidence[k] = evidence[k] * scale


@inline
def _choose_from_logs(data: SimilarityData, n_categories: int, evidence: Numbers, bias: Numbers) -> None:
    """With no evidence at all, every logarithm is LOG_ZERO, and the choice is the bias."""
    top = evidence[0]
    for k in range(1, n_categories):
        top = larger(top, evidence[k])
    total = like(top, 0.0)
    for k in range(n_categories):
        evidence[k] = bounded_exp(evidence[k] - top)
        total += evidence[k]
    _choice_rule(data, n_categories, evidence, bias, total)


@inline
def _lapse(n_categories: int, lapse: Number, choice: Numbers) -> None:
    for k in range(n_categories):
        choice[k] = lapse * (1.0 / n_categories) + (1.0 - lapse) * choice[k]


@inline
def _exemplar_choices(
    data: SimilarityData,
    n_categories: int,
    group: int,
    values: Numbers,
    similarity: Numbers,
    strength: Numbers,
    out: Numbers,
) -> None:
    lapse, bias = values[LAPSE], after(values, ATTENTION + data.n_features)
    first_row, stop_row = at(data.group_rows, group), at(data.group_rows, group + 1)
    summed_evidence(data, n_categories, group, values, similarity, strength, out)
    for row in range(first_row, stop_row):
        total = out[0]
        for k in range(1, n_categories):
            total += out[k]
        if data.scaled or any_below(total, UNDERFLOW):
            for k in range(n_categories):
                lost = any_below(out[k], UNDERFLOW)
                log_evidence = evidence_from_logs(data, group, row, k, values) if lost else bounded_log(out[k])
                # Scaling by zero must not give evidence to a category that has none.
                out[k] = log_evidence * larger(values[RESPONSE_SCALING], 1e-30)
            _choose_from_logs(data, n_categories, out, bias)
        else:
            _choice_rule(data, n_categories, out, bias, total)
        if not data.prototypes:
            _lapse(n_categories, lapse, out)
        out = after(out, n_categories)


@inline
def _mix_in_prototypes(
    data: SimilarityData,
    n_categories: int,
    group: int,
    values: Numbers,
    distance: Numbers,
    choice: Numbers,
    out: Numbers,
) -> None:
    first_row, share, rate = (at(data.group_rows, group), values[PROTOTYPE_SHARE], -values[PROTOTYPE_SENSITIVITY])
    lapse = values[LAPSE]
    for row in range(first_row, at(data.group_rows, group + 1)):
        own, changed = row * n_categories, row == first_row
        for k in range(n_categories):
            changed = changed or at(data.row_prototype, own + k) != at(data.row_prototype, own + k - n_categories)
        if changed:
            for k in range(n_categories):
                pair = at(data.row_prototype, own + k)
                choice[k] = rate * distance[pair] if pair >= 0 else like(rate, LOG_ZERO)
            _choose_from_logs(data, n_categories, choice, after(values, ATTENTION + data.n_features))
        for k in range(n_categories):
            out[k] = share * choice[k] + (1.0 - share) * out[k] if data.exemplars else choice[k]
        _lapse(n_categories, lapse, out)
        out = after(out, n_categories)


@inline
def _choices(
    data: SimilarityData,
    n_categories: int,
    group: int,
    values: Numbers,
    tables: Numbers,
    strength: Numbers,
    out: Numbers,
) -> None:
    """`tables` holds the group's similarities, room for a choice, and the distances to the prototypes."""
    if data.exemplars:
        _exemplar_choices(data, n_categories, group, values, tables, strength, out)
    if data.prototypes:
        choice = after(tables, data.max_pairs)
        _mix_in_prototypes(data, n_categories, group, values, after(choice, n_categories), choice, out)


@hot
def _probabilities(data: SimilarityData, layout: Layout, unit: int, work: Numbers, zero: Number) -> None:
    """P(response) for each of the unit's rows and categories, from the parameters that start `work`."""
    n_categories, n_slots = data.n_categories, len(layout.varies)
    result = after(work, layout.n_coordinates)
    parameters = after(result, data.max_rows * n_categories)
    distance = after(parameters, layout.max_blocks * n_slots)
    factors = after(distance, data.max_pairs)
    similarity = after(factors, (data.max_pairs + 1) * data.n_factors)
    prototype_distance = after(similarity, data.max_pairs + n_categories)
    strengths = after(prototype_distance, data.max_rows * n_categories)
    block_parameters(layout, unit, work, parameters, zero)

    n_lags = data.unit_lags[unit] + 1
    if data.forgets:
        for block in range(layout.unit_blocks[unit + 1] - layout.unit_blocks[unit] if layout.varies[DECAY] else 1):
            rate = -parameters[block * n_slots + DECAY]
            for lag in range(n_lags):
                strengths[block * n_lags + lag] = bounded_exp(rate * at(data.ages, lag))

    first_group, first_prototype = data.unit_groups[unit], data.unit_prototype_pairs[unit]
    out, measured, measured_for, factored, factored_for = result, 0, (-1, -1), 0, (-1, -1)
    for group in range(first_group, data.unit_groups[unit + 1]):
        store, block = at(data.group_store, group), at(data.group_block, group)
        first_row, stop_row = at(data.group_rows, group), at(data.group_rows, group + 1)
        values = after(parameters, block * n_slots)
        attention = after(values, ATTENTION)
        if data.exemplars and at(data.group_pairs, group) > 0:
            n_pairs, first = at(data.group_pairs, group), at(data.store_pairs, store)
            own_probe = at(data.row_probe, first_row) if at(data.pairs, 2 * first) < 0 else -1
            if data.n_factors and factors_are_finite(data, values):
                factored = factored if factored_for == (store, block) else 0
                factorised_similarities(data, own_probe, first, factored, n_pairs, values, factors, similarity)
                factored, factored_for = max(factored, n_pairs), (store, block)
            else:
                if layout.varies[ATTENTION] or measured_for != (store, own_probe):
                    measured, measured_for = 0, (store, own_probe)
                if measured < n_pairs:
                    unmeasured = after(distance, measured)
                    measure_pairs(data, own_probe, first + measured, first + n_pairs, attention, unmeasured, zero)
                    measured = n_pairs
                rate = -values[SENSITIVITY]
                for pair in range(n_pairs):
                    similarity[pair] = bounded_exp(rate * distance[pair])
        if data.prototypes and (group == first_group or layout.varies[ATTENTION]):
            # All of the unit's distances at once or, if attention changes, only those that this group uses.
            n_wanted = data.unit_prototype_pairs[unit + 1] - first_prototype
            for i in range((stop_row - first_row) * n_categories if layout.varies[ATTENTION] else n_wanted):
                pair = at(data.row_prototype, first_row * n_categories + i) if layout.varies[ATTENTION] else i
                if pair >= 0:
                    probe = at(data.prototype_pairs, 2 * (first_prototype + pair))
                    point = at(data.prototype_pairs, 2 * (first_prototype + pair) + 1)
                    prototype_distance[pair] = distance_between(data, probe, point, attention, zero)

        strength = after(strengths, block * n_lags if layout.varies[DECAY] else 0)
        if n_categories == 2:  # a copy in which the loops over categories unroll
            _choices(data, 2, group, values, similarity, strength, out)
        else:
            _choices(data, n_categories, group, values, similarity, strength, out)
        out = after(out, (stop_row - first_row) * n_categories)


@routine
def on_lanes(pointer: Any, unit: int, choice: int, lane: int, work: Numbers, unused: Numbers) -> float:
    (data, layout), zero = load(pointer), lanes(0.0)
    _probabilities(data, layout, unit, numbers(work, zero), zero)
    return 0.0


@routine
def on_duals(pointer: Any, unit: int, choice: int, lane: int, work: Numbers, unused: Numbers) -> float:
    (data, layout), zero = load(pointer), dual(0.0)
    _probabilities(data, layout, unit, numbers(work, zero), zero)
    return 0.0
