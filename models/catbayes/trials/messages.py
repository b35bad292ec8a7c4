"""Phrases that messages share: lists of values, the rows at fault, and the option that helps."""

import re
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from catbayes.errors import InputError

# Rows read from files carry their origin as the index until the table is canonical.
ORIGIN = ["source file", "source line"]


class ReadingWarning(UserWarning):
    """The trials were read, but something about them or the options looks wrong."""


@dataclass
class Remarks:
    """What a reading assumed, and what looked wrong."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    repeating: bool = False  # a finished run, whose choices are not questioned again

    def stop(self, message: str) -> None:
        """For what is probably a mistake, yet could be read."""
        if not self.repeating:
            raise InputError(message)
        self.warnings.append(message)


def flag(name: str, *values: object) -> str:
    """An option with its values, ready to be pasted into a shell."""
    text = ",".join(map(str, values))
    # Every shell, also on Windows, takes double quotes.
    typed = shlex.quote(text) if shlex.quote(text) == text or re.search(r'["$`\\]|!(?!=)', text) else f'"{text}"'
    return f"--{name.replace('_', '-')}" + f" {typed}" * bool(values)


def listing(items: Iterable[object], most: int = 6) -> str:
    every = list(items)
    shown = ", ".join(text if len(text) <= 80 else text[:77] + "..." for text in map(str, every[:most]))
    return shown + (f" and {len(every) - most:,} more" if len(every) > most else "")


def quoted(items: Iterable[object], most: int = 6) -> str:
    return listing((repr(str(item)) for item in items), most)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rows(data: pd.Series | pd.DataFrame, mask: ArrayLike) -> str:
    """Where the marked rows are: lines of a file, or labels of a DataFrame's index."""
    index = data.index[np.asarray(mask, dtype=bool)].unique()
    if list(index.names) != ORIGIN:
        return f"row{'s' * (len(index) > 1)} {listing(index)}"
    files, lines = (index.get_level_values(level) for level in ORIGIN)
    first = lines[files == files[0]]
    others = len(index) - len(first)
    unit = "line" if re.search(r"(?i)\.(csv|tsv|txt|dat|iqdat)$", files[0]) else "row"
    elsewhere = f", and {counted(others, unit)} of other files" if others else ""
    return f"{unit}{'s' * (len(first) > 1)} {listing(first)} of {files[0]}{elsewhere}"
