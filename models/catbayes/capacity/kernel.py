"""Gradient descent in a network with two ReLU hidden layers, on tiles of items by units.

A layer's weights are (inputs + 1, blocks, UNITS), with the biases last. Its activity is
(batches, blocks, ITEMS, UNITS). Padding is zero, and stays zero.
"""

from typing import NamedTuple

import numpy as np

from catbayes.capacity.tiles import (
    ITEMS,
    TILE,
    UNITS,
    add_to_weights,
    one_unit,
    plus,
    put,
    put_unit,
    tile,
    times,
    weight_row,
    where_active,
    zeros,
)
from catbayes.compiled.jit import entry, hot, inline
from catbayes.compiled.simd import short_loop

type Weights = tuple[np.ndarray, np.ndarray, np.ndarray]


class Batch(NamedTuple):
    n_items: int
    n_outputs: int
    targets: np.ndarray
    activity: tuple[np.ndarray, ...]  # the input, both hidden layers and the output
    steps: tuple[np.ndarray, ...]  # each layer's gradient with respect to its net input, times minus the rate


@inline
def _place(activity: np.ndarray, batch: int, unit: int) -> int:
    return (batch * activity.shape[1] + unit // UNITS) * TILE + unit % UNITS


@inline
def _layer_forward(below: np.ndarray, weights: np.ndarray, above: np.ndarray, rectified: bool) -> None:
    n_inputs, width = len(weights) - 1, weights.shape[1] * UNITS
    for batch in range(len(below)):
        # A few rows at a time, so that the weights are read in order.
        for first in range(0, n_inputs, UNITS):
            stop, start = min(first + UNITS, n_inputs), _place(below, batch, first) - first
            for unit in range(0, width, UNITS):
                place = (batch * width + unit) * ITEMS
                total = tile(above, place) if first else weight_row(weights, n_inputs * width + unit)
                for i in range(first, stop):
                    short_loop()
                    total = plus(total, times(one_unit(below, start + i), weight_row(weights, i * width + unit)))
                put(above, place, where_active(total, total) if rectified and stop == n_inputs else total)


@inline
def _layer_backward(
    below: np.ndarray, weights: np.ndarray, steps: np.ndarray, steps_below: np.ndarray, hidden: bool
) -> None:
    """Pass the steps down through each row of weights, and then change that row while it is in the cache."""
    n_inputs, width = len(weights) - 1, weights.shape[1] * UNITS
    for i in range(n_inputs):
        for batch in range(len(below) if hidden else 0):
            total = zeros(steps, 0)
            for unit in range(0, width, UNITS):
                short_loop()
                step = tile(steps, (batch * width + unit) * ITEMS)
                total = plus(total, times(step, weight_row(weights, i * width + unit)))
            put_unit(steps_below, _place(below, batch, i), total)
        for batch in range(len(below)):
            given = one_unit(below, _place(below, batch, i))
            for unit in range(0, width, UNITS):
                short_loop()
                add_to_weights(weights, i * width + unit, times(given, tile(steps, (batch * width + unit) * ITEMS)))
    for batch in range(len(below)):
        for unit in range(0, width, UNITS):
            add_to_weights(weights, n_inputs * width + unit, tile(steps, (batch * width + unit) * ITEMS))
    for place in range(0, below.size if hidden else 0, TILE):
        put(steps_below, place, where_active(tile(steps_below, place), tile(below, place)))


@hot
def _forward(weights: Weights, batch: Batch) -> None:
    for layer in range(3):
        _layer_forward(batch.activity[layer], weights[layer], batch.activity[layer + 1], layer < 2)


@hot
def _backward(weights: Weights, batch: Batch, rate: float) -> None:
    """One step down the mean squared error, from the activity that `_forward` left."""
    outputs, targets, steps = batch.activity[3], batch.targets, batch.steps[2]
    scale = outputs.dtype.type(-2 * rate / (batch.n_items * batch.n_outputs))
    for item in range(batch.n_items):
        own, row = item // ITEMS, item % ITEMS
        for block in range(outputs.shape[1]):
            for unit in range(UNITS):
                steps[own, block, row, unit] = scale * (outputs[own, block, row, unit] - targets[own, block, row, unit])
    for layer in range(2, -1, -1):
        _layer_backward(batch.activity[layer], weights[layer], batch.steps[layer], batch.steps[layer - 1], layer > 0)


@entry
def descend(weights: Weights, batch: Batch, rate: float, epochs: int) -> None:
    """Leaves the final weights' outputs in the batch."""
    _forward(weights, batch)
    for _ in range(epochs):
        _backward(weights, batch, rate)
        _forward(weights, batch)


@entry
def follow(weights: Weights, batch: Batch, inputs: np.ndarray, targets: np.ndarray, rate: float) -> np.ndarray:
    """Each trial's outputs, from before its one step. A trial whose target is NaN teaches nothing."""
    outputs = np.empty(targets.shape)
    for trial in range(len(inputs)):
        for i in range(inputs.shape[1]):
            batch.activity[0][0, i // UNITS, 0, i % UNITS] = inputs[trial, i]
        _forward(weights, batch)
        for i in range(targets.shape[1]):
            outputs[trial, i] = batch.activity[3][0, i // UNITS, 0, i % UNITS]
            batch.targets[0, i // UNITS, 0, i % UNITS] = targets[trial, i]
        if not np.isnan(targets[trial, 0]):
            _backward(weights, batch, rate)
    return outputs
