"""Predictive checks: what people did, beside what a model's simulated people do."""

from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse
from scipy.cluster.vq import vq

from catbayes.design import codes, label_codes, observed_trials
from catbayes.estimates import INTERVAL
from catbayes.hierarchy import Hierarchy
from catbayes.prediction import unit_probabilities
from catbayes.storage import hierarchy_of, posterior_vectors
from catbayes.trials import categories, features
from catbayes.trials.schedules import lags

REPLICATES = 200
_FEWEST_RESPONSES, _REGIONS = 10, 24


def _stimulus_labels(hierarchy: Hierarchy) -> pd.Series:
    """A name for each trial's stimulus or, where stimuli seldom repeat, for its region of the space."""
    trials, stimuli = hierarchy.trials, hierarchy.arranged.stimuli
    cells = codes(trials, ["condition", *features(trials)])[observed_trials(trials)]
    if np.median(np.bincount(cells)[cells]) < _FEWEST_RESPONSES and len(stimuli.points) > _REGIONS:
        centres = np.random.default_rng(0).choice(stimuli.points, _REGIONS, replace=False)
        region = vq(stimuli.points, centres)[0][stimuli.of_trial]
        return "region " + pd.Series(region + 1).astype(str)
    first = trials.iloc[np.unique(stimuli.of_trial, return_index=True)[1]]
    rows = first[features(trials)].itertuples(index=False)
    names = pd.Series([", ".join(value if isinstance(value, str) else f"{value:.4g}" for value in row) for row in rows])
    names = (
        "stimulus (" + names + ")"
        if names.is_unique and names.str.len().max() < 40
        else "stimulus " + (names.index + 1).astype(str)
    )
    return pd.Series(np.asarray(names)[stimuli.of_trial])


class Replications:
    """Responses simulated on a fit's own trials, from its posterior."""

    def __init__(self, fit: xr.DataTree) -> None:
        self.fit, self.hierarchy, self.rng = fit, hierarchy_of(fit), np.random.default_rng(fit.attrs["seed"])
        self.trial = observed_trials(self.hierarchy.trials)
        self.observed = label_codes(self.hierarchy.trials, "response")[self.trial]
        self.responses = self._simulate(posterior_vectors(fit, self.hierarchy, REPLICATES))

    def _simulate(self, vectors: np.ndarray) -> np.ndarray:
        """(responses, draws)"""
        arranged = self.hierarchy.arranged
        responses = np.empty((len(self.trial), len(vectors)), np.int8)
        unit_of = pd.Series(self.trial).groupby(self.hierarchy.unit[self.trial]).indices
        for unit, p in enumerate(unit_probabilities(arranged, self.hierarchy.layout, vectors)):
            own = unit_of.get(unit, np.zeros(0, int))
            below = p[:, :-1].cumsum(axis=1)[arranged.row[self.trial[own]] - arranged.unit_rows[unit]]
            responses[own] = (self.rng.random((len(own), 1, len(vectors))) > below).sum(axis=1)
        return responses

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row per scored response, with the columns that checks group by."""
        trials = self.hierarchy.trials
        lag, answer = lags(trials), label_codes(trials, "feedback")
        if "category" in trials:
            answer = np.where(trials["category"].notna(), label_codes(trials, "category"), answer)
        table = pd.DataFrame(
            {
                "participant": trials["participant"],
                "condition": trials.get("condition", "all"),
                "segment": trials["segment"],
                "item_type": trials["item_type"].fillna("other") if "item_type" in trials else "all items",
                "phase": np.where(trials["feedback"].isna(), "transfer", "training"),
                "lag": 2 ** np.floor(np.log2(lag)),  # the lower end of a doubling
                "stimulus": _stimulus_labels(self.hierarchy),
                "answer": answer,
            }
        )
        return table.iloc[self.trial].reset_index(drop=True)

    def shares(
        self, by: list[str], target: np.ndarray, responses: np.ndarray | None = None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """How often the response is `target`, in each group: a summary, and each replication's share."""
        groups = self.table[target >= 0].dropna(subset=by).groupby(by)
        table, group = groups.size().rename("n").reset_index(), groups.ngroup()
        weights = 1 / table["n"].to_numpy()[group]
        average = sparse.csr_array((weights.astype(np.float32), (group, group.index)), (len(table), len(target)))
        replicated = average @ ((self.responses if responses is None else responses) == target[:, None])
        low, high = np.quantile(replicated, [(1 - INTERVAL) / 2, (1 + INTERVAL) / 2], axis=1)
        observed = average @ (self.observed == target)
        return table.assign(observed=observed, predicted=replicated.mean(axis=1), low=low, high=high), replicated

    def accuracy(self, by: list[str]) -> pd.DataFrame:
        return self.shares(by, self.table["answer"].to_numpy())[0]

    def prior_accuracy(self) -> pd.DataFrame:
        """Quantiles of a participant's accuracy: in studies simulated from the priors, and as observed."""
        prior = {str(name): values.values[0, :REPLICATES] for name, values in self.fit["prior"].data_vars.items()}
        responses = self._simulate(self.hierarchy.vectors(prior | self.hierarchy.new_people(REPLICATES, self.rng)))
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

    def stimulus_fit(self) -> tuple[pd.DataFrame, float]:
        """Response shares per stimulus, and the share of replications that stray as far as the data do."""
        labels, parts, draws = categories(self.hierarchy.trials), [], []
        for code in range(len(labels)) if len(labels) > 2 else [0]:
            table, replicated = self.shares(["condition", "phase", "stimulus"], np.full(len(self.trial), code))
            parts.append(table.assign(response=labels[code]))
            draws.append(replicated)
        table, replicated = pd.concat(parts, ignore_index=True), np.concatenate(draws)
        if (enough := table["n"].to_numpy() >= _FEWEST_RESPONSES).any():  # a share of a few responses says nothing
            table, replicated = table[enough].reset_index(drop=True), replicated[enough]
        spread = replicated.var(axis=1) + 0.25 / table["n"].to_numpy() ** 2
        table["z"] = (table["observed"] - table["predicted"]) / np.sqrt(spread)
        strays = ((replicated - table["predicted"].to_numpy()[:, None]) ** 2 / spread[:, None]).sum(axis=0)
        return table, float((strays >= (table["z"] ** 2).sum()).mean())
