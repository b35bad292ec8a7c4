"""The features: joining a stimulus table, choosing the columns, and standardising them."""

from fnmatch import fnmatchcase

import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import cells
from catbayes.trials.columns import RESERVED, default_features, find, name_key, require
from catbayes.trials.messages import counted, listing, quoted, rows
from catbayes.trials.options import ReadOptions, option


def join(
    table: pd.DataFrame, stimuli: pd.DataFrame, name: str, options: ReadOptions, notes: list[str]
) -> tuple[pd.DataFrame, list[str]]:
    """The trials with the stimulus table's other columns, and the names of those columns."""
    shared = {column: found for column in stimuli if (found := find(table.columns, column))}
    if options.stimulus and (label := find(stimuli.columns, "stimulus")):
        shared[label] = require(table.columns, options.stimulus, "stimulus")
    added = [column for column in stimuli if column not in shared]
    if not shared or not added:
        raise InputError(
            f"The stimulus table {name} must share some of its columns with the trials, but not all. "
            f"It has {quoted(stimuli.columns, 20)}, and the trials have {quoted(table.columns, 20)}."
        )
    stimuli = stimuli.drop_duplicates()
    known = pd.MultiIndex.from_arrays([cells.keys(stimuli[column]) for column in shared])
    if not known.is_unique:
        raise InputError(
            f"The stimulus table describes the same {quoted(shared)} twice, in "
            f"{rows(stimuli, known.duplicated(keep=False))}. Keep one row for each."
        )
    sought = pd.MultiIndex.from_arrays([cells.keys(table[column]) for column in shared.values()])
    position = known.get_indexer(sought)
    absent = position < 0
    if absent.any():
        what = f"{'/'.join(shared)} {listing('/'.join(map(str, key)) for key in sought[absent].unique())}"
        # A table of trained items may list only some stimuli; a table of features may not.
        if absent.all() or any(_is_feature(column, options) for column in added):
            raise InputError(
                f"The stimulus table {name} has no row for {what}, used in {rows(table, absent)}. "
                f"Add it, or leave those trials out with {option('keep')}."
            )
        notes.append(f"{name} does not cover {counted(absent.sum(), 'row')}, so {quoted(added)} is empty there.")
    new = {column: stimuli[column].array.take(position, allow_fill=True) for column in added}
    return table.assign(**new), added


def _is_feature(column: str, options: ReadOptions) -> bool:
    labels = (*RESERVED, options.category, options.feedback, options.item_type)
    return name_key(column) not in map(name_key, labels)


def select(columns: list[str], patterns: tuple[str, ...], asked_by: str) -> dict[str, str]:
    """The columns that names, patterns and ranges stand for, each with the name that it is to have."""
    chosen: dict[str, str] = {}
    for pattern in patterns:
        if not find(columns, pattern) and ":" in pattern:
            first, last = sorted(columns.index(require(columns, end, asked_by)) for end in pattern.split(":", 1))
            chosen |= {column: column for column in columns[first : last + 1]}
        elif not find(columns, pattern) and (
            found := [column for column in columns if fnmatchcase(column.casefold(), pattern.casefold())]
        ):
            chosen |= {column: column for column in found}
        else:
            chosen[require(columns, pattern, asked_by)] = pattern
    return chosen


def choose_features(
    table: pd.DataFrame, options: ReadOptions, known: list[str], joined: list[str], notes: list[str]
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The table, its features, and those of them that are declared to be text.

    Unless named, features are those already `known`, else x1, x2, ..., else what a stimulus table `joined`.
    """
    columns = list(table.columns)
    text = select(columns, options.text_features, "text_features")
    chosen = select(columns, options.features, "features")
    if not chosen:
        defaults = known or default_features(columns)
        chosen = {found: name for name in defaults if (found := find(columns, name))}
    if not chosen and (described := [name for name in joined if name in columns and _is_feature(name, options)]):
        chosen = {name: name for name in described}
        notes.append(f"The features are taken to be the stimulus table's columns {quoted(described, 20)}.")
    chosen |= {column: name for column, name in text.items() if column not in chosen}
    return table.rename(columns=chosen), list(chosen.values()), [chosen[column] for column in text]


def standardise(table: pd.DataFrame) -> pd.DataFrame:
    """A canonical table whose numeric features have mean 0 and standard deviation 1 over its rows."""
    values = table[table.attrs["features"]].select_dtypes("number")
    mean, deviation = values.mean(), values.std(ddof=0).where(values.nunique() > 1, 1.0)
    table = table.assign(**((values - mean) / deviation))
    record = table.attrs.setdefault("standardised", {})
    for name in values:  # if they were standardised before, the record must still lead back to the raw values
        centre, unit = record.get(name, (0.0, 1.0))
        record[name] = [float(centre + unit * mean[name]), float(unit * deviation[name])]
    table.attrs["notes"].append("Numeric features were standardised to mean 0 and standard deviation 1.")
    return table
