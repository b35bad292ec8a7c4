"""From rows of cells to a table: finding the header, and passing over what is not a trial."""

from collections.abc import Iterator, Sequence
from itertools import batched, chain, islice

import pandas as pd

from catbayes.errors import InputError
from catbayes.trials.cells import NUMBER, distinct, spread
from catbayes.trials.columns import DEFAULT_FEATURE, check_distinct, name_key
from catbayes.trials.limits import check_shape
from catbayes.trials.messages import counted, listing, quoted
from catbayes.trials.options import ReadOptions, option
from catbayes.trials.writing import unescape

type Row = tuple[int, list[str]]  # a line number and its cells

HEADER_WITHIN = 60
_BATCH = 20_000


def header_score(cells: Sequence[str], wanted: set[str]) -> int:
    """How many of the columns sought a row names."""
    sought = set(map(name_key, wanted))
    return sum(key in sought or bool(DEFAULT_FEATURE.fullmatch(key)) for key in set(map(name_key, cells)))


def tabulate(
    rows: Iterator[Row],
    name: str,
    options: ReadOptions,
    wanted: set[str],
    notes: list[str],
    *,
    ragged: bool = False,
    exact_width: bool = False,
) -> pd.DataFrame:
    """The cells below the header as text, indexed by line.

    Rows may end early as a matter of course (`ragged`), with a note, or never (`exact_width`).
    """
    rows = ((line, cells) for line, cells in rows if any(map(str.strip, cells)))
    top = list(islice(rows, HEADER_WITHIN))
    if not top:
        raise InputError(f"{name} is empty. It needs a header and one row per trial.")
    header, start = _header(top, name, options, wanted)
    width = len(header)

    parts = []
    short: list[int] = []
    total = 0
    for batch in batched(chain(top[start:], rows), _BATCH):
        # Files that were joined end to end repeat their header.
        body = [(line, cells) for line, cells in batch if cells != header]
        total += len(body)
        check_shape(total, width, name)
        for line, cells in body:
            if len(cells) == width:
                continue
            if any(map(str.strip, cells[width:])) or (len(cells) < width and exact_width):
                raise InputError(
                    f"Line {line} of {name} has {counted(len(cells), 'cell')}, but there are "
                    f"{counted(width, 'column name')}: {quoted(header)}. Check that line, quote cells "
                    f"that contain the separator, or give the right one with {option('separator')}."
                )
            if len(cells) < width:
                short.append(line)
            cells[:] = cells[:width] + [""] * (width - len(cells))
        lines = [line for line, _ in body]
        parts.append(pd.DataFrame([cells for _, cells in body], lines, range(width), dtype="str"))
    if not total:
        raise InputError(f"{name} has a header but no trials. It needs one row per trial.")
    if short and not ragged:
        notes.append(f"In {name}, line {listing(short)} ends early; its last columns were read as empty.")
    return _named(pd.concat(parts), header, name)


def _header(top: list[Row], name: str, options: ReadOptions, wanted: set[str]) -> tuple[list[str], int]:
    """The column names, and the position of the first row below them."""
    if options.columns:
        header = list(options.columns)
        filled = _width(top[0][1])
        if max(len(cells) for _, cells in top) < len(header):
            raise InputError(
                f"Line {top[0][0]} of {name} has {counted(filled, 'cell')}, but {option('columns')} gives "
                f"{len(header)} names. Give one for each column."
            )
        return header, int(header_score(top[0][1], set(header)) > len(header) / 2)
    position = max(range(len(top)), key=lambda i: (header_score(top[i][1], wanted), _width(top[i][1]), -i))
    line, header = top[position]
    numeric = pd.Series(header, dtype="str").str.strip().str.fullmatch(NUMBER)
    if not header_score(header, wanted) and numeric.any():
        raise InputError(
            f"{name} seems to have no header: line {line} is {quoted(header)}. "
            f"Name its columns with {option('columns')}."
        )
    return header, position + 1


def _width(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _named(grid: pd.DataFrame, header: list[str], name: str) -> pd.DataFrame:
    titles = unescape(pd.Series(header, dtype="str")).str.replace(r"\s+", " ", regex=True).str.strip()
    columns = []
    for position, title in enumerate(titles):
        codes, values = distinct(grid[position])
        if title or values.str.strip().ne("").any():
            columns.append(spread(unescape(values), codes, grid[position]).rename(title or f"column_{position + 1}"))
    check_distinct((column.name for column in columns), name)
    return pd.concat(columns, axis=1)
