"""Lay a trial table out for the similarity models' equations."""

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.families.base import Assignment
from catbayes.families.design import Design
from catbayes.families.similarity.arrays import STRIDE, SimilarityData
from catbayes.families.similarity.conventions import Conventions
from catbayes.families.similarity.factorised import MAX_FEATURES
from catbayes.families.similarity.memory import Store, build_store
from catbayes.families.similarity.prototypes import build_prototypes, given_prototypes
from catbayes.support.sorting import distinct, group_starts
from catbayes.trials.feature_space import Stimuli
from catbayes.trials.table import codes, counts, label_codes

MAX_LAG = 100_000
_MAX_TABULATED = 300  # stimuli; beyond this, equal differences are not looked for


def _offsets(arrays: list[np.ndarray]) -> np.ndarray:
    return np.cumsum([0, *(len(array) for array in arrays)])


def _pair_tables(
    stimuli: Stimuli, stores: list[Store], own_trials: list[np.ndarray], n_blocks: int, direct_cost: int
) -> tuple[list[np.ndarray], list[np.ndarray], np.ndarray]:
    """Each store's pairs and its traces' places among them, and which row of those places each trial uses.

    Binary stimuli differ in far fewer ways than they have pairs, so a block needs few exponentials.
    """
    n_stimuli, probe_row = len(stimuli.points), np.zeros(len(stimuli.of_trial), int)
    if n_stimuli <= _MAX_TABULATED:
        own = np.take_along_axis(stimuli.points, stimuli.own_column, 1)
        gaps = np.abs(own[:, None] - stimuli.points[:, stimuli.own_column].swapaxes(0, 1))
        first, difference = distinct(*gaps.reshape(n_stimuli**2, -1).T)
        pairs, places = [], []
        for store, trials in zip(stores, own_trials, strict=True):
            probes, probe_row[trials] = np.unique(stimuli.of_trial[trials], return_inverse=True)
            needed, place = np.unique(difference[probes[:, None] * n_stimuli + store.items], return_inverse=True)
            pairs.append(np.column_stack(np.divmod(first[needed], n_stimuli)))
            places.append(place.reshape(len(probes), -1)[:, store.trace_item])
        if n_blocks * np.mean([len(own) for own in pairs]) < direct_cost:
            return pairs, places, probe_row
    pairs = [np.column_stack([np.full(len(store.items), -1), store.items]) for store in stores]
    return pairs, [store.trace_item[None] for store in stores], 0 * probe_row


def _n_factors(stimuli: Stimuli, conventions: Conventions, n_factored: int, direct_cost: int) -> int:
    """How many factors each item needs, if similarities factorise and that saves exponentials. Otherwise 0."""
    n_features = len(stimuli.columns)
    numeric = n_features == stimuli.points.shape[1] <= MAX_FEATURES
    possible = numeric and (conventions.metric, conventions.kernel) == ("cityblock", "exponential")
    return 2**n_features if possible and 3 * 2**n_features * n_factored < direct_cost else 0


