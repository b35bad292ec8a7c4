"""The small tables that users give beside their trials, such as parameter values."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import cells
from catbayes.trials.columns import UNNAMED, name_key
from catbayes.trials.formats.frames import from_frame
from catbayes.trials.formats.parts import Sought
from catbayes.trials.formats.sources import read_side_table
from catbayes.trials.options import ReadOptions
from catbayes.trials.table import scored_rows

# What `point_fit` writes beside the parameters.
_STATISTICS = ("loss", "n", "aic", "bic", "model", "criterion")
KEYS = ("participant", "condition", "segment")


def read_small_table(source: Any, what: str, wanted: set[str]) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return from_frame(source, f"The table of {what}")
    if not isinstance(source, str | Path) or not Path(source).is_file():
        raise InputError(f"There is no file of {what} at {str(source)!r}.")
    table = read_side_table([Path(source).absolute()], ReadOptions(), Sought(wanted), [])
    return table.loc[:, ~table.columns.str.fullmatch(UNNAMED)]  # row numbers, or notes beside the table


def read_parameters(
    source: Any, trials: pd.DataFrame, allowed: list[str], labelled: Collection[str] = ()
) -> pd.DataFrame:
    """Each trial's row of a table that is keyed by participant, condition, segment or several of them.

    Point fits have no row where nobody responded, so such trials may go without: their values are NaN.
    The `labelled` columns may hold words.
    """
    table = read_small_table(source, "parameters", {*KEYS, *allowed})
    known = {name_key(name): name for name in (*KEYS, *allowed)}
    statistics = {*_STATISTICS} - {*known}
    table = table[[name for name in table if name_key(name) not in statistics and table[name].notna().any()]]
    # An unknown column of words is a remark. One of numbers may be a mistyped parameter.
    table = table[
        [name for name in table if name_key(name) in known or cells.parse_numbers(table[name])[0].notna().any()]
    ]
    if unknown := [name for name in table if name_key(name) not in known]:
        raise InputError(f"The table of parameters has {unknown[0]!r}, but this model takes: {', '.join(allowed)}.")
    table = table.rename(columns=lambda name: known[name_key(name)])
    keys = [key for key in KEYS if key in table and key in trials]

    def index(frame: pd.DataFrame) -> pd.Index:
        parts = [cells.numbers(frame[key]) if key == "segment" else cells.keys(frame[key]) for key in keys]
        return pd.MultiIndex.from_arrays([np.asarray(part) for part in parts] or [np.zeros(len(frame))])

    given, wanted = index(table), index(trials)
    if given.has_duplicates:
        which = f"for {dict(zip(keys, given[given.duplicated()][0], strict=False))}" if keys else "and no key column"
        raise InputError(f"The table of parameters has several rows {which}. Keep one per participant or segment.")
    rows = given.get_indexer(wanted)
    if (lacking := (rows < 0) & scored_rows(trials)).any():
        absent = trials[keys].iloc[np.argmax(lacking)].to_dict()
        raise InputError(f"The table of parameters has no row for {absent}, which the trials have. Add one.")
    values = {
        name: cells.filled((cells.text if name in labelled else cells.numbers)(table[name]), "Fill it in.").to_numpy()[
            rows
        ]
        for name in table
        if name not in KEYS
    }
    return pd.DataFrame(values, index=trials.index).loc[rows >= 0].reindex(trials.index)
