"""What every format's reader is asked for, and what it gives."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from catbayes.errors import InputError
from catbayes.trials.columns import name_key
from catbayes.trials.messages import quoted
from catbayes.trials.options import ReadOptions, option

# A row travels as one string, its cells joined by a character that no text holds. That is many times
# quicker than a Python object for each cell.
JOINT = "\0"
type Row = tuple[int, str]  # a line's number and its cells

_DEFAULT_FEATURES = re.compile(r"\0(x\d+)(?=\0)")


class Sought:
    """The columns that mark a table's header, and among them those that mark a table of trials."""

    def __init__(self, names: Iterable[str], responses: Iterable[str] = ()) -> None:
        self.responses = set(map(name_key, responses))
        self.names = set(map(name_key, names)) | self.responses

    def among(self, row: str) -> set[str]:
        """The names, in their `name_key` form, that a row's cells hold."""
        key = f"{JOINT}{name_key(row)}{JOINT}"
        return self.names.intersection(key.split(JOINT)).union(_DEFAULT_FEATURES.findall(key))

    def scores(self, rows: Iterable[str]) -> list[int]:
        """How many names each row holds, until the row after one that is clearly a header."""
        scores: list[int] = []
        for row in rows:
            scores.append(len(self.among(row)))
            if len(scores) > 1 and scores[-2] > 2:
                break
        return scores

    def has_responses(self, columns: Iterable[str]) -> bool:
        return not self.responses.isdisjoint(name_key(JOINT.join(columns)).split(JOINT))


class Source(NamedTuple):
    """A file, or a sheet of it, and how to read it."""

    path: Path
    file: str  # its path from the study's folder
    options: ReadOptions
    sought: Sought
    sheet: str | None = None  # if the file has several tables

    @property
    def name(self) -> str:
        return self.file if self.sheet is None else f"{self.file} [{self.sheet}]"

    @property
    def stem(self) -> str:
        return Path(self.file).with_suffix("").as_posix()

    def sheets(self, titles: list[str]) -> list[tuple[str, "Source"]]:
        """Those of a file's tables that the options ask for."""
        asked = self.options.sheet
        chosen = [title for title in titles if not asked or name_key(title) == name_key(asked)]
        if not chosen:
            raise InputError(f"{self.name} has the sheets {quoted(titles, 20)}. Choose one with {option('sheet')}.")
        return [(title, self._replace(sheet=title) if len(titles) > 1 else self) for title in chosen]


class Body(NamedTuple):
    table: pa.Table | pd.DataFrame  # of text, or of the types that the file stored
    lines: np.ndarray


@dataclass(frozen=True, eq=False)
class Part:
    """A table whose header is known. Its body is read only if it is wanted, and within the limits."""

    source: Source
    columns: list[str]
    size: int  # its rows, or somewhat more
    read: Callable[[list[str]], Body] | None = None  # adds its notes to the list
    problem: str = ""  # why it cannot be read

    @property
    def header(self) -> str:
        return JOINT.join(self.columns)

    @cached_property
    def keys(self) -> set[str]:
        """Its columns' names in their `name_key` form."""
        return set(name_key(self.header).split(JOINT)) - {""}

    @property
    def has_responses(self) -> bool:
        return self.source.sought.has_responses(self.columns)


def empty(source: Source) -> Part:
    return Part(source, [], 0, problem=f"{source.name} is empty. It needs a header and one row per trial.")
