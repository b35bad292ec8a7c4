"""Fit a hierarchical model."""

import json
import time
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from catbayes.families.similarity.prepare import label_codes, observed_trials
from catbayes.inference.convergence import summarise_convergence
from catbayes.inference.mcmc.stopping import sample_until_converged
from catbayes.inference.mcmc.target import prior_quantiles
from catbayes.inference.mcmc.variables import population_variables
from catbayes.inference.scoring import trial_scores
from catbayes.saving.fit_file import identifying_attributes, pack_trials
from catbayes.specification.hierarchy import build_hierarchy
from catbayes.specification.settings import Sampling, Settings, model_settings
from catbayes.trials import validate

PRIOR_DRAWS = 1000
_PACKAGES = ("catbayes", "pymc", "pytensor", "arviz", "numba", "numpy", "scipy", "pandas")


def _log_priors(model: Any, posterior: xr.Dataset) -> xr.Dataset:
    """Of the population variables only, which is what power-scaling a hierarchical model should vary."""
    import pymc as pm
    from pytensor.compile.mode import Mode

    densities = {}
    for name in model.hierarchy.priors:
        values = pm.logp(model[name], posterior[name].values).eval(mode=Mode("py", "None"))
        densities[name] = ("chain", "draw"), values.reshape(*values.shape[:2], -1).sum(axis=-1)
    return xr.Dataset(densities, {dim: posterior[dim] for dim in ("chain", "draw")})


def fit(
    trials: pd.DataFrame,
    model: str | Settings,
    *,
    seed: int = Sampling.seed,
    draws: int = Sampling.draws,
    max_iterations: int = Sampling.max_iterations,
    progress: bool | int = True,
    **options: Any,
) -> xr.DataTree:
    """Sample `build_model`'s posterior with four chains, until they converge or `max_iterations` have run.

    The result holds `draws` evenly spaced draws per chain in `posterior`, their `diagnostics`, each trial's
    LOO and WAIC `scores`, and the `trials`. `attrs["converged"]` is 1 or 0. The same seed gives the same draws.
    `progress` shows a bar on a terminal; a number gives its line.
    """
    started = time.process_time()
    trials, settings = validate(trials), model_settings(model, **options)
    sampling = Sampling(seed, draws, max_iterations)
    hierarchy = build_hierarchy(trials, settings)
    hierarchy.check()

    from catbayes.inference.mcmc.step import ModeStep
    from catbayes.specification.pymc_model import model_from

    pymc_model = model_from(hierarchy)
    step = ModeStep(model=pymc_model, rng=seed)
    line = None if isinstance(progress, bool) else progress
    bar = tqdm(desc=f"{settings.name}: warming up", disable=progress is False or None, position=line, leave=False)
    with threadpool_limits(1), bar:
        sampler = step.warmed_up(bar.update)
        bar.set_description(f"{settings.name}: sampling")
        run = sample_until_converged(sampler, hierarchy, draws, max_iterations, bar)
        bar.set_description(f"{settings.name}: leaving out trials")
        ess = [run.diagnostics[effect.name].sel(statistic="ess_bulk").mean() for effect in hierarchy.effects]
        vectors = hierarchy.vectors({str(name): values.values for name, values in run.posterior.items()})
        # Where fewer draws are kept than were judged, they are at best independent.
        most = len(vectors) if draws < run.diagnostics.attrs["draws"] else np.inf
        scores = trial_scores(hierarchy, vectors, min(float(np.nanmean(ess)), most) / len(vectors))

    observed = label_codes(trials, "response")[observed_trials(trials)]
    from_prior = prior_quantiles(step.population, step.rng.random((1, PRIOR_DRAWS, len(step.population.prior_pieces))))
    groups = {
        "posterior": run.posterior,
        "sample_stats": xr.Dataset(
            {"total_log_likelihood": (("chain", "draw"), run.log_likelihood)},
            {dim: run.posterior[dim] for dim in ("chain", "draw")},
        ),
        "observed_data": xr.Dataset({"response": ("observation", observed)}, {"observation": np.arange(len(observed))}),
        "prior": population_variables(hierarchy, from_prior),
        "log_prior": _log_priors(pymc_model, run.posterior),
        "diagnostics": run.diagnostics,
        "scores": scores,
        "trials": pack_trials(trials),
    }
    result = xr.DataTree.from_dict(groups)
    result.attrs = {
        **identifying_attributes(hierarchy, sampling),
        "converged": int(summarise_convergence(run.diagnostics).shortfall <= 1),
        "warm_up_iterations": sampler.iterations - run.iterations,
        "kept_iterations": run.iterations,
        "cpu_seconds": time.process_time() - started,
        "versions": json.dumps({package: version(package) for package in _PACKAGES}),
    }
    return result
