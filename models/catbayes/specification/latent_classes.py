"""The structure of a latent mixture of models, in which each person follows one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.specification.building import build_hierarchy
from catbayes.specification.hierarchy import Hierarchy
from catbayes.specification.settings import Settings


@dataclass(frozen=True)
class LatentClasses:
    """Every model has its own hierarchy over everybody. Only those who follow it inform its population."""

    hierarchies: dict[str, Hierarchy]

    @classmethod
    def of(cls, trials: pd.DataFrame, models: Sequence[Settings]) -> Self:
        if len(models) < 2:
            raise InputError("A mixture of strategies needs at least two models.")
        hierarchies = {own.name: build_hierarchy(trials, own) for own in models}
        for own in hierarchies.values():
            own.check()
        return cls(hierarchies)

    @property
    def trials(self) -> pd.DataFrame:
        return next(iter(self.hierarchies.values())).trials

    @cached_property
    def person_of_trial(self) -> np.ndarray:
        return pd.factorize(self.trials["participant"])[0]

    @cached_property
    def conditions(self) -> pd.Series:
        """Each person's. Somebody who was in several has one strategy for all, so their combination stands for them."""
        pairs = self.trials.assign(condition=self.trials.get("condition", "all"))[["participant", "condition"]]
        return (
            pairs.drop_duplicates()
            .groupby("participant", sort=False)["condition"]
            .agg(lambda own: " + ".join(sorted(own)))
        )

    @cached_property
    def group(self) -> np.ndarray:
        """Of each person. Each group has its own frequencies."""
        return pd.factorize(self.conditions, sort=True)[0]

    def unit_dimension(self, name: str) -> str:
        return "participant" if len(self.hierarchies[name].units) > len(self.conditions) else "person"

    @cached_property
    def coords(self) -> dict[str, list[str]]:
        fullest = max(self.hierarchies.values(), key=lambda own: (len(own.units), len(own.coords["condition"])))
        own = {"person": list(self.conditions.index), "group": sorted(set(self.conditions))}
        return fullest.coords | own | {"model": list(self.hierarchies)}
