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
    STRIDE,
    Design,
    Layout,
)
from catbayes.kernel.numbers import Number, Numbers, after, aligned, any_below, at, fetch, larger, like, short_loop
from catbayes.kernel.vector_math import LOG_ZERO, WIDTH

UNDERFLOW = 1e-200  # summed similarity below this is computed again from logarithms


def workspace(design: Design, layout: Layout) -> np.ndarray:
    """Room for a parameter vector, the probabilities and their tables, as either kind of number."""
    decay_cells = layout.max_cells if layout.varies[DECAY] else 1
    size = (
        layout.n_coordinates
        + 2 * design.max_rows * design.n_categories
        + (layout.max_cells + 1) * len(layout.varies)
        + 2 * design.max_pairs
        + design.n_categories
        + decay_cells * len(design.ages)
    )
    return aligned(size, 2 * WIDTH)


@inline
def _linear(layout: Layout, cell: int, slot: int, vector: Numbers, zero: Number) -> Number:
    total = like(zero, layout.offsets[cell, slot])
    for term in range(layout.slot_terms[slot], layout.slot_terms[slot + 1]):
        short_loop()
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
def _distance(design: Design, probe: int, point: int, attention: Numbers, zero: Number) -> Number:
    return _distances(design, design.euclidean, probe, (point, point, point, point), attention, zero)[0]


