"""What a recovery study shows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from catbayes.evaluation.comparison import clearly_worse, gaps_from_best
from catbayes.support.display import Displayed, remarks

_RUN = ["generating", "dataset"]


def _correlation(own: pd.DataFrame) -> float:
    """Two points always lie on a line, and a constant has no correlation."""
    varied = len(own) > 2 and (own.max() - own.min()).min() > 1e-12
    return own["true"].corr(own["estimate"]) if varied else np.nan


def _accuracy(estimates: pd.DataFrame, compared: pd.DataFrame, label: str) -> pd.DataFrame:
    """One row per model and `label`. The correlation is of the values in `compared`."""
    keys, error = ["model", label], estimates["estimate"] - estimates["true"]
    covered = estimates["true"].between(estimates["low"], estimates["high"])
    table = estimates.assign(bias=error, rmse=error**2, coverage=covered)
    summary = table.groupby(keys, sort=False)[["bias", "rmse", "coverage"]].mean().eval("rmse = rmse ** 0.5")
    correlations = [_correlation(own[["true", "estimate"]]) for _, own in compared.groupby(keys, sort=False)]
    summary.insert(2, "correlation", correlations)
    summary["coverage_se"] = table.groupby([*keys, "dataset"])["coverage"].mean().groupby(keys).sem()
    return summary.reset_index()


@dataclass(repr=False)
class Recovery(Displayed):
    """The result of `recover`. Everything in it is simulated."""

    rows: pd.DataFrame

    shown_tables = ("confusion", "parameters")

    def sentences(self) -> list[str]:
        return remarks(True, self.converged)

    def _rows(self, *labels: str) -> pd.DataFrame:
        """Those that have the last label. Older saved results have no `condition` or `variable`."""
        columns = ["model", "dataset", *labels, "true", "estimate", "low", "high", "converged"]
        return self.rows.reindex(columns=columns).dropna(subset=labels[-1]).reset_index(drop=True)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Each simulated person's true and estimated parameters, on the link scale."""
        return self._rows("participant", "condition", "parameter")

    @cached_property
    def centred(self) -> pd.DataFrame:
        """`estimates` as differences from the mean of the person's study and condition.

        Pooled without this, people would seem to be told apart when only their populations were.
        """
        table, values = self.estimates, ["true", "estimate"]
        means = table.groupby(["model", "parameter", "dataset", "condition"], dropna=False)[values].transform("mean")
        return table.drop(columns=["low", "high"]).assign(**(table[values] - means))

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """People's parameters: bias, error, the coverage of 90% intervals, and the correlation of truth and estimate
        within a study and condition.

        People in one data set share its errors, so `coverage_se` is over data sets.
        """
        return _accuracy(self.estimates, self.centred, "parameter")

    @cached_property
    def population_estimates(self) -> pd.DataFrame:
        """Each simulated study's true and estimated population variables."""
        return self._rows("variable")

    @cached_property
    def population(self) -> pd.DataFrame:
        """The same as `parameters` for the population's means, SDs and coefficients, over the data sets.

        A variable whose true value was fixed has no `correlation`.
        """
        return _accuracy(self.population_estimates, self.population_estimates, "variable")

    @cached_property
    def trade_offs(self) -> pd.DataFrame:
        """The correlation between each pair of parameters' errors within a study and condition, strongest first."""
        rows = []
        for model, own in self.centred.eval("error = estimate - true").groupby("model", sort=False):
            r = own.pivot(index=["dataset", "participant"], columns="parameter", values="error").corr()
            rows += [
                (model, r.index[i], r.index[j], r.iloc[i, j]) for i, j in zip(*np.triu_indices(len(r), 1), strict=True)
            ]
        table = pd.DataFrame(rows, columns=["model", "parameter", "with", "correlation"])
        return table.sort_values("correlation", key=abs, ascending=False, ignore_index=True)

    @cached_property
    def winners(self) -> pd.DataFrame:
        """For each data set, the model with the best LOO, its `lead`, and whether that is `clear` of noise."""
        rows = []
        for (generating, dataset), own in self.rows.dropna(subset="elpd_loo").groupby(_RUN, sort=False):
            elpd = own.pivot(index="model", columns="participant", values="elpd_loo")
            gaps = pd.DataFrame(gaps_from_best(elpd.to_numpy(), np.arange(elpd.shape[1])), elpd.index)
            best, converged = gaps["elpd_diff"].idxmax(), own["converged"].all()
            others = gaps.drop(best)
            clear = len(others) > 0 and clearly_worse(others, elpd.shape[1]).all() and converged
            rows.append((generating, dataset, best, -others["elpd_diff"].max(), clear, converged))
        return pd.DataFrame(rows, columns=[*_RUN, "best", "lead", "clear", "converged"])

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """How often each model (columns) scored best on each generating model's data (rows)."""
        generating, fitted = self.rows.attrs["generating"], self.rows.attrs["models"]
        counts = pd.crosstab(self.winners["generating"], self.winners["best"])
        return counts.reindex(index=generating, columns=fitted, fill_value=0).rename_axis(columns=None)

    @property
    def converged(self) -> bool:
        return bool(self.rows["converged"].all())
