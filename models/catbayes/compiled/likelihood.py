"""A model made ready for one table. Every engine sees a model through this class, and through nothing else."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
import pandas as pd
import scipy  # which loads each of its slow parts only when that is used

from catbayes.compiled import losses
from catbayes.compiled.losses import CHOICE, LOG_LIKELIHOOD, UNIT, VECTOR, CompiledModel, ModelError
from catbayes.compiled.parameter_map import Layout
from catbayes.compiled.pointers import Binding, Routine
from catbayes.compiled.simd import aligned
from catbayes.compiled.vector_math import WIDTH
from catbayes.errors import InputError
from catbayes.support.sorting import distinct, group_starts
from catbayes.trials import categories
from catbayes.trials.table import counts, label_codes

_FEW = 8  # up to this many equal responses, multiplying is quicker than a logarithm
NO_WEIGHTS = np.empty((0, 0))


class Grouping(NamedTuple):
    """Which trials share their parameters. parameter_map.py says what units and blocks are."""

    unit: np.ndarray  # per trial; -1 for a trial that only teaches
    block: np.ndarray  # per trial, numbered over all units
    block_trial: np.ndarray  # one trial of each block
    unit_blocks: np.ndarray

    @classmethod
    def of(cls, unit: np.ndarray, key: np.ndarray) -> Self:
        """`key` is equal for the trials of a unit that share parameters."""
        used, block = np.flatnonzero(unit >= 0), np.full(len(unit), -1)
        first, block[used] = distinct(unit[used], key[used])
        return cls(unit, block, used[first], group_starts(unit[used[first]], unit.max() + 1))


class Emulator(Protocol):
    """A cheap, smooth stand-in for the likelihood in some coordinates, which holds while the others stay put."""

    coordinates: np.ndarray
    cost: float  # of measuring it and following it once, in multiplications
    changes_roles: bool  # the model has parts that can trade places, so cheap units should take extra turns

    @property
    def routine(self) -> Routine:
        """Takes a chain, a unit, whether the log-likelihood is wanted, the coordinates and room for the gradient."""

    def adapt(self, visited: np.ndarray) -> None:
        """To parameter vectors, as (draws, units, coordinates)."""

    def measure(self, units: np.ndarray) -> None:
        """At the chains' present vectors."""

    def copy(self) -> Self: ...


