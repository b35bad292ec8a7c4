"""A network with two ReLU hidden layers of equal width and a linear output."""

from itertools import pairwise
from math import prod

import numpy as np
from numpy.typing import DTypeLike

from catbayes.capacity.kernel import Batch, descend, follow
from catbayes.capacity.settings import MAX_WIDTH
from catbayes.capacity.tiles import ITEMS, UNITS
from catbayes.compiled.simd import aligned
from catbayes.errors import InputError


class Network:
    """Weights and biases start uniform within `spread` / sqrt(fan-in)."""

    def __init__(
        self,
        n_inputs: int,
        width: int,
        n_outputs: int,
        rng: np.random.Generator,
        spread: float = 1.0,
        precision: DTypeLike = "float32",
    ) -> None:
        self.sizes, self._dtype = (n_inputs, width, width, n_outputs), np.dtype(precision)
        if not all(1 <= size <= MAX_WIDTH for size in self.sizes):
            raise InputError(f"Each layer needs between 1 and {MAX_WIDTH:,} units, but they have {self.sizes}.")
        if self._dtype not in ("float32", "float64"):
            raise InputError(f"precision must be float32 or float64, not {precision!r}.")
        self._weights = tuple(self._zeros(a + 1, -(-b // UNITS), UNITS) for a, b in pairwise(self.sizes))
        for layer in self.layers:
            layer[:] = rng.uniform(-spread, spread, layer.shape) / np.sqrt(len(layer) - 1)

    def _zeros(self, *shape: int) -> np.ndarray:
        return aligned(prod(shape) * self._dtype.itemsize // 8).view(self._dtype).reshape(shape)

    @property
    def layers(self) -> list[np.ndarray]:
        """Each layer's weights as (inputs + 1, units), with the biases last. These are views."""
        return [own.reshape(len(own), -1)[:, :size] for own, size in zip(self._weights, self.sizes[1:], strict=True)]

    def _check(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        wanted = [(len(inputs), self.sizes[0]), (len(inputs), self.sizes[3])]
        if not len(inputs) or [inputs.shape, targets.shape] != wanted:
            raise InputError(
                f"This network needs {self.sizes[0]} inputs and {self.sizes[3]} targets for each item, "
                f"but was given arrays of shape {inputs.shape} and {targets.shape}."
            )

    def batch(self, inputs: np.ndarray, targets: np.ndarray | None = None) -> Batch:
        """Items laid out for `train`, which is quick to call many times with one batch."""
        targets = np.zeros((len(inputs), self.sizes[3])) if targets is None else targets
        self._check(inputs, targets)
        item = np.arange(len(inputs))[:, None]

        def tiled(size: int, values: np.ndarray | None = None) -> np.ndarray:
            result, unit = self._zeros(-(-len(inputs) // ITEMS), -(-size // UNITS), ITEMS, UNITS), np.arange(size)
            if values is not None:
                result[item // ITEMS, unit // UNITS, item % ITEMS, unit % UNITS] = values
            return result

        steps = tuple(map(tiled, self.sizes[1:]))
        activity = (tiled(self.sizes[0], inputs), *map(tiled, self.sizes[1:]))
        return Batch(len(inputs), self.sizes[3], tiled(self.sizes[3], targets), activity, steps)

    def train(self, batch: Batch, rate: float, epochs: int) -> np.ndarray:
        """Full-batch gradient descent on the mean squared error. Gives the outputs afterwards."""
        blocks = [-(-size // UNITS) for size in self.sizes]
        if [own.shape[1] for own in batch.activity] != blocks or batch.targets.dtype != self._dtype:
            raise InputError("This batch was laid out by a network of another size or precision.")
        descend(self._weights, batch, float(rate), epochs)
        outputs = batch.activity[3].swapaxes(1, 2)
        return outputs.reshape(len(outputs) * ITEMS, -1)[: batch.n_items, : batch.n_outputs].astype(float)

    def outputs(self, batch: Batch) -> np.ndarray:
        return self.train(batch, 0.0, 0)

    def follow(self, inputs: np.ndarray, targets: np.ndarray, rate: float) -> np.ndarray:
        """Respond to each trial in turn, then take one step towards its target, unless that is NaN."""
        self._check(inputs, targets)
        inputs, targets = (np.array(own, float, order="C") for own in (inputs, targets))
        return follow(self._weights, self.batch(inputs[:1]), inputs, targets, float(rate))
