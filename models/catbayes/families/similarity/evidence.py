"""Exemplar evidence: similarity times strength, summed over a category's traces."""

from catbayes.compiled.arithmetic import bounded_exp, bounded_log, larger
from catbayes.compiled.jit import hot, inline
from catbayes.compiled.simd import Number, Numbers, after, at, fetch, like, short_loop
from catbayes.families.similarity.arrays import (
    ATTENTION,
    BACKGROUND,
    DECAY,
    SENSITIVITY,
    STRIDE,
    SimilarityData,
)
from catbayes.families.similarity.distances import distance_between

_PLAIN, _WEIGHTED, _DECAYING = range(3)
_LONG = 24  # traces, from which four partial sums are quicker than one


@hot
def evidence_from_logs(data: SimilarityData, group: int, row: int, k: int, values: Numbers) -> Number:
    """A category's exemplar evidence by log-sum-exp, for when its similarities underflow."""
    top = bounded_log(values[BACKGROUND])
    total, first = like(top, 1.0), data.store_pairs[data.group_store[group]]
    for i in range(data.spans[row, k, 2]):
        short_loop()
        stamp, pair = (data.stamps[data.spans[row, k, 0] + i], data.trace_pair[data.spans[row, k, 1] + i])
        probe, item = data.pairs[first + pair // STRIDE, 0], data.pairs[first + pair // STRIDE, 1]
        probe = probe if probe >= 0 else data.row_probe[row]
        term = -values[SENSITIVITY] * distance_between(data, probe, item, after(values, ATTENTION), like(top, 0.0))
        if data.forgets:
            term -= values[DECAY] * data.ages[data.spans[row, k, 3] + stamp // STRIDE]
        else:
            term += bounded_log(stamp)
        highest = larger(top, term)
        total = total * bounded_exp(top - highest) + bounded_exp(term - highest)
        top = highest
    return top + bounded_log(total)


@inline
def _span(data: SimilarityData, index: int, strength: Numbers) -> tuple[int, Numbers]:
    """Where its stamps start, and the table of strengths as seen from its trial."""
    return at(data.spans, 4 * index), after(strength, at(data.spans, 4 * index + 3))


@inline
def _decaying_evidence(
    data: SimilarityData,
    rows: int,
    index: int,
    similarity: Numbers,
    strength: Numbers,
    background: Number,
    out: Numbers,
) -> None:
    """One category's evidence in two or four alike rows. Loading numbers is the main cost,
    and these rows share their similarities."""
    step = data.n_categories
    (a, now_a), (b, now_b) = (_span(data, index, strength), _span(data, index + step, strength))
    c, now_c = _span(data, index + 2 * step * (rows > 2), strength)
    d, now_d = _span(data, index + 3 * step * (rows > 2), strength)
    pair, sum_a, sum_b, sum_c, sum_d = (at(data.spans, 4 * index + 1), background, background, background, background)
    for i in range(at(data.spans, 4 * index + 2)):
        short_loop()
        alike = fetch(similarity, at(data.trace_pair, pair + i))
        sum_a += alike * fetch(now_a, at(data.stamps, a + i))
        sum_b += alike * fetch(now_b, at(data.stamps, b + i))
        sum_c += alike * fetch(now_c, at(data.stamps, c + i))
        sum_d += alike * fetch(now_d, at(data.stamps, d + i))
    out[0], out[step] = sum_a, sum_b
    if rows > 2:
        out[2 * step], out[3 * step] = sum_c, sum_d


@inline
def _trace(data: SimilarityData, kind: int, stamp: int, pair: int, similarity: Numbers, now: Numbers) -> Number:
    alike = fetch(similarity, at(data.trace_pair, pair))
    if kind == _DECAYING:
        return alike * fetch(now, at(data.stamps, stamp))
    return alike * at(data.stamps, stamp) if kind == _WEIGHTED else alike


@inline
def _one_row(
    data: SimilarityData, kind: int, index: int, similarity: Numbers, strength: Numbers, total: Number
) -> Number:
    stamp, now = _span(data, index, strength)
    pair, n = at(data.spans, 4 * index + 1), at(data.spans, 4 * index + 2)
    done = n // 4 * 4 if n >= _LONG else 0
    if done:
        b = c = d = like(total, 0.0)
        for i in range(0, done, 4):
            short_loop()
            total += _trace(data, kind, stamp + i, pair + i, similarity, now)
            b += _trace(data, kind, stamp + i + 1, pair + i + 1, similarity, now)
            c += _trace(data, kind, stamp + i + 2, pair + i + 2, similarity, now)
            d += _trace(data, kind, stamp + i + 3, pair + i + 3, similarity, now)
        total += b + c + d
    for i in range(done, n):
        short_loop()
        total += _trace(data, kind, stamp + i, pair + i, similarity, now)
    return total


@inline
def summed_evidence(
    data: SimilarityData,
    n_categories: int,
    group: int,
    values: Numbers,
    similarity: Numbers,
    strength: Numbers,
    out: Numbers,
) -> None:
    """Summed similarity. Constant arguments give each case a loop of its own."""
    row, background = at(data.group_rows, group), values[BACKGROUND]
    while row < at(data.group_rows, group + 1):
        rows = at(data.row_alike, row) if data.forgets else 1
        rows = 4 if rows >= 4 else min(rows, 2)
        for k in range(n_categories):
            index = row * n_categories + k
            if not data.forgets:
                if data.weighted:
                    out[k] = _one_row(data, _WEIGHTED, index, similarity, strength, background)
                else:
                    out[k] = _one_row(data, _PLAIN, index, similarity, strength, background)
            elif rows == 4:
                _decaying_evidence(data, 4, index, similarity, strength, background, after(out, k))
            elif rows == 2:
                _decaying_evidence(data, 2, index, similarity, strength, background, after(out, k))
            else:
                out[k] = _one_row(data, _DECAYING, index, similarity, strength, background)
        row, out = row + rows, after(out, rows * n_categories)
