"""Each block's parameters, from a unit's vector: the linear terms and the links."""

from math import exp

from catbayes.compiled.jit import hot, inline
from catbayes.compiled.simd import Number, Numbers, after, at, larger, like, short_loop
from catbayes.families.similarity.arrays import (
    ATTENTION,
    LAPSE,
    PROTOTYPE_SHARE,
    Layout,
)


@inline
def _linear(layout: Layout, block: int, slot: int, vector: Numbers, zero: Number) -> Number:
    total = like(zero, layout.offsets[block, slot])
    for term in range(layout.slot_terms[slot], layout.slot_terms[slot + 1]):
        short_loop()
        total += vector[at(layout.term_coordinate, term)] * layout.term_weight[block, term]
    return total


@hot
def block_parameters(layout: Layout, unit: int, bias: int, vector: Numbers, out: Numbers, zero: Number) -> None:
    n_slots, first = len(layout.varies), layout.unit_blocks[unit]
    for block in range(first, layout.unit_blocks[unit + 1]):
        values = after(out, (block - first) * n_slots)
        start = 0
        while start < n_slots:
            stop = start + 1 if start < ATTENTION else bias if start == ATTENTION else n_slots
            if block > first and not layout.varies[start]:
                for slot in range(start, stop):
                    values[slot] = out[slot]
                start = stop
                continue
            total = zero
            for slot in range(start, stop):
                base = _linear(layout, block, slot, vector, zero)
                values[slot] = base * exp(_linear(layout, block, n_slots + slot, vector, zero))
                total += values[slot]
                if slot in (PROTOTYPE_SHARE, LAPSE):
                    total += 1.0 - base
            if start >= PROTOTYPE_SHARE:  # shares of a whole: the logit and softmax links
                for slot in range(start, stop):
                    values[slot] = values[slot] / larger(total, 1e-300)
            start = stop
