"""Everything that a report says about some fits, computed once and only when asked for."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from catbayes import verdict
from catbayes.comparison import compare
from catbayes.design import observed_trials
from catbayes.misfit import predictive_checks
from catbayes.parallel import run_resumably
from catbayes.point_fits import point_fit
from catbayes.prior_checks import prior_sensitivity
from catbayes.rivals import REASONS, challenge, head_start, likelihood_fits, rivals_of
from catbayes.settings import Settings
from catbayes.storage import digest, settings_of, trials_of

CRITERIA = ("sse", "mse")


def screen_rivals(
    trials: pd.DataFrame, leader: Settings, seed: int, saved: Path | None, condition: str | None = None, **where: Any
) -> pd.DataFrame:
    """`challenge`'s table for the rivals that apply, over everybody or in one condition."""
    rivals, data = rivals_of(leader, trials), digest(trials)
    jobs = {
        digest("likelihood fits", data, settings.as_dict(), seed): partial(likelihood_fits, trials, settings, seed)
        for settings in ([leader, *rivals] if rivals else [])
    }
    tables = list(run_resumably(jobs, saved, label="stronger rivals", **where).values()) or [pd.DataFrame()]
    tables = [own[own["condition"] == condition] if condition and rivals else own for own in tables]
    table = challenge(tables[0], {rival.name: own for rival, own in zip(rivals, tables[1:], strict=True)})
    return table.astype({"could_overturn": bool})


@dataclass
class Findings:
    fits: dict[str, xr.DataTree]
    saved: Path  # where quick fits are kept between runs
    where: dict[str, Any]  # the scheduler and cores for those that are not there yet

    @cached_property
    def trials(self) -> pd.DataFrame:
        return trials_of(self.fits[self.leader])

    @cached_property
    def settings(self) -> dict[str, Settings]:
        return {name: settings_of(fit) for name, fit in self.fits.items()}

    @cached_property
    def people(self) -> int:
        return self.trials["participant"][self.trials["response"].notna()].nunique()

    @cached_property
    def n_responses(self) -> int:
        return len(observed_trials(self.trials))

    @cached_property
    def comparison(self) -> pd.DataFrame:
        return compare(self.fits)

    @property
    def leader(self) -> str:
        return self.comparison["model"].iloc[0]

    @property
    def seed(self) -> int:
        return int(self.fits[self.leader].attrs["seed"])

    @cached_property
    def by_condition(self) -> pd.DataFrame | None:
        return (
            compare(self.fits, "condition")
            if "condition" in self.trials and self.trials["condition"].nunique() > 1
            else None
        )

    @cached_property
    def point_fits(self) -> pd.DataFrame:
        data, jobs, keys = digest(self.trials), {}, {}
        for (name, settings), loss in product(self.settings.items(), CRITERIA):
            # Variants that differ only in their hierarchy have the same point fits.
            plain = replace(settings, name=settings.model, formulas=(), priors={})
            key = keys[name, loss] = digest("point fit", data, plain.as_dict(), loss, self.seed)
            jobs[key] = partial(point_fit, self.trials, plain, loss=loss, seed=self.seed)
        tables = run_resumably(jobs, self.saved, label="point fits", **self.where)
        table = pd.concat({label: tables[key] for label, key in keys.items()}, names=["model", "criterion"])
        return table.reset_index(["model", "criterion"]).reset_index(drop=True)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The comparison, beside the means of the participants' point fits."""
        means = self.point_fits.pivot_table("loss", "model", "criterion")[list(CRITERIA)]
        columns = self.comparison.loc[:, :"converged"]
        return columns.join(means, on="model")

    @cached_property
    def challenged(self) -> str:
        """The best model that is not an exemplar model, if it leads or the rivals have joined because of it."""
        others = [name for name in self.comparison["model"] if self.settings[name].model != "exemplar"]
        return others[0] if others and self.leader in (others[0], *REASONS) else self.leader

    @cached_property
    def challenges(self) -> pd.DataFrame:
        leader = self.settings[self.challenged]
        if len(self.fits) == 1 or not self.comparison["converged"].all():
            leader = Settings("exemplar", "no verdict to test")
        return screen_rivals(self.trials, leader, self.seed, self.saved, **self.where)

    @cached_property
    def headline(self) -> tuple[str, str | None]:
        text, winner = verdict.headline(self.comparison, self.people, self.challenges)
        # A rival is strengthened to test another model, so its win is no verdict against that kind of memory.
        other = self.challenged
        if winner and (option := head_start(self.settings[winner], self.settings[other])):
            text += (
                f" This does not show that exemplars alone are the better account: {winner} has an option that {other} "
                f"lacks. To compare like with like, add a variant of {other} with {option}."
            )
        return text, winner

    @cached_property
    def condition_answers(self) -> dict[str, str]:
        """Each condition's ranking. A winner there must survive the rivals there."""
        people = self.trials[self.trials["response"].notna()].groupby("condition")["participant"].nunique()
        answers = {}
        for name, own in [] if self.by_condition is None else self.by_condition.groupby("condition"):
            condition, best = str(name), own["model"].iloc[0]
            answers[condition] = verdict.ranking(own, people[condition])
            if verdict.clearly_worse(own.iloc[1:], people[condition]).all():
                found = screen_rivals(self.trials, self.settings[best], self.seed, self.saved, condition, **self.where)
                if doubt := verdict.untested_rivals(own, found):
                    answers[condition] = f"{doubt} Analyse this condition alone to have that rival fitted."
        return answers

    @cached_property
    def checks(self) -> dict[str, pd.DataFrame]:
        """Observed against predicted, for every model. Replications are large, so only their summaries are kept."""
        return predictive_checks(self.fits)

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        tables = {name: prior_sensitivity(fit) for name, fit in self.fits.items()}
        return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)
