"""Everything that a report says about some fits, computed once and only when asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, product
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from catbayes import verdict
from catbayes.evaluation.comparison import compare
from catbayes.evaluation.contest import Contest
from catbayes.evaluation.misfit import misfits, predictive_checks
from catbayes.evaluation.people import clear_groups, each_person
from catbayes.evaluation.prior_sensitivity import prior_sensitivity
from catbayes.evaluation.rivals import Rivals
from catbayes.inference import estimates
from catbayes.inference.point_fits import point_fit
from catbayes.inference.states import states
from catbayes.parallel import run_resumably
from catbayes.reporting import fairness
from catbayes.reporting.people import notices
from catbayes.running.revisions import SAMPLER_REVISION
from catbayes.saving.fit_file import digest, hierarchy_of, settings_of, trials_of
from catbayes.specification.leaks import leak_cautions
from catbayes.specification.settings import Settings
from catbayes.specification.variants import other_suited_models
from catbayes.support.wording import listed
from catbayes.trials import summarise
from catbayes.trials.columns import HELD_OUT
from catbayes.trials.table import observed_trials

CRITERIA = ("sse", "mse")
_CLASH = {"criterion": "criterion_value"}  # in point_fits.csv, that column names the loss


@dataclass
class Findings:
    fits: dict[str, xr.DataTree]
    saved: Path | None  # where quick fits are kept between runs. Without it, no variant is screened
    where: dict[str, Any]  # the scheduler and cores for those that are not there yet

    @cached_property
    def trials(self) -> pd.DataFrame:
        return trials_of(next(iter(self.fits.values())))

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

    @cached_property
    def rivals(self) -> Rivals:
        return Rivals(self.fits, self.trials, self.saved, self.saved is not None)

    @property
    def overall(self) -> Contest:
        return self.rivals.contest

    @property
    def leader(self) -> str:
        """The fit that stands for the leading account."""
        return self.overall.leader.name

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
    def by_participant(self) -> pd.DataFrame:
        return compare(self.fits, "participant")

    def each(self, table_of: Callable[[xr.DataTree], pd.DataFrame]) -> pd.DataFrame:
        """Every fit's table, the best first."""
        tables = {name: table_of(self.fits[name]) for name in self.comparison["model"]}
        return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)

    @cached_property
    def population(self) -> pd.DataFrame:
        return self.each(estimates.population_estimates)

    @cached_property
    def participants(self) -> pd.DataFrame:
        return self.each(estimates.participant_estimates)

    @cached_property
    def links(self) -> dict[str, str]:
        return {effect.name: effect.link for fit in self.fits.values() for effect in hierarchy_of(fit).effects}

    @cached_property
    def weighing(self) -> list[tuple[str, str]]:
        """Each account's best fit that has a kind of attention, and that parameter."""
        effects = ((name, own) for name, fit in self.best_fits.items() for own in hierarchy_of(fit).effects)
        return [(name, own.name) for name, own in effects if own.weighs_features]

    @cached_property
    def states(self) -> dict[tuple[str, str], pd.DataFrame]:
        """Those that the models say are worth showing."""
        return {
            (account, state): states(self.fits[entry.name], state, by=["condition", "trial"], draws=40)
            for account, entry in self.overall.best.items()
            for state in self.settings[entry.name].family.shown
        }

    @cached_property
    def point_fits(self) -> pd.DataFrame:
        data, jobs, keys = digest(self.trials), {}, {}
        for (name, settings), loss in product(self.settings.items(), CRITERIA):
            # Variants that differ only in their hierarchy have the same point fits.
            plain = replace(settings, name=settings.model, formulas=(), priors={}, lent=(), shared=(), correlated=())
            key = keys[name, loss] = digest("point fit", data, plain, loss, self.seed)
            jobs[key] = partial(point_fit, self.trials, plain, loss=loss, seed=self.seed)
        tables = run_resumably(jobs, self.saved, label="point fits", **self.where)
        table = pd.concat(
            {label: tables[key].rename(columns=_CLASH) for label, key in keys.items()}, names=["model", "criterion"]
        )
        return table.reset_index(["model", "criterion"]).reset_index(drop=True)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """The comparison, beside the means of the participants' point fits."""
        means = self.point_fits.pivot_table("loss", "model", "criterion")[list(CRITERIA)]
        columns = self.comparison.loc[:, :"converged"]
        return columns.join(means, on="model")

    @cached_property
    def _leaks(self) -> dict[str, list[str]]:
        """Only format 1 let a formula give away the response."""
        old = {name: own for name, own in self.settings.items() if own.format_version == 1}
        return {name: found for name, own in old.items() if (found := leak_cautions(name, own.formulas, self.trials))}

    @cached_property
    def _doubt(self) -> str | None:
        """Why the fits cannot be compared at all."""
        if self._leaks:
            return f"No verdict: a formula of {verdict.listed(self._leaks)} gives away the response."
        return verdict.unconverged(self.comparison)

    @cached_property
    def _headline(self) -> tuple[str, str | None]:
        return (self._doubt, None) if self._doubt else fairness.answer(self.overall, self.rivals.accounts)

    @property
    def best_fits(self) -> dict[str, xr.DataTree]:
        """The one that stands for each account, the leader's first."""
        return {entry.name: self.fits[entry.name] for entry in self.overall.best.values()}

    @cached_property
    def held_out(self) -> pd.DataFrame | None:
        """The accounts on the responses that were kept from them. Their variants were chosen without those."""
        if HELD_OUT not in self.trials:
            return None
        accounts = {account: self.fits[entry.name] for account, entry in self.overall.best.items()}
        return compare(accounts, held_out=True)

    @cached_property
    def held_out_answer(self) -> str:
        if self.held_out is None or self._doubt:
            return ""
        held = self.trials.assign(response=self.trials[HELD_OUT])
        held = held.iloc[observed_trials(held)]
        return (
            f"On the {len(held):,} held-out responses: {verdict.ranking(self.held_out, held['participant'].nunique())}"
        )

    @cached_property
    def each_person(self) -> pd.DataFrame:
        return each_person(self.best_fits)

    @cached_property
    def groups(self) -> pd.DataFrame:
        return clear_groups(self.fits[self.leader], list(self.each_person.query("guesser")["participant"]))

    @cached_property
    def answer(self) -> str:
        return f"{self._on_fitted_responses} {self.held_out_answer}".strip()

    @property
    def _on_fitted_responses(self) -> str:
        others = [] if self.withheld else other_suited_models(self.rivals.accounts.values(), self.trials)
        if not others:
            return self._headline[0]
        if len(self.overall.best) == 1:
            return f"{self._headline[0]} The models {listed(others, 20)} would also suit this design (--models all)."
        scope = "That is the best of those compared" if self.winner else "That holds among those compared"
        return f"{self._headline[0]} {scope}: {listed(others, 20)} would also suit this design (--models all)."

    @property
    def winner(self) -> str | None:
        """The winning account: a model's name, without the options that it was lent."""
        return self._headline[1]

    @property
    def withheld(self) -> bool:
        return bool(self._doubt or self.overall.needed)

    @cached_property
    def condition_answers(self) -> dict[str, str]:
        contests = {} if self._doubt else self.rivals.by_condition
        return {condition: fairness.answer(own, self.rivals.accounts)[0] for condition, own in contests.items()}

    @cached_property
    def cautions(self) -> list[str]:
        """What must be read together with the answer: first what could make it wrong, and then what it leaves out."""
        pareto, doubtful = verdict.pareto_note(self.comparison, self.n_responses)
        missed = chain(*self._leaks.values()) if self._doubt else misfits(self.leader, self.checks)
        unused = None if self.withheld else fairness.unused_gain(self.overall, self.trials, self.rivals.accounts)
        old = [name for name, fit in self.fits.items() if fit.attrs.get("sampler_revision", 1) < SAMPLER_REVISION]
        refit = (
            f"An earlier catbayes fitted {verdict.listed(old)}, and its sampler has been corrected since. "
            "Run `catbayes analyse` again to refit."
            if old
            else None
        )
        failures = [fit.attrs.get("failures") for fit in self.fits.values()]
        people = [] if self._doubt else notices(self.each_person, self.groups, self.leader, self.fits[self.leader])
        found = (*summarise(self.trials).warnings, *failures, refit, pareto * doubtful, *missed, unused, *people)
        return [text for text in found if text]

    @cached_property
    def checks(self) -> dict[str, pd.DataFrame]:
        """Observed against predicted, for every model. Replications are large, so only their summaries are kept."""
        return predictive_checks(self.fits)

    @cached_property
    def prior_influence(self) -> pd.DataFrame:
        return self.each(prior_sensitivity)
