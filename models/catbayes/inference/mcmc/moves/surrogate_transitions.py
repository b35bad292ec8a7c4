"""Update a participant by many cheap steps on their surrogate, and then correct for it with the exact likelihood.

A chain walks to a midpoint, and two candidates walk on from there by the same steps in reverse. The three are then
exchangeable under the surrogate, so one is chosen by how far the likelihood exceeds it (Tjelmeland, 2004).
"""

from math import sqrt
from typing import NamedTuple

import numpy as np

from catbayes.compiled.arithmetic import bounded_exp
from catbayes.compiled.jit import helper, hot, inline
from catbayes.compiled.losses import CompiledModel, batch_log_likelihood
from catbayes.compiled.simd import Number, at, if_positive, lanes, numbers, short_loop
from catbayes.compiled.vector_math import WIDTH
from catbayes.inference.mcmc.moves.acceptance import choose_candidate
from catbayes.inference.mcmc.proposals.mixture import aligned_rows
from catbayes.inference.mcmc.proposals.surrogates import Surrogates
from catbayes.inference.mcmc.state import State
from catbayes.inference.mcmc.target import CHAINS

_MOST_SWEEPS = 8
_WHOLE_SHARE = 0.2  # of transitions change every term. The others leave to the emulator what it can move
_VALUE, _MEAN, _SD, _RAW, _ROOM = range(5)
_NOW, _START, _NOISE, _SLACK, _LIKELIHOOD = range(5)  # the first two are values of the surrogate


class SurrogateScratch(NamedTuple):
    path: np.ndarray  # (5, terms, lanes): for the logits, and then the other coordinates
    levels: np.ndarray  # (5, lanes)
    order: np.ndarray  # the term that each step changes
    reaches: np.ndarray  # and how far, in population SDs


@helper
def surrogate_scratch(surrogates: Surrogates) -> SurrogateScratch:
    n_terms = surrogates.forms.shape[1]
    order = np.empty(_MOST_SWEEPS * n_terms, np.int64)
    return SurrogateScratch(aligned_rows(5, n_terms), aligned_rows(1, 5)[0], order, np.empty(len(order)))


@inline
def _raw(surrogates: Surrogates, unit: int, term: int, x: Number) -> Number:
    """A weight before it is normalised, or another term."""
    other = term - len(surrogates.basis)
    if other < 0:
        return bounded_exp(x)
    scaled = (x - surrogates.scaling[unit, 0, other]) * surrogates.scaling[unit, 1, other]
    return scaled / sqrt(1.0 + scaled * scaled)


@hot
def _evaluate(surrogates: Surrogates, unit: int, path: np.ndarray) -> Number:
    zero, n_features, n_terms = lanes(0.0), len(surrogates.basis), path.shape[1]
    raw, terms, whole, total = numbers(path[_RAW], zero), numbers(path[_ROOM], zero), zero, zero
    for i in range(n_features):
        short_loop()
        whole += raw[i]
    scale = 1.0 / whole
    for i in range(n_terms):
        short_loop()
        terms[i] = raw[i] * scale if i < n_features else raw[i]
    # Four rows at a time, from the last. Any that would come before the first repeat it, and are not counted.
    for i in range(n_terms - 1, -1, -4):
        start, a, b, c, d = (unit * n_terms + i) * n_terms, zero, zero, zero, zero
        for j in range(i + 1):
            short_loop()
            a += terms[j] * at(surrogates.forms, start + j)
            b += terms[j] * at(surrogates.forms, start + j - min(i, 1) * n_terms)
            c += terms[j] * at(surrogates.forms, start + j - min(i, 2) * n_terms)
            d += terms[j] * at(surrogates.forms, start + j - min(i, 3) * n_terms)
        total += a * terms[i] + (b * terms[i - 1] if i > 0 else zero)
        total += (c * terms[i - 2] if i > 1 else zero) + (d * terms[i - 3] if i > 2 else zero)
    return total


@hot
def _step(
    surrogates: Surrogates, unit: int, step: int, stride: int, scratch: SurrogateScratch, rng: np.random.Generator
) -> None:
    """Partly redraw one term from the population, in every `stride`th lane."""
    path, levels, order, reaches = scratch
    i, reach, zero = order[step], reaches[step], lanes(0.0)
    level, raw, value = numbers(levels, zero), numbers(path[_RAW], zero), numbers(path[_VALUE], zero)
    for lane in range(0, WIDTH, stride):
        levels[_NOISE, lane], levels[_SLACK, lane] = rng.standard_normal(), rng.standard_exponential()
    mean, sd = numbers(path[_MEAN], zero)[i], numbers(path[_SD], zero)[i]
    new = mean + sqrt(1 - reach * reach) * (value[i] - mean) + reach * sd * level[_NOISE]
    before, raw[i] = raw[i], _raw(surrogates, unit, i, new)
    after_step = _evaluate(surrogates, unit, path)
    gain = after_step - level[_NOW] + level[_SLACK]
    level[_NOW] = if_positive(gain, after_step, level[_NOW])
    raw[i], value[i] = if_positive(gain, raw[i], before), if_positive(gain, new, value[i])


