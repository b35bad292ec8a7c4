"""Reading a column's cells as labels, numbers or yes/no answers.

Each distinct value is examined once, which keeps long tables quick.
"""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from catbayes.errors import InputError
from catbayes.trials.columns import plain_characters
from catbayes.trials.messages import quoted, rows
from catbayes.trials.options import option

EMPTY = ("", "na", "nan", "null", "n/a", "#n/a")
NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
YES = ("1", "+1", "true", "t", "yes", "y", "correct", "right", "\u2713", "\u2714")
NO = ("0", "-1", "false", "f", "no", "n", "incorrect", "wrong", "error", "\u2717", "\u2718")
_USUAL_EMPTY = ("", "NA", "NaN", "null")


def distinct(column: pd.Series) -> tuple[np.ndarray, pd.Series]:
    """Each row's position among the column's distinct values (-1 if missing), and those values as text."""
    codes, values = pd.factorize(column.astype("str") if column.dtype == object else column)
    return codes, pd.Series(values).astype("str")


def spread(values: pd.Series, codes: np.ndarray, like: pd.Series) -> pd.Series:
    """The inverse of `distinct`."""
    return pd.Series(values.array.take(codes, allow_fill=True), index=like.index, name=like.name)


def tidy(values: pd.Series) -> pd.Series:
    """Text without stray spaces, with 1.0 as 1 and with the words for "empty" as missing."""
    words = pa.array(values, pa.large_string())  # pandas takes far longer
    if pc.any(pc.match_substring_regex(words, r"[^!-~]|\.0+$")).as_py():
        if pc.any(pc.match_substring_regex(words, "[^ -~]")).as_py():
            words = pa.array([word and plain_characters(word) for word in words.to_pylist()], words.type)
        words = pc.utf8_trim_whitespace(pc.replace_substring_regex(words, r"\s+", " "))
        words = pc.replace_substring_regex(words, r"^(-?[0-9]+)\.0+$", r"\1")
    words = pc.if_else(pc.is_in(pc.ascii_lower(words), pa.array(EMPTY)), None, words)
    return pd.Series(pd.array(words, dtype="str"), index=values.index)


def text(column: pd.Series) -> pd.Series:
    codes, values = distinct(column)
    return spread(tidy(values), codes, column)


def keys(column: pd.Series | Iterable[object]) -> pd.Series:
    """Labels in the form in which they are compared."""
    column = column if isinstance(column, pd.Series) else pd.Series(list(column), dtype=object)
    codes, values = distinct(column)
    return spread(tidy(values).str.lower(), codes, column)


def labels(column: pd.Series, notes: list[str]) -> pd.Series:
    """Tidy text, in which labels that differ only in letter case take their commonest spelling."""
    codes, values = distinct(column)
    values = tidy(values)
    spellings = pc.unique(pa.array(values))
    if len(pc.unique(pc.utf8_lower(spellings))) < len(spellings):
        key = values.str.lower()
        uses = pd.Series(np.bincount(codes[codes >= 0], minlength=len(values))).groupby(values).sum()
        ranked = uses.sort_values(ascending=False, kind="stable").index.to_series()
        usual = key.map(ranked.groupby(ranked.str.lower()).first())
        changed = values[values.notna() & (values != usual)].unique()
        notes.append(f"In {column.name!r}, letter case was ignored to match {quoted(changed)} to other rows.")
        values = usual
    return spread(values, codes, column)


def levels(column: pd.Series) -> list[str]:
    """A Categorical's labels that are in use, spelled as `labels` spells them, in its own order."""
    return labels(column.sort_values(), []).dropna().unique().tolist()


def near_misses(column: pd.Series, others: pd.Series) -> list[str]:
    """The column's labels that are among the others but for a stray full stop or quotation mark."""
    own = text(column).dropna().drop_duplicates()
    key = own.str.lower()
    bare = key.str.strip(".,;:!?'\"")
    return own[(bare != key) & bare.isin(keys(others)) & ~key.str.fullmatch(NUMBER)].tolist()


def in_order(names: Iterable[str]) -> list[str]:
    """Labels sorted, by value if they are all numbers."""
    names = sorted(names)
    return sorted(names, key=float) if all(re.fullmatch(NUMBER, name) for name in names) else names


