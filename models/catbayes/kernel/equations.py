"""The five models. These are the only equations in the package; see docs/models.md."""

from math import exp, log, sqrt

import numpy as np

from catbayes.jit import hot, inline
from catbayes.kernel.arrays import (
    ATTENTION,
    BACKGROUND,
    DECAY,
    LAPSE,
    PROTOTYPE_SENSITIVITY,
    PROTOTYPE_SHARE,
    RESPONSE_SCALING,
    SENSITIVITY,
    Design,
    Layout,
)
from catbayes.kernel.numbers import Number, Numbers, after, aligned, any_below, at, larger, like
from catbayes.kernel.vector_math import LOG_ZERO, WIDTH

UNDERFLOW = 1e-200  # summed similarity below this is computed again from logarithms


def workspace(design: Design, layout: Layout) -> np.ndarray:
    """Room for a parameter vector, the probabilities, and the tables behind them, as either kind of number."""
    decay_cells = layout.max_cells if layout.varies[DECAY] else 1
    size = (
        layout.n_coordinates
        + 2 * design.max_rows * design.n_categories
        + (layout.max_cells + 1) * len(layout.varies)
        + 2 * design.max_items
        + 3 * design.n_categories
        + decay_cells * len(design.ages)
    )
    return aligned(size, 2 * WIDTH)


@inline
def _linear(layout: Layout, cell: int, slot: int, vector: Numbers, zero: Number) -> Number:
    total = like(zero, layout.offsets[cell, slot])
    for term in range(layout.slot_terms[slot], layout.slot_terms[slot + 1]):
        total += vector[at(layout.term_coordinate, term)] * layout.term_weight[cell, term]
    return total


@hot
def _cell_parameters(layout: Layout, unit: int, bias: int, vector: Numbers, out: Numbers, zero: Number) -> None:
    n_slots, first = len(layout.varies), layout.unit_cells[unit]
    for cell in range(first, layout.unit_cells[unit + 1]):
        values = after(out, (cell - first) * n_slots)
        start = 0
        while start < n_slots:
            stop = start + 1 if start < ATTENTION else bias if start == ATTENTION else n_slots
            if cell > first and not layout.varies[start]:
                for slot in range(start, stop):
                    values[slot] = out[slot]
                start = stop
                continue
            total = zero
            for slot in range(start, stop):
                base = _linear(layout, cell, slot, vector, zero)
                values[slot] = base * exp(_linear(layout, cell, n_slots + slot, vector, zero))
                total += values[slot]
                if slot in (PROTOTYPE_SHARE, LAPSE):
                    total += 1.0 - base
            if start >= PROTOTYPE_SHARE:  # shares of a whole: the logit and softmax links
                for slot in range(start, stop):
                    values[slot] = values[slot] / larger(total, 1e-300)
            start = stop


@inline
def _distance(design: Design, probe: int, point: int, attention: Numbers, zero: Number) -> Number:
    """The distance, already raised to the kernel's power."""
    total, width = zero, design.points.shape[1]
    for m in range(design.n_features):
        column = at(design.probe_column, probe * design.n_features + m)
        gap = abs(at(design.points, probe * width + column) - at(design.points, point * width + column))
        total += attention[m] * (gap * gap if design.euclidean else gap)
    if design.euclidean == design.gaussian:
        return total
    return sqrt(total) if design.euclidean else total * total


@inline
def _choice_rule(design: Design, evidence: Numbers, bias: Numbers, total: Number) -> None:
    """Turn evidence, whose sum is `total`, into choice probabilities."""
    if design.biased:
        total = like(total, 0.0)
        for k in range(design.n_categories):
            evidence[k] = evidence[k] * larger(bias[k], 1e-100)
            total += evidence[k]
    scale = 1.0 / total
    for k in range(design.n_categories):
        evidence[k] = evidence[k] * scale


@hot
def _choose_from_logs(design: Design, evidence: Numbers, bias: Numbers) -> None:
    """With no evidence at all, every logarithm is LOG_ZERO, and the choice is the bias."""
    top = evidence[0]
    for k in range(1, design.n_categories):
        top = larger(top, evidence[k])
    total = like(top, 0.0)
    for k in range(design.n_categories):
        evidence[k] = exp(evidence[k] - top)
        total += evidence[k]
    _choice_rule(design, evidence, bias, total)


@hot
def _log_evidence(design: Design, group: int, row: int, k: int, values: Numbers, distance: Numbers) -> Number:
    """A category's exemplar evidence by log-sum-exp, for when its similarities underflow."""
    top = log(values[BACKGROUND])
    total = like(top, 1.0)
    first = design.store_traces[design.group_store[group], k]
    for trace in range(first, first + design.row_traces[row, k]):
        stamp = design.stamps[design.row_stamps[row] + trace]
        term = -values[SENSITIVITY] * distance[design.trace_item[trace]]
        if design.forgets:
            term -= values[DECAY] * design.ages[design.row_clock[row] - stamp]
        else:
            term += log(stamp)
        highest = larger(top, term)
        total = total * exp(top - highest) + exp(term - highest)
        top = highest
    return top + log(total)


