"""A folder of results: what is in it, what can be reused, and what a new run may replace."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from catbayes.errors import InputError, tell
from catbayes.parallel import saved_table
from catbayes.running.revisions import job_stamp, why_outdated
from catbayes.saving.files import among, inputs_of
from catbayes.saving.fit_file import digest, load_to_report, netcdf_bytes, saved_attributes
from catbayes.support.atomic import Location
from catbayes.support.ledger import ledger_of
from catbayes.support.options import Text
from catbayes.support.outputs import CHECKS, INDEX, read_index, report_files

_KEYED = "[0-9a-f]" * 32 + ".parquet"  # a name that is a digest can only be ours, so these are not listed


class Results:
    def __init__(self, folder: Location) -> None:
        self.folder = Path(Text().check("out", folder))
        self.saved = self.folder / "saved"  # finished quick fits and refits, named by a digest of their inputs
        self.ledger = ledger_of(self.folder)
        self.inputs: list[Path] = []  # of the run that has claimed the folder
        self._old: list[str] = []  # what that run replaces, until it has something to show
        self._only_current = True
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Give a folder for the results.")

    # What is there

    @property
    def index(self) -> dict[str, Any]:
        """What the last finished report was made from."""
        return read_index(self.folder)

    def fit_path(self, name: str) -> Path:
        return self.folder / f"{name}.nc"

    def unfinished(self, name: str) -> Path:
        """Where a fit or a check keeps its checkpoint."""
        return self.saved / f"{digest(name)}.unfinished"

    def saved_fit(self, name: str) -> dict[str, Any] | None:
        """The fit's attributes. None if there is no such file, and empty if it is not a whole fit."""
        try:
            return saved_attributes(self.fit_path(name)) if os.path.lexists(self.fit_path(name)) else None
        except InputError:
            return {}

    def fits(self) -> dict[str, xr.DataTree]:
        """The last report's fits or, if none was finished, all that are there."""
        found = sorted(path.stem for path in self.folder.glob("*.nc"))
        names = list(self.index.get("fits") or filter(self.saved_fit, found)) or found
        if not names:
            raise InputError(f"{self.folder} holds no fits. Run `catbayes analyse` first, with --out {self.folder}.")
        return {name: load_to_report(self.fit_path(name)) for name in names}

    def _saved_check(self, name: str) -> pd.DataFrame | None:
        table = saved_table(self.folder / f"{name}.parquet")
        return table if table is not None and "request" in table.attrs else None

    def check(self, name: str) -> pd.DataFrame | None:
        """The rows of a finished recovery study or cross-validation. An outdated one goes only with outdated fits."""
        table = self._saved_check(name)
        return None if table is None or self._why_left_out(table) else table

    def _why_left_out(self, check: pd.DataFrame) -> str | None:
        for name, used in check.attrs.get("definitions", {}).items():
            saved = (self.saved_fit(name) or {}).get("definition", used)
            if reason := why_outdated({"definition": saved}, {"definition": used}):
                return reason
        return why_outdated(check.attrs, job_stamp()) if self._only_current else None

    def report_files(self, analysis: bool) -> list[str]:
        """Everything that a report may write, given the checks that are there."""
        checks = {name: table for name in CHECKS if (table := self._saved_check(name)) is not None}
        files = [file for name, own in checks.items() for file in report_files(name, own.attrs.get("generating", ()))]
        return [*report_files("analysis"), INDEX, *files] if analysis else files

    def _outputs_digest(self, names: Iterable[str]) -> str:
        listed = self.ledger.listed()
        return digest({name: sorted(listed.get(name, ())) for name in names if (self.folder / name).exists()})

    def answers(self, request: str) -> bool:
        """Whether the folder already holds everything that this request would write."""
        index = self.index
        if index.get("request") != request or index.get("outputs") != self._outputs_digest(index.get("files", ())):
            return False
        saved = {name: self.saved_fit(name) or {} for name in index["fits"]}
        return all(
            own.get("fit_digest") == index["fits"][name] and not why_outdated(own) for name, own in saved.items()
        )

    # What a run may replace

    def refuse(self, what: str) -> InputError:
        remedy = "Choose another folder, or replace them with overwrite=True (--overwrite)."
        return InputError(f"{self.folder} holds results from {what}. {remedy}")

    def holds_other_data(self, data_digest: str) -> bool:
        checks = (table.attrs for table in map(self._saved_check, CHECKS) if table is not None)
        earlier = self.index or next((own for own in checks if "data_digest" in own), {})
        return earlier.get("data_digest", data_digest) != data_digest

    def may_replace_fit(self, name: str) -> bool:
        """Whether the file is absent or ours: listed, or a fit of format 1, from when no list was kept."""
        saved, path = self.saved_fit(name), self.fit_path(name)
        if saved is None:
            return True
        released = (saved.get("format_version"), saved.get("name")) == (1, name)
        return path.is_file() and not path.is_symlink() and (released or path.name in self.ledger.listed())

    def check_fits(self, names: Iterable[str]) -> None:
        if others := [f"{name}.nc" for name in names if not self.may_replace_fit(name)]:
            raise self.ledger.refusal(others)

    @contextmanager
    def claimed(self, files: Sequence[str], inputs: Iterable[Path] = ()) -> Iterator[None]:
        """Hold the folder for a run that may write these files, unless one is an input or is not ours."""
        self.inputs = list(inputs)
        if read := among(files, self.folder, self.inputs):
            raise InputError(
                f"{self.folder / read[0]} is an input of this run, and the results would replace it. "
                "Move it, or choose another folder."
            )
        with self.ledger.held():
            self.ledger.check([*files, f"saved/{_KEYED}"])
            self.ledger.remove_partial_files()
            self.ledger.written = set()
            try:
                yield
            finally:
                self._old = []

    def retire(self, fits: Iterable[str] = ()) -> None:
        """Mark the old analysis for removal, with these fits. It stays whole until the first new result is ready."""
        others = [name for name in self.ledger.listed() if name.startswith("repeat")]
        checks = [f"{name}.parquet" for name in CHECKS]
        quick = [f"saved/{path.name}" for path in self.saved.glob(_KEYED)]
        self._old = [*self.report_files(True), *others, *checks, *(f"{name}.nc" for name in fits), *quick]

    def make_way(self) -> None:
        old, self._old = self._old, []
        self.remove(old)

    def remove(self, names: Iterable[str]) -> None:
        """Delete those that are ours, and are no input of this run."""
        names = list(dict.fromkeys(names))
        read = among(names, self.folder, self.inputs)
        names = [name for name in names if name not in read]
        self.ledger.remove(names)
        for path in (self.folder / name for name in names if Path(name).match(f"saved/{_KEYED}")):
            path.unlink(missing_ok=True)

    # Writing

    def save_fit(self, name: str, fit: xr.DataTree) -> None:
        content = netcdf_bytes(fit)
        self.make_way()
        self.check_fits([name])
        self.ledger.write(f"{name}.nc", content, checked=True)
        self.unfinished(name).unlink(missing_ok=True)

    @contextmanager
    def reporting(self, fits: Mapping[str, xr.DataTree], overwrite: bool) -> Iterator[None]:
        """Hold the folder for a report on these fits, which need not be saved there."""
        self._only_current = not any(why_outdated(fit.attrs) for fit in fits.values())
        with self.claimed(self.report_files(True), self.inputs):
            saved = {name: (self.saved_fit(name) or {}).get("fit_digest") for name in fits}
            earlier = self.index.get("fits", {}) | {name: own for name, own in saved.items() if own}
            changed = [name for name, fit in fits.items() if earlier.get(name) not in (None, fit.attrs["fit_digest"])]
            data = next(iter(fits.values())).attrs["data_digest"]
            other_data = self.holds_other_data(data) and (changed or not all(saved.values()))
            if changed or other_data:
                if not overwrite:
                    raise self.refuse("other data" if other_data else other_inputs(changed))
                self.retire([*changed, *(self.index.get("fits", {}).keys() - fits.keys() if other_data else ())])
                self.make_way()
            yield

    def finish_report(self) -> None:
        """Remove what earlier reports had and this one has not."""
        every = [name for part in ("analysis", *CHECKS) for name in report_files(part)]
        every += [name for name in self.ledger.listed() if name.startswith("figures/recovery_")]
        self.remove(name for name in every if name not in self.ledger.written)
        for name, command in CHECKS.items():
            if (table := self._saved_check(name)) is not None and self.check(name) is None:
                tell(
                    f"The report leaves out {name}.parquet: {self._why_left_out(table)} since it was "
                    f"made. To bring it back, run `catbayes {command}` again, with --overwrite."
                )

    def record(
        self,
        fits: Mapping[str, xr.DataTree],
        answer: str,
        request: str | None = None,
        *,
        winner: str | None = None,
        cautions: Sequence[str] = (),
    ) -> None:
        """Written last, so that it vouches for a whole report."""
        self.finish_report()
        digests, earlier = {name: fit.attrs["fit_digest"] for name, fit in fits.items()}, self.index
        kept = earlier if request is None and earlier.get("fits") == digests else {}
        repeat = [name for name in kept.get("files", ()) if name.startswith("repeat")]
        files = sorted({*repeat, *(name for name in self.ledger.written if not name.endswith((".nc", INDEX)))})
        index = {
            "fits": digests,
            "data_digest": next(iter(fits.values())).attrs["data_digest"],
            "converged": all(fit.attrs["converged"] for fit in fits.values()),
            "answer": answer,
            "winner": winner,
            "cautions": list(cautions),
            "request": request or kept.get("request"),
            "files": files,
            "outputs": self._outputs_digest(files),
        }
        self.ledger.write(INDEX, json.dumps(index, indent=1).encode())

    @contextmanager
    def checking(
        self, name: str, keys: Iterable[str], about: Mapping[str, Any], overwrite: bool, trials: pd.DataFrame
    ) -> Iterator[None]:
        """Hold the folder for a check whose jobs have these keys."""
        own = [f"{name}.parquet", *report_files(name, about.get("generating", ()))]
        with self.claimed([*own, *self.report_files(bool(self.index))], inputs_of(trials)):
            self._make_room_for_check(name, keys, about, overwrite)
            yield

    def _make_room_for_check(self, name: str, keys: Iterable[str], about: Mapping[str, Any], overwrite: bool) -> None:
        earlier, fits = self._saved_check(name), self.index.get("fits", {})
        if other_data := "data_digest" in about and self.holds_other_data(about["data_digest"]):
            self.retire(fits)
        elif absent := [own for own in fits if not self.saved_fit(own)]:
            raise InputError(
                f"The report in {self.folder} cannot be extended, since its fit {absent[0]}.nc is not there. "
                "Save the fit there, or choose another folder."
            )
        elif earlier is not None and earlier.attrs["request"] != digest(sorted(keys)):
            self._old = [f"saved/{key}.parquet" for key in earlier.attrs.get("keys", ())] + [f"{name}.parquet"]
        # After an edit to a model, its old check is outdated rather than of other inputs.
        before = {} if earlier is None or other_data else earlier.attrs.get("definitions", {})
        edited = any(before.get(model, own) != own for model, own in about["definitions"].items())
        if self._old and not overwrite and not edited:
            raise self.refuse("other data" if other_data else other_inputs([name]))
        needed = {f"saved/{key}.parquet" for key in keys}
        self._old = [file for file in self._old if file not in needed]

    def save_check(self, name: str, table: pd.DataFrame, keys: list[str]) -> None:
        stamped = table.copy(deep=False)
        stamped.attrs = {**table.attrs, **job_stamp(), "keys": keys}
        self.make_way()
        self.ledger.write(f"{name}.parquet", stamped.to_parquet())
        self.unfinished(f"{name}.parquet").unlink(missing_ok=True)


def other_inputs(names: Iterable[str]) -> str:
    return f"other data, settings or seed ({', '.join(sorted(names))})"
