"""What the report needs from one set of hierarchical fits, so that only one set is in memory at a time."""

from dataclasses import dataclass
from typing import Any

import pandas as pd
import xarray as xr

import catbayes
from catbayes.verdict import clearly_worse
from recency_study.scores import doubt_about, people_of
from recency_study.study import Study

ALL_FIVE = ["prototype", "exemplar", "forgetting", "mixture", "forgetting_mixture"]
BLOCK = 56
TITLES = {
    "experiment1": "Experiment 1",
    "experiment2": "Experiment 2",
    "experiment1_mean": "Experiment 1, running-mean prototypes",
    "experiment1_blocks": "Experiment 1, sequential blocks",
}
_MEANS = ("decay_mean", "prototype_share_mean", "prototype_share_slope_mean")


@dataclass(frozen=True)
class Evidence:
    name: str
    people: pd.DataFrame  # condition, label, schedule, exceptions, clearly_ahead, elpds, exemplar advantage
    means: dict[str, xr.Dataset]  # each model's draws of the population means, on the link scale
    comparison: pd.DataFrame
    by_condition: pd.DataFrame
    convergence: pd.DataFrame
    population: pd.DataFrame
    n_responses: int

    @property
    def title(self) -> str:
        return TITLES[self.name]

    @property
    def groups(self) -> pd.DataFrame:
        """A row per condition."""
        return self.people.groupby("condition")[["label", "schedule", "exceptions"]].first()

    def draws(self, model: str, parameter: str, condition: str) -> xr.DataArray:
        return self.means[model][f"{parameter}_mean"].sel(condition=condition, drop=True)

    def doubt(self, *models: str) -> str:
        return doubt_about(self.convergence, *models)


def hierarchical_fits(study: Study, name: str) -> dict[str, xr.DataTree]:
    """One of the sets in `TITLES`, from the fits folder if it is there."""
    trials = study.experiment(2 if name == "experiment2" else 1)
    if name == "experiment1_blocks":
        trials = trials.assign(segment=(trials["trial"] - 1) // BLOCK + 1)
    prototypes: dict[str, Any] = {} if name == "experiment1_mean" else {"prototypes": "modal"}
    return catbayes.fit_all(trials, study.fits / name, ALL_FIVE, running=study.running, **prototypes)


def gather(name: str, fits: dict[str, xr.DataTree]) -> Evidence:
    trials = catbayes.trials_of(fits["forgetting"])
    people = people_of(trials)
    elpd = catbayes.compare(fits, "participant").pivot(index="participant", columns="model", values="elpd_loo")
    pair = catbayes.compare({model: fits[model] for model in ("forgetting", "mixture")}, "participant")
    clear = clearly_worse(pair, people=1).groupby(pair["participant"]).any()
    people["clearly_ahead"] = pair.groupby("participant")["model"].first().where(clear, "neither")
    estimates = {model: catbayes.population_estimates(fit) for model, fit in fits.items()}
    means = {
        model: fit["posterior"].to_dataset()[[mean for mean in _MEANS if mean in fit["posterior"]]]
        for model, fit in fits.items()
    }
    return Evidence(
        name,
        people.join(elpd).assign(advantage=elpd["exemplar"] - elpd["prototype"]),
        {model: own.copy(deep=True) for model, own in means.items()},  # a view would keep the whole fit alive
        catbayes.compare(fits),
        catbayes.compare(fits, "condition"),
        catbayes.convergence_table(fits).drop(columns="cpu_seconds"),
        pd.concat(estimates, names=["model"]).reset_index("model").reset_index(drop=True),
        int(trials["response"].count()),
    )
