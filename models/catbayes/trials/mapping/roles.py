"""Giving the user's columns the default names, and combining those that share a role."""

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import cells
from catbayes.trials.clock import run_ids
from catbayes.trials.columns import OUTCOMES, RESERVED, ROLES, alternatives, find, name_key, require
from catbayes.trials.messages import quoted, rows
from catbayes.trials.options import ReadOptions, option


def assign_roles(table: pd.DataFrame, ignored: pd.DataFrame, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """The table with a column for each role that an option names. Its sources stay as covariates, unless ignored."""
    every = table.assign(**{name: ignored[name].array for name in ignored if name not in table})
    sources = {role: _sources(every, options, role) for role in ROLES if getattr(options, role)}
    new = {
        role: first_filled(every, options, role) if role in OUTCOMES else _combined(every[names], role, notes)
        for role, names in sources.items()
    }
    # One column cannot be both the choice and the answer, whatever its own name suggests.
    answers = {*sources.get("feedback", ()), *sources.get("category", ())}
    renamed = {}
    for role in RESERVED:
        found = find(table.columns, role) if role not in new else None
        if found and found not in (answers if role == "response" else sources.get("response", ())):
            renamed[found] = role
    for column in table:
        role = next((role for role in RESERVED if name_key(role) == name_key(column)), "")
        if role and column not in renamed:
            renamed[column] = f"original_{column}"
    unchanged = [names[0] for role, names in sources.items() if list(map(name_key, names)) == [name_key(role)]]
    table = table.drop(columns=unchanged, errors="ignore").rename(columns=renamed).assign(**new)
    if len(sources.get("trial", ())) > 1 and "participant" in table:
        # Only the order is known, so the clock counts each run's rows.
        runs = run_ids(table[[name for name in ("participant", "run") if name in table]].apply(cells.keys).fillna(""))
        table["trial"] = table["trial"].groupby(runs).rank(method="dense")
    return table


def _sources(table: pd.DataFrame, options: ReadOptions, role: str) -> list[str]:
    names = getattr(options, role)
    names = [names] if isinstance(names, str) else alternatives(names, table.columns)
    return list(dict.fromkeys(require(table.columns, name, role) for name in names))


def first_filled(table: pd.DataFrame, options: ReadOptions, role: str) -> pd.Series:
    """Whichever of an option's columns is filled, as when PsychoPy saves a column for each phase."""
    first, *others = _sources(table, options, role)
    merged, blank = table[first], [*cells.keys(options.missed if role == "response" else ()), np.nan]
    for name in others:
        ours, theirs = cells.keys(merged), cells.keys(table[name])
        if (clash := ~ours.isin(blank) & ~theirs.isin(blank) & (ours != theirs)).any():
            raise InputError(
                f"The columns {quoted([first, *others])} in {option(role)} are filled with different values in "
                f"{rows(table, clash)}. Name only columns of which each trial fills one."
            )
        merged = cells.text(merged).mask(ours.isin(blank) & theirs.notna(), cells.text(table[name]))
    return merged


def _combined(parts: pd.DataFrame, role: str, notes: list[str]) -> pd.Series:
    if parts.shape[1] == 1:
        return parts.iloc[:, 0]
    if role == "trial":
        remedy = f"Columns in {option('trial')} give the order, so number them."
        order = [cells.filled(cells.numbers(parts[name], remedy)).to_numpy() for name in parts]
        return parts.groupby(order).ngroup()
    labels = pd.DataFrame({name: cells.labels(parts[name], notes).array for name in parts})
    # A factor may apply to some groups only, such as the medication of patients.
    joined = labels.iloc[:, 0]
    for name in labels.columns[1:]:
        joined = (joined + "_" + labels[name]).fillna(joined).fillna(labels[name])
    if role == "participant":
        for name in parts:
            cells.filled(labels[name].set_axis(parts.index))
    clash = joined[labels.drop_duplicates().index].dropna()
    if not clash.is_unique:
        raise InputError(
            f"Different values of {quoted(parts.columns)} join to the same {role}, "
            f"{quoted(clash[clash.duplicated()])}. Make one column for it, and name that in {option(role)}."
        )
    return joined.set_axis(parts.index)
