"""One CSV, text, Excel or Parquet file as a table whose index says where each row came from."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import pandas as pd

from catbayes.errors import InputError
from catbayes.trials.columns import check_distinct, name_key
from catbayes.trials.decimals import plain_numbers, unambiguous
from catbayes.trials.decoding import read_text
from catbayes.trials.grids import HEADER_WITHIN, Row, header_score, tabulate
from catbayes.trials.limits import check_limit, check_shape
from catbayes.trials.messages import ORIGIN, quoted
from catbayes.trials.options import ReadOptions, option

_EXCEL = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_UNSUPPORTED = (".xls", ".ods", ".numbers", ".sav", ".mat", ".rds", ".rdata", ".json", ".zip", ".gz")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", *_EXCEL, *_PARQUET)


def read_table(path: Path, name: str, options: ReadOptions, wanted: set[str], notes: list[str]) -> pd.DataFrame:
    """The table in a file, whose header is the row that has most of the `wanted` column names."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise InputError(f"{name} is a {suffix} file, which cannot be read. Save it as CSV, .xlsx or Parquet.")
    if suffix in _PARQUET:
        table = _parquet(path, name)
    elif suffix in _EXCEL:
        table = plain_numbers(_excel(path, name, options, wanted, notes), options.decimal, notes)
    else:
        table = plain_numbers(_delimited(path, name, options, wanted, notes), options.decimal, notes)
    return table.set_axis(pd.MultiIndex.from_product([[name], table.index], names=ORIGIN))


def _delimited(path: Path, name: str, options: ReadOptions, wanted: set[str], notes: list[str]) -> pd.DataFrame:
    import clevercsv  # slow to import, and not needed for DataFrames

    text = read_text(path, options.encoding)
    check_limit("rows", max(text.count("\n"), text.count("\r")) - 1, name)
    lines = io.StringIO(text, newline=None)
    # Only the delimiter is in question, so the sniffer is not shown quoted text or apostrophes.
    top = (re.sub('"[^"]*"|\'', "q", line[:2000]) for line in islice(lines, HEADER_WITHIN))
    sample = "\n".join(line.strip(" \n") for line in top)
    if not text.strip():
        raise InputError(f"{name} is empty. It needs a header and one row per trial.")
    delimiter = options.delimiter or getattr(clevercsv.Sniffer().sniff(sample, ",;\t| "), "delimiter", None)
    if not delimiter:
        raise InputError(f"Cannot tell what separates the cells of {name}. Give it with {option('separator')}.")
    lines.seek(0)
    aligned = delimiter == " "
    reader = csv.reader(map(str.strip, lines) if aligned else lines, delimiter=delimiter, skipinitialspace=True)

    def rows() -> Iterator[Row]:
        line = 1
        for cells in reader:
            # A quote that never closes swallows the rows below it.
            if reader.line_num > line and any(_holds_rows(cell, delimiter, len(cells)) for cell in cells):
                raise csv.Error("a quoted cell runs over the following rows")
            yield line, cells
            line = reader.line_num + 1

    try:
        return tabulate(rows(), name, options, wanted, notes, exact_width=aligned)
    except csv.Error as error:
        raise InputError(
            f"Cannot read {name} up to line {reader.line_num}: {error}. Look for an unmatched quotation mark."
        ) from None


def _holds_rows(cell: str, delimiter: str, width: int) -> bool:
    return delimiter != " " and any(line.count(delimiter) >= max(width - 1, 2) for line in cell.split("\n")[1:])


def _excel(path: Path, name: str, options: ReadOptions, wanted: set[str], notes: list[str]) -> pd.DataFrame:
    import openpyxl

    def rows(title: str) -> Iterator[Row]:
        book[title].reset_dimensions()  # some programs record the wrong size
        for line, cells in enumerate(book[title].iter_rows(values_only=True), 1):
            yield line, [_cell_text(cell) for cell in cells]

    with _damage(name, "an Excel workbook"), path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and other parts that are not read
        check_limit("bytes", sum(part.file_size for part in zipfile.ZipFile(file).infolist()), name)
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        titles = [sheet.title for sheet in book.worksheets]
        if options.sheet:
            chosen = [title for title in titles if name_key(title) == name_key(options.sheet)]
        else:
            scores = {
                title: max(
                    (header_score(cells, wanted) for _, cells in islice(rows(title), HEADER_WITHIN)),
                    default=-1,
                )
                for title in titles
            }
            chosen = [title for title in titles if scores[title] == max(scores.values())]
        if len(chosen) != 1:
            raise InputError(f"{name} has the sheets {quoted(titles, 20)}. Choose one with {option('sheet')}.")
        if len(titles) > 1 and not options.sheet:
            notes.append(f"Of the workbook's sheets, only {chosen[0]!r} was read.")
        return tabulate(rows(chosen[0]), name, options, wanted, notes, ragged=True)


def _cell_text(cell: object) -> str:
    return "" if cell is None else unambiguous(cell) if isinstance(cell, float) else str(cell)


def _parquet(path: Path, name: str) -> pd.DataFrame:
    import pyarrow.parquet

    with _damage(name, "Parquet"), pyarrow.parquet.ParquetFile(path) as file:
        check_shape(file.metadata.num_rows, file.metadata.num_columns, name)
        table = from_frame(file.read().to_pandas(), name)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def from_frame(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """A DataFrame as the other readers leave a table: text headers, no empty rows and no attrs."""
    check_shape(len(frame), len(frame.columns), name)
    if any(level is not None and level not in frame for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.rename(columns=lambda column: str(column).strip()).dropna(how="all")
    check_distinct(frame.columns, name)
    frame.attrs = {}
    return frame


@contextmanager
def _damage(name: str, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each layer of these formats fails in its own way
        raise InputError(f"{name} cannot be read as {kind} ({error}). Save it again, or as CSV.") from None
