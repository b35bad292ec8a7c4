"""Who follows which model: the tables of a latent mixture."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import pandas as pd
import xarray as xr

from catbayes.errors import InputError
from catbayes.evaluation.comparison import gaps_from_best
from catbayes.inference.class_fitting import ClassFit, fit_classes, own_variables
from catbayes.inference.convergence import summarise_convergence
from catbayes.inference.estimates import population_table, summarise_draws
from catbayes.running.options import Sampling
from catbayes.saving.checkpoints import Checkpoint
from catbayes.specification.latent_classes import LatentClasses
from catbayes.specification.settings import Settings
from catbayes.support.display import Displayed, remarks
from catbayes.trials.table import observed_trials

MIXTURE = "strategies"  # its name in the comparison
_SUMMARY = ["mean", "sd", "low", "high"]


def _draws(posterior: xr.Dataset) -> Iterator[pd.DataFrame]:
    """Of everything that is not a person's, an element at a time."""
    for name, values in posterior.items():
        if not {"person", "participant"} & set(values.dims):
            table = values.to_series().rename("value").reset_index()
            labels = [table[dim].astype(str) for dim in values.dims[2:]]
            inside = (
                "[" + labels[0].str.cat(labels[1:], sep=", ") + "]"
                if len(labels) > 1
                else "[" + labels[0] + "]"
                if labels
                else ""
            )
            yield table[["chain", "draw", "value"]].assign(variable=str(name) + inside)


def _parts(classes: LatentClasses, found: ClassFit) -> dict[str, pd.DataFrame]:
    posterior, who = found.posterior, classes.conditions.rename_axis("participant").reset_index()
    frequency, follows = posterior["frequency"].rename(group="condition"), posterior["follows"].mean(["chain", "draw"])
    gaps = [
        summarise_draws(
            frequency.sel(condition=b, drop=True) - frequency.sel(condition=a, drop=True), condition=b, minus=a
        )
        for a, b in combinations(classes.coords["group"], 2)
    ]
    populations = [
        population_table(own, own_variables(classes, posterior, name)).assign(model=name)
        for name, own in classes.hierarchies.items()
    ]
    convergence = summarise_convergence(found.diagnostics)
    facts = {"converged": convergence.shortfall <= 1, "iterations": found.iterations, "cpu_seconds": found.cpu_seconds}
    people = [who.assign(model=name, probability=follows.sel(model=name).values) for name in classes.hierarchies]
    return {
        "people": pd.concat(people),
        "frequencies": summarise_draws(frequency),
        "contrasts": pd.concat(gaps) if gaps else pd.DataFrame(),
        "population": pd.concat(populations),
        "scores": who.assign(model=MIXTURE, elpd_loo=found.elpd_loo, converged=facts["converged"]),
        "convergence": pd.DataFrame([facts | convergence._asdict()]),
        "draws": pd.concat(_draws(posterior)),
    }


def mixture_rows(
    trials: pd.DataFrame, models: list[Settings], sampling: Sampling, checkpoint: Checkpoint | None
) -> pd.DataFrame:
    """Fit the mixture. Gives all of its tables as one, with a `part` column."""
    classes = LatentClasses.of(trials, models)
    parts = _parts(classes, fit_classes(classes, sampling, checkpoint=checkpoint))
    return pd.concat([table.assign(part=name) for name, table in parts.items() if len(table)], ignore_index=True)


def single_rows(trials: pd.DataFrame, fits: Mapping[str, xr.DataTree]) -> pd.DataFrame:
    """Each person's score under each model fitted to everybody, as further rows of that table."""
    trial, tables = observed_trials(trials), []
    for name, fit in fits.items():
        elpd = pd.Series(fit["scores"].dataset["elpd_loo"].values[trial], trials["participant"].to_numpy()[trial])
        table = elpd.groupby(level=0).sum().rename_axis("participant").rename("elpd_loo").reset_index()
        tables.append(table.assign(part="scores", model=name, converged=bool(fit.attrs["converged"])))
    return pd.concat(tables, ignore_index=True)


@dataclass(repr=False)
class Strategies(Displayed):
    """The result of `strategies`. Intervals hold 90% of the posterior."""

    rows: pd.DataFrame
    classes: LatentClasses | None = None

    shown_tables = ("frequencies", "comparison")

    def sentences(self) -> list[str]:
        return remarks(self.rows.attrs.get("simulated"), self.converged)

    def _part(self, name: str, columns: list[str]) -> pd.DataFrame:
        table = self.rows[self.rows["part"] == name].reindex(columns=columns).reset_index(drop=True)
        table.attrs = {}
        return table

    @cached_property
    def people(self) -> pd.DataFrame:
        """Each `participant`'s probability of following each model, as `p_<model>`, and the likeliest `strategy`."""
        table = self._part("people", ["participant", "condition", "model", "probability"])
        who, models = table[["participant", "condition"]].drop_duplicates(), table["model"].unique()
        p = pd.DataFrame(table["probability"].to_numpy().reshape(len(models), -1).T, columns=models)
        return who.assign(strategy=p.idxmax(axis=1)).join(p.add_prefix("p_"))

    @property
    def frequencies(self) -> pd.DataFrame:
        """Each model's share of the population, by condition."""
        return self._part("frequencies", ["condition", "model", *_SUMMARY])

    @property
    def contrasts(self) -> pd.DataFrame:
        """The difference in each model's share between each pair of conditions."""
        return self._part("contrasts", ["model", "condition", "minus", "mean", "low", "high", "p_positive"])

    @property
    def population(self) -> pd.DataFrame:
        """Each model's `population_estimates`, from its own members."""
        return self._part("population", ["model", "parameter", "quantity", "condition", "element", *_SUMMARY])

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """Leave-one-trial-out scores of the mixture, and of each model fitted to everybody. As in `compare`."""
        scores = self._part("scores", ["model", "participant", "elpd_loo", "converged"])
        elpd = scores.pivot(index="model", columns="participant", values="elpd_loo").fillna(0)
        table = pd.DataFrame({"elpd_loo": elpd.sum(axis=1), **gaps_from_best(elpd.to_numpy(), elpd.columns.to_numpy())})
        table["converged"] = scores["converged"].astype(bool).groupby(scores["model"]).all()
        return table.sort_values("elpd_loo", ascending=False).reset_index()

    @property
    def convergence(self) -> pd.Series:
        """The mixture's worst diagnostics, its `iterations` and its `cpu_seconds`."""
        return self.rows[self.rows["part"] == "convergence"].iloc[0].drop("part").dropna()

    @property
    def converged(self) -> bool:
        return bool(self.comparison["converged"].all())

    @cached_property
    def posterior(self) -> xr.Dataset:
        """Draws of the frequencies and of each model's population, for ArviZ."""
        draws = self._part("draws", ["chain", "draw", "variable", "value"]).astype({"chain": int, "draw": int})
        return draws.pivot(index=["chain", "draw"], columns="variable", values="value").to_xarray()

    @cached_property
    def model(self) -> Any:
        """The mixture as a `pm.Model`, in which `strategy` is each person's place in the list of models."""
        from catbayes.specification.pymc_model import latent_model_from

        if self.classes is None:
            raise InputError("Only the result of `strategies` itself has the model. Call it again: it reuses its work.")
        return latent_model_from(self.classes)
