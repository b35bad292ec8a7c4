"""Which files a source stands for, and opening them."""

import glob
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

import pandas as pd

from catbayes.errors import InputError
from catbayes.support.ledger import is_listed
from catbayes.trials.formats import choosing
from catbayes.trials.formats.parts import Part, Sought, Source
from catbayes.trials.formats.readers import SUFFIXES, check_sizes, read_parts, stack
from catbayes.trials.limits import check_limit
from catbayes.trials.messages import Remarks, quoted
from catbayes.trials.options import ReadOptions

# What a folder stands for in a file that repeats a run. Such a file lists any others by name.
_ALWAYS_READ = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xlsm", ".parquet", ".pq")
_JATOS = "study_result_*/comp-result_*/data.txt"


def expand(sources: Iterable[Path], remarks: Remarks, side_tables: Collection[Path] = ()) -> list[Path]:
    """The files that paths, folders and patterns name, each once."""
    files: list[Path] = []
    for source in sources:
        if source.is_file():
            files.append(source)
            continue
        if source.is_dir():
            nested = [] if remarks.repeating else list(source.glob(_JATOS))
            there = [path for path in source.iterdir() if not (nested and path.match("study_result_*"))] + nested
        else:
            there = [Path(path) for path in glob.glob(str(source), recursive=True)]  # noqa: PTH207
        # Hidden files and Office's lock files lie beside the data.
        there = [path for path in there if not path.name.startswith((".", "~$")) and path not in side_tables]
        check_limit("files", len(there), str(source))
        suffixes = _ALWAYS_READ if remarks.repeating else SUFFIXES
        found = [path for path in there if path.is_file() and (path.suffix.lower() in suffixes or not source.is_dir())]
        found = [path for path in found if not is_listed(path)] or found
        if not found:
            kinds = (
                f" It has no file ending in {', '.join(SUFFIXES)}. "
                f"For its subfolders, give a pattern such as {str(source / '**' / '*.csv')!r}."
            )
            raise InputError(f"There is no data file at {source}.{kinds * source.is_dir()} Check the path.")
        if others := sorted(set(there) - set(found), key=_natural):
            names = (path.name + "/" * path.is_dir() for path in others)
            remarks.notes.append(f"Passed over as folders, results or files of other formats: {quoted(names, 10)}.")
        files += sorted(found, key=_natural)
    files = list(dict.fromkeys(files))
    if not files:
        raise InputError("The list of data files is empty. Give at least one.")
    check_limit("files", len(files), "The study")
    check_limit("bytes", sum(path.stat().st_size for path in files), "The study")
    return files


def repeatable(paths: list[Path], files: list[Path]) -> str | list[str]:
    """The `path` of a study file that reads the same files again."""
    folders = {path for path in paths if path.is_dir()}
    if folders and any(path.suffix.lower() not in _ALWAYS_READ or path.parent not in folders for path in files):
        paths = files
    return str(paths[0]) if len(paths) == 1 else list(map(str, paths))


def side_files(options: ReadOptions) -> list[Path]:
    """The tables of stimuli and people, which may lie among the trials' files."""
    paths = [Path(path) for path in (*options.stimuli, options.people) if path]
    return expand(paths, Remarks()) if paths else []


def open_files(files: list[Path], options: ReadOptions, sought: Sought) -> list[list[Part]]:
    """Each file's tables."""
    check_sizes(files)
    root = os.path.commonpath([path.parent for path in files])
    return [read_parts(Source(path, path.relative_to(root).as_posix(), options, sought)) for path in files]


def read_side_table(files: list[Path], options: ReadOptions, sought: Sought, notes: list[str]) -> pd.DataFrame:
    """A table that goes with the trials. Of a workbook, the sheet without responses that has most columns sought."""
    parts = []
    for sheets in open_files(files, ReadOptions(decimal=options.decimal, encoding=options.encoding), sought):
        best = choosing.best([part for part in sheets if not part.has_responses] or sheets)
        if len(best) > 1 and best[0].read:
            raise InputError(f"The table could be {choosing.names(best)}. Save the right one in a file of its own.")
        parts.append(best[0])
        if len(sheets) > 1:
            notes.append(f"Of the sheets of {best[0].source.file}, {best[0].source.sheet!r} was read as a side table.")
    return stack(parts, notes)


def _natural(path: Path) -> list[str | int]:
    """Sorts sub2 before sub10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split("([0-9]+)", str(path)))]
