"""Probabilities, losses and gradients for any model, from its one routine.

That routine is given a unit, one combination of the model's discrete choices, a lane and the workspace. It reads the
parameter vector at the workspace's start, and writes P(response) for the unit's rows and categories after it.
A *row* stands for all of a unit's trials to which the model is sure to give the same probabilities.
"""

from math import exp, inf, log, nan
from typing import NamedTuple

import numpy as np

from catbayes.compiled.arithmetic import larger
from catbayes.compiled.jit import entry, hot
from catbayes.compiled.pointers import GAVE_UP, RAISED, Routine, call
from catbayes.compiled.simd import Number, Numbers, after, any_below, at, dual, lanes, like, numbers
from catbayes.compiled.vector_math import WIDTH

LOG_LIKELIHOOD, MSE, SSE, WEIGHTED_SUM = range(4)
SMALLEST_PROBABILITY = 1e-200  # keeps a log-likelihood finite when there is no lapse
COUNT, UNIT, CHOICE, VECTOR = range(4)  # the record of a model's failures: how many, and where the last was


class ModelError(Exception):
    """A model's routine raised an error. `Likelihood.explaining` finds out which."""


class CompiledModel(NamedTuple):
    """All that the sampler and the optimiser know of a model."""

    predict: Routine
    one_lane: bool  # the routine works on plain floats, in the lane that it is given
    n_coordinates: int
    n_choices: int
    max_rows: int
    unit_rows: np.ndarray
    row_stimulus: np.ndarray  # numbered within its unit
    row_responses: np.ndarray  # (rows, categories): how often each was chosen
    unit_outcomes: np.ndarray
    outcome_index: np.ndarray  # row * categories + response, within its unit
    outcome_count: np.ndarray
    failures: np.ndarray


@hot
def _note_failure(model: CompiledModel, unit: int, choice: int, work: np.ndarray, lane: int) -> None:
    model.failures[COUNT] += 1
    model.failures[UNIT], model.failures[CHOICE] = unit, choice
    for i in range(model.n_coordinates):
        model.failures[VECTOR + i] = work[i, lane]


@hot
def _predict(model: CompiledModel, unit: int, choice: int, n_lanes: int, work: np.ndarray) -> None:
    """`work` is (numbers, floats in a number), so a Dual's value is in its last column."""
    size = (model.unit_rows[unit + 1] - model.unit_rows[unit]) * model.row_responses.shape[1]
    for lane in range(n_lanes if model.one_lane else 1):
        outcome = call(model.predict, unit, choice, lane, work, work)[0]
        if outcome == RAISED:
            _note_failure(model, unit, choice, work, lane if model.one_lane else work.shape[1] - 1)
            raise ModelError
        for index in range(size if outcome == GAVE_UP else 0):
            work[model.n_coordinates + index, lane] = nan


@hot
def _log_likelihood(model: CompiledModel, unit: int, probability: Numbers, zero: Number) -> Number:
    # One logarithm of a running product replaces hundreds.
    total, product = zero, like(zero, 1.0)
    for outcome in range(model.unit_outcomes[unit], model.unit_outcomes[unit + 1]):
        p = larger(SMALLEST_PROBABILITY, probability[at(model.outcome_index, outcome)])
        count = at(model.outcome_count, outcome)
        if count == 1:
            product *= p
            if any_below(product, 1e-100):
                total += log(product)
                product = like(zero, 1.0)
        else:
            total += log(p) * count
    return total + log(product)


@hot
def _mse(model: CompiledModel, unit: int, probability: Numbers, zero: Number) -> Number:
    first, n_categories = model.unit_rows[unit], model.row_responses.shape[1]
    total, n_trials = zero, 0.0
    for row in range(first, model.unit_rows[unit + 1]):
        n = 0.0
        for k in range(n_categories):
            n += model.row_responses[row, k]
        for k in range(n_categories):
            p, chosen = probability[(row - first) * n_categories + k], model.row_responses[row, k]
            total += (1.0 - p) * (1.0 - p) * chosen + p * p * (n - chosen)
        n_trials += n
    return total * (0.5 / n_trials)


@hot
def _sse(model: CompiledModel, unit: int, probability: Numbers, shares: np.ndarray, zero: Number) -> Number:
    """`shares` holds each row's share of its stimulus's trials, then each response's, by category."""
    first, stop, n_categories = model.unit_rows[unit], model.unit_rows[unit + 1], model.row_responses.shape[1]
    error = after(probability, model.max_rows * n_categories)
    for index in range((stop - first) * n_categories):
        error[index] = zero
    n_stimuli = 0
    for row in range(first, stop):
        stimulus = model.row_stimulus[row]
        n_stimuli = max(n_stimuli, stimulus + 1)
        for k in range(n_categories):
            p = probability[(row - first) * n_categories + k]
            error[stimulus * n_categories + k] += p * shares[row, 0] - shares[row, 1 + k]
    total = zero
    for index in range(n_stimuli * n_categories):
        total += error[index] * error[index]
    return total * 0.5


