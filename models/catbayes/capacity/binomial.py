"""A PyMC model of how many items each network gets right."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import expit

from catbayes.errors import InputError
from catbayes.inference.convergence import diagnose, summarise_convergence
from catbayes.inference.estimates import summarise_draws

_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


def accuracy_model(accuracy: pd.DataFrame, items: int = 10) -> Any:
    """A binomial model of one `block` and `measure` of an experiment's accuracy.

    The log odds are a value per capacity and noise, plus the replication's effect, plus the network's own: narrow
    networks differ far more than binomial noise allows.
    """
    import pymc as pm

    table = accuracy.dropna(subset="accuracy")
    if len(table[["block", "measure"]].drop_duplicates()) != 1:
        raise InputError("The model takes the defined accuracies of one block and one measure. Select those rows.")
    correct = table["accuracy"].to_numpy() * items
    if not np.allclose(correct, correct.round()) or not table["accuracy"].between(0, 1).all():
        raise InputError(f"These accuracies are not shares of {items} items. Give the experiment's `items`.")
    found = {name: pd.factorize(table[name], sort=True) for name in ("capacity", "noise", "replication")}
    capacity, noise, replication = (codes for codes, _ in found.values())
    with pm.Model(
        coords={name: levels for name, (_, levels) in found.items()} | {"network": range(len(table))}
    ) as model:
        log_odds = pm.Normal("log_odds", 0, 3, dims=("capacity", "noise"))
        replication_sd = pm.HalfNormal("replication_sd", 1)
        network_sd = pm.HalfNormal("network_sd", 1, dims="capacity")
        shared = replication_sd * pm.Normal("replication_z", dims="replication")[replication]
        own = network_sd[capacity] * pm.Normal("network_z", dims="network")
        logit_p = log_odds[capacity, noise] + shared + own
        pm.Binomial("correct", items, logit_p=logit_p, observed=correct.round().astype(int), dims="network")
    return model


def fit_accuracy(accuracy: pd.DataFrame, items: int = 10, *, seed: int = 1, draws: int = 3000) -> xr.DataTree:
    """Sample `accuracy_model` by NUTS. The posterior's `accuracy` is the mean over new replications and networks."""
    import pymc as pm

    with accuracy_model(accuracy, items):
        options = {"chains": 4, "cores": 1, "quiet": True, "compute_convergence_checks": False}
        kept = ["log_odds", "replication_sd", "network_sd"]
        fit = pm.sample(draws, tune=500, target_accept=0.9, random_seed=seed, var_names=kept, **options)
    posterior, nodes = fit["posterior"].to_dataset(), xr.DataArray(_NODES, dims="node")
    spread = np.hypot(posterior["replication_sd"], posterior["network_sd"])
    weights = nodes.copy(data=_WEIGHTS / _WEIGHTS.sum())
    fit["posterior"] = posterior.assign(accuracy=expit(posterior["log_odds"] + spread * nodes).dot(weights))
    found = summarise_convergence(diagnose(posterior, ("r_hat", "ess_bulk", "ess_tail")))
    divergences = int(fit["sample_stats"]["diverging"].sum())
    fit.attrs = {
        "r_hat": found.population_rhat,
        "ess": min(found.population_ess_bulk, found.population_ess_tail),
        "divergences": divergences,
        "converged": int(found.shortfall <= 1 and not divergences),
    }
    return fit


def accuracy_estimates(fit: xr.DataTree) -> pd.DataFrame:
    """Mean `accuracy` and its `gain` over the next smaller capacity, and the SDs, with 90% intervals."""
    posterior = fit["posterior"].dataset
    quantities = {name: posterior[name] for name in ("accuracy", "replication_sd", "network_sd")}
    if posterior.sizes["capacity"] > 1:
        quantities["gain"] = posterior["accuracy"].diff("capacity")
    table = pd.concat([summarise_draws(draws, quantity=name) for name, draws in quantities.items()], ignore_index=True)
    return table[["quantity", "capacity", "noise", "mean", "low", "high", "p_positive"]]
