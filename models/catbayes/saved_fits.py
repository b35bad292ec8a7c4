"""Fit several models into a results folder, reusing the fits that are already there."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from catbayes.files import Location, write_bytes, write_table
from catbayes.hierarchy import build_hierarchy
from catbayes.parallel import run_jobs
from catbayes.results import Results
from catbayes.settings import Sampling, Settings
from catbayes.storage import data_digest, fit_digest, load, save
from catbayes.trials import features, study_text, validate
from catbayes.variants import resolve_models


def _fit(trials: pd.DataFrame, settings: Settings, sampling: Sampling, line: int) -> xr.DataTree:
    from catbayes.fitting import fit

    return fit(trials, settings, progress=line, **vars(sampling))


def identity(trials: pd.DataFrame, models: list[Settings], sampling: Sampling) -> dict[str, dict[str, str]]:
    data = data_digest(trials)
    return {own.name: {"fit_digest": fit_digest(trials, own, sampling), "data_digest": data} for own in models}


def fit_missing(
    trials: pd.DataFrame,
    models: list[Settings],
    sampling: Sampling,
    results: Results,
    overwrite: bool,
    where: dict,
) -> dict[str, xr.DataTree]:
    wanted = identity(trials, models, sampling)
    missing = [own for own in models if results.saved_digest(own.name) != wanted[own.name]["fit_digest"]]
    for settings in missing:
        build_hierarchy(trials, settings).check()
    results.claim(wanted, overwrite)
    # The slowest start first, so that no core is left with a long fit at the end.
    missing.sort(key=lambda own: (len(own.estimated), own.family.exemplars), reverse=True)
    jobs = {own.name: partial(_fit, trials, own, sampling, line) for line, own in enumerate(missing, 1)}
    for name, fitted in run_jobs(jobs, label="models", **where):
        save(fitted, results.fit_path(name))
    return {name: load(results.fit_path(name)) for name in wanted}


def fit_all(
    trials: pd.DataFrame,
    out: Location,
    models: Any = None,
    *,
    seed: int = Sampling.seed,
    draws: int = Sampling.draws,
    max_iterations: int = Sampling.max_iterations,
    overwrite: bool = False,
    scheduler: str | None = None,
    cores: int | None = None,
    **options: Any,
) -> dict[str, xr.DataTree]:
    """`fit` several models side by side, saving each in `out` as it finishes and reusing those already there.

    `models` holds names, or variants such as `{"name": "scaled", "model": "exemplar", "free": "response_scaling"}`.
    `options` apply to every model that can take them. `scheduler` is the address of a Dask cluster.
    """
    trials, sampling = validate(trials), Sampling(seed, draws, max_iterations)
    where = {"scheduler": scheduler, "cores": cores}
    return fit_missing(trials, resolve_models(models, options, trials), sampling, Results(out), overwrite, where)


def write_repeat(folder: Path, trials: pd.DataFrame, source: Any, models: list[Settings], sampling: Sampling) -> None:
    if source is None:  # a table in memory may have been changed since it was read
        write_table(folder / "repeat_trials.csv", trials)
        text = [name for name in features(trials) if not pd.api.types.is_numeric_dtype(trials[name])]
        source = {"path": "repeat_trials.csv", "features": features(trials), "text_features": text or None}
    study = {
        "data": source,
        "analysis": vars(sampling),
        "variants": [settings.as_dict() for settings in models],
    }
    write_bytes(folder / "repeat.toml", study_text(study).encode())
