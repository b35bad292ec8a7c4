"""The whole job: fit the models, test the winner, compare and report."""

from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from catbayes.files import Location, write_bytes, write_table
from catbayes.hierarchy import build_hierarchy
from catbayes.parallel import run_jobs
from catbayes.results import Results
from catbayes.settings import Sampling, Settings
from catbayes.storage import data_digest, digest, fit_digest, load, save
from catbayes.trials import features, study_text, validate
from catbayes.variants import resolve_models


@dataclass(frozen=True)
class Analysis:
    """What `analyse` found. The fits are in `folder`, as `<model>.nc`."""

    folder: Path
    answer: str
    converged: bool

    @property
    def comparison(self) -> pd.DataFrame:
        return pd.read_csv(self.folder / "comparison.csv")


def _fit(trials: pd.DataFrame, settings: Settings, sampling: Sampling, line: int) -> xr.DataTree:
    from catbayes.fitting import fit

    return fit(trials, settings, progress=line, **vars(sampling))


def _identity(trials: pd.DataFrame, models: list[Settings], sampling: Sampling) -> dict[str, dict[str, str]]:
    data = data_digest(trials)
    return {own.name: {"fit_digest": fit_digest(trials, own, sampling), "data_digest": data} for own in models}


def _fit_missing(
    trials: pd.DataFrame,
    models: list[Settings],
    sampling: Sampling,
    results: Results,
    overwrite: bool,
    where: dict,
) -> dict[str, xr.DataTree]:
    wanted = _identity(trials, models, sampling)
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
    return _fit_missing(trials, resolve_models(models, options, trials), sampling, Results(out), overwrite, where)


def _write_repeat(folder: Path, trials: pd.DataFrame, source: Any, models: list[Settings], sampling: Sampling) -> None:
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


def analyse(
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
    source: dict[str, Any] | None = None,
    **options: Any,
) -> Analysis:
    """`fit_all`, then add any stronger exemplar rival that might overturn the winner, and write the report.

    `out` also gets `repeat.toml`, a study file that repeats the run. It points to `source`, the reading
    options that gave `trials`, or else to a copy of the table.
    """
    trials, sampling, results = validate(trials), Sampling(seed, draws, max_iterations), Results(out)
    chosen, where = resolve_models(models, options, trials), {"scheduler": scheduler, "cores": cores}
    request = digest(_identity(trials, chosen, sampling), source, version("catbayes"))
    if not results.answers(request):
        fits = _fit_missing(trials, chosen, sampling, results, overwrite, where)
        _write_repeat(results.folder, trials, source, chosen, sampling)

        from catbayes.findings import Findings
        from catbayes.reporting.analysis_page import write_report
        from catbayes.rivals import rivals_of

        found = Findings(fits, results.saved, where)
        threats = set(found.challenges["rival"][found.challenges["could_overturn"]]) - set(fits)
        if rivals := [own for own in rivals_of(found.settings[found.challenged], trials) if own.name in threats]:
            fits |= _fit_missing(trials, rivals, sampling, results, overwrite, where)
            found = Findings(fits, results.saved, where)
        write_report(found, results)
        results.record(fits, found.headline[0], request)
    return Analysis(results.folder, results.index["answer"], results.index["converged"])


def demo_trials(participants: int = 16, n_trials: int = 308, seed: int = 1) -> pd.DataFrame:
    """A simulated study of Devraj et al.'s design, in which everybody follows the forgetting model."""
    import numpy as np

    from catbayes.datasets import devraj_design
    from catbayes.prediction import simulate

    rng = np.random.default_rng(seed)
    design = devraj_design(participants, n_trials=n_trials, seed=rng)
    people = pd.DataFrame(rng.dirichlet(np.full(6, 6), participants), columns=[f"attention_x{m}" for m in range(1, 7)])
    people = people.assign(
        participant=design["participant"].unique(),
        sensitivity=rng.lognormal(np.log(8), 0.3, participants),
        sensitivity_slope=rng.normal(0.6, 0.3, participants),
        decay=rng.lognormal(np.log(0.9), 0.25, participants),
        lapse=rng.beta(3, 60, participants),
    )
    return simulate(design, "forgetting", parameters=people, seed=seed)


def demo(out: Location = "catbayes-demo", **options: Any) -> Analysis:
    """Simulate a small study and analyse it. Needs no data and no network."""
    return analyse(demo_trials(), out, **options)
