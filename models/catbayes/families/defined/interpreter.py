"""Run a defined model as ordinary Python, where errors have lines, `print` prints and a debugger stops."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from catbayes.compiled.jit import entry
from catbayes.compiled.parameter_map import Layout, block_parameters
from catbayes.compiled.simd import numbers
from catbayes.compiled.vector_math import LOG_ZERO
from catbayes.errors import InputError
from catbayes.families.defined.blame import blaming, quoted_line
from catbayes.families.defined.definition import TRIAL_FIELDS, Definition
from catbayes.families.defined.runs import (
    BLOCK_OF,
    CLOCK,
    ITEM,
    RESPONSE,
    TAUGHT,
    UNIT_OF,
    Fields,
    Sequences,
    record,
    run_record,
    state_shapes,
)
from catbayes.families.parameters import BIAS, LAPSE


class _State(Fields):
    """As in compiled code, assigning to an array fills it."""

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(old := getattr(self, name), np.ndarray):
            old[...] = value
        else:
            vars(self)[name] = np.float64(value)


@entry
def _block_values(layout: Layout, unit: int, vector: np.ndarray) -> np.ndarray:
    values = np.zeros((layout.max_blocks, len(layout.varies)))
    block_parameters(layout, unit, numbers(vector, 0.0), numbers(values, 0.0), 0.0)
    return values


@dataclass
class Interpreter:
    model: Definition
    sequences: Sequences
    layout: Layout
    options: Mapping[str, Any]
    whole_choices: Mapping[str, bool]  # whether each choice's values are integers
    labels: pd.DataFrame  # each sorted trial's participant and number
    _at: tuple[int, Any] = (0, None)

    def __str__(self) -> str:
        """Where it was when it failed."""
        (person, number), p = self.labels.iloc[self._at[0]], self._at[1]
        with np.printoptions(precision=3):
            shown = {name: getattr(p, name) for name in getattr(p, "field_names", ()) if name != BIAS.name}
            values = ", ".join(f"{name}={own if np.ndim(own) else f'{own:.4g}'}" for name, own in shown.items())
        return f" on trial {number} of participant {person!r}" + (f", with {values}" if values else "")

    def anywhere(self, unit: int) -> str:
        first = self.sequences.run_trials[self.sequences.passes[self.sequences.unit_passes[unit], 0]]
        return f" for participant {self.labels.iloc[first, 0]!r}"

    def _parameters(self, unit: int, vector: np.ndarray) -> Iterator[Any]:
        """Each block's `p`."""
        data, size, first = self.sequences, self.layout.n_coordinates, self.layout.unit_blocks[unit]
        values = _block_values(self.layout, unit, np.array(vector[:size], float))
        values.flags.writeable = False
        for block, own in enumerate(values[: self.layout.unit_blocks[unit + 1] - first]):
            parts = zip(filter(None, self.model.slots), np.split(own, self.layout.parameter_slots[1:-1]), strict=True)
            p = {parameter.name: part if parameter.per else part[0] for parameter, part in parts}
            chosen = data.chosen[first + block]
            chosen = np.where(np.isnan(chosen), data.combinations[int(vector[size:].sum())], chosen)
            choices = zip(self.whole_choices.items(), chosen, strict=True)
            yield record("p", p | {name: int(value) if is_whole else value for (name, is_whole), value in choices})

    def _step(self, name: str, p: Any, state: Any, *arguments: Any) -> None:
        if name not in self.model.steps:
            return
        step = self.model.steps[name]
        returned: Any = step(p, state, *arguments)
        if returned is not None:
            problem = "returns a value, which catbayes would ignore. Write into the state or the evidence"
        elif name == "choose" and not (arguments[-1] < np.inf).all():
            problem = f"gave the evidence {arguments[-1]}"
        else:
            return
        where = quoted_line(step.__code__.co_filename, step.__code__.co_firstlineno)
        raise InputError(f"The {self.model.name} model failed{self}: {name} {problem}. See {where}")

    def _pass(self, unit: int, index: int, blocks: list[Any], uniforms: Any) -> Iterator[np.ndarray | None]:
        data, model = self.sequences, self.model
        number, stop, block = data.passes[index]
        run, first, p = run_record(data, number, self.options), data.run_trials[number], blocks[block]
        shapes = state_shapes(model, run, data.run_sizes[number])
        state = record("state", {name: np.zeros(shape)[()] for name, shape in shapes.items()}, _State)
        self._at = first, p
        self._step("start", p, state, run)
        for t, facts in enumerate(data.facts[first:stop].tolist(), first):
            p = blocks[facts[BLOCK_OF]] if facts[UNIT_OF] == unit else p
            own = (data.x[t], facts[ITEM], facts[CLOCK], int(t - first), run, *data.covariates[t])
            trial = record("trial", dict(zip((*TRIAL_FIELDS, *model.covariates), own, strict=True)))
            self._at, evidence = (t, p), np.zeros(data.n_categories)
            self._step("choose", p, state, trial, evidence)
            lapse, bias = getattr(p, LAPSE.name, 0.0), getattr(p, BIAS.name).clip(1e-100)
            weights = softmax(evidence.clip(LOG_ZERO)) * bias
            found, response = lapse / len(weights) + (1 - lapse) * weights / weights.sum(), facts[RESPONSE]
            if uniforms is not None and uniforms[t] >= 0:
                response = int((uniforms[t] > found[:-1].cumsum()).sum())
                found = np.eye(len(found))[response]
            if response >= 0:
                self._step("observe", p, state, trial, response)
            if facts[TAUGHT] >= 0:
                self._step("learn", p, state, trial, facts[TAUGHT])
            yield found if facts[UNIT_OF] == unit else None

    def probabilities(self, unit: int, vector: np.ndarray, most: int | None = None, uniforms: Any = None) -> np.ndarray:
        """(rows, categories), for the unit's rows among its `most` first trials.

        Where a trial has a uniform that is not negative, that draws its response.
        """
        blocks, passes = list(self._parameters(unit, vector)), range(*self.sequences.unit_passes[unit : unit + 2])
        trials = (row for index in passes for row in self._pass(unit, index, blocks, uniforms))
        with blaming(self.model, self), np.errstate(invalid="raise", over="ignore", divide="ignore", under="ignore"):
            rows = [row for row in islice(trials, most) if row is not None]
        return np.reshape(rows, (-1, self.sequences.n_categories))

    def with_rounding_errors(self, unit: int, vector: np.ndarray, most: int) -> Iterator[np.ndarray]:
        """The probabilities a few times more, with the parameters moved in their last digits."""
        for seed in range(8):
            noise = 1 + 1e-13 * np.random.default_rng(seed).standard_normal(self.layout.offsets.shape)
            nudged = replace(self, layout=self.layout._replace(offsets=self.layout.offsets * noise))
            yield nudged.probabilities(unit, vector, most)
