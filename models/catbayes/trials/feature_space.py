"""A table's distinct stimuli as points, and the scale of the space that they span."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from catbayes.trials import features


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
        ranges = [1.0 if text else np.ptp(self.points[:, own]) for own, text in self.by_feature()]
        return float(np.mean([r for r in ranges if r > 0] or [1.0]))

    def by_feature(self) -> Any:
        """Its columns, and its values if it is text."""
        return zip(self.columns, self.values.values(), strict=True)


def find_stimuli(trials: pd.DataFrame) -> Stimuli:
    names = features(trials)
    of_trial = trials.groupby(names, sort=True).ngroup().to_numpy()
    distinct = trials[names].iloc[np.unique(of_trial, return_index=True)[1]]
    blocks, own, columns, values = [], [], [], {}
    width = 0
    for name in names:
        text = not pd.api.types.is_numeric_dtype(distinct[name])
        numbers, levels = pd.factorize(distinct[name], sort=True)
        blocks.append(
            (numbers[:, None] == np.arange(len(levels))).astype(float) if text else distinct[[name]].to_numpy(float)
        )
        own.append(width + numbers * text)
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


def evenly_scaled(points: np.ndarray) -> np.ndarray:
    """So that what counts as near does not depend on the features' units."""
    span = np.ptp(points, axis=0)
    return points / np.where(span > 0, span, 1)
