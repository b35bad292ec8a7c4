"""How well some fits predict each person: the rankings, the figure and the claims that follow."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd
import xarray as xr

import catbayes as cb
from catbayes import plots
from catbayes.claims import Claim, mean_of
from catbayes.reporting.page import Page
from catbayes.verdict import listed, ranking
from recency_study.study import SCHEDULES

_COLUMNS = ["condition", "model", "elpd_loo", "elpd_diff", "dse", "p_loo", "high_pareto_k"]


def lead(first: str, second: str) -> str:
    """The name of a claim's statistic."""
    return f"elpd per person, {first} minus {second}"


def people_of(trials: pd.DataFrame) -> pd.DataFrame:
    """Each one's condition, and its label."""
    people = trials.groupby("participant")[["condition", "schedule", "exceptions"]].first()
    people["label"] = people["schedule"].map(SCHEDULES)
    if people["exceptions"].nunique() > 1:
        people["label"] += ", " + people["exceptions"].astype("str") + " exceptions"
    return people


def doubt_about(convergence: pd.DataFrame, *models: str) -> str:
    """Why nothing can be concluded from these models; empty if they all converged."""
    converged = convergence.set_index("model")["converged"]
    failed = [model for model in models if not converged[model]]
    return f"{listed(failed)} did not converge" if failed else ""


@dataclass(frozen=True)
class Scores:
    source: str
    people: pd.DataFrame  # `people_of`, with each model's elpd
    by_condition: pd.DataFrame
    convergence: pd.DataFrame

    @classmethod
    def of(cls, source: str, fits: Mapping[str, xr.DataTree]) -> "Scores":
        elpd = cb.compare(fits, "participant").pivot(index="participant", columns="model", values="elpd_loo")
        people = people_of(cb.trials_of(next(iter(fits.values())))).join(elpd)
        return cls(source, people, cb.compare(fits, "condition"), cb.convergence_table(fits))

    def doubt(self, *models: str) -> str:
        return doubt_about(self.convergence, *models)

    def leads(self, first: str, second: str, statement: str) -> list[Claim]:
        """That the first predicts better, in each condition."""
        statistic, doubt = lead(first, second), self.doubt(first, second)
        return [
            Claim(
                self.source, statement, str(label), statistic, mean_of(own[first] - own[second]), "positive", 0, doubt
            )
            for label, own in self.people.groupby("label")
        ]

    def add(self, page: Page, name: str, simulated: bool = False) -> None:
        models, groups = list(self.convergence["model"]), dict(iter(self.people.groupby("label")))
        if doubt := self.doubt(*models):
            page.text(f"No ranking: {doubt}. Claims that rest on such a fit get no verdict.", "warning")
        else:
            tables = self.by_condition.drop(columns="carried_by").groupby("condition")
            page.points(
                f"{label}. {ranking(tables.get_group(own['condition'].iloc[0]), len(own))}"
                for label, own in groups.items()
            )
        numbers = pd.DataFrame(
            {"model": model, "label": label, **mean_of(own[model] - own["forgetting"])._asdict()}
            for model in models
            for label, own in groups.items()
        )
        figure, (ax,) = plots.panels(1, height=1.2 + 0.16 * len(numbers))
        plots.intervals(ax, list(groups), numbers, models)
        ax.axvline(0, color="#BBBBBB", linewidth=0.8, zorder=0)
        ax.set_xlabel("elpd per person, minus forgetting's")
        plots.legend(figure)
        caption = (
            f"{self.source}. How much better than forgetting each model predicts left-out trials, with 95% bootstrap-t "
            "intervals over people." + f" Not to be trusted: {doubt}." * bool(doubt)
        )
        page.figure(name, figure, caption, simulated)
        page.table(name, numbers.assign(simulated=simulated), "", show=False)
        page.table(f"{name}_comparison", self.by_condition[_COLUMNS], f"{self.source}. PSIS-LOO by condition.")
        page.table(f"{name}_convergence", self.convergence, f"{self.source}. How each fit converged.")
