"""Lay a trial table out for the kernel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.kernel.arrays import Design
from catbayes.memory import build_prototypes, build_store
from catbayes.settings import Settings
from catbayes.stimuli import Stimuli, find_stimuli
from catbayes.trials import categories

MAX_LAG = 100_000
MAX_COMPARISONS = 2_000_000_000  # of a probe with a trace, in one pass over the data
_FEW = 8  # up to this many equal responses, multiplying is quicker than a logarithm


@dataclass(frozen=True)
class Arranged:
    """The kernel's arrays, and the way back to the table."""

    design: Design
    row: np.ndarray  # per trial; -1 for trials that belong to no unit
    unit_rows: np.ndarray
    cell_trial: np.ndarray  # one trial of each cell, in the kernel's order of cells
    unit_cells: np.ndarray
    stimuli: Stimuli


def codes(trials: pd.DataFrame, columns: list[str]) -> np.ndarray:
    """Number the combinations of these columns, where present, in order of appearance."""
    present = [column for column in columns if column in trials]
    if not present:
        return np.zeros(len(trials), int)
    return trials.groupby(present, sort=False, observed=True, dropna=False).ngroup().to_numpy()


def counts(trials: pd.DataFrame) -> np.ndarray:
    return trials["count"].to_numpy() if "count" in trials else np.ones(len(trials), int)


def label_codes(trials: pd.DataFrame, column: str) -> np.ndarray:
    """Each trial's category as a number, or -1."""
    return trials[column].cat.codes.to_numpy(int)


