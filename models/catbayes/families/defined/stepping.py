"""The loop over a unit's trials, which is compiled once for each defined model.

compilation.py copies `step_through`, and gives the copy that model's own values of the names just below.
"""

from math import exp
from typing import Any, NamedTuple

import numpy as np

from catbayes.compiled.arithmetic import larger
from catbayes.compiled.jit import inline
from catbayes.compiled.parameter_map import block_parameters
from catbayes.compiled.pointers import load
from catbayes.compiled.simd import Number, Numbers, after, at, like, numbers, short_loop
from catbayes.compiled.vector_math import LOG_ZERO
from catbayes.families.defined.dialect import viewer
from catbayes.families.defined.runs import BLOCK_OF, CLOCK, ITEM, RESPONSE, ROW_OF, TAUGHT, UNIT_OF

_OWN: Any = None
start = choose = observe = learn = zero_of = parameters_at = state_at = trial_at = run_at = lapse_of = _OWN
LANE_STEP = 1  # from one of a lane's numbers in the workspace to the next
WATCHING = False  # on floats only: responses can be drawn, and the state recorded
_writable = viewer("")


class Watch(NamedTuple):
    uniforms: np.ndarray  # per trial, or none. One that is not negative draws the trial's response
    states: np.ndarray  # (the unit's rows, numbers), or no rows: one state as each choice left it
    spans: np.ndarray  # (runs, 2): where the watched state starts among a run's, and its size


@inline
def _choice_rule(evidence: Numbers, bias: np.ndarray, biased: bool, lapse: Number) -> None:
    """From log evidence to probabilities. Each `larger` keeps a NaN, and with no evidence the choice is the bias."""
    top, total = like(evidence[0], LOG_ZERO), like(evidence[0], 0.0)
    for k in range(len(bias)):
        top = larger(evidence[k], top)
    for k in range(len(bias)):
        evidence[k] = exp(larger(LOG_ZERO, evidence[k]) - top)
        if biased:
            evidence[k] *= larger(bias[k], 1e-100)
        total += evidence[k]
    scale, guess = (1.0 - lapse) / total, lapse * (1.0 / len(bias))
    for k in range(len(bias)):
        evidence[k] = guess + scale * evidence[k]


@inline
def _draw(n_categories: int, p: Numbers, uniform: float) -> int:
    """Leaves the drawn response with probability one."""
    response, total = 0, 0.0
    for k in range(n_categories):
        total += p[k]
        response += k < n_categories - 1 and uniform > total
    for k in range(n_categories):
        p[k] = (k == response) + 0 * total
    return response


def step_through(pointer: Any, unit: int, choice: int, lane: int, memory: Numbers, unused: Numbers) -> float:
    (data, layout, watch), zero = load(pointer), zero_of(0.0)
    size, n_slots, n_categories = layout.n_coordinates, len(layout.varies), run_at(data, 0).n_categories
    work = after(numbers(memory, zero), lane)
    out = after(work, size * LANE_STEP)
    vector = after(numbers(memory, zero), (size + data.max_rows * n_categories) * LANE_STEP)
    values = after(vector, size)
    found = after(values, layout.max_blocks * n_slots)
    room, evidence = after(found, n_categories), _writable(found, (n_categories,))
    for i in range(size):
        vector[i] = work[i * LANE_STEP]
    block_parameters(layout, unit, vector, values, zero)

    for index in range(data.unit_passes[unit], data.unit_passes[unit + 1]):
        number, stop, block = data.passes[index, 0], data.passes[index, 1], data.passes[index, 2]
        first, first_block, run = data.run_trials[number], layout.unit_blocks[unit], run_at(data, number)
        for i in range(data.state_size):
            room[i] = zero
        state = state_at(data, number, run, room)
        p = parameters_at(data, run, after(values, block * n_slots), first_block + block, choice)
        start(p, state, run)
        for t in range(first, stop):
            facts = t * data.facts.shape[1]
            scored, response = at(data.facts, facts + UNIT_OF) == unit, at(data.facts, facts + RESPONSE)
            if scored and at(data.facts, facts + BLOCK_OF) != block:
                block = at(data.facts, facts + BLOCK_OF)
                p = parameters_at(data, run, after(values, block * n_slots), first_block + block, choice)
            trial = trial_at(data, run, t, at(data.facts, facts + ITEM), at(data.facts, facts + CLOCK), t - first)
            for k in range(n_categories):
                short_loop()
                found[k] = zero
            choose(p, state, trial, evidence)
            _choice_rule(found, p.bias, data.biased, lapse_of(p))
            row = at(data.facts, facts + ROW_OF)
            if WATCHING:
                if len(watch.uniforms) and watch.uniforms[t] >= 0:
                    response = _draw(n_categories, found, watch.uniforms[t])
                for i in range(watch.spans[number, 1] if scored and len(watch.states) else 0):
                    watch.states[row, i] = room[watch.spans[number, 0] + i]
            for k in range(n_categories if scored else 0):
                short_loop()
                out[(row * n_categories + k) * LANE_STEP] = found[k]
            if response >= 0:
                observe(p, state, trial, response)
            if at(data.facts, facts + TAUGHT) >= 0:
                learn(p, state, trial, at(data.facts, facts + TAUGHT))
    return 0.0