class Likelihood:
    """A family's subclass supplies the routine that losses.py describes, and the room that it needs.

    Where a model has discrete choices, a parameter vector ends with the number of its combination of them.
    """

    n_choices = 1
    one_lane = False  # it runs on plain floats
    smooth = True  # it has a gradient, and no jumps that the gradient would miss
    remark = ""  # on how it was compiled
    scratch: int  # numbers in the workspace, after the probabilities
    products: np.ndarray  # about how many multiplications a pass over each unit takes

    def __init__(
        self, trials: pd.DataFrame, stimulus: np.ndarray, unit: np.ndarray, row: np.ndarray, layout: Layout
    ) -> None:
        """`row` numbers each trial's row, unit by unit, or is -1 for a trial that belongs to no unit."""
        self.row, self.layout, self.size, self.n_units = row, layout, layout.n_coordinates, unit.max() + 1
        used, response, n_categories = row >= 0, label_codes(trials, "response"), len(categories(trials))
        row_unit, row_stimulus = np.zeros((2, row.max() + 1), int)
        row_unit[row[used]], row_stimulus[row[used]] = unit[used], stimulus[used]
        self.unit_rows = group_starts(row_unit, self.n_units)
        self.max_rows = int(np.diff(self.unit_rows).max())
        row_stimulus = distinct(row_unit, row_stimulus)[1]
        self.row_stimulus = row_stimulus - np.minimum.reduceat(row_stimulus, self.unit_rows[:-1])[row_unit]

        scored = used & (response >= 0)
        tally = np.bincount(
            (row * n_categories + response)[scored], counts(trials)[scored], len(row_unit) * n_categories
        )
        self.row_responses, tally = tally.reshape(-1, n_categories).astype(float), tally.astype(int)
        outcome = np.repeat(np.arange(len(tally)), np.where(tally > _FEW, 1, tally))
        outcome_unit = row_unit[outcome // n_categories]
        self.unit_outcomes = group_starts(outcome_unit, self.n_units)
        self.outcome_index = (outcome - self.unit_rows[outcome_unit] * n_categories).astype(np.int32)
        self.outcome_count = np.where(tally > _FEW, tally, 1)[outcome].astype(np.int32)
        self.failures = np.zeros(VECTOR + self.size)

    # What a family supplies

    def bind(self, gradient: bool) -> Binding:
        """Its routine for Duals or, without `gradient`, for Lanes or floats."""
        raise NotImplementedError

    def explain(self, unit: int, vector: np.ndarray) -> str:
        """Why the model failed at these parameters."""
        return "The model gave NaN."

    def emulator(self, n_chains: int, n_units: int) -> Emulator | None:
        return None

    def check(self, examples: Callable[[], np.ndarray]) -> None:
        """Raise an InputError now if the model is going to fail on such vectors, as (draws, units, coordinates)."""

    def simulated(self, unit: int, vectors: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`probabilities` from which to draw the `wanted` trials' responses independently."""
        return self.probabilities(unit, vectors)

    def states(self, name: str, vectors: np.ndarray) -> Iterator[tuple[np.ndarray, list[str], np.ndarray]]:
        """For each run: its rows of the table, the state's elements, and its values as (trials, elements, draws)."""
        raise InputError("This model declares no state. The learners do, and so may a model of your own.")

    # What the engines use

    def compiled(self, binding: Binding, one_lane: bool) -> CompiledModel:
        """Keep the binding for as long as the result is used."""
        arrays = {name: getattr(self, name) for name in CompiledModel._fields[3:]}
        return CompiledModel(binding.routine, one_lane, self.size, **arrays)

    @cached_property
    def _ready(self) -> dict[Any, Any]:
        """Machine code and aligned memory, which mean nothing in another process."""
        return {"spare": []}

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_ready"}

    def model(self, gradient: bool = False) -> CompiledModel:
        if gradient not in self._ready:
            binding = self.bind(gradient)
            self._ready[gradient] = self.compiled(binding, self.one_lane), binding
        return self._ready[gradient][0]

    def workspace(self, gradient: bool = False) -> np.ndarray:
        n_probabilities = self.max_rows * self.row_responses.shape[1]
        return aligned(self.size + n_probabilities + max(self.scratch, n_probabilities), WIDTH * (1 + gradient))

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Around any compiled code that runs the model."""
        try:
            yield
        except ModelError:
            raise InputError(self.last_failure()) from None

    def last_failure(self) -> str:
        return self.explain(int(self.failures[UNIT]), np.append(self.failures[VECTOR:], self.failures[CHOICE]))

    @contextmanager
    def _working(self, gradient: bool = False) -> Iterator[np.ndarray]:
        # Samplers may call from several threads, so each call borrows a workspace of its own.
        spare = self._ready["spare"]
        try:
            work = spare.pop()
        except IndexError:
            work = self.workspace(True)
        with self.explaining():
            yield work if gradient else work.reshape(-1, WIDTH)
        spare.append(work)

    def split(self, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of coordinates, and each row's combination of choices."""
        choices = vectors[:, self.size :].sum(axis=1).astype(int)
        return np.array(vectors[:, : self.size], float, order="C"), choices

    def predictions(self, model: CompiledModel, unit: int, vectors: np.ndarray) -> np.ndarray:
        x, choices = self.split(vectors)
        with self._working() as work:
            if (choices == choices[0]).all():
                return losses.probabilities(model, unit, choices[0], x, work)
            found = np.empty((self.unit_rows[unit + 1] - self.unit_rows[unit], self.row_responses.shape[1], len(x)))
            for choice in np.unique(choices):
                found[..., choices == choice] = losses.probabilities(model, unit, choice, x[choices == choice], work)
        return found

    def without_nan(self, found: np.ndarray, unit: int, vectors: np.ndarray) -> np.ndarray:
        if (failed := np.isnan(found[:, 0].sum(axis=0))).any():
            raise InputError(self.explain(unit, vectors[failed.argmax()]))
        return found

    def probabilities(self, unit: int, vectors: np.ndarray) -> np.ndarray:
        """P(response) as (the unit's rows, categories, vectors)."""
        return self.without_nan(self.predictions(self.model(), unit, vectors), unit, vectors)

    def unit_probabilities(self, vectors: np.ndarray) -> Iterator[np.ndarray]:
        """Each unit's `probabilities`, from vectors of shape (draws, units, coordinates)."""
        return (self.probabilities(unit, vectors[:, unit]) for unit in range(vectors.shape[1]))

    def mean_probabilities(self, vectors: np.ndarray) -> np.ndarray:
        """(trials, categories), averaged over the draws."""
        return np.concatenate([p.mean(axis=2) for p in self.unit_probabilities(vectors)])[self.row]

    def to_simulate(self, vectors: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """`simulated` as (trials, categories), from one vector per unit."""
        parts = [self.simulated(unit, vector[None], wanted, rng)[..., 0] for unit, vector in enumerate(vectors)]
        return np.concatenate(parts)[self.row]

    def losses(
        self, unit: int, choice: int, x: np.ndarray, kind: int = LOG_LIKELIHOOD, weights: np.ndarray = NO_WEIGHTS
    ) -> np.ndarray:
        """At each row of coordinates."""
        with self._working() as work:
            return losses.losses_at(self.model(), unit, choice, kind, weights, self.split(x)[0], work)

    def objective(
        self, vectors: np.ndarray, kind: int = LOG_LIKELIHOOD, weights: np.ndarray = NO_WEIGHTS
    ) -> tuple[float, np.ndarray]:
        """The summed loss of all units, and its gradient in each one's vector."""
        with self._working(True) as work:
            x = np.array(vectors, float, order="C")
            return losses.objectives(self.model(True), 0, self.split(x)[1], kind, weights, x, work)

    def draw_choices(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Each combination (draws, units) from its posterior given the coordinates (draws, units, coordinates)."""
        drawn = np.zeros(x.shape[:2], int)
        for unit in range(x.shape[1] if self.n_choices > 1 else 0):
            logs = np.array([self.losses(unit, choice, x[:, unit]) for choice in range(self.n_choices)])
            drawn[:, unit] = (rng.random(len(x)) > scipy.special.softmax(logs, axis=0)[:-1].cumsum(axis=0)).sum(axis=0)
        return drawn
