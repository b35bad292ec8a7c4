"""What a model may know about a study before it sees any response."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from catbayes.trials import categories, features
from catbayes.trials.feature_space import Stimuli, find_stimuli


class Design:
    """What a model's `check`, and any prior, bounds or choices that are functions, are given.

    Arrays have an entry per feature. A text feature's values are numbered from 0, in sorted order.
    """

    def __init__(self, trials: pd.DataFrame, options: Mapping[str, Any]) -> None:
        self.trials, self.options = trials, SimpleNamespace(**options)
        self.features, self.categories = features(trials), categories(trials)
        self.n_features, self.n_categories = len(self.features), len(self.categories)
        self._fitted = slice(trials.attrs.get("fitted_rows"))  # trials added for prediction keep the fit's coding

    def labels(self, dimension: str | None) -> list[str]:
        """Of a parameter's elements; none for a single number."""
        return self.features if dimension == "feature" else self.categories if dimension else []

    def as_numbers(self, names: Sequence[str]) -> np.ndarray:
        """These columns, as (trials, columns)."""
        found = np.empty((len(self.trials), len(names)))
        for index, column in enumerate(self.trials[name] for name in names):
            if not pd.api.types.is_numeric_dtype(column):
                column = column.astype(str)
                levels = pd.Index(sorted(column.iloc[self._fitted].unique())).union(column.unique(), sort=False)
                column = levels.get_indexer(pd.Index(column))
            found[:, index] = column
        return found

    @cached_property
    def stimuli(self) -> Stimuli:
        return find_stimuli(self.trials)

    @cached_property
    def x(self) -> np.ndarray:
        """(trials, features)"""
        return self.as_numbers(self.features)

    @cached_property
    def is_text(self) -> np.ndarray:
        return np.array([not pd.api.types.is_numeric_dtype(self.trials[name]) for name in self.features])

    @cached_property
    def low(self) -> np.ndarray:
        return self.x[self._fitted].min(axis=0)

    @cached_property
    def high(self) -> np.ndarray:
        return self.x[self._fitted].max(axis=0)

    @cached_property
    def n_values(self) -> np.ndarray:
        """How many values a text feature has, 2 for a binary one and 0 for a continuous one."""
        n = np.array([len(np.unique(column)) for column in self.x[self._fitted].T])
        return np.where(self.is_text, n, 2 * (n <= 2))

    @property
    def scale(self) -> float:
        """The features' mean range: 1 for 0/1 and text features."""
        return self.stimuli.scale
