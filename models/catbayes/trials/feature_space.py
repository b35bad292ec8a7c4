"""A table's distinct stimuli as points, and the scale of the space that they span."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import features
from catbayes.trials.cells import keys
from catbayes.trials.columns import find


@dataclass(frozen=True)
class Stimuli:
    """A text feature becomes one column per value, so that a mean of stimuli holds each value's share."""

    of_trial: np.ndarray
    points: np.ndarray  # (stimuli, columns)
    own_column: np.ndarray  # (stimuli, features): the column on which each is compared
    columns: list[slice]  # per feature
    values: dict[str, list[str] | None]  # per feature: the text values, if it is text
    standardised: dict[str, list[float]]  # the mean and SD that the reader took out of a feature

    @property
    def scale(self) -> float:
        """The features' mean range: 1 for binary and text features."""
        ranges = [1.0 if text else np.ptp(self.points[:, own]) for own, text in self._features()]
        return float(np.mean([r for r in ranges if r > 0] or [1.0]))

    def _features(self) -> Any:
        return zip(self.columns, self.values.values(), strict=True)

    def encode(self, label: str, described: dict[str, Any]) -> np.ndarray:
        """The point for a prototype that a user describes."""
        point = np.zeros(self.points.shape[1])
        for name, (own, text) in zip(self.values, self._features(), strict=True):
            if not (column := find(described, name)):
                raise InputError(f"The prototype of {label!r} has no value for the feature {name!r}.")
            value, (mean, sd) = described[column], self.standardised.get(name, (0, 1))
            try:
                point[own] = keys(text).eq(keys([value])[0]) if text else (float(value) - mean) / sd
                if not np.isfinite(point[own]).all():
                    raise ValueError
            except ValueError:
                raise InputError(f"The prototype of {label!r} needs a number for {name!r}, not {value!r}.") from None
        return point


def find_stimuli(trials: pd.DataFrame) -> Stimuli:
    names = features(trials)
    of_trial = trials.groupby(names, sort=True).ngroup().to_numpy()
    distinct = trials[names].iloc[np.unique(of_trial, return_index=True)[1]]
    blocks, own, columns, values = [], [], [], {}
    width = 0
    for name in names:
        text = not pd.api.types.is_numeric_dtype(distinct[name])
        codes, levels = pd.factorize(distinct[name], sort=True)
        blocks.append(
            (codes[:, None] == np.arange(len(levels))).astype(float) if text else distinct[[name]].to_numpy(float)
        )
        own.append(width + codes * text)
        columns.append(slice(width, width := width + blocks[-1].shape[1]))
        values[name] = list(levels) if text else None
    return Stimuli(
        of_trial,
        np.hstack(blocks),
        np.column_stack(own),
        columns,
        values,
        trials.attrs.get("standardised", {}),
    )