def _distinct(*keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort by these keys. Gives one position per distinct combination, and each position's combination."""
    order = np.lexsort(keys[::-1])
    new = np.zeros(len(order), bool)
    new[:1] = True
    for key in keys:
        new[1:] |= np.diff(key[order]) != 0
    inverse = np.empty(len(order), int)
    inverse[order] = np.cumsum(new) - 1
    return order[new], inverse


def _starts(sorted_codes: np.ndarray, n: int) -> np.ndarray:
    return np.searchsorted(sorted_codes, np.arange(n + 1))


def _offsets(arrays: list[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *(len(array) for array in arrays)])


def check_memory(trials: pd.DataFrame, settings: Settings) -> None:
    """Refuse tables whose memory is undefined or ambiguous under these settings."""
    if settings.memory != "all" and (counts(trials) != 1).any():
        raise InputError(
            "Column 'count' pools responses, so their order is unknown. Use memory=\"all\" (--memory all)."
        )
    if settings.traces is None:
        taught = label_codes(trials, "feedback")
        item = pd.Series(codes(trials, ["participant", "run", *trials.attrs["features"]]))[taught >= 0]
        first = item.index.to_series().groupby(item).transform("first")
        clashes = first[taught[first] != taught[first.index]]
        if len(clashes):
            a, b = trials.iloc[clashes.iloc[0]], trials.iloc[clashes.index[0]]
            raise InputError(
                f"Column 'feedback' gives one stimulus two labels in one run: participant {a['participant']!r} "
                f"was taught {a['feedback']!r} on trial {a['trial']} and {b['feedback']!r} on trial {b['trial']} "
                f"({len(clashes):,} trials in all). If feedback was probabilistic, set traces (--traces every or "
                "--traces latest). If people did several tasks, name the run column (--run). "
                "Otherwise check that the response and feedback columns are not swapped."
            )


def _given_prototypes(table: dict[str, dict], labels: list[str], stimuli: Stimuli) -> np.ndarray:
    if sorted(table) != sorted(labels):
        raise InputError(f"The prototypes are for the categories {sorted(table)}, but the trials have {labels}.")
    return np.array([stimuli.encode(label, table[label]) for label in labels])


def arrange(
    trials: pd.DataFrame, settings: Settings, unit: np.ndarray, cell: np.ndarray, given: tuple[str, ...] = ()
) -> Arranged:
    """`unit` numbers each trial's unit from 0, or is -1 for a trial that only teaches.

    `cell` is equal for trials of a unit that share parameters. `given` names optional parameters
    that have values although the settings neither free nor set them.
    """
    check_memory(trials, settings)
    labels, stimuli, count = categories(trials), find_stimuli(trials), counts(trials)
    n_categories, n_trials, stimulus = len(labels), len(trials), stimuli.of_trial
    taught, response = label_codes(trials, "feedback"), label_codes(trials, "response")
    run, trial = codes(trials, ["participant", "run"]), trials["trial"].to_numpy()
    in_order = np.lexsort((trial, run))

    clock, state, n_items, longest_lag, stamp = np.zeros((5, n_trials), int)
    n_traces = np.zeros((n_trials, n_categories), int)
    prototype = np.full((n_trials, n_categories), -1)
    points, stores = [stimuli.points], []
    if isinstance(settings.prototypes, dict) and settings.family.prototypes:
        points.append(_given_prototypes(settings.prototypes, labels, stimuli))
        prototype[:] = len(stimuli.points) + np.arange(n_categories)
    n_points, n_stamps, first_trace, comparisons = len(stimuli.points), 0, 0, 0
    for own in np.split(in_order, _starts(run[in_order], run.max() + 1)[1:-1]):
        clock[own] = trial[own] - trial[own[0]]
        if settings.forgets and clock[own[-1]] > MAX_LAG:
            raise InputError(
                f"Column 'trial' spans {clock[own[-1]]:,} trials for participant "
                f"{trials['participant'].iloc[own[0]]!r}; the limit is {MAX_LAG:,}. It must count trials, not time."
            )
        store = build_store(stimulus[own], taught[own], clock[own], count[own], n_categories, settings)
        comparisons += store.n_traces.sum() * settings.family.exemplars
        if comparisons > MAX_COMPARISONS:
            raise InputError(
                f"One pass over these data needs more than {MAX_COMPARISONS:,} comparisons of a stimulus with "
                "a trace, which is the limit. If the table holds several people or runs, name those columns."
            )
        stores.append(store._replace(first_trace=store.first_trace + first_trace))
        state[own], n_items[own], n_traces[own] = store.state, store.n_items, store.n_traces
        longest_lag[own] = store.longest_lag
        stamp[own] = n_stamps - first_trace + np.arange(len(store.stamps)) * store.stamps.shape[1]
        n_stamps, first_trace = n_stamps + store.stamps.size, first_trace + len(store.trace_item)
        if settings.family.prototypes and isinstance(settings.prototypes, str):
            found, current = build_prototypes(
                stimuli.points, stimuli.columns, stimulus[own], taught[own], count[own], n_categories, settings
            )
            prototype[own] = np.where(current >= 0, current + n_points, -1)
            points.append(found)
            n_points += len(found)
    if not settings.family.exemplars and settings.prototypes != "mean":
        state[:] = 0

    used, n_units = np.flatnonzero(unit >= 0), unit.max() + 1
    cell_trial, cell_of = _distinct(unit[used], cell[used])
    unit_cells = _starts(unit[used[cell_trial]], n_units)
    first, row_of = _distinct(unit[used], run[used], stimulus[used], cell_of, state[used])
    row_trial, row_cell = used[first], cell_of[first]
    row_unit = unit[row_trial]
    unit_rows = _starts(row_unit, n_units)
    group_row, _ = _distinct(row_unit, run[row_trial], stimulus[row_trial], row_cell)
    group_trial = row_trial[group_row]
    _, row_stimulus = _distinct(row_unit, stimulus[row_trial])
    row_stimulus -= np.minimum.reduceat(row_stimulus, unit_rows[:-1])[row_unit]

    scored = response[used] >= 0
    index = (row_of * n_categories + response[used])[scored]
    responses = np.bincount(index, count[used][scored], len(row_trial) * n_categories).astype(int)
    outcome = np.repeat(np.arange(len(responses)), np.where(responses > _FEW, 1, responses))
    outcome_unit = row_unit[outcome // n_categories]
    row = np.full(n_trials, -1)
    row[used] = row_of
    lags = np.arange(longest_lag.max() + 1, dtype=float)
    active = {*settings.free, *settings.set, *given}

    def integers(values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values, np.int32)

    design = Design(
        n_features=len(stimuli.columns),
        n_categories=n_categories,
        exemplars=settings.family.exemplars,
        prototypes=settings.family.prototypes,
        forgets=settings.forgets,
        euclidean=settings.metric == "euclidean",
        gaussian=settings.kernel == "gaussian",
        scaled="response_scaling" in active,
        biased="bias" in active,
        max_items=int(n_items.max()),
        max_rows=int(np.diff(unit_rows).max()),
        points=np.ascontiguousarray(np.concatenate(points)),
        probe_column=integers(stimuli.own_column),
        ages=np.log(np.maximum(lags, 1)) if settings.forgetting == "power" else lags,
        unit_groups=_starts(unit[group_trial], n_units),
        unit_lags=np.maximum.reduceat(longest_lag[row_trial], unit_rows[:-1]),
        group_rows=np.append(group_row, len(row_trial)),
        group_cell=integers(row_cell[group_row] - unit_cells[unit[group_trial]]),
        group_probe=integers(stimulus[group_trial]),
        group_store=integers(run[group_trial]),
        group_items=integers(np.maximum.reduceat(n_items[row_trial], group_row)),
        store_items=_offsets([store.items for store in stores]),
        store_traces=np.array([store.first_trace for store in stores]),
        items=integers(np.concatenate([store.items for store in stores])),
        trace_item=integers(np.concatenate([store.trace_item for store in stores])),
        stamps=np.concatenate([store.stamps.ravel() for store in stores]),
        row_stamps=stamp[row_trial],
        row_clock=integers(clock[row_trial]),
        row_traces=integers(n_traces[row_trial]),
        row_prototype=integers(prototype[row_trial]),
        row_stimulus=integers(row_stimulus),
        row_responses=responses.reshape(-1, n_categories).astype(float),
        unit_outcomes=_starts(outcome_unit, n_units),
        outcome_index=integers(outcome - unit_rows[outcome_unit] * n_categories),
        outcome_count=integers(np.where(responses > _FEW, responses, 1)[outcome]),
    )
    return Arranged(design, row, unit_rows, used[cell_trial], unit_cells, stimuli)
