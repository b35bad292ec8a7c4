"""What every part shares: the run's options, the data, and the point fits made so far."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from catbayes import Running
from catbayes.claims import Claim
from catbayes.datasets import devraj2024
from catbayes.plots import Curves, curve_panels
from catbayes.reporting.page import Page
from recency_study.segment_fits import Fit, Fitted, fit_many

SCHEDULES = {"control": "Control", "power_law": "Power law"}


@dataclass
class Study:
    fits: Path
    source: Path | None = None
    seed: int = 1
    people: int | None = None
    draws: int | None = None
    max_iterations: int | None = None
    cores: int | None = None
    _experiments: dict[int, pd.DataFrame] = field(default_factory=dict, repr=False)
    _fitted: Fitted = field(default_factory=dict, repr=False)

    def experiment(self, number: int) -> pd.DataFrame:
        if number not in self._experiments:
            trials = devraj2024(number, self.source)
            if self.people:
                kept = trials.drop_duplicates("participant").groupby("condition").head(self.people)
                trials = trials[trials["participant"].isin(kept["participant"])].reset_index(drop=True)
            self._experiments[number] = trials
        return self._experiments[number]

    def given(self, *names: str) -> dict[str, Any]:
        """Those of the named options that have a value."""
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def running(self) -> Running:
        return Running(**self.given("seed", "draws", "max_iterations", "cores"))

    def fit(self, trials: pd.DataFrame, wanted: Sequence[Fit]) -> Fitted:
        return fit_many(trials, wanted, self.seed, self.cores)

    def observed(self, wanted: Sequence[Fit]) -> Fitted:
        """Fits to Experiment 1, each made once however many figures show it."""
        self._fitted |= self.fit(self.experiment(1), [fit for fit in wanted if fit not in self._fitted])
        return {fit: self._fitted[fit] for fit in wanted}


type Part = Callable[[Study, Page], list[Claim]]


def show(
    page: Page, name: str, curves: Sequence[Curves], caption: str, simulated: bool = False, columns: int = 2
) -> None:
    """A figure of group means, with its numbers as CSV."""
    figure, numbers = curve_panels(curves, columns)
    page.figure(name, figure, f"{caption} Error bars are ±1 standard error over people.", simulated)
    page.table(name, numbers.assign(simulated=simulated), caption, show=False)