@hot
def _measure(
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
        out[i] = _distance(design, probe, at(design.pairs, 2 * (pair + i) + 1), attention, zero)


@inline
def _choice_rule(design: Design, n_categories: int, evidence: Numbers, bias: Numbers, total: Number) -> None:
    """Turn evidence, whose sum is `total`, into choice probabilities."""
    if design.biased:
        total = like(total, 0.0)
        for k in range(n_categories):
            evidence[k] = evidence[k] * larger(bias[k], 1e-100)
            total += evidence[k]
    scale = 1.0 / total
    for k in range(n_categories):
        evidence[k] = evidence[k] * scale


@inline
def _choose_from_logs(design: Design, n_categories: int, evidence: Numbers, bias: Numbers) -> None:
    """With no evidence at all, every logarithm is LOG_ZERO, and the choice is the bias."""
    top = evidence[0]
    for k in range(1, n_categories):
        top = larger(top, evidence[k])
    total = like(top, 0.0)
    for k in range(n_categories):
        evidence[k] = exp(evidence[k] - top)
        total += evidence[k]
    _choice_rule(design, n_categories, evidence, bias, total)


@inline
def _lapse(n_categories: int, lapse: Number, choice: Numbers) -> None:
    for k in range(n_categories):
        choice[k] = lapse * (1.0 / n_categories) + (1.0 - lapse) * choice[k]


@hot
def _log_evidence(design: Design, row: int, k: int, values: Numbers, distance: Numbers) -> Number:
    """A category's exemplar evidence by log-sum-exp, for when its similarities underflow."""
    top = log(values[BACKGROUND])
    total = like(top, 1.0)
    for i in range(design.spans[row, k, 2]):
        short_loop()
        stamp, pair = (design.stamps[design.spans[row, k, 0] + i], design.trace_pair[design.spans[row, k, 1] + i])
        term = -values[SENSITIVITY] * distance[pair // STRIDE]
        if design.forgets:
            term -= values[DECAY] * design.ages[design.spans[row, k, 3] + stamp // STRIDE]
        else:
            term += log(stamp)
        highest = larger(top, term)
        total = total * exp(top - highest) + exp(term - highest)
        top = highest
    return top + log(total)


@inline
def _span(design: Design, index: int, strength: Numbers) -> tuple[int, Numbers]:
    """Where its stamps start, and the table of strengths as seen from its trial."""
    return at(design.spans, 4 * index), after(strength, at(design.spans, 4 * index + 3))


@inline
def _decaying_evidence(
    design: Design, rows: int, index: int, similarity: Numbers, strength: Numbers, background: Number, out: Numbers
) -> None:
    """One category's evidence in one, two or four alike rows. Loading numbers is the kernel's main cost,
    and these rows share their similarities."""
    step = design.n_categories
    (a, now_a), (b, now_b) = (_span(design, index, strength), _span(design, index + step * (rows > 1), strength))
    c, now_c = _span(design, index + 2 * step * (rows > 2), strength)
    d, now_d = _span(design, index + 3 * step * (rows > 2), strength)
    pair, sum_a, sum_b, sum_c, sum_d = (at(design.spans, 4 * index + 1), background, background, background, background)
    for i in range(at(design.spans, 4 * index + 2)):
        short_loop()
        alike = fetch(similarity, at(design.trace_pair, pair + i))
        sum_a += alike * fetch(now_a, at(design.stamps, a + i))
        sum_b += alike * fetch(now_b, at(design.stamps, b + i))
        sum_c += alike * fetch(now_c, at(design.stamps, c + i))
        sum_d += alike * fetch(now_d, at(design.stamps, d + i))
    out[0] = sum_a
    if rows > 1:
        out[step] = sum_b
    if rows > 2:
        out[2 * step], out[3 * step] = sum_c, sum_d


@inline
def _lasting_evidence(design: Design, weighted: bool, index: int, similarity: Numbers, total: Number) -> Number:
    stamp, pair = at(design.spans, 4 * index), at(design.spans, 4 * index + 1)
    for i in range(at(design.spans, 4 * index + 2)):
        short_loop()
        alike = fetch(similarity, at(design.trace_pair, pair + i))
        total += alike * at(design.stamps, stamp + i) if weighted else alike
    return total


@inline
def _evidence(
    design: Design, n_categories: int, group: int, values: Numbers, similarity: Numbers, strength: Numbers, out: Numbers
) -> None:
    """Summed similarity. Constant arguments give each case a loop of its own."""
    row, background = at(design.group_rows, group), values[BACKGROUND]
    while row < at(design.group_rows, group + 1):
        rows = at(design.row_alike, row) if design.forgets else 1
        rows = 4 if rows >= 4 else min(rows, 2)
        for k in range(n_categories):
            index = row * n_categories + k
            if not design.forgets:
                if design.weighted:
                    out[k] = _lasting_evidence(design, True, index, similarity, background)
                else:
                    out[k] = _lasting_evidence(design, False, index, similarity, background)
            elif rows == 4:
                _decaying_evidence(design, 4, index, similarity, strength, background, after(out, k))
            elif rows == 2:
                _decaying_evidence(design, 2, index, similarity, strength, background, after(out, k))
            else:
                _decaying_evidence(design, 1, index, similarity, strength, background, after(out, k))
        row, out = row + rows, after(out, rows * n_categories)


@inline
def _exemplar_choices(
    design: Design, n_categories: int, group: int, values: Numbers, tables: Numbers, strength: Numbers, out: Numbers
) -> None:
    """`tables` holds the group's distances, then its similarities."""
    lapse, bias = values[LAPSE], after(values, ATTENTION + design.n_features)
    first_row, stop_row = at(design.group_rows, group), at(design.group_rows, group + 1)
    _evidence(design, n_categories, group, values, after(tables, design.max_pairs), strength, out)
    for row in range(first_row, stop_row):
        total = out[0]
        for k in range(1, n_categories):
            total += out[k]
        if design.scaled or any_below(total, UNDERFLOW):
            for k in range(n_categories):
                lost = any_below(out[k], UNDERFLOW)
                log_evidence = _log_evidence(design, row, k, values, tables) if lost else log(out[k])
                # Scaling by zero must not give evidence to a category that has none.
                out[k] = log_evidence * larger(values[RESPONSE_SCALING], 1e-30)
            _choose_from_logs(design, n_categories, out, bias)
        else:
            _choice_rule(design, n_categories, out, bias, total)
        if not design.prototypes:
            _lapse(n_categories, lapse, out)
        out = after(out, n_categories)


@inline
def _mix_in_prototypes(
    design: Design, n_categories: int, group: int, values: Numbers, distance: Numbers, choice: Numbers, out: Numbers
) -> None:
    first_row, share, rate = (at(design.group_rows, group), values[PROTOTYPE_SHARE], -values[PROTOTYPE_SENSITIVITY])
    lapse = values[LAPSE]
    for row in range(first_row, at(design.group_rows, group + 1)):
        own, changed = row * n_categories, row == first_row
        for k in range(n_categories):
            changed = changed or at(design.row_prototype, own + k) != at(design.row_prototype, own + k - n_categories)
        if changed:
            for k in range(n_categories):
                pair = at(design.row_prototype, own + k)
                choice[k] = rate * distance[pair] if pair >= 0 else like(rate, LOG_ZERO)
            _choose_from_logs(design, n_categories, choice, after(values, ATTENTION + design.n_features))
        for k in range(n_categories):
            out[k] = share * choice[k] + (1.0 - share) * out[k] if design.exemplars else choice[k]
        _lapse(n_categories, lapse, out)
        out = after(out, n_categories)


@inline
def _choices(
    design: Design, n_categories: int, group: int, values: Numbers, tables: Numbers, strength: Numbers, out: Numbers
) -> None:
    if design.exemplars:
        _exemplar_choices(design, n_categories, group, values, tables, strength, out)
    if design.prototypes:
        choice = after(tables, 2 * design.max_pairs)
        _mix_in_prototypes(design, n_categories, group, values, after(choice, n_categories), choice, out)


@hot
def response_probabilities(design: Design, layout: Layout, unit: int, work: Numbers, zero: Number) -> Numbers:
    """P(response) for each of the unit's rows and categories, from the parameters that start `work`."""
    n_categories, n_slots = design.n_categories, len(layout.varies)
    result = after(work, layout.n_coordinates)
    parameters = after(result, design.max_rows * n_categories)
    distance = after(parameters, layout.max_cells * n_slots)
    similarity = after(distance, design.max_pairs)
    prototype_distance = after(similarity, design.max_pairs + n_categories)
    strengths = after(prototype_distance, design.max_rows * n_categories)
    _cell_parameters(layout, unit, ATTENTION + design.n_features, work, parameters, zero)

    n_lags = design.unit_lags[unit] + 1
    if design.forgets:
        for cell in range(layout.unit_cells[unit + 1] - layout.unit_cells[unit] if layout.varies[DECAY] else 1):
            rate = -parameters[cell * n_slots + DECAY]
            for lag in range(n_lags):
                strengths[cell * n_lags + lag] = exp(rate * at(design.ages, lag))

    first_group, first_prototype = design.unit_groups[unit], design.unit_prototype_pairs[unit]
    out, measured, measured_for = result, 0, (-1, -1)
    for group in range(first_group, design.unit_groups[unit + 1]):
        store, cell = at(design.group_store, group), at(design.group_cell, group)
        first_row, stop_row = at(design.group_rows, group), at(design.group_rows, group + 1)
        values = after(parameters, cell * n_slots)
        attention = after(values, ATTENTION)
        if design.exemplars and at(design.group_pairs, group) > 0:
            n_pairs, first = at(design.group_pairs, group), at(design.store_pairs, store)
            own_probe = at(design.row_probe, first_row) if at(design.pairs, 2 * first) < 0 else -1
            if layout.varies[ATTENTION] or measured_for != (store, own_probe):
                measured, measured_for = 0, (store, own_probe)
            if measured < n_pairs:
                _measure(
                    design, own_probe, first + measured, first + n_pairs, attention, after(distance, measured), zero
                )
                measured = n_pairs
            rate = -values[SENSITIVITY]
            for pair in range(n_pairs):
                similarity[pair] = exp(rate * distance[pair])
        if design.prototypes and (group == first_group or layout.varies[ATTENTION]):
            # All of the unit's distances at once or, if attention changes, only those that this group uses.
            n_wanted = design.unit_prototype_pairs[unit + 1] - first_prototype
            for i in range((stop_row - first_row) * n_categories if layout.varies[ATTENTION] else n_wanted):
                pair = at(design.row_prototype, first_row * n_categories + i) if layout.varies[ATTENTION] else i
                if pair >= 0:
                    probe = at(design.prototype_pairs, 2 * (first_prototype + pair))
                    point = at(design.prototype_pairs, 2 * (first_prototype + pair) + 1)
                    prototype_distance[pair] = _distance(design, probe, point, attention, zero)

        strength = after(strengths, cell * n_lags if layout.varies[DECAY] else 0)
        if n_categories == 2:  # a copy in which the loops over categories unroll
            _choices(design, 2, group, values, distance, strength, out)
        else:
            _choices(design, n_categories, group, values, distance, strength, out)
        out = after(out, (stop_row - first_row) * n_categories)
    return result
