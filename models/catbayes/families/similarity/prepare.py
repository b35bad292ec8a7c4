"""Lay a trial table out for the kernel."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.families.similarity.arrays import STRIDE, Design
from catbayes.families.similarity.factorised import MAX_FEATURES
from catbayes.families.similarity.memory import Store, build_prototypes, build_store
from catbayes.specification.settings import Settings
from catbayes.trials import categories
from catbayes.trials.feature_space import Stimuli, find_stimuli

MAX_LAG = 100_000
MAX_COMPARISONS = 2_000_000_000  # of a probe with a trace, in one pass over the data
_MAX_TABULATED = 300  # stimuli; beyond this, equal differences are not looked for
_FEW = 8  # up to this many equal responses, multiplying is quicker than a logarithm


@dataclass(frozen=True)
class Arranged:
    """The kernel's arrays, and the way back to the table."""

    design: Design
    row: np.ndarray  # per trial; -1 for trials that belong to no unit
    unit_rows: np.ndarray
    block_trial: np.ndarray  # one trial of each block, in the kernel's order of blocks
    unit_blocks: np.ndarray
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


def scored_rows(trials: pd.DataFrame) -> np.ndarray:
    """The rows that have a response or, in a design without responses, all of them."""
    answered = trials["response"].notna().to_numpy()
    return answered | ~answered.any()


def observed_trials(trials: pd.DataFrame) -> np.ndarray:
    """The row of each scored response. A pooled row appears once for each of its responses."""
    return np.repeat(np.arange(len(trials)), counts(trials) * trials["response"].notna().to_numpy())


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
            "Column 'count' pools responses, so their order is unknown. Use memory=\"all\" (--memory all) "
            "or, if it counts something else, --ignore count."
        )
    if settings.traces is None:
        taught = label_codes(trials, "feedback")
        item = pd.Series(codes(trials, ["participant", "run", *trials.attrs["features"]]))[taught >= 0]
        first = item.index.to_series().groupby(item).transform("first")
        clashes = first[taught[first] != taught[first.index]]
        if len(clashes):
            a, b = trials.iloc[clashes.iloc[0]], trials.iloc[clashes.index[0]]
            raise InputError(
                f"Column 'feedback' gives one stimulus two labels in one run: participant "
                f"{a['participant']!r} was taught {a['feedback']!r} on trial {a['trial']} and "
                f"{b['feedback']!r} on trial {b['trial']} ({len(clashes):,} trials in all). "
                "If it says only right or wrong, name it with --correct. "
                "If feedback was probabilistic, set traces (--traces every or --traces latest). "
                "If people did several tasks, name the run column (--run). "
                "Otherwise check that the response and feedback columns are not swapped."
            )


def _given_prototypes(table: dict[str, dict], labels: list[str], stimuli: Stimuli) -> np.ndarray:
    described = {str(label).lower(): values for label, values in table.items()}
    if set(described) != {label.lower() for label in labels}:
        raise InputError(f"The prototypes are for the categories {sorted(table)}, but the trials have {labels}.")
    return np.array([stimuli.encode(label, described[label.lower()]) for label in labels])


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
        first, difference = _distinct(*gaps.reshape(n_stimuli**2, -1).T)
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


def _n_factors(stimuli: Stimuli, settings: Settings, n_factored: int, direct_cost: int) -> int:
    """How many factors each item needs, if similarities factorise and that saves exponentials. Otherwise 0."""
    n_features = len(stimuli.columns)
    numeric = n_features == stimuli.points.shape[1] <= MAX_FEATURES
    possible = numeric and (settings.metric, settings.kernel) == ("cityblock", "exponential")
    return 2**n_features if possible and 3 * 2**n_features * n_factored < direct_cost else 0


