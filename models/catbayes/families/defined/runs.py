"""A table as the sequences that a defined model steps through.

A *pass* takes one unit through one run. It starts at the run's first trial even if the unit starts later,
as a segment does, and ends at the unit's last trial there.
"""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.families.base import Assignment
from catbayes.families.defined.blame import blaming
from catbayes.families.defined.definition import SIZES, Definition
from catbayes.families.design import Design
from catbayes.families.parameters import BIAS
from catbayes.support.options import whole
from catbayes.support.sorting import distinct, group_starts
from catbayes.trials.table import codes, label_codes

MAX_STATE = 5_000_000  # numbers, in one run
MAX_COMBINATIONS = 1000  # of a participant's discrete choices
RUN_FIELDS = ("n_categories", "n_features", "n_items", "n_trials", "items", "low", "high", "n_values", "is_text")


class Sequences(NamedTuple):
    """Trials are sorted by run and then by time. compiled/parameter_map.py says what an array named `x_y` holds."""

    n_categories: int
    biased: bool
    max_rows: int
    state_size: int
    unit_passes: np.ndarray
    passes: np.ndarray  # (passes, 3): the run, the trial after its last, and the unit's first block there
    run_trials: np.ndarray
    run_items: np.ndarray
    run_sizes: np.ndarray  # (runs, dimensions that are functions)
    items: np.ndarray  # (items, features), sorted, so that their order says nothing about later trials
    low: np.ndarray
    high: np.ndarray
    n_values: np.ndarray
    is_text: np.ndarray
    x: np.ndarray  # (trials, features)
    covariates: np.ndarray
    facts: np.ndarray  # (trials, 7)
    combinations: np.ndarray  # (combinations, choices)
    chosen: np.ndarray  # (blocks, choices): NaN where the combination decides


UNIT_OF, BLOCK_OF, ROW_OF, TAUGHT, RESPONSE, CLOCK, ITEM = range(7)  # blocks and rows are numbered within their unit


class Fields:
    """A record for a model that runs as Python, in which a misspelt name is an error."""

    field_names: tuple[str, ...]

    def __init__(self, **values: Any) -> None:
        vars(self).update(values, field_names=tuple(values))

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)
        raise ValueError("read-only")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{name}={getattr(self, name)}' for name in self.field_names)})"


def record(name: str, values: Mapping[str, Any], base: Any = Fields) -> Any:
    return _record_type(name, base)(**values)


@cache
def _record_type(name: str, base: Any) -> type[Fields]:
    return type(name, (base,), {})


def run_record(sequences: Sequences, run: int, options: Mapping[str, Any]) -> Any:
    items = sequences.items[slice(*sequences.run_items[run : run + 2])]
    n_trials = int(sequences.run_trials[run + 1] - sequences.run_trials[run])
    sizes = (sequences.n_categories, sequences.x.shape[1], len(items), n_trials)
    values = (*sizes, items, sequences.low, sequences.high, sequences.n_values, sequences.is_text)
    return record("run", {**dict(zip(RUN_FIELDS, values, strict=True)), "options": record("run.options", options)})


def computed_dimensions(model: Definition) -> list[Any]:
    return [own for shape in model.state.values() for own in shape if callable(own)]


def state_shapes(model: Definition, run: Any, computed: Sequence[int]) -> dict[str, tuple[int, ...]]:
    sizes = iter(map(int, computed))
    return {
        name: tuple(
            next(sizes) if callable(own) else getattr(run, SIZES[own]) if isinstance(own, str) else own for own in shape
        )
        for name, shape in model.state.items()
    }


def _with_sizes(model: Definition, sequences: Sequences, options: Mapping[str, Any]) -> Sequences:
    functions, run_sizes, largest = computed_dimensions(model), [], 0
    for index in range(len(sequences.run_trials) - 1):
        run = run_record(sequences, index, options)
        with blaming(model):
            run_sizes.append([whole(0).check("A state's dimension", function(run)) for function in functions])
        largest = max(largest, sum(map(math.prod, state_shapes(model, run, run_sizes[-1]).values())))
        if largest > MAX_STATE:
            raise InputError(f"The state of {model.name} would hold {largest:,} numbers; the limit is {MAX_STATE:,}.")
    return sequences._replace(run_sizes=_fixed(np.array(run_sizes, int)), state_size=largest)


def _fixed(array: np.ndarray) -> np.ndarray:
    """Read-only, and always of one type for numba."""
    array = np.array(array, order="C")
    array.flags.writeable = False
    return array


def sequences_of(model: Definition, design: Design, assignment: Assignment) -> tuple[Sequences, np.ndarray]:
    """Also gives the table's row of each sorted trial."""
    trials, grouping = design.trials, assignment.grouping
    run = codes(trials, ["participant", "run"])
    order = np.lexsort((trials["trial"], run))
    run, unit, x, number = run[order], grouping.unit[order], design.x[order], trials["trial"].to_numpy()[order]
    taught, response = (label_codes(trials, name)[order] for name in ("feedback", "response"))
    n_runs, n_units, used = run.max() + 1, unit.max() + 1, np.flatnonzero(unit >= 0)
    run_trials = group_starts(run, n_runs)

    first, kind = distinct(run, *x.T)
    is_item = np.bincount(kind, taught >= 0) > 0
    run_items = group_starts(run[first[is_item]], n_runs)
    item = np.where(is_item[kind], is_item.cumsum()[kind] - 1 - run_items[run], -1)

    block = grouping.block[order] - grouping.unit_blocks[unit]
    row = pd.Series(unit).groupby(unit).cumcount().to_numpy()
    opening, pass_of = distinct(unit[used], run[used])
    opening, stop = used[opening], np.zeros(len(opening), int)
    np.maximum.at(stop, pass_of, used + 1)

    choices = [own for own in model.parameters.values() if own.choices is not None]
    given, unknown = assignment.choices, np.full(len(grouping.block_trial), np.nan)
    values = [[0.0] if own.name in given else list(own.choices_on(design).values()) for own in choices]
    if (n := math.prod(map(len, values))) > MAX_COMBINATIONS:
        raise InputError(f"{model.name} has {n:,} combinations of choices; the limit is {MAX_COMBINATIONS:,}.")
    arrays = {
        "unit_passes": group_starts(unit[opening], n_units),
        "passes": np.column_stack([run[opening], stop, block[opening]]),
        "run_trials": run_trials,
        "run_items": run_items,
        "run_sizes": np.empty((n_runs, 0), int),
        "items": x[first[is_item]],
        **{name: getattr(design, name) for name in ("low", "high", "n_values", "is_text")},
        "x": x,
        "covariates": design.as_numbers(model.covariates)[order],
        "facts": np.column_stack([unit, block, row, taught, response, number - number[run_trials[run]], item]).astype(
            int
        ),
        "combinations": np.array(list(product(*values)), float),
        "chosen": np.reshape([given.get(own.name, unknown) for own in choices], (len(choices), len(unknown))).T,
    }
    sizes = design.n_categories, BIAS.name in assignment.given, int(row[used].max()) + 1, 0
    sequences = Sequences._make([*sizes, *(_fixed(arrays[name]) for name in Sequences._fields[len(sizes) :])])
    return _with_sizes(model, sequences, vars(design.options)), order
