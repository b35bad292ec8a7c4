"""Any file's tables, by the reader for its format."""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd
import pyarrow as pa

from catbayes.errors import InputError
from catbayes.trials.columns import name_key
from catbayes.trials.formats import records
from catbayes.trials.formats.decoding import read_text
from catbayes.trials.formats.delimited import read_delimited
from catbayes.trials.formats.frames import read_parquet, read_r
from catbayes.trials.formats.parts import Body, Part, Source, empty
from catbayes.trials.formats.workbooks import read_workbook
from catbayes.trials.limits import check_limit
from catbayes.trials.messages import ORIGIN

_CHUNK = 2**18
_JSON = (".json", ".jsonl", ".ndjson")
_BINARY: dict[str, tuple[Callable[[Source], list[Part]], str]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls"), (read_workbook, "an Excel workbook")),
    ".ods": (read_workbook, "an OpenDocument workbook"),
    **dict.fromkeys((".parquet", ".pq"), (read_parquet, "Parquet")),
    **dict.fromkeys((".rds", ".rda", ".rdata"), (read_r, "R data")),
}
_UNSUPPORTED = (".numbers", ".sav", ".mat", ".edat2", ".edat3", ".psydat", ".zip", ".jrzip", ".gz")
SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".iqdat", *_JSON, *_BINARY)


def check_sizes(files: list[Path]) -> None:
    """Refuse too much text before any of it is held in memory. Lines stand for rows, and the first ones for all."""
    rows = cells = 0
    for path in files:
        if path.suffix.lower() in (*_BINARY, *_UNSUPPORTED):
            continue
        with path.open("rb") as file:
            start = file.read(_CHUNK).decode("latin-1")
            is_json = path.suffix.lower() in _JSON or records.START.match(start)
            end = "{" if is_json else "\n" if "\n" in start else "\r"
            lines = start.count(end) + sum(chunk.count(end.encode()) for chunk in iter(partial(file.read, _CHUNK), b""))
        widths = (max(map(line.count, ",;\t|")) or len(line.split()) - 1 for line in start.split(end, 9)[:9])
        own = lines - (not is_json)
        rows, cells = rows + own, cells + min(own * (median_low(widths) + 1), path.stat().st_size)
    subject = "The study" if len(files) > 1 else files[0].name
    check_limit("rows", rows, subject, "Each line or JSON object counts as one. Split the study into parts.")
    check_limit("cells", cells, subject, "Save only the columns that you need.")


def read_parts(source: Source) -> list[Part]:
    suffix = source.path.suffix.lower()
    if suffix in _UNSUPPORTED:
        remedy = "Unpack it first." if suffix.endswith(("zip", "gz")) else "Save it as CSV, .xlsx or Parquet."
        raise InputError(f"{source.name} is a {suffix} file, which cannot be read. {remedy}")
    if not source.path.stat().st_size:
        return [empty(source)]
    if suffix not in _BINARY:
        text = read_text(source.path, source.options.encoding)
        is_json = suffix in _JSON or records.START.match(text)  # JATOS calls it .txt
        return records.read_records(text, source) if is_json else [read_delimited(text, source)]
    reader, kind = _BINARY[suffix]
    try:
        return reader(source)
    except InputError:
        raise
    except Exception as error:  # each layer of these formats fails in its own way
        remedy = "If it is text under another name, end its name in .txt. " * (suffix == ".xls")
        raise InputError(
            f"{source.name} cannot be read as {kind} ({error}). {remedy}Save it again, or as CSV."
        ) from None


def stack(parts: list[Part], notes: list[str]) -> pd.DataFrame:
    """The parts' rows in one table, whose index says where each came from. The first spelling of a name wins."""
    bodies: list[Body] = []
    spelling: dict[str, str] = {}
    for part in parts:
        if part.read is None:
            raise InputError(part.problem)
        table, lines = part.read(notes)
        own = dict.fromkeys(table.column_names if isinstance(table, pa.Table) else table.columns)
        usual = (spelling.setdefault(name_key(name), name) for name in own)
        names = [name if first in own else first for name, first in zip(own, usual, strict=True)]
        bodies.append(
            Body(table.rename_columns(names) if isinstance(table, pa.Table) else table.set_axis(names, axis=1), lines)
        )
    frames = []
    for is_text, group in groupby((body.table for body in bodies), lambda table: isinstance(table, pa.Table)):
        tables = list(group)
        # Text becomes a DataFrame only once, as pandas takes long over every column of every table.
        frames += (
            [pa.concat_tables(tables, promote_options="default").combine_chunks().to_pandas()] if is_text else tables
        )
    lines = np.concatenate([body.lines for body in bodies])
    origin = np.repeat(np.arange(len(parts)), [len(body.lines) for body in bodies])
    levels = [[part.source.name for part in parts], pd.RangeIndex(lines.max(initial=0) + 1)]
    return pd.concat(frames).set_axis(pd.MultiIndex(levels, [origin, lines], names=ORIGIN))
