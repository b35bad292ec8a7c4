"""Update a participant by many cheap steps on their surrogate, and then correct for it with the exact likelihood.

A chain walks to a midpoint, and two candidates walk on from there by the same steps in reverse. The three are then
exchangeable under the surrogate, so one is chosen by how far the likelihood exceeds it (Tjelmeland, 2004).
"""

from math import exp, sqrt
from typing import NamedTuple

import numpy as np

from catbayes.jit import helper, hot
from catbayes.kernel.arrays import Design, Layout
from catbayes.kernel.evaluate import batch_log_likelihood
from catbayes.kernel.numbers import after, at, lanes, larger, numbers, short_loop
from catbayes.kernel.vector_math import WIDTH
from catbayes.sampling.choice import choose_candidate
from catbayes.sampling.sites import aligned_rows
from catbayes.sampling.state import CHAINS, State
from catbayes.sampling.surrogates import Surrogates

_MOST_SWEEPS = 12


class SurrogateScratch(NamedTuple):
    walk: np.ndarray  # (5, terms, lanes): logits and other coordinates, their means and SDs, then room
    levels: np.ndarray  # (4, lanes): the surrogate now, after a step and at the start; the likelihood
    order: np.ndarray  # the term that each step changes


@helper
def surrogate_scratch(surrogates: Surrogates) -> SurrogateScratch:
    n_terms = surrogates.forms.shape[1]
    return SurrogateScratch(aligned_rows(5, n_terms), aligned_rows(1, 4)[0], np.empty(_MOST_SWEEPS * n_terms, np.int64))


@hot
def _evaluate(surrogates: Surrogates, unit: int, walk: np.ndarray, out: np.ndarray) -> None:
    zero, n_features, n_terms = lanes(0.0), len(surrogates.basis), walk.shape[1]
    x = numbers(walk, zero)
    terms, top, whole, total = after(x, 3 * n_terms), x[0], zero, zero
    for i in range(n_features):
        top = larger(top, x[i])
    for i in range(n_features):
        terms[i] = exp(x[i] - top)
        whole += terms[i]
    scale = 1.0 / whole
    for i in range(n_terms):
        if i < n_features:
            terms[i] = terms[i] * scale
        else:
            scaled = (x[i] - surrogates.scaling[unit, 0, i - n_features]) * surrogates.scaling[unit, 1, i - n_features]
            terms[i] = scaled / sqrt(1.0 + scaled * scaled)
        row = zero
        for j in range(i + 1):
            short_loop()
            row += terms[j] * at(surrogates.forms, (unit * n_terms + i) * n_terms + j)
        total += row * terms[i]
    numbers(out, zero)[0] = total


@hot
def _step(surrogates: Surrogates, unit: int, term: int, scratch: SurrogateScratch, rng: np.random.Generator) -> None:
    """Partly redraw one term from the population, in every lane."""
    walk, levels, _ = scratch
    for lane in range(WIDTH):
        reach, mean = min(1.0, 0.05 + 2 * rng.random() ** 2), walk[1, term, lane]
        walk[4, 0, lane] = before = walk[0, term, lane]
        noise = reach * walk[2, term, lane] * rng.standard_normal()
        walk[0, term, lane] = mean + sqrt(1 - reach * reach) * (before - mean) + noise
    _evaluate(surrogates, unit, walk, levels[1])
    for lane in range(WIDTH):
        if levels[1, lane] - levels[0, lane] > -rng.standard_exponential():
            levels[0, lane] = levels[1, lane]
        else:
            walk[0, term, lane] = walk[4, 0, lane]


@hot
def _as_terms(surrogates: Surrogates, vector: np.ndarray, shift: float, out: np.ndarray) -> None:
    attention, others, basis, _, _ = surrogates
    for i in range(len(basis)):
        out[i] = shift
        for j in range(len(attention)):
            out[i] += basis[i, j] * vector[attention[j]]
    for i in range(len(others)):
        out[len(basis) + i] = vector[others[i]]


@hot
def move_by_surrogate(
    design: Design,
    layout: Layout,
    surrogates: Surrogates,
    unit: int,
    moments: np.ndarray,
    state: State,
    scratch: SurrogateScratch,
    work: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """`moments` has each chain's population means, then its SDs. Gives the number of chains that moved."""
    (attention, others, basis, _, _), (walk, levels, order) = surrogates, scratch
    n_features, n_terms = len(basis), walk.shape[1]
    for lane in range(WIDTH):
        mean, sd = moments[0, lane // 2], moments[1, lane // 2]
        # A common shift, which no weight depends on, makes zero-sum logits independent.
        shift = sd[attention[0]] / sqrt(n_features) * rng.standard_normal()
        _as_terms(surrogates, state.units[lane // 2, unit], shift, walk[0, :, lane])
        _as_terms(surrogates, mean, 0.0, walk[1, :, lane])
        for i in range(n_terms):
            walk[2, i, lane] = sd[attention[0] if i < n_features else others[i - n_features]]
    _evaluate(surrogates, unit, walk, levels[0])
    _evaluate(surrogates, unit, walk, levels[2])

    n_steps = int(len(order) * 0.1 ** rng.random())
    for step in range(n_steps):
        order[step] = int(rng.random() * n_terms)
        _step(surrogates, unit, order[step], scratch, rng)
    for lane in range(0, WIDTH, 2):
        levels[0, lane + 1] = levels[0, lane]
        for i in range(n_terms):
            walk[0, i, lane + 1] = walk[0, i, lane]
    for step in range(n_steps - 1, -1, -1):
        _step(surrogates, unit, order[step], scratch, rng)

    for lane in range(WIDTH):
        for j in range(len(attention)):
            walk[4, attention[j], lane] = 0.0
            for i in range(n_features):
                walk[4, attention[j], lane] += basis[i, j] * walk[0, i, lane]
        for i in range(len(others)):
            walk[4, others[i], lane] = walk[0, n_features + i, lane]
        for i in range(layout.n_coordinates):
            work[i, lane] = walk[4, i, lane]
    batch_log_likelihood(design, layout, unit, work, levels[3:])
    n_moved = 0
    for chain in range(CHAINS):
        a, b = 2 * chain, 2 * chain + 1
        here = state.log_likelihood[chain, unit] - levels[2, a]
        chosen = choose_candidate(here, levels[3, a] - levels[0, a], levels[3, b] - levels[0, b], rng)
        if chosen >= 0:
            n_moved += 1
            state.log_likelihood[chain, unit] = levels[3, a + chosen]
            for i in range(layout.n_coordinates):
                state.units[chain, unit, i] = walk[4, i, a + chosen]
    return n_moved
