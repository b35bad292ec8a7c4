"""The canonical trial table, which everything downstream can rely on."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import cells, clock, mistakes, outcomes
from catbayes.trials.columns import HELD_OUT, LEADING, OUTCOMES, RESERVED, check_distinct, default_features, find
from catbayes.trials.limits import LIMITS, check_limit, check_shape
from catbayes.trials.messages import quoted, rows
from catbayes.trials.options import option


def validate(table: pd.DataFrame, *, need_responses: bool = True) -> pd.DataFrame:
    """Check a table with the default column names, and return a canonical copy.

    Parameters
    ----------
    table
        One row per trial. ``table.attrs["features"]`` names the features if they are not x1, x2, ...
    need_responses
        If false, the table may be a design that nobody has responded to.

    Raises
    ------
    InputError
        Naming the column, the rows and the remedy.
    """
    checked = canonical(table, need_responses=need_responses)
    if not is_canonical(table, table.attrs) and (
        mistake := mistakes.right_or_wrong(checked) or mistakes.counter(checked)
    ):
        raise InputError(f"{mistake} In Python, these are options of read_trials, which also takes a DataFrame.")
    return checked


def is_canonical(table: pd.DataFrame, attrs: dict[str, Any]) -> bool:
    """Whether a table, or the file that it was written to, has been through `canonical`. Its columns are then meant."""
    names = list(table.columns)
    if (
        "feedback" in names
        and isinstance(getattr(table["feedback"], "dtype", None), pd.CategoricalDtype)
        and "text_features" in attrs
    ):
        return True
    leading, last = ([name for name in roles if name in names] for roles in (LEADING, (*OUTCOMES, "count")))
    if not {"participant", "trial", "segment", "feedback", "response"} <= {*names}:
        return False
    return names[: len(leading)] == leading and names[names.index(last[0]) :][: len(last)] == last


def canonical(table: pd.DataFrame, *, need_responses: bool = True) -> pd.DataFrame:
    """`validate`, without questioning what the columns mean."""
    if not isinstance(table, pd.DataFrame):
        raise InputError(f"Expected a DataFrame, not {type(table).__name__}. Read files with read_trials.")
    attrs = deepcopy(table.attrs)
    notes = attrs.setdefault("notes", [])
    table = with_default_names(table)
    names = feature_names(table.columns, attrs.get("features"))
    _check_columns(table, need_responses)

    for name in ("run", "condition", "stimulus", "item_type", *names):
        if name in table and isinstance(table[name].dtype, pd.CategoricalDtype):
            attrs.setdefault("levels", {})[name] = cells.levels(table[name])
    if "segment" not in table:
        attrs["default_segments"] = True
    for name in ("participant", "run", "condition"):
        if name in table:
            table[name] = cells.filled(cells.labels(table[name], notes))
    for name in ("stimulus", "item_type"):
        if name in table:
            table[name] = cells.labels(table[name], notes)
    for name in names:
        table[name] = cells.filled(_feature(table[name], name in attrs.get("text_features", ()), notes))
    _check_text_values(table, names)
    _encode_outcomes(table, notes)
    if "count" in table:
        _read_counts(table)
    if need_responses and table["response"].isna().all():
        raise InputError(
            f"Column 'response' is empty in every row. Name the column of choices with {option('response')}."
        )
    _set_clock(table, notes)
    if "simulated" in table:
        table["simulated"] = cells.answers(table["simulated"])[0]
    for name in table.columns.difference([*RESERVED, *names], sort=False):
        table[name] = cells.covariate(table[name], notes)

    first = [name for name in (*LEADING, *names, *OUTCOMES, "count") if name in table]
    table = table[[*first, *table.columns.difference(first, sort=False)]].reset_index(drop=True)
    table.attrs = attrs | {
        "features": names,
        "text_features": [name for name in names if table[name].dtype != np.float64],
        "notes": list(dict.fromkeys(notes)),
    }
    return table


def features(table: pd.DataFrame) -> list[str]:
    """The names of the feature columns, in the order that a parameter's elements follow."""
    return feature_names(table.columns, table.attrs.get("features"))


def categories(table: pd.DataFrame) -> list[str]:
    """The category labels, in the order that biases and probabilities follow."""
    kinds = [kind for name, kind in table.dtypes.items() if name in ("category", "feedback")]
    if "text_features" in table.attrs and kinds and all(kind == "category" and kind == kinds[0] for kind in kinds):
        return cells.in_order(kinds[0].categories)  # `canonical` has found them already
    return _categories(with_default_names(table), [])


def with_default_names(table: pd.DataFrame) -> pd.DataFrame:
    """A copy without attrs, whose meaningful columns are spelled the default way."""
    check_shape(len(table), len(table.columns), "The table")
    if table.empty:
        raise InputError("The table is empty. It needs one row per trial.")
    names = [str(name).strip() for name in table.columns]
    check_distinct(names, "The table")
    defaults = (*RESERVED, *(table.attrs.get("features") or default_features(names)))
    renamed = {find(names, default): default for default in defaults}
    table = table.set_axis([renamed.get(name, name) for name in names], axis=1)
    table.attrs = {}  # pandas would copy them at every step
    return table