@hot
def _as_terms(surrogates: Surrogates, vector: np.ndarray, shift: float, out: np.ndarray) -> None:
    weighted, others, basis = surrogates[:3]
    for i in range(len(basis)):
        out[i] = shift
        for j in range(len(weighted)):
            out[i] += basis[i, j] * vector[weighted[j]]
    for i in range(len(others)):
        out[len(basis) + i] = vector[others[i]]


@hot
def move_by_surrogate(
    model: CompiledModel,
    surrogates: Surrogates,
    unit: int,
    moments: np.ndarray,
    state: State,
    scratch: SurrogateScratch,
    work: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """`moments` has each chain's population means, then its SDs. Gives the number of chains that moved."""
    (weighted, others, basis), (path, levels, order, reaches) = surrogates[:3], scratch
    n_features, n_terms, zero = len(basis), path.shape[1], lanes(0.0)
    level = numbers(levels, zero)
    for lane in range(WIDTH):
        mean, sd = moments[0, lane // 2], moments[1, lane // 2]
        # A common shift, which no weight depends on, makes zero-sum logits independent.
        shift = sd[weighted[0]] / sqrt(n_features) * rng.standard_normal()
        _as_terms(surrogates, state.units[lane // 2, unit], shift, path[_VALUE, :, lane])
        _as_terms(surrogates, mean, 0.0, path[_MEAN, :, lane])
        for i in range(n_terms):
            path[_SD, i, lane] = sd[weighted[0] if i < n_features else others[i - n_features]]
    for i in range(n_terms):
        numbers(path[_RAW], zero)[i] = _raw(surrogates, unit, i, numbers(path[_VALUE], zero)[i])
    level[_NOW] = level[_START] = _evaluate(surrogates, unit, path)

    n_steps = int(len(order) * 0.2 ** rng.random())
    n_free = n_terms if rng.random() < _WHOLE_SHARE else n_terms - surrogates.n_emulated
    for step in range(n_steps):
        order[step], reaches[step] = int(rng.random() * n_free), min(1.0, 0.05 + 5 * rng.random() ** 2)
        _step(surrogates, unit, step, 2, scratch, rng)
    for lane in range(0, WIDTH, 2):
        levels[_NOW, lane + 1] = levels[_NOW, lane]
        for i in range(n_terms):
            path[_VALUE, i, lane + 1], path[_RAW, i, lane + 1] = path[_VALUE, i, lane], path[_RAW, i, lane]
    for step in range(n_steps - 1, -1, -1):
        _step(surrogates, unit, step, 1, scratch, rng)

    for lane in range(WIDTH):
        for j in range(len(weighted)):
            path[_ROOM, weighted[j], lane] = 0.0
            for i in range(n_features):
                path[_ROOM, weighted[j], lane] += basis[i, j] * path[_VALUE, i, lane]
        for i in range(len(others)):
            path[_ROOM, others[i], lane] = path[_VALUE, n_features + i, lane]
        for i in range(model.n_coordinates):
            work[i, lane] = path[_ROOM, i, lane]
    batch_log_likelihood(model, unit, work, levels[_LIKELIHOOD:])
    for lane in range(WIDTH):
        # Once the room is full, it keeps an even sample of the points.
        seen, room = surrogates.n_tried[unit], surrogates.tried.shape[1]
        slot, surrogates.n_tried[unit] = seen if seen < room else int(rng.random() * (seen + 1)), seen + 1
        if slot < room:
            surrogates.tried[unit, slot, -1] = levels[_LIKELIHOOD, lane]
            for i in range(model.n_coordinates):
                surrogates.tried[unit, slot, i] = path[_ROOM, i, lane]
    n_moved = 0
    for chain in range(CHAINS):
        a, b = 2 * chain, 2 * chain + 1
        here = state.log_likelihood[chain, unit] - levels[_START, a]
        first, second = levels[_LIKELIHOOD, a] - levels[_NOW, a], levels[_LIKELIHOOD, b] - levels[_NOW, b]
        chosen = choose_candidate(here, first, second, rng)
        if chosen >= 0:
            n_moved += 1
            state.log_likelihood[chain, unit] = levels[_LIKELIHOOD, a + chosen]
            for i in range(model.n_coordinates):
                state.units[chain, unit, i] = path[_ROOM, i, a + chosen]
    return n_moved
