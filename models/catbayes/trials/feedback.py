"""What was chosen and what was taught, from the forms in which experiments record them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import cells, outcomes
from catbayes.trials.columns import find, require
from catbayes.trials.limits import check_shape
from catbayes.trials.messages import counted, quoted, rows
from catbayes.trials.options import ReadOptions, option
from catbayes.trials.validation import feedback_from_category, missing_column


def unpool(table: pd.DataFrame, counts: Mapping[str, str]) -> pd.DataFrame:
    """A row for each category's count, from a column for each."""
    sources = [require(table.columns, name, "counts") for name in counts.values()]
    check_shape(len(table) * len(counts), table.shape[1], "The table")
    numbers = np.column_stack([cells.whole_numbers(table[name]) for name in sources])
    replaced = [found for name in ("response", "count", "trial") if (found := find(table.columns, name))]
    long = table.drop(columns=[*sources, *replaced]).iloc[np.arange(len(table)).repeat(len(counts))]
    return long.assign(response=np.tile(list(counts), len(table)), count=numbers.ravel())


def read_outcomes(
    table: pd.DataFrame, options: ReadOptions, marks: pd.Series | None, untaught: np.ndarray, notes: list[str]
) -> tuple[pd.DataFrame, bool]:
    """The table with its responses and feedback, and whether what is taught depends on the response.

    `marks` is the right/wrong feedback, if any, and `untaught` marks the trials without feedback.
    """
    table = table.copy(deep=False)
    if "response" in table:
        table["response"] = _translated(table["response"], options, notes)
    if marks is not None:
        if "response" not in table:
            raise missing_column(table, "response", "Right/wrong feedback means nothing without it.")
        right, wrong = cells.answers(marks.mask(untaught))
        table = table.drop(columns="feedback", errors="ignore")
    if "feedback" in table:
        table["feedback"] = table["feedback"].mask(untaught)  # such trials often hold a filler like "none"
    labelled = [table[name] for name in ("category", "feedback") if name in table]
    if options.categories:
        labelled = [pd.Series(options.categories, name="categories")]
    elif marks is not None and not labelled:
        labelled = [table["response"][right]]
    if not labelled:
        return table, False  # validation says what is missing
    names = outcomes.category_labels(labelled, notes)

    for name in ("category", "feedback"):
        if name in table:
            table[name] = _declared(table[name], names)
    if "response" in table and options.stray_as_missed:
        stray = outcomes.encode(table["response"], names)[1]
        table["response"] = _without(table["response"], stray, notes)
    if marks is not None:
        table["feedback"] = _implied(outcomes.responses(table["response"], names), right, wrong)
        notes.append(
            f"The category taught comes from the response and the right/wrong feedback in {marks.name!r}."
            + (" An error teaches nothing, as there are more than two categories." if len(names) > 2 else "")
        )
    if options.no_feedback and ("feedback" in table or "category" in table):
        feedback_from_category(table, notes)
        table["feedback"] = table["feedback"].mask(untaught)
        notes.append(f"No feedback was given in {counted(untaught.sum(), 'row')}: {quoted(options.no_feedback)}.")
    return table, marks is not None and len(names) > 2


def _translated(response: pd.Series, options: ReadOptions, notes: list[str]) -> pd.Series:
    if not (options.recode or options.missed):
        return response
    key = cells.keys(response)
    meaning = dict(zip(cells.keys(options.recode), options.recode.values(), strict=True))
    response = cells.text(response).mask(key.isin(list(meaning)), key.map(meaning))
    return _without(response, (key.notna() & key.isin(cells.keys(options.missed))).to_numpy(), notes)


def _without(response: pd.Series, missed: np.ndarray, notes: list[str]) -> pd.Series:
    if missed.any():
        notes.append(f"Treated as missed, {counted(missed.sum(), 'response')}: {outcomes.tally(response[missed])}.")
    return response.mask(missed)


def _declared(column: pd.Series, names: list[str]) -> pd.Series:
    coded, other = outcomes.encode(column, names)
    if other.any():
        raise InputError(
            f"Column {column.name!r} has {outcomes.tally(column[other])} in {rows(column, other)}, which "
            f"{option('categories')} does not list. Add it there, or correct these cells."
        )
    return coded


def _implied(response: pd.Series, right: np.ndarray, wrong: np.ndarray) -> pd.Categorical:
    """Being right teaches the category chosen; being wrong teaches the other, if there is only one."""
    chosen = response.cat.codes.to_numpy()
    other = wrong & (chosen >= 0) & (len(response.cat.categories) == 2)
    return pd.Categorical.from_codes(np.select([right, other], [chosen, 1 - chosen], -1), dtype=response.dtype)
