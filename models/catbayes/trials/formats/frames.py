"""Tables that come with types of their own: DataFrames, Parquet files and R's data frames."""

import bz2
import gzip
import lzma
import warnings
from collections.abc import Callable
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd

from catbayes.trials.cells import narrowed
from catbayes.trials.columns import check_distinct
from catbayes.trials.formats.grids import TOTAL
from catbayes.trials.formats.parts import Body, Part, Source
from catbayes.trials.limits import LIMITS, check_limit, check_shape

_PACKED: dict[bytes, Callable[..., IO[bytes] | Any]] = {b"\x1f\x8b": gzip.open, b"BZ": bz2.open, b"\xfd7": lzma.open}


def from_frame(frame: pd.DataFrame, name: str) -> pd.DataFrame:
    """A DataFrame as the other readers leave a table: text headers, no empty rows and no attrs."""
    check_shape(len(frame), len(frame.columns), name)
    if any(level is not None and level not in frame for level in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    frame = frame.rename(columns=lambda column: str(column).strip()).dropna(how="all")
    check_distinct(frame.columns, name)
    frame.attrs = {}
    return frame


def _part(frame: pd.DataFrame, source: Source) -> Part:
    frame = from_frame(frame, source.name)
    return Part(source, list(frame.columns), len(frame), partial(_body, frame, source))


def _body(frame: pd.DataFrame, source: Source, notes: list[str]) -> Body:
    """Without the row of totals that a table can bring along from a spreadsheet."""
    for name, value in frame.tail(1).dropna(axis=1).iloc[:, :1].items():
        if len(frame) > 1 and TOTAL.fullmatch(label := str(value.item())) and (frame[name] == label).sum() == 1:
            notes.append(f"In {source.name}, row {len(frame)} was passed over as a total.")
            frame = frame.iloc[:-1]
    return Body(frame, np.arange(len(frame)) + 1)


def read_parquet(source: Source) -> list[Part]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(source.path) as file:
        check_shape(file.metadata.num_rows, file.metadata.num_columns, source.name)
        return [_part(file.read().to_pandas(), source)]


def read_r(source: Source) -> list[Part]:
    """A workspace or a list may hold several data frames, which are then like a workbook's sheets."""
    import rdata  # slow to import

    with source.path.open("rb") as file:
        unpack = _PACKED.get(file.read(2))
    if unpack:
        with unpack(source.path) as file:
            check_limit("bytes", file.seek(LIMITS["bytes"] + 1), source.name, at_least=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about classes that add nothing to a data frame, such as a tibble's
        saved = rdata.read_rda(source.path, default_encoding=source.options.encoding or "utf-8")
    objects = saved if isinstance(saved, dict) else dict(enumerate(saved if isinstance(saved, list) else [saved], 1))
    frames = {str(name): item for name, item in objects.items() if isinstance(item, pd.DataFrame)}
    if not frames:
        problem = f"{source.name} holds no data frame. In R, make one with as.data.frame() and save that."
        return [Part(source, [], 0, problem=problem)]
    return [_part(frames[name].apply(_usual_type), own) for name, own in source.sheets(list(frames))]


def _usual_type(column: pd.Series) -> pd.Series:
    """The type that the same column would have from a text file. A factor keeps its order."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories().cat.rename_categories(str)
    if column.dtype.kind not in "if":
        return column.astype("str")
    return narrowed(column.astype("float64").where(column.notna()))  # R's NA is a NaN that NumPy warns of
