"""Fit several models into a results folder, reusing the fits that are already there."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from catbayes.errors import tell
from catbayes.parallel import run_jobs
from catbayes.running.options import Running, Sampling, split_options
from catbayes.running.revisions import job_stamp, package_version, why_outdated
from catbayes.saving.checkpoints import Checkpoint
from catbayes.saving.files import inputs_of
from catbayes.saving.fit_file import (
    LARGE,
    data_digest,
    digest,
    fit_digest,
    load,
    load_to_report,
    settings_of,
    stamp_of,
    trials_of,
)
from catbayes.saving.folder import Results, other_inputs
from catbayes.specification.building import build_hierarchy
from catbayes.specification.hierarchy import Hierarchy
from catbayes.specification.lending import loan_of
from catbayes.specification.settings import Models, Settings
from catbayes.specification.variants import resolve_models
from catbayes.support.atomic import Location
from catbayes.trials import validate
from catbayes.trials.holding_out import holding_out
from catbayes.workflows.repeat import Repeat


def _fit(*arguments: Any) -> xr.DataTree:
    from catbayes.inference.fitting import fit_validated

    return fit_validated(*arguments)


def fit_jobs(
    trials: pd.DataFrame,
    models: Sequence[Settings],
    sampling: Sampling,
    checkpoint: Callable[[Settings], Any] = lambda _: None,
) -> dict[str, Any]:
    """The slowest start first, so that no core is left with a long fit at the end."""
    order = sorted(models, key=lambda own: len(own.estimated) * own.family.cost, reverse=True)
    return {own.name: partial(_fit, trials, own, sampling, line, checkpoint(own)) for line, own in enumerate(order, 1)}


@dataclass
class Run:
    """The fitting of one table into one folder."""

    results: Results
    trials: pd.DataFrame
    running: Running
    _built: dict[str, Hierarchy] = field(default_factory=dict)  # by the digests of their settings
    _checked: set[str] = field(default_factory=set)

    @property
    def sampling(self) -> Sampling:
        return self.running.sampling

    @cached_property
    def _data(self) -> str:
        return data_digest(self.trials)

    def _digest(self, settings: Settings) -> str:
        return fit_digest(self.trials, settings, self.sampling)

    def _is_same_request(self, settings: Settings, saved: Mapping[str, Any] | None) -> bool:
        """Whether the folder's fit of this name, saved or only reported on, is of these inputs or is absent."""
        wanted = self._digest(settings)
        if saved is None:
            return bool(settings.lent) or self.results.index.get("fits", {}).get(settings.name, wanted) == wanted
        if saved.get("fit_digest") == wanted:
            return True
        if saved.get("data_digest") != self._data or not (settings.lent or saved["format_version"] == 1):
            return False
        old = load(self.results.fit_path(settings.name))
        if settings.lent:  # no user asked for either: both follow from the models that were compared
            return bool(loan_of(settings_of(old)).options)
        # Format 1's digest left out some of what today's covers.
        sampling = Sampling.of({name: saved[name] for name in Sampling.declared()})
        trials = trials_of(old)
        trials.attrs["levels"] = self.trials.attrs.get("levels", {})
        return fit_digest(trials, settings_of(old), sampling) == wanted

    def _survey(self, models: Sequence[Settings]) -> tuple[dict[str, str | None], list[str]]:
        """The models to fit, each with why its saved fit is outdated if it is; and those saved from other inputs."""
        missing: dict[str, str | None] = {}
        changed = []
        for settings in models:
            saved, key = self.results.saved_fit(settings.name), digest(settings)
            hierarchy = self._built[key] = self._built.get(key) or build_hierarchy(self.trials, settings)
            if not self._is_same_request(settings, saved):
                changed.append(settings.name)
                missing[settings.name] = None
            elif reason := saved and why_outdated(saved, stamp_of(hierarchy)):
                missing[settings.name] = reason
            elif not saved or saved["fit_digest"] != self._digest(settings):
                missing[settings.name] = None
            if settings.name in missing and key not in self._checked:
                replace(hierarchy).check()  # a copy, so that its likelihood is not kept
                self._checked.add(key)
        self.results.check_fits(missing)
        return missing, changed

    def _refuse_other_inputs(self, changed: list[str]) -> bool:
        """True if the folder has results of other inputs, and they may be replaced."""
        other_data = self.results.holds_other_data(self._data)
        if (changed or other_data) and not self.running.overwrite:
            raise self.results.refuse("other data" if other_data else other_inputs(changed))
        return bool(changed or other_data)

    def _of_other_data(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if (self.results.saved_fit(name) or {}).get("data_digest") != self._data]

    def is_free(self, variant: Settings) -> bool:
        """Whether a variant that the run adds can take this name without harm to what is there."""
        saved = self.results.saved_fit(variant.name)
        same = self._is_same_request(variant, saved)
        return self.results.may_replace_fit(variant.name) and (same or self.running.overwrite)

    def checkpoint(self, name: str, inputs: str) -> Checkpoint | None:
        """A cluster's workers need not share the disk."""
        return None if self.running.scheduler else Checkpoint(self.results.unfinished(name), inputs)

    def _checkpoint(self, settings: Settings) -> Checkpoint | None:
        return self.checkpoint(settings.name, digest(self._digest(settings), settings.family.digest))

    def fit(self, models: Sequence[Settings], to_report: bool = True) -> dict[str, xr.DataTree]:
        """Fit those that are missing or outdated. The folder must be held."""
        missing, changed = self._survey(models)
        self._refuse_other_inputs(changed)
        for name, reason in missing.items():
            if reason:
                tell(f"Refitting {name}: {reason} since it was saved. The old fit stays until the new one is whole.")
        jobs = fit_jobs(self.trials, [own for own in models if own.name in missing], self.sampling, self._checkpoint)
        fresh, read = {}, load_to_report if to_report else load
        for name, fitted in run_jobs(jobs, label="models", **self.running.where):
            self.results.save_fit(name, fitted)
            if not to_report or fitted.nbytes < LARGE:
                fresh[name] = fitted
            del fitted
        return {own.name: fresh.get(own.name) or read(self.results.fit_path(own.name)) for own in models}

    def fit_alone(self, models: Sequence[Settings]) -> dict[str, xr.DataTree]:
        """`fit`, as a run of its own. The folder's other fits stay, unless they belong to a report on other data."""
        results = self.results
        missing, changed = self._survey(models)  # bad input makes no folder, and finished work needs no right to write
        if not self._refuse_other_inputs(changed) and not missing:
            return {own.name: load(results.fit_path(own.name)) for own in models}
        with results.claimed([], inputs_of(self.trials)):
            reported = list(results.index.get("fits", ()))
            if self._refuse_other_inputs(changed) and (
                results.holds_other_data(self._data) or {*changed} & {*reported}
            ):
                results.retire(self._of_other_data(reported))
            fits = self.fit(models, to_report=False)
            results.make_way()
            return fits

    def request(self, models: Sequence[Settings], source: dict[str, Any] | None) -> str:
        """Equal only for analyses that would write the same files."""
        asked = [(self._digest(settings), settings.family.digest) for settings in models]
        return digest(asked, source, package_version(), job_stamp())

    def is_answered(self, request: str) -> bool:
        return not self.running.overwrite and self.results.answers(request)

    @contextmanager
    def analysing(self, models: list[Settings], source: dict[str, Any] | None) -> Iterator[dict[str, xr.DataTree]]:
        """Hold the folder for a whole analysis, and give the models' fits. Whatever is refused is refused first."""
        results, inputs = self.results, inputs_of(self.trials)
        self._survey(models)  # bad input makes no folder
        repeat = Repeat(self.trials, source, models, self.sampling).files(results.folder, inputs)
        new = [name for name, content in repeat.items() if not _holds(results.folder / name, content)]
        with results.claimed([*results.report_files(True), *new], inputs):
            names = [path.stem for path in results.folder.glob("*.nc")]
            changed = self._survey(models)[1]
            finished = results.index or results.report_files(False)
            if self._refuse_other_inputs(changed) or (self.running.overwrite and finished):
                results.retire([*changed, *self._of_other_data(names)])
            fits = self.fit(models)
            results.make_way()
            for name, content in repeat.items():
                results.ledger.write(name, content)
            if others := [name for name in repeat if name.endswith(".toml") and name != "repeat.toml"]:
                tell(f"This run differs from the files that it was read from, which stay. {others[0]} repeats it.")
            yield fits
            if self.running.overwrite:
                results.remove(f"{name}.nc" for name in names if name not in results.index["fits"])


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


def fit_all(
    trials: pd.DataFrame,
    out: Location,
    models: Models = None,
    *,
    running: Running | None = None,
    hold_out: str | Sequence[str] | None = None,
    **options: Any,
) -> dict[str, xr.DataTree]:
    """`fit` several models side by side, saving each in `out` as it finishes and reusing those already there.

    `models` holds names, or variants such as `{"name": "biased", "model": "exemplar", "free": "bias"}`.
    `options` apply to every model that can take them. They may also be any of `Running`'s, such as `seed=2`.

    Examples
    --------
    >>> fits = cb.fit_all(trials, "fits", ["exemplar"], draws=100, learning=False)
    """
    running, options = split_options(running, options)
    run = Run(Results(out), holding_out(validate(trials), hold_out), running)
    return run.fit_alone(resolve_models(models, options, run.trials))