def feature_names(columns: Iterable[str], declared: Iterable[str] | None) -> list[str]:
    columns = list(columns)
    names = list(declared or default_features(columns))
    if not names:
        raise InputError(
            f"There are no feature columns x1, x2, ... among {quoted(columns, 30)}. Name yours with "
            f"{option('features')}, split a string such as 010011 with {option('digits')}, "
            f"or give a stimulus table with {option('stimuli')}."
        )
    check_limit("features", len(names), "The table", "Reduce them first, for example by scaling.")
    if absent := [name for name in names if find(columns, name) is None]:
        raise InputError(
            f"The table has lost the feature {quoted(absent)}. "
            "Name its features again with read_trials(table, features=[...])."
        )
    if reserved := [name for name in names if name in RESERVED]:
        raise InputError(f"{quoted(reserved)} cannot be a feature, as the name has a meaning. Rename it.")
    return names


def missing_column(table: pd.DataFrame, name: str, remedy: str = "") -> InputError:
    return InputError(
        f"There is no column {name!r}; the columns are {quoted(table.columns, 30)}. "
        f"Name yours with {option(name)}. {remedy}".strip()
    )


def _check_columns(table: pd.DataFrame, need_responses: bool) -> None:
    if "participant" not in table:
        raise missing_column(table, "participant", "If the file holds one person, give it 'filename'.")
    if need_responses and "response" not in table:
        raise missing_column(table, "response")


def _feature(column: pd.Series, declared_text: bool, notes: list[str]) -> pd.Series:
    if declared_text:
        return cells.labels(column, notes)
    values, other = cells.parse_numbers(column)
    if other.any() and values.isna().all():
        words = cells.labels(column, notes)
        # "12 px" and "1,234" are quantities in disguise; matching them as words would lose their order.
        if not words.str.match(r"[^\pL]*[0-9]").any():
            notes.append(f"Feature {column.name!r} is text: two values either match or differ.")
            return words
    return cells.numbers(
        column, f"Correct these cells or, if its values are names, list it in {option('text_features')}."
    )


def _check_text_values(table: pd.DataFrame, names: list[str]) -> None:
    """The models give every stimulus of a run a number for each value of a text feature."""
    what = "pairs of a stimulus and a text value"
    values = table[names].select_dtypes("str").nunique()
    if len(table) * values.sum() > LIMITS[what]:
        stimuli = (~table.duplicated([name for name in ("participant", "run", *names) if name in table])).sum()
        remedy = (
            f"Feature {values.idxmax()!r} has {values.max():,} values: if it only names the stimuli, "
            f"leave it out of {option('features')} and {option('text_features')}."
        )
        check_limit(what, stimuli * values.sum(), "The table", remedy)


def _categories(table: pd.DataFrame, notes: list[str]) -> list[str]:
    taught = [table[name] for name in ("category", "feedback") if name in table]
    if not taught:
        raise missing_column(
            table,
            "feedback",
            f"It holds the category taught on each trial. The correct answers, {option('category')}, "
            f"or right/wrong feedback, {option('correct')}, will also do.",
        )
    return outcomes.category_labels(taught, notes)


def feedback_from_category(table: pd.DataFrame, notes: list[str]) -> None:
    if "feedback" not in table and "category" in table:
        table["feedback"] = table["category"]
        notes.append("There is no feedback column, so 'category' is taken as the category taught.")


def _encode_outcomes(table: pd.DataFrame, notes: list[str]) -> None:
    names = _categories(table, notes)
    feedback_from_category(table, notes)
    for name in ("category", "feedback"):
        if name in table:
            table[name] = outcomes.encode(table[name], names)[0]
    if "response" not in table:
        table["response"] = np.nan
    table["response"] = outcomes.responses(table, names)
    if HELD_OUT in table:
        table[HELD_OUT] = outcomes.declared(table[HELD_OUT], names)


def _read_counts(table: pd.DataFrame) -> None:
    remedy = f"It counts identical responses; if yours means something else, list it in {option('ignore')}."
    given = cells.numbers(table["count"], remedy)
    count = cells.whole_numbers(given.mask(given.isna() & table["response"].isna(), 1), remedy)
    if (count < 0).any():
        raise InputError(f"Column 'count' is negative in {rows(count, count < 0)}. {remedy}")
    table["count"] = count
    table["response"] = table["response"].mask(count == 0)


def _set_clock(table: pd.DataFrame, notes: list[str]) -> None:
    runs = clock.run_ids(table)
    timeless = "count" in table and "trial" not in table
    if "trial" in table:
        remedy = f"Correct these cells or, to use the order of the rows, list it in {option('ignore')}."
        table["trial"] = cells.whole_numbers(table["trial"], remedy)
        clock.check_unique_trials(table, runs)
    else:
        table["trial"] = pd.Series(runs).groupby(runs).cumcount().to_numpy() + 1
        if not timeless:
            notes.append("There is no trial column, so each person's rows are taken to be in order of time.")

    if "segment" in table:
        remedy = f"Number the stages of learning or, for the default stages, list it in {option('ignore')}."
        segment = cells.filled(cells.numbers(table["segment"], remedy))
        table["segment"] = cells.narrowed(segment)
    elif timeless:
        table["segment"] = 1
        notes.append("Pooled counts have no order in time, so they form one segment.")
    else:
        table["segment"] = clock.default_segments(table, runs)
        notes.append(
            f"There is no segment column, so segments are {clock.DEFAULT_SEGMENTS} equal steps "
            "in the number of trials taught."
        )