def _stamps_by_row(
    stores: list[Store], row_store: np.ndarray, row_position: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The stores' stamps in the order that the kernel reads them, which halves its time, and each row's offset."""
    parts, offsets, size = [], np.zeros(len(row_store), int), 0
    for index, rows in pd.Series(row_store).groupby(row_store).indices.items():
        store = stores[index]
        parts.append(store.stamps[row_position[rows]] if len(store.stamps) > 1 else store.stamps)
        offsets[rows] = size + np.arange(len(parts[-1])) * store.stamps.shape[1]
        size += parts[-1].size
    return np.concatenate([part.ravel() for part in parts]), offsets


def arrange(
    trials: pd.DataFrame, settings: Settings, unit: np.ndarray, block: np.ndarray, given: tuple[str, ...] = ()
) -> Arranged:
    """`unit` numbers each trial's unit from 0, or is -1 for a trial that only teaches.

    `block` is equal for trials of a unit that share parameters. `given` names optional parameters
    that have values although the settings neither free nor set them.
    """
    check_memory(trials, settings)
    labels, stimuli, count = categories(trials), find_stimuli(trials), counts(trials)
    n_categories, n_trials, stimulus = len(labels), len(trials), stimuli.of_trial
    taught, response = label_codes(trials, "feedback"), label_codes(trials, "response")
    run, trial = codes(trials, ["participant", "run"]), trials["trial"].to_numpy()
    in_order = np.lexsort((trial, run))

    clock, state, n_items, longest_lag, position = np.zeros((5, n_trials), int)
    n_traces = np.zeros((n_trials, n_categories), int)
    prototype = np.full((n_trials, n_categories), -1)
    points, stores = [stimuli.points], []
    if isinstance(settings.prototypes, dict) and settings.family.prototypes:
        points.append(_given_prototypes(settings.prototypes, labels, stimuli))
        prototype[:] = len(stimuli.points) + np.arange(n_categories)
    n_points, comparisons = len(stimuli.points), 0
    own_trials = np.split(in_order, _starts(run[in_order], run.max() + 1)[1:-1])
    for own in own_trials:
        clock[own] = trial[own] - trial[own[0]]
        if settings.forgets and clock[own[-1]] > MAX_LAG:
            raise InputError(
                f"Column 'trial' spans {clock[own[-1]]:,} trials for participant "
                f"{trials['participant'].iloc[own[0]]!r}; the limit is {MAX_LAG:,}. "
                "It must count trials, not time."
            )
        store = build_store(stimulus[own], taught[own], clock[own], count[own], n_categories, settings)
        comparisons += store.n_traces.sum() * settings.family.exemplars
        if comparisons > MAX_COMPARISONS:
            raise InputError(
                f"One pass over these data needs more than {MAX_COMPARISONS:,} comparisons of a stimulus "
                "with a trace, which is the limit. "
                "If the table holds several people or runs, name those columns."
            )
        stores.append(store)
        state[own], n_items[own], n_traces[own] = store.state, store.n_items, store.n_traces
        longest_lag[own] = store.longest_lag
        position[own] = np.arange(len(own))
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
    block_trial, block_of = _distinct(unit[used], block[used])
    unit_blocks = _starts(unit[used[block_trial]], n_units)
    by_block, by_probe = [unit[used], run[used], block_of], [unit[used], run[used], stimulus[used], block_of]
    direct_cost = n_items[used[_distinct(*by_probe)[0]]].sum()
    pairs, places, probe_row = _pair_tables(stimuli, stores, own_trials, len(_distinct(*by_block)[0]), direct_cost)
    n_traces_of = np.array([len(store.trace_item) for store in stores])
    first_place = _offsets([own.ravel() for own in places])
    all_pairs = np.concatenate(pairs)
    tabulated = (all_pairs >= 0).all()
    block_items = np.zeros(len(block_trial), int)
    np.maximum.at(block_items, block_of, n_items[used])
    n_factors = 0 if tabulated else _n_factors(stimuli, settings, block_items.sum(), direct_cost)
    # Factors last as long as a block does, and distances as long as a probe.
    _, group_of = _distinct(*(by_block if tabulated else [*by_block, stimulus[used]] if n_factors else by_probe))
    # Rows that differ only in their lags go together, so that the kernel can sum them side by side.
    _, alike = _distinct(group_of, n_traces[used].sum(axis=1), stimulus[used])
    first, row_of = _distinct(alike, state[used])
    row_trial, row_block = used[first], block_of[first]
    row_unit = unit[row_trial]
    unit_rows = _starts(row_unit, n_units)
    group_row = _starts(group_of[first], group_of.max() + 1)[:-1]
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
    first_use, prototype_pair = _distinct(row_unit[holder], *probe_and_point)
    unit_prototype_pairs = _starts(row_unit[holder[first_use]], n_units)
    row_prototype[holder, category] = prototype_pair - unit_prototype_pairs[row_unit[holder]]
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
    low, high = stimuli.points.min(axis=0), stimuli.points.max(axis=0)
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
        weighted=settings.traces == "every",
        n_factors=n_factors,
        max_pairs=int(group_pairs.max()),
        max_rows=int(np.diff(unit_rows).max()),
        points=np.ascontiguousarray(np.concatenate(points)),
        bounds=np.array([low + high, high - low]) / 2,
        probe_column=integers(stimuli.own_column),
        ages=np.log(np.maximum(lags, 1)) if settings.forgetting == "power" else lags,
        unit_groups=_starts(unit[group_trial], n_units),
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
        stamps=stamps * np.int32(-STRIDE if settings.forgets else 1),
        row_prototype=integers(row_prototype),
        row_stimulus=integers(row_stimulus),
        row_responses=responses.reshape(-1, n_categories).astype(float),
        unit_outcomes=_starts(outcome_unit, n_units),
        outcome_index=integers(outcome - unit_rows[outcome_unit] * n_categories),
        outcome_count=integers(np.where(responses > _FEW, responses, 1)[outcome]),
    )
    return Arranged(design, row, unit_rows, used[block_trial], unit_blocks, stimuli)
