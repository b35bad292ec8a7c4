"""What every part shares: where the data and the fits are, and how a comparison is shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

import catbayes as cb
from catbayes.reporting.page import Page
from catbayes.verdict import clearly_worse, listed, ranking, unconverged

_STUDY_FILES = Path(__file__).parents[1] / "studies"
SHOWN = ["model", "elpd_loo", "elpd_diff", "dse", "diff_low", "diff_high", "p_loo", "high_pareto_k"]


@dataclass
class Study:
    data: Path
    fits: Path
    running: cb.Running

    def trials(self, name: str) -> pd.DataFrame:
        return cb.read_trials(_STUDY_FILES / f"{name}.toml", folder=self.data / name)

    def fit(self, name: str, trials: pd.DataFrame, models: list[Any]) -> dict[str, xr.DataTree]:
        return cb.fit_all(trials, self.fits / name, models, running=self.running)


def verdict_on(table: pd.DataFrame, people: int) -> str:
    """Without naming anybody who carries a lead."""
    return unconverged(table) or ranking(table.drop(columns="carried_by"), people)


def in_brief(table: pd.DataFrame, people: int) -> str:
    """The verdict as part of a sentence."""
    if unconverged(table):
        return "there is no verdict, as a fit did not converge"
    level = list(table["model"][~clearly_worse(table, people)])
    return (
        f"{level[0]} predicts people's trials best" if len(level) == 1 else f"the data do not separate {listed(level)}"
    )


def add_convergence(page: Page, name: str, about: str, fits: Mapping[str, xr.DataTree]) -> bool:
    table = cb.convergence_table(fits).drop(columns=["most_participants_rhat", "warm_up_iterations"])
    page.table(f"{name}_convergence", table, f"How each fit to {about} converged.")
    return bool(table["converged"].all())
