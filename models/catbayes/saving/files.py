"""Write tables to files, and tell which files a table was read from."""

import glob
import io
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from catbayes.errors import InputError
from catbayes.support.atomic import Location, write_bytes
from catbayes.support.ledger import is_listed, ledger_of
from catbayes.trials import write_csv


def csv_bytes(table: pd.DataFrame) -> bytes:
    text = io.StringIO()
    write_csv(table, text)
    return text.getvalue().encode()


def write_table(path: Location, table: pd.DataFrame) -> None:
    """Write a result at the top of a results folder. It replaces only what catbayes wrote there."""
    ledger_of(Path(path).parent).write(Path(path).name, csv_bytes(table))


def write_new_table(path: Location, table: pd.DataFrame, overwrite: bool, source: Location | None = None) -> None:
    """Write the file that the user named. Only `overwrite` replaces another, and never one in the `source` folder."""
    path, content = Path(path), csv_bytes(table)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file, such as {path / 'trials.csv'}.")
    if path.exists():
        if path.read_bytes() == content:
            return
        if source and path.resolve().is_relative_to(Path(source).expanduser().resolve()):
            raise InputError(f"{path} is one of the files in {source}, the import's source. Choose another name.")
        if not overwrite:
            raise InputError(f"{path} exists, and holds something else. Choose another name, or add --overwrite.")
    write_bytes(path, content)


def inputs_of(trials: pd.DataFrame | None) -> list[Path]:
    """The files that a table was read from: the study file, and each that its reading options name by full path."""
    attrs = {} if trials is None else trials.attrs
    source = attrs.get("source")
    values = [attrs.get("study"), *(source.values() if isinstance(source, dict) else ())]
    named = [item for value in values for item in (value if isinstance(value, list | tuple) else [value])]
    found: list[Path] = []
    for path in (Path(item) for item in named if isinstance(item, str) and Path(item).is_absolute()):
        if path.is_dir():
            own = list(path.iterdir())
        else:
            own = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
        found += [file for file in own if not is_listed(file)] or own  # the reader passes over results beside the data
    return found


def among(names: Iterable[str], folder: Path, files: Iterable[Path]) -> list[str]:
    """The names in the folder that are one of these files, by whatever link or spelling."""

    def identity(path: Path) -> tuple[int, int]:
        status = path.stat()
        return status.st_dev, status.st_ino

    known = {identity(path) for path in files if path.is_file()}
    return [name for name in names if (folder / name).is_file() and identity(folder / name) in known]
