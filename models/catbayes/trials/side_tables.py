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


def _from_estimates(table: pd.DataFrame, allowed: list[str], labelled: Collection[str]) -> pd.DataFrame:
    """A row for each participant or condition, from a table of a fit's estimates. A choice takes its likeliest."""
    if "model" in table and table["model"].nunique() > 1:
        raise InputError("The table of parameters has the estimates of several models. Keep the rows of one.")
    text = {name: cells.text(table[name]).fillna("") for name in table.columns.intersection([*KEYS, "element"])}
    table = table.assign(
        **text, mean=cells.filled(cells.numbers(table["mean"]), "Fill it in."), parameter=cells.text(table["parameter"])
    )
    if "quantity" in table:
        table = table[~cells.text(table["quantity"]).isin(["sd", "within_sd", "correlation"])]
    is_choice = table["parameter"].isin(labelled)
    column = table["parameter"] + ("_" + table["element"]).where((table["element"] != "") & ~is_choice, "")
    by_formula = ~column.isin(allowed) | ~table.get("quantity", column.map(lambda _: "typical")).isin(
        ["typical", "share"]
    )
    if by_formula.any():
        raise InputError(
            f"The table of parameters has estimates for {column[by_formula].iloc[0]!r} that are no value "
            "of this model's parameters. If they come from a formula, give the fit itself in place of the model."
        )
    table = table.assign(column=column, value=table["element"].where(is_choice, table["mean"].astype(str)))
    keys = [key for key in KEYS if key in table]
    for key in keys:  # a label keeps its first spelling
        table[key] = table[key].groupby(cells.keys(table[key]).fillna("").to_numpy()).transform("first")
    wide = table.sort_values("mean").drop_duplicates([*keys, "column"], keep="last")
    wide = wide.pivot(index=keys, columns="column", values="value").rename_axis(columns=None)
    if keys == ["condition"] and "" in wide.index and len(wide) > 1:  # those values hold in every condition
        wide = wide.drop("").fillna(wide.loc[""])
    wide = wide.reset_index()
    if "participant" in wide:  # somebody in several conditions has the condition after their name
        pairs = zip(wide["participant"], wide["condition"], strict=True)
        wide["participant"] = [name.removesuffix(f" ({condition})") for name, condition in pairs]
    return wide.drop(columns="condition") if wide["condition"].isin(["", "all"]).all() else wide


def read_parameters(
    source: Any, trials: pd.DataFrame, allowed: list[str], labelled: Collection[str] = ()
) -> pd.DataFrame:
    """Each trial's row of a table that is keyed by participant, condition, segment or several of them.

    Point fits have no row where nobody responded, so such trials may go without: their values are NaN.
    The `labelled` columns may hold words.
    """
    table = read_small_table(source, "parameters", {*KEYS, *allowed, "parameter"})
    if {"parameter", "element", "mean"} <= set(map(name_key, table)):
        table = _from_estimates(table.rename(columns=name_key), allowed, labelled)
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
