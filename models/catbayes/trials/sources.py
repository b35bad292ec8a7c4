"""Which files a source stands for, and one table from all of them."""

import glob
import os
import re
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from catbayes.errors import InputError
from catbayes.trials.columns import find
from catbayes.trials.files import SUFFIXES, read_table
from catbayes.trials.limits import check_limit, check_shape
from catbayes.trials.messages import counted, quoted
from catbayes.trials.options import ReadOptions


def expand(sources: Iterable[Path]) -> list[Path]:
    """The files that paths, folders and patterns name, each once."""
    files: list[Path] = []
    for source in sources:
        if source.is_dir():
            found = [path for path in source.iterdir() if path.suffix.lower() in SUFFIXES]
        elif source.exists():
            files.append(source)
            continue
        else:
            found = [Path(path) for path in glob.glob(str(source), recursive=True)]  # noqa: PTH207
        # Hidden files and Office's lock files lie beside the data.
        found = [path for path in found if path.is_file() and not path.name.startswith((".", "~$"))]
        if not found:
            kinds = f" It has no file ending in {', '.join(SUFFIXES)}." if source.is_dir() else ""
            raise InputError(f"There is no data file at {source}.{kinds} Check the path.")
        files += sorted(found, key=_natural)
    files = list(dict.fromkeys(files))
    if not files:
        raise InputError("The list of data files is empty. Give at least one.")
    check_limit("files", len(files), "The study")
    check_limit("bytes", sum(path.stat().st_size for path in files), "The study")
    return files


def read_files(
    files: list[Path], options: ReadOptions, wanted: set[str], notes: list[str]
) -> tuple[pd.DataFrame, pd.Series]:
    """The files' rows in one table, and for each row its file's name without the extension."""
    root = os.path.commonpath([path.parent for path in files])
    names = [path.relative_to(root) for path in files]
    tables: list[pd.DataFrame] = []
    columns: list[str] = []
    rows = 0
    for path, name in zip(files, names, strict=True):
        table = read_table(path, name.as_posix(), options, wanted, notes)
        if tables and list(table.columns) != columns:
            table.columns = [find(columns, column) or column for column in table]
        columns += [column for column in table if column not in columns]
        tables.append(table)
        rows += len(table)
        check_shape(rows, len(columns), "The study")
    _check_same_columns(tables, names, columns, wanted, notes)
    stems = pd.Series([name.with_suffix("").as_posix() for name in names])
    joined = pd.concat(tables)
    return joined, stems.repeat([len(table) for table in tables]).set_axis(joined.index)


def _check_same_columns(
    tables: list[pd.DataFrame], names: list[Path], columns: list[str], wanted: set[str], notes: list[str]
) -> None:
    """A column that only some files have would silently become empty cells in the others."""
    needed = {find(columns, name) for name in wanted if name not in columns} | wanted
    for column in columns:
        lacking = [name for name, table in zip(names, tables, strict=True) if column not in table]
        if lacking and column in needed:
            raise InputError(
                f"Column {column!r} is missing from {quoted(lacking)}, though other files have it. "
                "Add it, or name only the files of trials, with a pattern such as 'sub*.csv'."
            )
        if lacking:
            notes.append(f"Column {column!r} is missing from {counted(len(lacking), 'file')}.")


def _natural(path: Path) -> list[str | int]:
    """Sorts sub2 before sub10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]+)", str(path)))]
