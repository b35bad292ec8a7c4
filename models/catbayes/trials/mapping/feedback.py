"""What was chosen and what was taught, from the forms in which experiments record them."""

from collections.abc import Mapping
from difflib import SequenceMatcher

import numpy as np
import pandas as pd

from catbayes.trials import cells, outcomes
from catbayes.trials.columns import RESERVED, alternatives, find, require
from catbayes.trials.limits import check_shape
from catbayes.trials.messages import Remarks, counted, flag, quoted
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


def warn_of_other_responses(table: pd.DataFrame, options: ReadOptions, remarks: Remarks) -> None:
    """A column that is filled just where the response is empty may hold the responses of another phase."""
    if "response" not in table or len(table.columns) < 2:
        return
    response = cells.keys(table["response"])
    answered, others = (np.flatnonzero(rows) for rows in (response.notna(), response.isna()))
    if not len(answered) or not len(others):
        return
    spare = table.drop(columns=list(RESERVED), errors="ignore")
    # A sample of the rows keeps this cheap for wide files.
    samples = [
        spare.iloc[own[:: 1 + len(own) // size]].to_numpy(object) for own, size in ((answered, 30), (others, 150))
    ]
    here, there = (cells.keys(sample.ravel()).to_numpy(object, na_value="").reshape(sample.shape) for sample in samples)
    alike = np.isin(there, list(response.dropna().unique())).sum(axis=0) > (there != "").sum(axis=0) / 2
    called_so = spare.columns.str.contains(r"(?i)(?:keys?|resp|response|choice)$") & ((there != "").mean(axis=0) > 0.5)
    if found := list(spare.columns[(here == "").all(axis=0) & (alike | called_so)]):
        own = alternatives(options.response or ["response"], table.columns)
        best = max(found, key=lambda name: SequenceMatcher(None, name, own[0]).ratio())
        unscored = counted(int((response.isna() & cells.keys(table[best]).notna()).sum()), "trial")
        remarks.warnings.append(
            f"A whole phase seems to be unscored: {unscored} without a response in {quoted(own)} have one in "
            f"{best!r}. To score both, give {flag('response', *own, best)}."
        )


def read_outcomes(
    table: pd.DataFrame,
    options: ReadOptions,
    marks: pd.Series | None,
    untaught: np.ndarray,
    settled: bool,
    notes: list[str],
) -> tuple[pd.DataFrame, bool]:
    """The table with its responses and feedback, and whether what is taught depends on the response.

    `marks` is the right/wrong feedback, if any, and `untaught` marks the trials without feedback.
    The categories of a `settled` table are all meant.
    """
    table = table.copy(deep=False)
    if "response" in table:
        table["response"] = _translated(table["response"], options, notes)
    if marks is not None:
        if "response" not in table:
            raise missing_column(table, "response", "Right/wrong feedback means nothing without it.")
        marks = marks.mask(untaught)
        table = table.drop(columns="feedback", errors="ignore")
    if "feedback" in table:
        table["feedback"] = table["feedback"].mask(untaught)  # such trials often hold a filler like "none"
    if "category" in table and not settled:
        teacher = table["response"] if marks is not None else table.get("feedback", table["category"])
        table["category"] = _without_fillers(table, untaught | cells.keys(teacher).isna().to_numpy(), options, notes)
    labelled = [table[name] for name in ("category", "feedback") if name in table]
    if options.categories:
        labelled = [pd.Series(options.categories, name="categories")]
    elif marks is not None and not labelled:
        labelled = [table["response"][cells.verdicts(marks) > 0]]
        if labelled[0].empty:
            cells.answers(marks)  # says what it holds in place of right and wrong
    if not labelled:
        return table, False  # validation says what is missing
    names = outcomes.category_labels(labelled, notes)

    for name in ("category", "feedback"):
        if name in table:
            table[name] = outcomes.declared(table[name], names)
    if "response" in table and options.stray_as_missed:
        stray = outcomes.encode(table["response"], names)[1]
        table["response"] = _without(table["response"], stray, notes)
    if marks is not None:
        # A missed response teaches nothing, so its feedback may say anything, such as "too slow".
        right, wrong = cells.answers(marks.where(outcomes.encode(table["response"], names)[0].notna()))
        table["feedback"] = _implied(outcomes.responses(table, names), right, wrong)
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


def _without_fillers(table: pd.DataFrame, idle: np.ndarray, options: ReadOptions, notes: list[str]) -> pd.Series:
    """The correct answers without codes such as -1, which only trials that teach nothing have and nobody chose."""
    category = table["category"]
    if not idle.any() or (not options.categories and (idle.all() or "response" not in table)):
        return category
    used = [category[~idle], *(table[name] for name in ("feedback", "response") if name in table)]
    real = cells.keys(options.categories or [label for column in used for label in column.unique()])
    key = cells.keys(category)
    filler = idle & (key.notna() & ~key.isin(real)).to_numpy()
    if not filler.any():
        return category
    notes.append(
        f"In the correct answers, {outcomes.tally(category[filler])} is taken for no category, as no trial teaches it. "
        f"If it is one, list them all in {option('categories')}."
    )
    return cells.text(category).mask(filler)


def _implied(response: pd.Series, right: np.ndarray, wrong: np.ndarray) -> pd.Categorical:
    """Being right teaches the category chosen; being wrong teaches the other, if there is only one."""
    chosen = response.cat.codes.to_numpy()
    other = wrong & (chosen >= 0) & (len(response.cat.categories) == 2)
    return pd.Categorical.from_codes(np.select([right, other], [chosen, 1 - chosen], -1), dtype=response.dtype)
