"""Probabilities, losses and gradients, all from the one set of equations."""

from math import log

import numpy as np

from catbayes.compiled.jit import entry, hot
from catbayes.compiled.simd import Number, Numbers, after, any_below, at, dual, lanes, larger, like, numbers
from catbayes.compiled.vector_math import WIDTH
from catbayes.families.similarity.arrays import LOG_LIKELIHOOD, MSE, SSE, Design, Layout
from catbayes.families.similarity.equations import response_probabilities

SMALLEST_PROBABILITY = 1e-200  # keeps a log-likelihood finite when there is no lapse


@hot
def unit_rows(design: Design, unit: int) -> tuple[int, int]:
    return design.group_rows[design.unit_groups[unit]], design.group_rows[design.unit_groups[unit + 1]]


@hot
def _log_likelihood(design: Design, unit: int, probability: Numbers, zero: Number) -> Number:
    # One logarithm of a running product replaces hundreds.
    total, product = zero, like(zero, 1.0)
    for outcome in range(design.unit_outcomes[unit], design.unit_outcomes[unit + 1]):
        p = larger(probability[at(design.outcome_index, outcome)], SMALLEST_PROBABILITY)
        count = at(design.outcome_count, outcome)
        if count == 1:
            product *= p
            if any_below(product, 1e-100):
                total += log(product)
                product = like(zero, 1.0)
        else:
            total += log(p) * count
    return total + log(product)


@hot
def _mse(design: Design, unit: int, probability: Numbers, zero: Number) -> Number:
    first, stop = unit_rows(design, unit)
    total, n_trials = zero, 0.0
    for row in range(first, stop):
        n = 0.0
        for k in range(design.n_categories):
            n += design.row_responses[row, k]
        for k in range(design.n_categories):
            p, chosen = probability[(row - first) * design.n_categories + k], design.row_responses[row, k]
            total += (1.0 - p) * (1.0 - p) * chosen + p * p * (n - chosen)
        n_trials += n
    return total * (0.5 / n_trials)


@hot
def _sse(design: Design, unit: int, probability: Numbers, shares: np.ndarray, zero: Number) -> Number:
    """`shares` holds each row's share of its stimulus's trials, then each response's, by category."""
    first, stop = unit_rows(design, unit)
    n_categories = design.n_categories
    error = after(probability, design.max_rows * n_categories)
    for index in range((stop - first) * n_categories):
        error[index] = zero
    n_stimuli = 0
    for row in range(first, stop):
        stimulus = design.row_stimulus[row]
        n_stimuli = max(n_stimuli, stimulus + 1)
        for k in range(n_categories):
            p = probability[(row - first) * n_categories + k]
            error[stimulus * n_categories + k] += p * shares[row, 0] - shares[row, 1 + k]
    total = zero
    for index in range(n_stimuli * n_categories):
        total += error[index] * error[index]
    return total * 0.5


@hot
def batch_log_likelihood(design: Design, layout: Layout, unit: int, work: np.ndarray, out: np.ndarray) -> None:
    """Eight log-likelihoods. `work` is (numbers, lanes), and starts with the eight parameter vectors."""
    zero = lanes(0.0)
    probability = response_probabilities(design, layout, unit, numbers(work, zero), zero)
    numbers(out, zero)[0] = _log_likelihood(design, unit, probability, zero)


@hot
def objective(
    design: Design,
    layout: Layout,
    unit: int,
    kind: int,
    weights: np.ndarray,
    vector: np.ndarray,
    gradient: np.ndarray,
    work: np.ndarray,
) -> float:
    """One unit's log-likelihood, MSE, SSE or weighted sum of probabilities, and its gradient."""
    zero, size = dual(0.0), layout.n_coordinates
    space = numbers(work, zero)
    for start in range(0, max(size, 1), WIDTH):
        for i in range(size):
            space[i] = dual(vector[i])
            if start <= i < start + WIDTH:
                work[i, i - start] = 1.0
        probability = response_probabilities(design, layout, unit, space, zero)
        if kind == LOG_LIKELIHOOD:
            total = _log_likelihood(design, unit, probability, zero)
        elif kind == MSE:
            total = _mse(design, unit, probability, zero)
        elif kind == SSE:
            total = _sse(design, unit, probability, weights, zero)
        else:
            first, stop = unit_rows(design, unit)
            total = zero
            for index in range((stop - first) * design.n_categories):
                total += probability[index] * at(weights, first * design.n_categories + index)
        space[0] = total
        for i in range(start, min(size, start + WIDTH)):
            gradient[i] = work[0, i - start]
    return work[0, WIDTH]


@entry
def objectives(
    design: Design,
    layout: Layout,
    first: int,
    kind: int,
    weights: np.ndarray,
    vectors: np.ndarray,
    work: np.ndarray,
) -> tuple[float, np.ndarray]:
    """`objective` summed over consecutive units, each with its own row of `vectors`."""
    gradients = np.empty(vectors.shape)
    total = 0.0
    for i in range(len(vectors)):
        total += objective(design, layout, first + i, kind, weights, vectors[i], gradients[i], work)
    return total, gradients


@entry
def probabilities(design: Design, layout: Layout, unit: int, vectors: np.ndarray, work: np.ndarray) -> np.ndarray:
    """P(response) as (the unit's rows, categories, parameter vectors)."""
    first, stop = unit_rows(design, unit)
    n_vectors, size = vectors.shape
    out = np.empty(((stop - first) * design.n_categories, n_vectors))
    space, zero = work.reshape(-1, WIDTH), lanes(0.0)
    for start in range(0, n_vectors, WIDTH):
        for i in range(size):
            for lane in range(WIDTH):
                space[i, lane] = vectors[min(start + lane, n_vectors - 1), i]
        response_probabilities(design, layout, unit, numbers(work, zero), zero)
        for index in range(len(out)):
            for lane in range(min(WIDTH, n_vectors - start)):
                out[index, start + lane] = space[size + index, lane]
    return out.reshape(stop - first, design.n_categories, n_vectors)
