"""Each block's parameters, from a unit's vector: the linear terms and the links.

A *unit* is whatever has one parameter vector: a participant, or a participant in one condition or segment.
A *block* is a part of a unit within which parameters are constant. A *slot* holds one element of a parameter.
Arrays named `x_y` give, for each x, where its y start; they have one more entry, which ends the last.
"""

from typing import NamedTuple

import numpy as np

from catbayes.compiled.arithmetic import bounded_exp, larger
from catbayes.compiled.jit import hot, inline
from catbayes.compiled.links import ADDS, ODDS, SHARES
from catbayes.compiled.simd import Number, Numbers, after, at, like, short_loop


class Layout(NamedTuple):
    """How a unit's parameter vector becomes each block's parameters.

    A parameter is a base on its natural scale, moved by a shift on its link scale. Each is an offset plus
    weighted coordinates of the vector. Point fits search over bases, and hierarchical fits over shifts.
    """

    n_coordinates: int
    max_blocks: int
    unit_blocks: np.ndarray
    offsets: np.ndarray  # (blocks, 2 * slots): bases, then shifts
    slot_terms: np.ndarray  # for each column of `offsets`
    term_coordinate: np.ndarray
    term_weight: np.ndarray  # (blocks, terms)
    parameter_slots: np.ndarray
    shifts: np.ndarray  # (parameters,): each link's `shift`
    varies: np.ndarray  # (slots,): whether it differs between a unit's blocks


@inline
def _linear(layout: Layout, block: int, slot: int, vector: Numbers, zero: Number) -> Number:
    total = like(zero, layout.offsets[block, slot])
    for term in range(layout.slot_terms[slot], layout.slot_terms[slot + 1]):
        short_loop()
        total += vector[at(layout.term_coordinate, term)] * layout.term_weight[block, term]
    return total


@hot
def block_parameters(layout: Layout, unit: int, vector: Numbers, out: Numbers, zero: Number) -> None:
    n_slots, first = len(layout.varies), layout.unit_blocks[unit]
    for block in range(first, layout.unit_blocks[unit + 1]):
        values = after(out, (block - first) * n_slots)
        for parameter in range(len(layout.shifts)):
            start, stop = at(layout.parameter_slots, parameter), at(layout.parameter_slots, parameter + 1)
            if block > first and not layout.varies[start]:
                for slot in range(start, stop):
                    short_loop()
                    values[slot] = out[slot]
                continue
            kind, total = at(layout.shifts, parameter), zero
            for slot in range(start, stop):
                base = _linear(layout, block, slot, vector, zero)
                shift = _linear(layout, block, n_slots + slot, vector, zero)
                value = base + shift if kind == ADDS else base * bounded_exp(shift)
                values[slot] = value / larger(value + (1.0 - base), 1e-300) if kind == ODDS else value
                total += value
            for slot in range(start, stop if kind == SHARES else start):
                values[slot] = values[slot] / larger(total, 1e-300)
