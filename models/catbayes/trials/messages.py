"""Phrases that messages share: lists of values, the rows at fault, and the option that helps."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

# Rows read from files carry their origin as the index until the table is canonical.
ORIGIN = ["source file", "source line"]


def listing(items: Iterable[object], most: int = 6) -> str:
    texts = [str(item) for item in items]
    shown = ", ".join(text if len(text) <= 80 else text[:77] + "..." for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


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
    elsewhere = f", and {counted(others, 'line')} of other files" if others else ""
    return f"line{'s' * (len(first) > 1)} {listing(first)} of {files[0]}{elsewhere}"
