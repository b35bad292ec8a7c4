"""Train until the loss stops falling, and find the smallest network that can memorise a list."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from catbayes.capacity.network import Network
from catbayes.capacity.settings import Settings
from catbayes.capacity.task import Pairs
from catbayes.saving.fit_file import digest

CONVERGED, CAPPED, DIVERGED = "converged", "capped", "diverged"
_PER_DECADE = 8  # points of a learning curve


class Progress(NamedTuple):
    epoch: int
    outputs: np.ndarray
    loss: float
    outcome: str | None  # set once training has ended


def generator(*keys: float) -> np.random.Generator:
    """Depends on nothing else, so a run is the same whichever others are asked for."""
    return np.random.default_rng(int(digest([float(key) for key in keys]), 16))


def curve_epochs(last: int) -> np.ndarray:
    """Zero, then epochs that are evenly spaced on a log scale, up to the first that is not before `last`."""
    steps = np.arange(np.ceil(_PER_DECADE * np.log10(max(last, 1))) + 1)
    return np.unique(np.append(0, np.round(10 ** (steps / _PER_DECADE)))).astype(int)


def new_network(pairs: Pairs, width: int, rng: np.random.Generator, settings: Settings) -> Network:
    return Network(pairs.inputs.shape[1], width, pairs.targets.shape[1], rng, settings.spread, settings.precision)


def train(network: Network, pairs: Pairs, settings: Settings, cap: int | None = None) -> Iterator[Progress]:
    """Pauses at each of `curve_epochs`, after each window and at the end."""
    cap = cap or settings.max_epochs
    batch, marks, epoch, before = network.batch(*pairs), curve_epochs(cap), 0, np.inf
    outputs = network.outputs(batch)
    first = np.mean((outputs - pairs.targets) ** 2)
    while True:
        with np.errstate(over="ignore"):
            loss = float(np.mean((outputs - pairs.targets) ** 2))
        outcome = CAPPED if epoch == cap else None
        if epoch % settings.window == 0:
            outcome, before = CONVERGED if before - loss < settings.tolerance else outcome, loss
        # A loss that has risen since the start also "fell by less than the tolerance", but nothing was learned.
        if not np.isfinite(loss) or (outcome and loss > first + settings.tolerance):
            outcome = DIVERGED
        yield Progress(epoch, outputs, loss, outcome)
        if outcome:
            return
        stop = min(cap, (epoch // settings.window + 1) * settings.window, int(marks[marks > epoch][0]))
        outputs, epoch = network.train(batch, settings.rate, stop - epoch), stop


def search(
    pairs: Pairs, perfect: Callable[[np.ndarray], bool], rng: np.random.Generator, settings: Settings
) -> Iterator[tuple[int, Progress, bool]]:
    """Train ever wider networks, until one ends with `perfect` outputs. Gives each width, its end and its success."""
    for width in count(1):
        *_, end = train(new_network(pairs, width, rng, settings), pairs, settings)
        yield width, end, (success := perfect(end.outputs))
        if success or width == settings.max_width:
            return


def width_at(capacity: float, sufficient: int) -> int:
    """Fractions round down, but a layer keeps one unit."""
    return max(int(round(capacity * sufficient, 9)), 1)
