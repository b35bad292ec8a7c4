"""Giving the user's columns the default names, and combining those that share a role."""

import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import cells
from catbayes.trials.clock import run_ids
from catbayes.trials.columns import RESERVED, ROLES, find, name_key, require
from catbayes.trials.messages import quoted
from catbayes.trials.options import ReadOptions, option


def assign_roles(table: pd.DataFrame, options: ReadOptions, notes: list[str]) -> pd.DataFrame:
    """The table with a column for each role that an option names. Its sources stay as covariates."""
    sources = {role: _sources(table, options, role) for role in ROLES if getattr(options, role)}
    new = {
        role: table[names[0]] if len(names) == 1 else _combined(table[names], role, notes)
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
    table = table.drop(columns=unchanged).rename(columns=renamed).assign(**new)
    if len(sources.get("trial", ())) > 1 and "participant" in table:
        # Only the order is known, so the clock counts each run's rows.
        runs = run_ids(table[[name for name in ("participant", "run") if name in table]].apply(cells.keys).fillna(""))
        table["trial"] = table["trial"].groupby(runs).rank(method="dense")
    return table


def _sources(table: pd.DataFrame, options: ReadOptions, role: str) -> list[str]:
    names = getattr(options, role)
    return [require(table.columns, name, role) for name in ([names] if isinstance(names, str) else names)]


def _combined(parts: pd.DataFrame, role: str, notes: list[str]) -> pd.Series:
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
