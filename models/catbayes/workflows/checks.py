"""The checks that refit: held-out people, a mixture of strategies, and recovery."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from catbayes.errors import InputError
from catbayes.evaluation.comparison import Fits
from catbayes.evaluation.cross_validation import HeldOut, fold_jobs
from catbayes.evaluation.recovery import recovery_jobs
from catbayes.evaluation.recovery_summary import Recovery
from catbayes.evaluation.strategy_mixture import MIXTURE, Strategies, mixture_rows, single_rows
from catbayes.families.registry import STRATEGY_MODELS
from catbayes.parallel import run_jobs, run_resumably
from catbayes.running.options import Running, split_options
from catbayes.saving.fit_file import data_digest, digest, fit_digest
from catbayes.saving.folder import Results
from catbayes.specification.latent_classes import LatentClasses
from catbayes.specification.settings import Models, Settings
from catbayes.specification.variants import default_models, resolve_models
from catbayes.support.atomic import Location
from catbayes.trials import validate
from catbayes.trials.table import is_simulated
from catbayes.workflows.runs import Run, fit_jobs


def _run_check(
    out: Location | None,
    name: str,
    jobs: Mapping[str, Any],
    about: dict[str, Any],
    running: Running,
    trials: pd.DataFrame,
    models: list[Settings],
    more: Sequence[pd.DataFrame] = (),
) -> pd.DataFrame:
    """With a folder, reuse the jobs that have finished, and add the result, with any `more` rows, to its report."""
    about = about | {"definitions": {own.name: own.family.digest for own in models if own.family.digest}}

    def run(saved: Path | None) -> pd.DataFrame:
        tables = run_resumably(jobs, saved, label=name.replace("_", " "), **running.where)
        table = pd.concat([*tables.values(), *more], ignore_index=True)
        table.attrs = about | {"request": digest(sorted(jobs))}
        return table

    if not out:
        return run(None)
    results = Results(out)
    with results.checking(name, jobs, about, running.overwrite, trials):
        results.save_check(name, table := run(results.saved), list(jobs))

        from catbayes.reporting.analysis_page import report
        from catbayes.reporting.checks import write_checks_alone

        if results.index:
            report(results.folder, cores=running.cores)
        else:
            write_checks_alone(results)
            results.finish_report()
    return table


def _about(trials: pd.DataFrame, running: Running) -> dict[str, Any]:
    return {"data_digest": data_digest(trials), "seed": running.seed, "simulated": is_simulated(trials)}


def strategies(
    trials: pd.DataFrame,
    out: Location | None = None,
    models: Models = None,
    *,
    running: Running | None = None,
    **options: Any,
) -> Strategies:
    """Fit a latent mixture, in which each person follows one of the models. By default, guessing joins the four.

    Each model's population is learned from its own members, and each is also fitted to everybody, for comparison. The
    result has `.people`, `.frequencies`, `.contrasts`, `.population`, `.comparison`, `.posterior` and `.model`.
    With `out`, the fits are saved and reused, and the result gets a section of the report there.

    Examples
    --------
    >>> found = cb.strategies(trials, models=["guessing", "exemplar"], draws=50, learning=False, cores=1)
    >>> list(found.people)
    ['participant', 'condition', 'strategy', 'p_guessing', 'p_exemplar']
    """
    trials, (running, options) = validate(trials), split_options(running, options)
    chosen = resolve_models(
        [STRATEGY_MODELS[0], *default_models(options)] if models is None else models, options, trials
    )
    if MIXTURE in (own.name for own in chosen):
        raise InputError(f"The mixture itself is called {MIXTURE}. Give that model another name.")
    classes, sampling = LatentClasses.of(trials, chosen), running.sampling
    key = digest(MIXTURE, [(fit_digest(trials, own, sampling), own.family.digest) for own in chosen])
    if out:
        run = Run(Results(out), trials, running)
        singles, checkpoint = run.fit_alone(chosen), run.checkpoint(f"{MIXTURE}.parquet", key)
    else:
        singles, checkpoint = dict(run_jobs(fit_jobs(trials, chosen, sampling), label="models", **running.where)), None
    jobs, rows = {key: partial(mixture_rows, trials, chosen, sampling, checkpoint)}, single_rows(trials, singles)
    return Strategies(_run_check(out, MIXTURE, jobs, _about(trials, running), running, trials, chosen, [rows]), classes)


def cross_validate(
    trials: pd.DataFrame,
    out: Location | None = None,
    models: Models = None,
    *,
    folds: int = 5,
    running: Running | None = None,
    **options: Any,
) -> HeldOut:
    """Refit each model without each fold of people, and score all the responses of those held out.

    With `out`, finished folds are saved and reused, and the result gets a section of the report there.

    Examples
    --------
    >>> held_out = cb.cross_validate(trials, models="exemplar", folds=2, draws=50, learning=False)
    >>> scores = held_out.people
    """
    trials, (running, options) = validate(trials), split_options(running, options)
    chosen = resolve_models(models, options, trials)
    jobs = fold_jobs(trials, chosen, folds, running.sampling)
    about = _about(trials, running) | {"folds": folds}
    return HeldOut(_run_check(out, "held_out", jobs, about, running, trials, chosen))


def recover(
    trials: pd.DataFrame,
    out: Location | None = None,
    models: Models = None,
    *,
    datasets: int = 10,
    participants: int | None = None,
    truth: Mapping[str, Any] | None = None,
    fits: Location | xr.DataTree | Fits | None = None,
    running: Running | None = None,
    **options: Any,
) -> Recovery:
    """Simulate `datasets` studies from each model on these sequences, and fit every model to each.

    `trials` needs no responses, and `participants` sets how many people take its sequences. A study's population
    comes from `truth`, such as `{"lapse": 0.1, "lapse_sd": 0.3}`; then from a posterior draw of `fits` (a results
    folder, a file or fits), whose models are the default; and otherwise from the priors.
    With `out`, finished fits are saved and reused, and the result gets a section of the report there.

    Examples
    --------
    >>> study = cb.recover(trials, models="exemplar", datasets=1, truth={"lapse": 0.1}, draws=50, learning=False)
    >>> correlations = study.parameters
    """
    design, (running, options) = validate(trials, need_responses=False), split_options(running, options)
    jobs, about, chosen = recovery_jobs(design, models, options, running.sampling, datasets, participants, truth, fits)
    return Recovery(_run_check(out, "recovery", jobs, about, running, trials, chosen))