def parse_numbers(column: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The column as floats, and which rows hold something other than a finite number or nothing."""
    if pd.api.types.is_numeric_dtype(column):
        values = column.astype("float64")
        return values, np.isinf(values.to_numpy())
    codes, words = distinct(column)
    words = tidy(words)
    values = words.where(words.str.fullmatch(NUMBER)).astype("float64")
    other = (words.notna() & ~np.isfinite(values)).to_numpy()
    return spread(values, codes, column), np.append(other, False)[codes]


def numbers(column: pd.Series, remedy: str = "Correct these cells.") -> pd.Series:
    values, other = parse_numbers(column)
    if other.any():
        found = text(column[other]).unique()
        if re.fullmatch(r"[+-]?[0-9.]*,[0-9.,]+", found[0]):
            remedy = f"A comma may mark decimals or thousands: give the decimal mark with {option('decimal')}."
        raise InputError(
            f"Column {column.name!r} must hold numbers, but has {quoted(found)} in {rows(column, other)}. {remedy}"
        )
    return values


def filled(column: pd.Series, remedy: str = f"Fill it in, or leave such rows out with {option('keep')}.") -> pd.Series:
    empty = column.isna()
    if empty.any():
        raise InputError(f"Column {column.name!r} is empty in {rows(column, empty)}. {remedy}")
    return column


def _is_whole(values: pd.Series) -> np.ndarray:
    array = values.to_numpy()
    return (array == np.round(array)) & (np.abs(array) < 1e15)


def narrowed(values: pd.Series) -> pd.Series:
    """Floats as integers, if they all are."""
    return values.astype("int64") if _is_whole(values).all() else values


def whole_numbers(column: pd.Series, remedy: str = "Correct these cells.") -> pd.Series:
    values = filled(numbers(column, remedy))
    bad = ~_is_whole(values)
    if bad.any():
        raise InputError(
            f"Column {column.name!r} must hold whole numbers of up to 15 digits, "
            f"but has {quoted(values[bad].unique())} in {rows(column, bad)}. {remedy}"
        )
    return values.astype("int64")


def verdicts(column: pd.Series) -> np.ndarray:
    """1 where a cell says yes or right, -1 where it says no or wrong, and 0 elsewhere."""
    key = keys(column).str.rstrip("!.")
    return key.isin(YES).to_numpy(int) - key.isin(NO).to_numpy(int)


def answers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Which rows say yes (or right), and which say no (or wrong). An empty cell says neither."""
    key, says = keys(column), verdicts(column)
    yes, no = says > 0, says < 0
    other = key.notna().to_numpy() & ~yes & ~no
    if key.eq("0").any():  # then -1 is a code for something else
        other |= key.eq("-1").to_numpy()
    if other.any():
        raise InputError(
            f"Column {column.name!r} has {quoted(column[other].unique())} in {rows(column, other)}. "
            "Use 1 and 0, 1 and -1, true and false, yes and no, correct and incorrect, or right and wrong. "
            f"If a value marks trials without feedback, say so with {option('no_feedback')}."
        )
    return yes, no


def _plain_floats(words: pa.Array) -> np.ndarray | None:
    """The quick way for the commonest column of a wide file: numbers that need no tidying."""
    words = pc.if_else(pc.is_in(words, pa.array(_USUAL_EMPTY)), None, words)
    if pc.max(pc.binary_length(pc.ascii_ltrim(words, "0123456789.-"))).as_py():
        return None
    if pc.any(pc.match_substring_regex(words.filter(pc.starts_with(words, "0")), "^0[0-9]")).as_py():
        return None
    try:
        return words.cast("double").to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:  # dates, for example
        return None


def covariate(column: pd.Series, notes: list[str]) -> pd.Series:
    """Numbers where every cell is one, otherwise labels. Types other than text are the user's choice."""
    if not (column.dtype == object or isinstance(column.dtype, pd.StringDtype)):
        return column
    if (plain := _plain_floats(pa.array(column.astype("str")))) is not None:
        return narrowed(pd.Series(plain, index=column.index))
    remarks: list[str] = []
    words = labels(column, remarks)
    # The first cells settle most columns of words. Leading zeros mark a code, such as the stimulus 001011.
    if words.iloc[:100].str.fullmatch(NUMBER, na=True).all() and not words.str.match("0[0-9]").any():
        values, other = parse_numbers(words)
        if not other.any():
            return narrowed(values)
    notes += remarks
    return words
