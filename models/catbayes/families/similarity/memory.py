"""What one run's memory holds on each trial. Pure functions on arrays, in the order of the trials."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.families.similarity.conventions import Conventions
from catbayes.trials import features
from catbayes.trials.table import codes, counts, label_codes

MAX_COMPARISONS = 2_000_000_000  # of a probe with a trace, in one pass over the data
MAX_SNAPSHOT = 50_000_000  # trials times traces in one run, where traces are taught again


class Store(NamedTuple):
    """Traces are ordered by category, then by when first taught, so a trial sees the first few of each."""

    items: np.ndarray  # the distinct stimuli taught, in order
    n_items: np.ndarray  # (trials,): how many of them are in memory
    trace_item: np.ndarray
    first_trace: np.ndarray  # (categories,)
    n_traces: np.ndarray  # (trials, categories)
    stamps: np.ndarray  # (1 or trials, traces): when last taught or, without forgetting, how heavy
    state: np.ndarray  # (trials,): equal where memories are equal
    longest_lag: np.ndarray  # (trials,)


def in_memory(positions: np.ndarray, n_trials: int, conventions: Conventions) -> np.ndarray:
    """For each trial, how many of the events at these sorted positions are in its memory."""
    if conventions.memory == "all":
        return np.full(n_trials, len(positions))
    return np.searchsorted(positions, np.arange(n_trials))


def _first_of_each(values: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(values, return_index=True)[1])


def storing_trials(stimulus: np.ndarray, taught: np.ndarray, every: bool) -> np.ndarray:
    """The trials that add a trace."""
    lessons = np.flatnonzero(taught >= 0)
    return lessons if every else lessons[_first_of_each(stimulus[lessons] * (taught.max() + 1) + taught[lessons])]


def build_store(
    stimulus: np.ndarray,
    taught: np.ndarray,
    clock: np.ndarray,
    count: np.ndarray,
    n_categories: int,
    conventions: Conventions,
) -> Store:
    """`taught` is the category given as feedback, or -1."""
    n_trials, every = len(stimulus), conventions.traces == "every"
    lessons = np.flatnonzero(taught >= 0)
    item, items = pd.factorize(stimulus[lessons])
    # Without forgetting, an item's presentations are interchangeable: one trace, weighted by their number.
    births = storing_trials(stimulus, taught, every and conventions.forgets)
    births = births[np.argsort(taught[births], kind="stable")]
    first_trace = np.searchsorted(taught[births], np.arange(n_categories))
    n_traces = np.column_stack([in_memory(own, n_trials, conventions) for own in np.split(births, first_trace[1:])])

    stamps = (clock[births] if conventions.forgets else count[births] if every else np.ones(len(births)))[None]
    if len(births) < len(lessons) and (conventions.forgets or every):
        pair = stimulus * n_categories + taught
        trace = pd.Index(pair[births]).get_indexer(pair[lessons])
        if conventions.memory == "all":
            stamps = np.bincount(trace, count[lessons])[None]
        else:
            if n_trials * len(births) > MAX_SNAPSHOT:
                raise InputError(
                    f"A run has {n_trials:,} trials and {len(births):,} distinct items; "
                    f"their product may not exceed {MAX_SNAPSHOT:,}. "
                    "If the table holds several people or runs, name those columns."
                )
            events = np.zeros((n_trials + 1, len(births)), np.int32)
            events[lessons + 1, trace] = clock[lessons] if conventions.forgets else count[lessons]
            stamps = (np.maximum if conventions.forgets else np.add).accumulate(events[:-1], dtype=np.int32)

    longest_lag = np.zeros(n_trials, int)
    if conventions.forgets and len(births):
        stored = births < np.arange(n_trials)[:, None] if len(stamps) > 1 else True
        oldest = np.min(stamps, axis=1, where=stored, initial=clock[-1])
        longest_lag = np.maximum(clock - oldest, 0)
    state = (
        np.arange(n_trials)
        if conventions.forgets
        else in_memory(lessons if every else np.sort(births), n_trials, conventions)
    )
    return Store(
        items=items,
        n_items=in_memory(lessons[_first_of_each(item)], n_trials, conventions),
        trace_item=item[np.searchsorted(lessons, births)],
        first_trace=first_trace,
        n_traces=n_traces,
        stamps=stamps.astype(np.int32),
        state=state,
        longest_lag=longest_lag,
    )


def _too_many_comparisons(trials: pd.DataFrame, conventions: Conventions) -> bool:
    """Counted before any memory is built, since building it is what the limit guards against."""
    run = codes(trials, ["participant", "run"])
    lengths = np.bincount(run)
    if not conventions.has_exemplars or lengths @ lengths <= MAX_COMPARISONS:
        return False
    order = np.lexsort((trials["trial"], run))
    run, taught = run[order], label_codes(trials, "feedback")[order]
    stores = taught >= 0
    if not (conventions.traces == "every" and conventions.forgets):
        stores &= ~trials[features(trials)].iloc[order].assign(_run=run, _taught=taught).duplicated().to_numpy()
    seen_by = lengths[run] if conventions.memory == "all" else lengths.cumsum()[run] - 1 - np.arange(len(run))
    return bool(seen_by[stores].sum() > MAX_COMPARISONS)


def check_memory(trials: pd.DataFrame, conventions: Conventions) -> None:
    """Refuse tables whose memory is undefined, ambiguous or too large under these conventions."""
    if conventions.memory != "all" and (counts(trials) != 1).any():
        raise InputError(
            "Column 'count' pools responses, so their order is unknown. Use memory=\"all\" (--memory all) "
            "or, if it counts something else, --ignore count."
        )
    if _too_many_comparisons(trials, conventions):
        raise InputError(
            f"One pass over these data needs more than {MAX_COMPARISONS:,} comparisons of a stimulus with a trace, "
            "which is the limit. If the table holds several people or runs, name those columns."
        )
    if conventions.traces is None:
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


def teaches_again(trials: pd.DataFrame) -> bool:
    """Whether any run teaches an item more than once."""
    taught = trials[trials["feedback"].notna()]
    lessons = pd.Series(counts(taught)).groupby(codes(taught, ["participant", "run", *features(trials)])).sum()
    return bool(lessons.max() > 1)
