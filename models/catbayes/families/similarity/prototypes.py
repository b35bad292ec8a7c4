"""Each category's prototype: learned from its items, or given by the user."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.families.design import Design
from catbayes.families.similarity.conventions import Conventions
from catbayes.families.similarity.memory import in_memory, storing_trials
from catbayes.support.wording import listed
from catbayes.trials import cells
from catbayes.trials.cells import keys
from catbayes.trials.columns import find
from catbayes.trials.feature_space import Stimuli
from catbayes.trials.side_tables import read_small_table
from catbayes.trials.table import codes, counts, label_codes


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
    conventions: Conventions,
) -> tuple[np.ndarray, np.ndarray]:
    """All the prototypes that a run passes through, and which is current (trials, categories), or -1."""
    every = conventions.traces == "every" and conventions.prototypes == "mean"
    events = storing_trials(stimulus, taught, every)
    events = events[count[events] > 0] if every else events
    found = [points[:0]]
    current = np.full((len(stimulus), n_categories), -1)
    for category in np.unique(taught[events]):
        own = events[taught[events] == category]
        start = sum(map(len, found))
        if conventions.prototypes == "modal":
            found.append(_mode(points[stimulus[own]], columns)[None])
            current[:, category] = start
        else:
            weights = (count[own] if every else np.ones(len(own)))[:, None]
            found.append(np.cumsum(points[stimulus[own]] * weights, axis=0) / np.cumsum(weights, axis=0))
            seen = in_memory(own, len(stimulus), conventions)
            current[:, category] = np.where(seen > 0, start + seen - 1, -1)
    return np.concatenate(found), current


def given_prototypes(table: dict[str, dict], labels: list[str], stimuli: Stimuli) -> np.ndarray:
    described = {str(label).lower(): values for label, values in table.items()}
    if set(described) != {label.lower() for label in labels}:
        raise InputError(f"The prototypes are for the categories {sorted(table)}, but the trials have {labels}.")
    return np.array([_point(stimuli, label, described[label.lower()]) for label in labels])


def _point(stimuli: Stimuli, label: str, described: dict[str, Any]) -> np.ndarray:
    point = np.zeros(stimuli.points.shape[1])
    for name, (own, text) in zip(stimuli.values, stimuli.by_feature(), strict=True):
        if not (column := find(described, name)):
            raise InputError(f"The prototype of {label!r} has no value for the feature {name!r}.")
        value, (mean, sd) = described[column], stimuli.standardised.get(name, (0, 1))
        try:
            point[own] = keys(text).eq(keys([value])[0]) if text else (float(value) - mean) / sd
            if not np.isfinite(point[own]).all():
                raise ValueError
        except ValueError:
            raise InputError(f"The prototype of {label!r} needs a number for {name!r}, not {value!r}.") from None
    return point


def read_prototypes(source: Any) -> dict[str, dict[str, Any]]:
    """A `category` column, and a column per feature."""
    table = read_small_table(source, 'prototypes (the other choices are "mean" and "modal")', {"category"})
    if not (column := find(table.columns, "category")):
        raise InputError("The table of prototypes needs a 'category' column, and a column per feature.")
    labels = cells.filled(cells.text(table.pop(column)), "Fill it in.")
    if cells.keys(labels).duplicated().any():
        raise InputError(f"The table of prototypes lists a category twice: {', '.join(labels)}. Keep one row each.")
    values = {name: cells.covariate(table[name], []).tolist() for name in table}
    return {
        label: {name: own[row] for name, own in values.items() if pd.notna(own[row])}
        for row, label in enumerate(labels)
    }


def coinciding_note(design: Design, conventions: Conventions) -> list[str]:
    """On conditions in which, for most people, two categories end up with the same prototype."""
    if not isinstance(conventions.prototypes, str):
        return []
    trials, stimuli, same = design.trials, design.stimuli, []
    taught, count, final = label_codes(trials, "feedback"), counts(trials), conventions._replace(memory="all")
    for own in trials.groupby(codes(trials, ["participant", "run"])).indices.values():
        arguments = (stimuli.of_trial[own], taught[own], count[own], design.n_categories, final)
        points, current = build_prototypes(stimuli.points, stimuli.columns, *arguments)
        pairs = combinations(points[current[0][current[0] >= 0]], 2)
        condition = trials["condition"].iloc[own[0]] if "condition" in trials else "all"
        same.append((condition, any(np.abs(a - b).max() < 0.05 * stimuli.scale for a, b in pairs)))
    share = pd.DataFrame(same).groupby(0)[1].mean()
    if not (conditions := list(share.index[share > 0.5])):
        return []
    where = "" if conditions == ["all"] else f" in condition{'s' * (len(conditions) > 1)} {listed(conditions)}"
    return [f"Two categories' prototypes coincide{where}, so prototypes can only guess between them there."]
