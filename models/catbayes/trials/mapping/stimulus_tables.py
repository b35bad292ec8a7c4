"""The features: choosing the columns, and standardising them."""

import pandas as pd

from catbayes.trials.columns import RESERVED, alternatives, default_features, find, name_key, select
from catbayes.trials.messages import quoted
from catbayes.trials.options import ReadOptions


def may_be_feature(column: str, options: ReadOptions) -> bool:
    labels = (*RESERVED, *alternatives([*options.category, *options.feedback], [column]), options.item_type)
    return name_key(column) not in map(name_key, labels)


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
    if not chosen and (described := [name for name in joined if name in columns and may_be_feature(name, options)]):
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
