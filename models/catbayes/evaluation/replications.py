"""Predictive checks: what people did, beside what a model's simulated people do."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.special import rel_entr

from catbayes.evaluation.response_groups import response_groups
from catbayes.families.design import Design
from catbayes.inference.estimates import INTERVAL
from catbayes.inference.history import validate_against
from catbayes.inference.prediction import draw_choices, extended_hierarchy
from catbayes.saving.fit_file import hierarchy_of, posterior_vectors
from catbayes.specification.hierarchy import Hierarchy
from catbayes.trials import categories
from catbayes.trials.columns import HELD_OUT
from catbayes.trials.holding_out import with_held_out
from catbayes.trials.table import label_codes, observed_trials, scored_rows

REPLICATES = 200
_AT_ONCE = 20_000_000  # responses


def _z(observed: np.ndarray, replicated: np.ndarray, n: np.ndarray) -> np.ndarray:
    """How far each share lies from its replications, in SDs.

    It is the signed root of the binomial deviance, which stays near normal for small groups and extreme shares,
    scaled by the replications' own dispersion.
    """
    draws = replicated.shape[1]
    p = (replicated.mean(axis=1) * n * draws + 0.5) / (n * draws + 1)
    one_response = 0.25 / n**2
    dispersion = (replicated.var(axis=1, ddof=1) * (1 + 1 / draws) + one_response) / (p * (1 - p) / n + one_response)
    deviance = 2 * n * (rel_entr(observed, p) + rel_entr(1 - observed, 1 - p))
    return np.sign(observed - p) * np.sqrt(deviance.clip(0) / dispersion)


def _to_replicate(fitted: Hierarchy, trials: pd.DataFrame | None) -> tuple[Hierarchy, np.ndarray]:
    """Also gives the rows whose responses are wanted."""
    if trials is None:
        whole = with_held_out(fitted.trials)
        hierarchy = (
            replace(fitted, design=Design(whole, fitted.settings.options)) if HELD_OUT in fitted.trials else fitted
        )
        return hierarchy, scored_rows(whole)
    trials = with_held_out(validate_against(fitted.trials, trials))
    hierarchy = extended_hierarchy(fitted, trials)
    return hierarchy, np.isin(
        np.arange(len(hierarchy.trials)), len(fitted.trials) + np.flatnonzero(scored_rows(trials))
    )


class Replications:
    """Responses simulated from a fit's posterior: on its own trials, held-out ones included, or on others."""

    def __init__(self, fit: xr.DataTree, trials: pd.DataFrame | None = None, draws: int = REPLICATES) -> None:
        self.fit, fitted, self.rng = fit, hierarchy_of(fit), np.random.default_rng(fit.attrs["seed"])
        self.hierarchy, self._wanted = _to_replicate(fitted, trials)
        every = self.hierarchy.trials
        # The groups are of responses, so a design that has none yet stands in with the first category.
        response = np.where(self._wanted, label_codes(every, "response").clip(0), -1)
        shown = every.assign(response=pd.Categorical.from_codes(response, dtype=every["response"].dtype))
        self.trial = observed_trials(shown)
        self.observed = label_codes(every, "response")[self.trial]
        self.table = response_groups(shown, self.hierarchy.design.stimuli)
        self.responses = self._simulate(posterior_vectors(fit, self.hierarchy, draws))

    def _simulate(self, vectors: np.ndarray) -> np.ndarray:
        """(responses, draws)"""
        likelihood = self.hierarchy.likelihood
        responses = np.empty((len(self.trial), len(vectors)), np.int8)
        for unit, own in pd.Series(self.trial).groupby(self.hierarchy.unit[self.trial]).indices.items():
            p = likelihood.simulated(unit, vectors[:, unit], self._wanted, self.rng)
            responses[own] = draw_choices(p[likelihood.row[self.trial[own]] - likelihood.unit_rows[unit]], self.rng)
        return responses

    def _possible(self, vectors: np.ndarray) -> np.ndarray:
        """The posterior leaves out parameters at which the model gives NaN, so the prior does too."""
        likelihood = self.hierarchy.likelihood
        for unit in range(likelihood.n_units):
            failed = np.isnan(likelihood.predictions(likelihood.model(), unit, vectors[:, unit]).sum(axis=(0, 1)))
            if failed.any() and not failed.all():
                vectors[failed, unit] = self.rng.choice(vectors[~failed, unit], failed.sum())
        return vectors

    def shares(
        self, by: list[str], target: np.ndarray, responses: np.ndarray | None = None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """How often the response is `target`, in each group: a summary, and each replication's share."""
        groups = self.table[target >= 0].dropna(subset=by).groupby(by)
        table, group = groups.size().rename("n").reset_index(), groups.ngroup()
        n = table["n"].to_numpy()
        total = sparse.csr_array((np.ones(len(group), np.float32), (group, group.index)), (len(table), len(target)))
        drawn, wanted = self.responses if responses is None else responses, target.astype(np.int8)[:, None]
        # A few draws at a time, since the product makes floats of them.
        hits = [total @ (own == wanted) for own in np.array_split(drawn, drawn.size // _AT_ONCE + 1, axis=1)]
        observed, replicated = total @ (self.observed == target) / n, np.hstack(hits) / n[:, None]
        observed = np.where(self.observed.max() < 0, np.nan, observed)
        low, high = np.quantile(replicated, [(1 - INTERVAL) / 2, (1 + INTERVAL) / 2], axis=1)
        table = table.assign(observed=observed, predicted=replicated.mean(axis=1), low=low, high=high)
        return table.assign(z=_z(observed, replicated, n)), replicated

    def accuracy(self, by: list[str]) -> pd.DataFrame:
        return self.shares(by, self.table["answer"].to_numpy())[0]

    def prior_accuracy(self) -> pd.DataFrame:
        """Quantiles of a participant's accuracy: in studies simulated from the priors, and as observed."""
        prior = {str(name): values.values[0, :REPLICATES] for name, values in self.fit["prior"].data_vars.items()}
        people = prior | self.hierarchy.new_people(REPLICATES, self.rng)
        responses = self._simulate(self._possible(self.hierarchy.vectors(people, REPLICATES)))
        target, measure = self.table["answer"].to_numpy(), "proportion correct"
        if (target < 0).all():  # only transfer trials were scored, and they have no right answer
            target, measure = 0 * target, f"share of {categories(self.hierarchy.trials)[0]} responses"
        table, replicated = self.shares(["participant"], target, responses)
        levels = np.linspace(0, 1, 201)
        quantiles = {
            "prior": np.quantile(replicated, levels),
            "observed": np.quantile(table["observed"], levels),
        }
        return pd.DataFrame({"measure": measure, "level": levels, **quantiles})

    def choices(self, by: list[str]) -> pd.DataFrame:
        """The share of each `response` in each group. With two categories, the first says it all."""
        labels = categories(self.hierarchy.trials)
        parts = [
            self.shares(by, np.full(len(self.trial), code))[0].assign(response=label)
            for code, label in enumerate(labels if len(labels) > 2 else labels[:1])
        ]
        return pd.concat(parts, ignore_index=True)
