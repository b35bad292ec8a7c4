"""What one run's memory holds on each trial. Pure functions on arrays, in the order of the trials."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.specification.settings import Settings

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


def _seen(positions: np.ndarray, n_trials: int, settings: Settings) -> np.ndarray:
    """For each trial, how many of the events at these sorted positions are in its memory."""
    if settings.memory == "all":
        return np.full(n_trials, len(positions))
    return np.searchsorted(positions, np.arange(n_trials))


def _first_of_each(values: np.ndarray) -> np.ndarray:
    return np.sort(np.unique(values, return_index=True)[1])


def _storing_trials(stimulus: np.ndarray, taught: np.ndarray, every: bool) -> np.ndarray:
    """The trials that add a trace."""
    lessons = np.flatnonzero(taught >= 0)
    return lessons if every else lessons[_first_of_each(stimulus[lessons] * (taught.max() + 1) + taught[lessons])]


def build_store(
    stimulus: np.ndarray,
    taught: np.ndarray,
    clock: np.ndarray,
    count: np.ndarray,
    n_categories: int,
    settings: Settings,
) -> Store:
    """`taught` is the category given as feedback, or -1."""
    n_trials, every = len(stimulus), settings.traces == "every"
    lessons = np.flatnonzero(taught >= 0)
    item, items = pd.factorize(stimulus[lessons])
    # Without forgetting, an item's presentations are interchangeable: one trace, weighted by their number.
    births = _storing_trials(stimulus, taught, every and settings.forgets)
    births = births[np.argsort(taught[births], kind="stable")]
    first_trace = np.searchsorted(taught[births], np.arange(n_categories))
    n_traces = np.column_stack([_seen(own, n_trials, settings) for own in np.split(births, first_trace[1:])])

    stamps = (clock[births] if settings.forgets else count[births] if every else np.ones(len(births)))[None]
    if len(births) < len(lessons) and (settings.forgets or every):
        pair = stimulus * n_categories + taught
        trace = pd.Index(pair[births]).get_indexer(pair[lessons])
        if settings.memory == "all":
            stamps = np.bincount(trace, count[lessons])[None]
        else:
            if n_trials * len(births) > MAX_SNAPSHOT:
                raise InputError(
                    f"A run has {n_trials:,} trials and {len(births):,} distinct items; "
                    f"their product may not exceed {MAX_SNAPSHOT:,}. "
                    "If the table holds several people or runs, name those columns."
                )
            events = np.zeros((n_trials + 1, len(births)), np.int32)
            events[lessons + 1, trace] = clock[lessons] if settings.forgets else count[lessons]
            stamps = (np.maximum if settings.forgets else np.add).accumulate(events[:-1], dtype=np.int32)

    longest_lag = np.zeros(n_trials, int)
    if settings.forgets and len(births):
        stored = births < np.arange(n_trials)[:, None] if len(stamps) > 1 else True
        oldest = np.min(stamps, axis=1, where=stored, initial=clock[-1])
        longest_lag = np.maximum(clock - oldest, 0)
    state = (
        np.arange(n_trials) if settings.forgets else _seen(lessons if every else np.sort(births), n_trials, settings)
    )
    return Store(
        items=items,
        n_items=_seen(lessons[_first_of_each(item)], n_trials, settings),
        trace_item=item[np.searchsorted(lessons, births)],
        first_trace=first_trace,
        n_traces=n_traces,
        stamps=stamps.astype(np.int32),
        state=state,
        longest_lag=longest_lag,
    )


def _mode(points: np.ndarray, columns: list[slice]) -> np.ndarray:
    """Each feature's most common value, or the mean of those that tie."""
    parts = []
    for feature in columns:
        values, counts = np.unique(points[:, feature], axis=0, return_counts=True)
        parts.append(values[counts == counts.max()].mean(axis=0))
    return np.concatenate(parts)


def build_prototypes(
    points: np.ndarray,
    columns: list[slice],
    stimulus: np.ndarray,
    taught: np.ndarray,
    count: np.ndarray,
    n_categories: int,
    settings: Settings,
) -> tuple[np.ndarray, np.ndarray]:
    """All the prototypes that a run passes through, and which is current (trials, categories), or -1."""
    every = settings.traces == "every" and settings.prototypes == "mean"
    events = _storing_trials(stimulus, taught, every)
    events = events[count[events] > 0] if every else events
    found = [points[:0]]
    current = np.full((len(stimulus), n_categories), -1)
    for category in np.unique(taught[events]):
        own = events[taught[events] == category]
        start = sum(map(len, found))
        if settings.prototypes == "modal":
            found.append(_mode(points[stimulus[own]], columns)[None])
            current[:, category] = start
        else:
            weights = (count[own] if every else np.ones(len(own)))[:, None]
            found.append(np.cumsum(points[stimulus[own]] * weights, axis=0) / np.cumsum(weights, axis=0))
            seen = _seen(own, len(stimulus), settings)
            current[:, category] = np.where(seen > 0, start + seen - 1, -1)
    return np.concatenate(found), current
