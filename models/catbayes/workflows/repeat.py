"""The study file that repeats an analysis."""

import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from catbayes.errors import InputError
from catbayes.running.options import Sampling
from catbayes.saving.files import among, csv_bytes
from catbayes.saving.fit_file import digest, level_orders
from catbayes.specification.settings import Settings
from catbayes.trials import features, read_study, read_trials, study_text


@dataclass
class Repeat:
    trials: pd.DataFrame
    source: dict[str, Any] | None  # the reading options that gave the trials; without them, the table is copied
    models: list[Settings]
    sampling: Sampling

    @cached_property
    def _copy(self) -> tuple[str, bytes]:
        """A table in memory may have been changed since it was read. CSV unless that would lose something."""
        if level_orders(self.trials) or self.trials.attrs.get("standardised"):
            return "parquet", self.trials.to_parquet(index=False)
        return "csv", csv_bytes(self.trials)

    def _files(self, stem: str) -> dict[str, bytes]:
        files, source = {}, self.source
        if source is None:
            copy, names = f"{stem}_trials.{self._copy[0]}", features(self.trials)
            text = [name for name in names if not pd.api.types.is_numeric_dtype(self.trials[name])]
            files, source = {copy: self._copy[1]}, {"path": copy, "features": names, "text_features": text or None}
        variants = [settings.as_dict() for settings in self.models]
        study = {"data": source, "analysis": vars(self.sampling), "variants": variants}
        return files | {f"{stem}.toml": study_text(study).encode()}

    def _is_written_in(self, path: Path) -> bool:
        ours = tomllib.loads(self._files("repeat")["repeat.toml"].decode())
        try:
            same = read_study(path) | {"data": None} == ours | {"data": None}
            return same and digest(read_trials(path)) == digest(self.trials)
        except InputError:
            return False

    def files(self, folder: Path, inputs: list[Path]) -> dict[str, bytes]:
        """What to write in the folder. An input is never replaced: it stands if it is right, or else is passed by."""
        for stem in ("repeat", "repeat_new", "repeat_newer"):
            if among([f"{stem}.toml"], folder, inputs) and self._is_written_in(folder / f"{stem}.toml"):
                return {}
            files = self._files(stem)
            read = among(files, folder, inputs)
            if all((folder / name).read_bytes() == files[name] for name in read):
                return {name: content for name, content in files.items() if name not in read}
        return files