@hot
def response_probabilities(design: Design, layout: Layout, unit: int, work: Numbers, zero: Number) -> Numbers:
    """P(response) for each of the unit's rows and categories, from the parameter vector that starts `work`."""
    n_categories, n_slots = design.n_categories, len(layout.varies)
    first_bias = ATTENTION + design.n_features
    result = after(work, layout.n_coordinates)
    parameters = after(result, design.max_rows * n_categories)
    distance = after(parameters, layout.max_cells * n_slots)
    similarity = after(distance, design.max_items)
    by_prototype = after(similarity, design.max_items)
    prototype_distance = after(by_prototype, n_categories)
    strengths = after(prototype_distance, n_categories)
    _cell_parameters(layout, unit, first_bias, work, parameters, zero)

    n_lags = design.unit_lags[unit] + 1
    if design.forgets:
        for cell in range(layout.unit_cells[unit + 1] - layout.unit_cells[unit] if layout.varies[DECAY] else 1):
            rate = -parameters[cell * n_slots + DECAY]
            for lag in range(n_lags):
                strengths[cell * n_lags + lag] = exp(rate * at(design.ages, lag))

    first_group = design.unit_groups[unit]
    out = result
    measured = 0  # items whose distance from the probe is known
    for group in range(first_group, design.unit_groups[unit + 1]):
        probe, store = at(design.group_probe, group), at(design.group_store, group)
        cell, first_row = at(design.group_cell, group), at(design.group_rows, group)
        values = after(parameters, cell * n_slots)
        attention, bias = after(values, ATTENTION), after(values, first_bias)
        strength = after(strengths, cell * n_lags if layout.varies[DECAY] else 0)
        new_probe = (
            group == first_group
            or layout.varies[ATTENTION]
            or probe != at(design.group_probe, group - 1)
            or store != at(design.group_store, group - 1)
        )
        if design.exemplars:
            n_items, first_item = at(design.group_items, group), at(design.store_items, store)
            measured = 0 if new_probe else measured
            for item in range(measured, n_items):
                distance[item] = _distance(design, probe, at(design.items, first_item + item), attention, zero)
            measured = max(measured, n_items)
            rate = -values[SENSITIVITY]
            for item in range(n_items):
                similarity[item] = exp(rate * distance[item])
        background, share = values[BACKGROUND], values[PROTOTYPE_SHARE]
        guess, attentive = values[LAPSE] * (1.0 / n_categories), 1.0 - values[LAPSE]

        for row in range(first_row, at(design.group_rows, group + 1)):
            if design.exemplars:
                stamps, clock = at(design.row_stamps, row), at(design.row_clock, row)
                total, from_logs = zero, design.scaled
                for k in range(n_categories):
                    first = at(design.store_traces, store * n_categories + k)
                    stop = first + at(design.row_traces, row * n_categories + k)
                    evidence = background
                    if design.forgets:
                        for trace in range(first, stop):
                            lag = clock - at(design.stamps, stamps + trace)
                            evidence += strength[lag] * similarity[at(design.trace_item, trace)]
                    else:
                        for trace in range(first, stop):
                            weight = at(design.stamps, stamps + trace)
                            evidence += similarity[at(design.trace_item, trace)] * weight
                    out[k] = evidence
                    total += evidence
                if from_logs or any_below(total, UNDERFLOW):
                    for k in range(n_categories):
                        if any_below(out[k], UNDERFLOW):
                            out[k] = _log_evidence(design, group, row, k, values, distance)
                        else:
                            out[k] = log(out[k])
                        # Scaling by zero must not give evidence to a category that has none.
                        out[k] = out[k] * larger(values[RESPONSE_SCALING], 1e-30)
                    _choose_from_logs(design, out, bias)
                else:
                    _choice_rule(design, out, bias, total)

            if design.prototypes:
                changed = row == first_row
                for k in range(n_categories):
                    point = at(design.row_prototype, row * n_categories + k)
                    if (new_probe and row == first_row) or point != design.row_prototype[row - 1, k]:
                        changed = True
                        prototype_distance[k] = _distance(design, probe, max(point, 0), attention, zero)
                if changed:
                    for k in range(n_categories):
                        known = at(design.row_prototype, row * n_categories + k) >= 0
                        by_prototype[k] = (
                            -values[PROTOTYPE_SENSITIVITY] * prototype_distance[k] if known else like(zero, LOG_ZERO)
                        )
                    _choose_from_logs(design, by_prototype, bias)
                for k in range(n_categories):
                    out[k] = share * by_prototype[k] + (1.0 - share) * out[k] if design.exemplars else by_prototype[k]

            for k in range(n_categories):
                out[k] = guess + attentive * out[k]
            out = after(out, n_categories)
    return result
