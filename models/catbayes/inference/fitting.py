"""Fit a hierarchical model."""

import json
import time
from collections.abc import Sequence
from contextlib import closing
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from catbayes.compiled.losses import COUNT
from catbayes.errors import tell
from catbayes.inference.convergence import summarise_convergence
from catbayes.inference.mcmc.stopping import Run, Sampled, naming_of, resumably, run_without_parameters
from catbayes.inference.mcmc.target import CHAINS, population_of, prior_quantiles
from catbayes.inference.mcmc.variables import choice_variables, population_variables
from catbayes.inference.mcmc.warm_up import Sampler
from catbayes.inference.scoring import trial_scores
from catbayes.running.options import Running, Sampling
from catbayes.saving.checkpoints import Checkpoint
from catbayes.saving.fit_file import identifying_attributes, pack_trials
from catbayes.specification.building import build_hierarchy
from catbayes.specification.hierarchy import Hierarchy
from catbayes.specification.settings import Model, Settings, model_settings
from catbayes.support.progress import Progress
from catbayes.support.threads import using_cores
from catbayes.trials import validate
from catbayes.trials.holding_out import holding_out
from catbayes.trials.table import label_codes, observed_trials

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


def _sample(
    hierarchy: Hierarchy,
    sampling: Sampling,
    seeds: list[np.random.Generator],
    progress: Progress,
    checkpoint: Checkpoint | None,
) -> tuple[Run, dict[str, xr.Dataset], dict[str, Any]]:
    """The run, the fit's groups about its priors, and its attributes about the sampler."""
    if not hierarchy.effects:
        run, prior = run_without_parameters(hierarchy, sampling.draws), np.empty((1, PRIOR_DRAWS, 0))
        return (
            run,
            {"prior": population_variables(hierarchy, prior), "log_prior": run.posterior},
            {"warm_up_iterations": 0},
        )

    from catbayes.specification.pymc_model import model_from

    model, likelihood = model_from(hierarchy), hierarchy.likelihood
    population = population_of(model)
    run, sampler = resumably(
        Sampled(Sampler(likelihood, population, seeds[0], progress), sampling.draws, sampling.max_iterations),
        naming_of(hierarchy),
        progress,
        checkpoint,
        [likelihood],
    )
    facts: dict[str, Any] = {
        "warm_up_iterations": sampler.iterations - run.iterations,
        "moves": json.dumps(sampler.moves),
    }
    if failures := int(likelihood.failures[COUNT]):
        facts["failures"] = (
            f"{hierarchy.settings.name} gave NaN for {failures:,} proposals, so its posterior leaves out such values. "
            + likelihood.last_failure()
        )
        tell(facts["failures"])
    prior = prior_quantiles(population, seeds[1].random((1, PRIOR_DRAWS, len(population.prior_pieces))))
    return run, {"prior": population_variables(hierarchy, prior), "log_prior": _log_priors(model, run.posterior)}, facts


def fit(
    trials: pd.DataFrame,
    model: Model,
    *,
    seed: int = Sampling.seed,
    draws: int = Sampling.draws,
    max_iterations: int = Sampling.max_iterations,
    hold_out: str | Sequence[str] | None = None,
    cores: int | None = None,
    progress: bool | int = True,
    **options: Any,
) -> xr.DataTree:
    """Sample `build_model`'s posterior with four chains, until they converge or `max_iterations` have run.

    The result holds `draws` evenly spaced draws per chain in `posterior`, their `diagnostics`, each trial's
    LOO and WAIC `scores`, and the `trials`. `attrs["converged"]` is 1 or 0. The same seed gives the same draws,
    on any number of `cores`; by default it uses those that are free. `progress` says how far it has come; a number
    gives its line on a terminal. Responses that pass the filter `hold_out` are left out, and
    `compare(fits, held_out=True)` scores them.

    Examples
    --------
    >>> fit = cb.fit(trials, "exemplar", draws=100, learning=False)
    >>> fit["posterior"]["lapse"].dims
    ('chain', 'draw', 'participant')
    """
    trials, settings = holding_out(validate(trials), hold_out), model_settings(model, **options)
    with using_cores(Running(cores=cores).cores):
        return fit_validated(trials, settings, Sampling(seed, draws, max_iterations), progress)


def fit_validated(
    trials: pd.DataFrame,
    settings: Settings,
    sampling: Sampling,
    shown: bool | int,
    checkpoint: Checkpoint | None = None,
) -> xr.DataTree:
    started, hierarchy = time.process_time(), build_hierarchy(trials, settings)
    hierarchy.check()
    # Whatever follows the chains has a stream of its own, as a checkpoint brings theirs with it.
    seeds = np.random.default_rng(sampling.seed).spawn(2)
    draws, rng = sampling.draws, seeds[1]
    with closing(Progress(settings.name, shown)) as progress, hierarchy.likelihood.explaining():
        run, about_priors, facts = _sample(hierarchy, sampling, seeds, progress, checkpoint)
        progress.begin("leaving out trials")
        progress()
        posterior = run.posterior.merge(choice_variables(hierarchy, run.posterior, rng))
        vectors = hierarchy.vectors({str(name): values.values for name, values in posterior.items()}, CHAINS * draws)
        ess = [run.diagnostics[effect.name].sel(statistic="ess_bulk").mean() for effect in hierarchy.effects]
        # Where fewer draws are kept than were judged, they are at best independent.
        most = len(vectors) if draws < run.diagnostics.attrs["draws"] else np.inf
        scores = trial_scores(hierarchy, vectors, min(float(np.nanmean(ess or len(vectors))), most) / len(vectors))

    observed = label_codes(trials, "response")[observed_trials(trials)]
    groups = {
        "posterior": posterior,
        "sample_stats": xr.Dataset(
            {"total_log_likelihood": (("chain", "draw"), run.log_likelihood)},
            {dim: run.posterior[dim] for dim in ("chain", "draw")},
        ),
        "observed_data": xr.Dataset({"response": ("observation", observed)}, {"observation": np.arange(len(observed))}),
        **about_priors,
        "diagnostics": run.diagnostics,
        "scores": scores,
        "trials": pack_trials(trials),
    }
    result = xr.DataTree.from_dict(groups)
    result.attrs = {
        **identifying_attributes(hierarchy, sampling),
        "converged": int(summarise_convergence(run.diagnostics).shortfall <= 1),
        **facts,
        "kept_iterations": run.iterations,
        "cpu_seconds": time.process_time() - started,
        "versions": json.dumps({package: version(package) for package in _PACKAGES}),
    }
    return result
