"""The categories, and the three columns that hold them: category, feedback and response."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import cells
from catbayes.trials.limits import check_limit
from catbayes.trials.messages import flag, listing, quoted, rows
from catbayes.trials.options import option


def category_labels(columns: Iterable[pd.Series], notes: list[str]) -> list[str]:
    """The sorted labels in these columns. The first column to use a label decides its spelling."""
    spelling: dict[str, str] = {}
    names = []
    for column in columns:
        found = list(cells.labels(column, notes).dropna().unique())
        # A slice of a canonical table keeps its categories, even if it teaches only some.
        if isinstance(column.dtype, pd.CategoricalDtype):
            found += list(cells.text(column.cat.categories.to_series()).dropna())
        spelling = dict(zip(cells.keys(found), found, strict=True)) | spelling
        names.append(column.name)
    subject = f"Column {' with '.join(map(repr, names))}"
    remedy = f"Name the column of category labels with {option('feedback')} or {option('category')}"
    check_limit("categories", len(spelling), subject, remedy + ".")
    if len(spelling) < 2:
        held = f"only the category {quoted(spelling.values())}" if spelling else "no category"
        raise InputError(
            f"{subject} holds {held}, and a choice needs two. {remedy}, "
            f"or list the categories with {option('categories')}."
        )
    return cells.in_order(spelling.values())


def encode(column: pd.Series, names: list[str]) -> tuple[pd.Series, np.ndarray]:
    """The column as a Categorical of `names`, and which rows hold some other label."""
    codes, values = cells.distinct(column)
    key = cells.keys(values)
    position = pd.Index(cells.keys(names)).get_indexer(key)
    stray = np.append(key.notna().to_numpy() & (position < 0), False)[codes]
    coded = pd.Categorical.from_codes(np.append(position, -1)[codes], categories=pd.Index(names, dtype="str"))
    return pd.Series(coded, index=column.index, name=column.name), stray


def tally(column: pd.Series) -> str:
    counts = cells.text(column).value_counts()
    return listing((f"{label!r} ({count:,})" for label, count in counts.items()), 20)


def declared(column: pd.Series, names: list[str]) -> pd.Series:
    """The column as a Categorical of the categories that the user listed."""
    coded, other = encode(column, names)
    if other.any():
        raise InputError(
            f"Column {column.name!r} has {tally(column[other])} in {rows(column, other)}, which "
            f"{option('categories')} does not list. Add it there, or correct these cells."
        )
    return coded


def responses(table: pd.DataFrame, names: list[str]) -> pd.Series:
    """The responses as categories. Anything else in the column is refused, with its likely cause."""
    column = table["response"]
    coded, stray = encode(column, names)
    if not stray.any():
        return coded
    truth = next((encode(table[name], names)[0] for name in ("category", "feedback") if name in table), coded)
    recode = f"translate them with {option('recode')}, as CODE=CATEGORY.{_recoding(cells.labels(column, []), truth)}"
    if cells.verdicts(pd.Series(names)).all() and (coded.nunique() < len(names) or stray.mean() > 0.2):
        remedy = (
            f"If the feedback says only right or wrong, name its column with {option('correct')}. "
            f"If the responses are coded differently, {recode}"
        )
    elif coded.nunique() < len(names) and stray.mean() > 0.2:
        remedy = f"The responses seem to be coded differently from the categories: {recode}"
    else:
        remedy = (
            f"To treat them as missed responses, list them in {option('missed')} or set "
            f"{option('stray_as_missed')}. If they stand for categories, use {option('recode')}."
        )
    raise InputError(
        f"Column 'response' has values that are not among the categories ({quoted(names, 10)}): "
        f"{tally(column[stray])}, in {rows(column, stray)}. {remedy}"
    )


def _recoding(response: pd.Series, truth: pd.Series) -> str:
    """The translation that the codes' spelling or people's accuracy points to. Without evidence, none is guessed."""
    names, codes = list(truth.cat.categories), list(response.dropna().unique()[:200])
    bare = cells.keys(pd.Series(codes, dtype="str").str.strip("[]()'\"{}. "))
    meaning = {
        code: name
        for code, own in zip(codes, bare, strict=True)
        for name, key in zip(names, cells.keys(names), strict=True)
        if own == key
    }
    evidence = "By their spelling"
    if set(meaning.values()) != set(names):
        counts = pd.crosstab(response.where(response.isin(codes)).array, truth.array).reindex(
            columns=names, fill_value=0
        )
        if counts.empty:
            return ""
        excess = counts - np.outer(counts.sum(axis=1), counts.sum()) / counts.to_numpy().sum()
        meaning, evidence = {excess[name].idxmax(): name for name in names}, "If people were mostly right"
        if len(meaning) < len(names) or excess.max().sum() < 2 * np.sqrt(counts.to_numpy().sum()):
            return ""
    if any("," in code or "=" in code for code in codes):
        return ""
    missed = [code for code in codes if code not in meaning]
    pairs = flag("recode", *(f"{code}={name}" for code, name in sorted(meaning.items())))
    return f" {evidence}, that is {pairs}{f' {flag("missed", *missed)}' * bool(missed)}."