def _stamps_by_row(
    stores: list[Store], row_store: np.ndarray, row_position: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The stores' stamps in the order that the equations read them, which halves its time, and each row's offset."""
    parts, offsets, size = [], np.zeros(len(row_store), int), 0
    for index, rows in pd.Series(row_store).groupby(row_store).indices.items():
        store = stores[index]
        parts.append(store.stamps[row_position[rows]] if len(store.stamps) > 1 else store.stamps)
        offsets[rows] = size + np.arange(len(parts[-1])) * store.stamps.shape[1]
        size += parts[-1].size
    return np.concatenate([part.ravel() for part in parts]), offsets


def arrange(design: Design, conventions: Conventions, assignment: Assignment) -> tuple[SimilarityData, np.ndarray]:
    """The arrays, and each trial's row or -1."""
    trials, labels, stimuli = design.trials, design.categories, design.stimuli
    (unit, block, block_trial, unit_blocks), count = assignment.grouping, counts(trials)
    n_categories, n_trials, stimulus = len(labels), len(trials), stimuli.of_trial
    taught = label_codes(trials, "feedback")
    run, trial = codes(trials, ["participant", "run"]), trials["trial"].to_numpy()
    in_order = np.lexsort((trial, run))

    clock, state, n_items, longest_lag, position = np.zeros((5, n_trials), int)
    n_traces = np.zeros((n_trials, n_categories), int)
    prototype = np.full((n_trials, n_categories), -1)
    points, stores = [stimuli.points], []
    if isinstance(conventions.prototypes, dict) and conventions.has_prototypes:
        points.append(given_prototypes(conventions.prototypes, labels, stimuli))
        prototype[:] = len(stimuli.points) + np.arange(n_categories)
    n_points = len(stimuli.points)
    own_trials = np.split(in_order, group_starts(run[in_order], run.max() + 1)[1:-1])
    for own in own_trials:
        clock[own] = trial[own] - trial[own[0]]
        if conventions.forgets and clock[own[-1]] > MAX_LAG:
            raise InputError(
                f"Column 'trial' spans {clock[own[-1]]:,} trials for participant "
                f"{trials['participant'].iloc[own[0]]!r}; the limit is {MAX_LAG:,}. "
                "It must count trials, not time."
            )
        store = build_store(stimulus[own], taught[own], clock[own], count[own], n_categories, conventions)
        stores.append(store)
        state[own], n_items[own], n_traces[own] = store.state, store.n_items, store.n_traces
        longest_lag[own] = store.longest_lag
        position[own] = np.arange(len(own))
        if conventions.has_prototypes and isinstance(conventions.prototypes, str):
            found, current = build_prototypes(
                stimuli.points, stimuli.columns, stimulus[own], taught[own], count[own], n_categories, conventions
            )
            prototype[own] = np.where(current >= 0, current + n_points, -1)
            points.append(found)
            n_points += len(found)
    if not conventions.has_exemplars and conventions.prototypes != "mean":
        state[:] = 0

    used, n_units = np.flatnonzero(unit >= 0), unit.max() + 1
    block_of = block[used]
    by_block, by_probe = [unit[used], run[used], block_of], [unit[used], run[used], stimulus[used], block_of]
    direct_cost = n_items[used[distinct(*by_probe)[0]]].sum()
    pairs, places, probe_row = _pair_tables(stimuli, stores, own_trials, len(distinct(*by_block)[0]), direct_cost)
    n_traces_of = np.array([len(store.trace_item) for store in stores])
    first_place = _offsets([own.ravel() for own in places])
    all_pairs = np.concatenate(pairs)
    tabulated = (all_pairs >= 0).all()
    block_items = np.zeros(len(block_trial), int)
    np.maximum.at(block_items, block_of, n_items[used])
    n_factors = 0 if tabulated else _n_factors(stimuli, conventions, block_items.sum(), direct_cost)
    # Factors last as long as a block does, and distances as long as a probe.
    _, group_of = distinct(*(by_block if tabulated else [*by_block, stimulus[used]] if n_factors else by_probe))
    # Rows that differ only in their lags go together, so that the equations can sum them side by side.
    _, alike = distinct(group_of, n_traces[used].sum(axis=1), stimulus[used])
    first, row_of = distinct(alike, state[used])
    row_trial, row_block = used[first], block_of[first]
    row_unit = unit[row_trial]
    unit_rows = group_starts(row_unit, n_units)
    group_row = group_starts(group_of[first], group_of.max() + 1)[:-1]
    group_trial = row_trial[group_row]
    store_pairs = _offsets(pairs)
    seen = np.maximum.reduceat(n_items[row_trial], group_row)
    group_pairs = np.diff(store_pairs)[run[group_trial]] if tabulated else seen

    stamps, row_stamps = _stamps_by_row(stores, run[row_trial], position[row_trial])
    row_pairs = (first_place[run] + probe_row * n_traces_of[run])[row_trial]
    first_traces = np.array([store.first_trace for store in stores])[run[row_trial]]
    spans = [
        row_stamps[:, None] + first_traces,
        row_pairs[:, None] + first_traces,
        n_traces[row_trial],
        clock[row_trial, None],
    ]
    row_prototype = prototype[row_trial]
    holder, category = np.nonzero(row_prototype >= 0)
    probe_and_point = [stimulus[row_trial[holder]], row_prototype[holder, category]]
    first_use, prototype_pair = distinct(row_unit[holder], *probe_and_point)
    unit_prototype_pairs = group_starts(row_unit[holder[first_use]], n_units)
    row_prototype[holder, category] = prototype_pair - unit_prototype_pairs[row_unit[holder]]

    row = np.full(n_trials, -1)
    row[used] = row_of
    lags = np.arange(longest_lag.max() + 1, dtype=float)
    low, high = stimuli.points.min(axis=0), stimuli.points.max(axis=0)

    def integers(values: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(values, np.int32)

    data = SimilarityData(
        n_features=len(stimuli.columns),
        n_categories=n_categories,
        exemplars=conventions.has_exemplars,
        prototypes=conventions.has_prototypes,
        forgets=conventions.forgets,
        euclidean=conventions.metric == "euclidean",
        gaussian=conventions.kernel == "gaussian",
        scaled="response_scaling" in assignment.given,
        biased="bias" in assignment.given,
        weighted=conventions.traces == "every",
        n_factors=n_factors,
        max_pairs=int(group_pairs.max()),
        max_rows=int(np.diff(unit_rows).max()),
        points=np.ascontiguousarray(np.concatenate(points)),
        bounds=np.array([low + high, high - low]) / 2,
        probe_column=integers(stimuli.own_column),
        ages=np.log(np.maximum(lags, 1)) if conventions.forgetting == "power" else lags,
        unit_groups=group_starts(unit[group_trial], n_units),
        unit_lags=np.maximum.reduceat(longest_lag[row_trial], unit_rows[:-1]),
        group_rows=np.append(group_row, len(row_trial)),
        group_block=integers(row_block[group_row] - unit_blocks[unit[group_trial]]),
        group_store=integers(run[group_trial]),
        group_pairs=integers(group_pairs),
        store_pairs=store_pairs,
        pairs=integers(all_pairs),
        spans=integers(np.stack(np.broadcast_arrays(*spans), axis=-1)),
        trace_pair=integers(np.concatenate([own.ravel() for own in places]) * STRIDE),
        row_alike=integers(np.searchsorted(alike[first], alike[first], "right") - np.arange(len(first))),
        row_probe=integers(stimulus[row_trial]),
        unit_prototype_pairs=unit_prototype_pairs,
        prototype_pairs=integers(np.column_stack(probe_and_point)[first_use]),
        stamps=stamps * np.int32(-STRIDE if conventions.forgets else 1),
        row_prototype=integers(row_prototype),
    )
    return data, row
