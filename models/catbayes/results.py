"""A folder of results: what is in it, what can be reused, and what must not be overwritten."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from catbayes.errors import InputError
from catbayes.files import Location, write_bytes
from catbayes.parallel import run_resumably
from catbayes.storage import digest, load, saved_attributes


class Results:
    def __init__(self, folder: Location) -> None:
        self.folder = Path(folder)
        self.saved = self.folder / "saved"  # finished quick fits, named by a digest of their inputs
        self._index = self.folder / "analysis.json"
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file. Give a folder for the results.")

    def fit_path(self, name: str) -> Path:
        return self.folder / f"{name}.nc"

    def saved_digest(self, name: str) -> str | None:
        """None if there is no such file, and empty if it is not a whole fit."""
        try:
            return saved_attributes(self.fit_path(name))["fit_digest"] if self.fit_path(name).exists() else None
        except InputError:
            return ""

    @property
    def index(self) -> dict[str, Any]:
        """What the last finished report was made from."""
        try:
            return json.loads(self._index.read_text(encoding="utf-8")) if self._index.exists() else {}
        except ValueError:
            raise InputError(f"{self._index} is damaged. Delete it; the saved fits will still be reused.") from None

    def _refusal(self, what: str) -> InputError:
        remedy = "Choose another folder, or replace them with overwrite=True (--overwrite)."
        return InputError(f"{self.folder} holds results from {what}. {remedy}")

    def claim(self, wanted: Mapping[str, Mapping[Any, Any]], overwrite: bool) -> None:
        """Refuse to replace results of other inputs. `wanted` gives each fit's `fit_digest` and `data_digest`."""
        changed = [name for name, own in wanted.items() if self.saved_digest(name) not in (None, own["fit_digest"])]
        earlier = self.index.get("fits", {})
        changed += [name for name, own in wanted.items() if earlier.get(name, own["fit_digest"]) != own["fit_digest"]]
        other_data = {self.index.get("data_digest")} - {
            None,
            *(own["data_digest"] for own in wanted.values()),
        }
        if (changed or other_data) and not overwrite:
            which = ", ".join(sorted(set(changed)))
            raise self._refusal("other data" if other_data else f"other data, settings or seed ({which})")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot make the folder {self.folder}: {error.strerror}.") from None

    def record(self, fits: Mapping[str, xr.DataTree], answer: str, request: str | None = None) -> None:
        """Written last, so that it vouches for a whole report."""
        digests = {name: fit.attrs["fit_digest"] for name, fit in fits.items()}
        index = {
            "fits": digests,
            "data_digest": next(iter(fits.values())).attrs["data_digest"],
            "converged": all(fit.attrs["converged"] for fit in fits.values()),
            "answer": answer,
            "request": request or (self.index.get("request") if self.index.get("fits") == digests else None),
        }
        write_bytes(self._index, json.dumps(index, indent=1).encode())

    def answers(self, request: str) -> bool:
        """Whether the folder already holds everything that this request would write."""
        index, outputs = (
            self.index,
            ("report.html", "comparison.csv", "point_fits.csv", "repeat.toml", "figures", "tables"),
        )
        return (
            index.get("request") == request
            and all((self.folder / name).exists() for name in outputs)
            and all(self.saved_digest(name) == own for name, own in index["fits"].items())
        )

    def fits(self) -> dict[str, xr.DataTree]:
        """The last report's fits or, if none was finished, all that are there."""
        names = list(self.index.get("fits") or sorted(path.stem for path in self.folder.glob("*.nc")))
        if not names:
            raise InputError(f"{self.folder} holds no fits. Run `catbayes analyse` first, with --out {self.folder}.")
        return {name: load(self.fit_path(name)) for name in names}

    def check(self, name: str) -> pd.DataFrame | None:
        """The rows of a finished recovery study or cross-validation."""
        path = self.folder / f"{name}.parquet"
        return pd.read_parquet(path) if path.exists() else None

    @classmethod
    def run_check(
        cls,
        out: Location | None,
        name: str,
        jobs: Mapping[str, Any],
        about: dict[str, Any],
        overwrite: bool,
        **where: Any,
    ) -> pd.DataFrame:
        """Run a check's jobs. With a folder, reuse those that have finished, and add the result to its report."""
        results, about = cls(out) if out else None, about | {"request": digest(sorted(jobs))}
        if results and not overwrite:
            earlier, data = results.check(name), results.index.get("data_digest")
            if earlier is not None and earlier.attrs["request"] != about["request"]:
                raise results._refusal(f"other data, settings or seed ({name})")
            if data and about.get("data_digest", data) != data:
                raise results._refusal("other data")
        tables = run_resumably(jobs, results.saved if results else None, label=name.replace("_", " "), **where)
        table = pd.concat(tables.values(), ignore_index=True)
        table.attrs = about
        if results:
            from catbayes.reporting.analysis_page import report
            from catbayes.reporting.checks import write_checks_alone

            write_bytes(results.folder / f"{name}.parquet", table.to_parquet())
            if results.index:
                report(results.folder, overwrite=True, cores=where.get("cores"))
            else:
                write_checks_alone(results)
        return table