@hot
def _loss(
    model: CompiledModel, unit: int, kind: int, weights: np.ndarray, probability: Numbers, zero: Number
) -> Number:
    if kind == LOG_LIKELIHOOD:
        return _log_likelihood(model, unit, probability, zero)
    if kind == MSE:
        return _mse(model, unit, probability, zero)
    if kind == SSE:
        return _sse(model, unit, probability, weights, zero)
    total, first = zero, model.unit_rows[unit] * weights.shape[1]
    for index in range(model.unit_rows[unit + 1] * weights.shape[1] - first):
        total += probability[index] * at(weights, first + index)
    return total


@hot
def batch_log_likelihood(model: CompiledModel, unit: int, work: np.ndarray, out: np.ndarray) -> None:
    """Eight log-likelihoods, summed over any choices. `work` is (numbers, lanes), and starts with the eight vectors.

    Where the model gives NaN, the vector is impossible, and the failure is noted.
    """
    zero = lanes(0.0)
    result, probability, total = numbers(out, zero), after(numbers(work, zero), model.n_coordinates), zero
    for choice in range(model.n_choices):
        _predict(model, unit, choice, np.int64(WIDTH), work)
        own = result[0] = _log_likelihood(model, unit, probability, zero)
        for lane in range(WIDTH):
            if out[0, lane] != out[0, lane]:
                _note_failure(model, unit, choice, work, lane)
        if choice:
            top = larger(total, own)
            own = top + log(exp(total - top) + exp(own - top))
        total = own
    result[0] = larger(total - log(model.n_choices), -inf)


@hot
def batch_loss(
    model: CompiledModel, unit: int, choice: int, kind: int, weights: np.ndarray, n_lanes: int, work: np.ndarray
) -> None:
    """The losses of the first `n_lanes` vectors, into the row of `work` that follows those."""
    _predict(model, unit, choice, n_lanes, work)
    probability = after(numbers(work, lanes(0.0)), model.n_coordinates)
    probability[0] = _loss(model, unit, kind, weights, probability, lanes(0.0))


@hot
def objective(
    model: CompiledModel,
    unit: int,
    choice: int,
    kind: int,
    weights: np.ndarray,
    vector: np.ndarray,
    gradient: np.ndarray,
    work: np.ndarray,
) -> float:
    """One unit's log-likelihood, MSE, SSE or weighted sum of probabilities, and its gradient. Needs a Dual model."""
    zero, size = dual(0.0), model.n_coordinates
    space = numbers(work, zero)
    for start in range(0, max(size, 1), WIDTH):
        for i in range(size):
            space[i] = dual(vector[i])
            if start <= i < start + WIDTH:
                work[i, i - start] = 1.0
        _predict(model, unit, choice, np.int64(1), work)
        space[size] = _loss(model, unit, kind, weights, after(space, size), zero)
        for i in range(start, min(size, start + WIDTH)):
            gradient[i] = work[size, i - start]
    return work[size, WIDTH]


@entry
def objectives(
    model: CompiledModel,
    first: int,
    choices: np.ndarray,
    kind: int,
    weights: np.ndarray,
    vectors: np.ndarray,
    work: np.ndarray,
) -> tuple[float, np.ndarray]:
    """`objective` summed over consecutive units, each with its own choice and row of `vectors`."""
    gradients, total = np.zeros(vectors.shape), 0.0
    for i in range(len(vectors)):
        total += objective(model, first + i, choices[i], kind, weights, vectors[i], gradients[i], work)
    return total, gradients


@hot
def fill_lanes(vectors: np.ndarray, start: int, work: np.ndarray) -> int:
    """With eight of the vectors, or the last again. Gives how many are new."""
    for i in range(vectors.shape[1]):
        for lane in range(WIDTH):
            work[i, lane] = vectors[min(start + lane, len(vectors) - 1), i]
    return min(WIDTH, len(vectors) - start)


@entry
def losses_at(
    model: CompiledModel, unit: int, choice: int, kind: int, weights: np.ndarray, vectors: np.ndarray, work: np.ndarray
) -> np.ndarray:
    out = np.empty(len(vectors))
    for start in range(0, len(vectors), WIDTH):
        n_lanes = fill_lanes(vectors, start, work)
        batch_loss(model, unit, choice, kind, weights, n_lanes, work)
        for lane in range(n_lanes):
            out[start + lane] = work[model.n_coordinates, lane]
    return out


@entry
def probabilities(model: CompiledModel, unit: int, choice: int, vectors: np.ndarray, work: np.ndarray) -> np.ndarray:
    """P(response) as (the unit's rows, categories, parameter vectors)."""
    n_rows, n_categories = model.unit_rows[unit + 1] - model.unit_rows[unit], model.row_responses.shape[1]
    out = np.empty((n_rows * n_categories, len(vectors)))
    for start in range(0, len(vectors), WIDTH):
        n_lanes = fill_lanes(vectors, start, work)
        _predict(model, unit, choice, n_lanes, work)
        for index in range(len(out)):
            for lane in range(n_lanes):
                out[index, start + lane] = work[model.n_coordinates + index, lane]
    return out.reshape(n_rows, n_categories, len(vectors))
