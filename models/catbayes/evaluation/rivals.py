"""The entries of a fair contest: the fits that were sampled, and quick fits of every other variant on offer."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.evaluation.contest import Contest, Entry
from catbayes.evaluation.quick_fits import screen
from catbayes.parallel import run_resumably
from catbayes.saving.fit_file import digest, fit_key, settings_of
from catbayes.specification.lending import Loan, borrower, loan_of, offered
from catbayes.specification.settings import Settings
from catbayes.trials.table import observed_trials


@dataclass
class Rivals:
    fits: Mapping[str, xr.DataTree]
    trials: pd.DataFrame
    saved: Path | None  # where quick fits are kept between runs
    screens: bool = True  # or else only the sampled fits take part

    @cached_property
    def loans(self) -> dict[str, Loan]:
        """Each fit's account and lent options. A fit that has none is an account, under the name it was given."""
        found = {name: loan_of(settings_of(fit)) for name, fit in self.fits.items()}
        given = {self.fits[name].attrs["name"]: name for name, loan in found.items() if not loan.options}
        return {
            name: Loan(given.get(account, account) if options else name, options)
            for name, (account, options) in found.items()
        }

    @cached_property
    def _plainest(self) -> dict[str, xr.DataTree]:
        found: dict[str, xr.DataTree] = {}
        for name, loan in sorted(self.loans.items(), key=lambda item: len(item[1].options)):
            found.setdefault(loan.account, self.fits[name])
        return found

    @cached_property
    def accounts(self) -> dict[str, Settings]:
        return {account: borrower(settings_of(fit)) for account, fit in self._plainest.items()}

    @cached_property
    def offers(self) -> dict[str, list[str]]:
        contenders = list(self.accounts.values())
        contested = len(contenders) > 1
        return {name: offered(own, contenders, self.trials) if contested else [] for name, own in self.accounts.items()}

    @cached_property
    def screened(self) -> dict[str, pd.DataFrame]:
        """`screen`'s table for each account with options on offer. Without convergence there is no answer to test."""
        if not self.screens or not all(fit.attrs["converged"] for fit in self.fits.values()):
            return {}
        jobs, keys = {}, {}
        for account, fit in self._plainest.items():
            if options := self.offers[account]:
                keys[account] = digest("quick fits", fit_key(fit), options)
                jobs[keys[account]] = partial(screen, fit, options)
        # They take less time than it would to send a fit to a worker.
        tables = run_resumably(jobs, self.saved, cores=1, label="quick fits")
        return {account: tables[key] for account, key in keys.items()}

    @cached_property
    def contest(self) -> Contest:
        """A quick fit gives only a variant's gain over the most similar sampled one, so most of its error cancels."""
        responses = observed_trials(self.trials)
        exact = np.zeros(len(responses))
        sampled = {
            loan: Entry(loan, name, self.fits[name]["scores"].dataset["elpd_loo"].values[responses], True, exact)
            for name, loan in self.loans.items()
            # Format 1 could lend what the user had ruled out, and what nobody else may then have.
            if self.fits[name] is self._plainest[loan.account] or set(loan.options) <= set(self.offers[loan.account])
        }
        estimated = []
        for account, table in self.screened.items():
            quick = {Loan(account, tuple(str(key).split()[1:])): own.to_numpy() for key, own in table.items()}
            anchors = [loan for loan in quick if loan in sampled]
            for loan in [loan for loan in quick if anchors and loan not in sampled]:
                anchor = anchors[int(np.argmin([len(set(own.options) ^ set(loan.options)) for own in anchors]))]
                overshoot, name = quick[anchor] - sampled[anchor].elpd, "_".join([account, *loan.options])
                estimated.append(Entry(loan, name, quick[loan] - overshoot, False, overshoot))
        return Contest([*sampled.values(), *estimated], self.trials["participant"].to_numpy()[responses])

    @cached_property
    def by_condition(self) -> dict[str, Contest]:
        if "condition" not in self.trials or self.trials["condition"].nunique() < 2:
            return {}
        groups = self.trials.iloc[observed_trials(self.trials)].groupby("condition").indices
        return {str(condition): self.contest.within(own) for condition, own in groups.items()}

    @cached_property
    def needed(self) -> list[Loan]:
        """The variants that could change the answer, over everybody or in a condition."""
        found: list[Loan] = []
        for contest in (self.contest, *self.by_condition.values()):
            found += contest.supposing(found).needed
        return found
