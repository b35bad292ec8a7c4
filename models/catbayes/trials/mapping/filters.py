"""Choosing rows by conditions such as "phase == test and rt < 3000".

A filter is parsed by a small grammar and never evaluated, so a study file cannot run code.
"""

import operator
import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import cells
from catbayes.trials.columns import find, require
from catbayes.trials.messages import Remarks, quoted
from catbayes.trials.options import ReadOptions, option

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_NEGATIONS = ("!=", "not in", "is not empty")
_RELATION = re.compile(r"[=!<>]=|[=<>]| (?:not )?in | is (?:not )?empty$", re.IGNORECASE)
_QUOTED = re.compile(r"""((?<!\w)(?:"[^"]*"|'[^']*'))""")


class Test(NamedTuple):
    column: str
    relation: str
    values: list[str]


def parse(text: str, asked_by: str) -> list[Test]:
    """The tests that a filter joins with "and"."""
    problem = InputError(
        f"Cannot understand the filter {text!r} in {option(asked_by)}. Write a column, a relation and a "
        "value, as in 'phase == test', 'rt < 3000', 'subject not in 3,17' or 'response is not empty'. "
        "Join tests with 'and', and put quotes round a value that contains such words or signs."
    )
    # Quoted text is hidden behind filler of the same length, so that positions in it still apply.
    text = " ".join(text.split())
    bare = _QUOTED.sub(lambda match: "_" * len(match[0]), text)
    tests = []
    for start, end in _pieces(bare, 0, len(bare), " and "):
        found = _RELATION.search(bare, start, end)
        if not found or re.search("[=<>&|]| or ", bare[found.end() : end], re.IGNORECASE):
            raise problem
        relation = found[0].strip().lower()
        spans = [] if relation.endswith("empty") else [(found.end(), end)]
        if relation.endswith("in"):
            bracket = int(bare[found.end()] + bare[end - 1] in ("()", "[]"))
            spans = _pieces(bare, found.end() + bracket, end - bracket, ",")
        values = [_unquoted(text[a:b]) for a, b in spans]
        numeric = relation not in _ORDERINGS or re.fullmatch(cells.NUMBER, values[0])
        if not numeric or found.start() == start or any(not text[a:b].strip() for a, b in spans):
            raise problem
        tests.append(Test(_unquoted(text[start : found.start()]), relation, values))
    return tests


class Filters:
    """The filters of one reading. Each value is looked for in its column as first seen, before rows are dropped."""

    def __init__(self, options: ReadOptions, remarks: Remarks) -> None:
        self._options, self._remarks, self._waiting = options, remarks, list(options.keep)
        self._unchecked = [
            (asked_by, text, test) for asked_by, text in options.filters for test in parse(text, asked_by)
        ]

    def keep(self, table: pd.DataFrame, finally_: bool = False) -> pd.DataFrame:
        """The rows that pass the filters whose columns exist by now. `finally_`, all must."""
        self._check(table)
        for text in list(self._waiting):
            if finally_ or all(find(table.columns, test.column) for test in parse(text, "keep")):
                self._waiting.remove(text)
                table = table[matches(table, text, "keep")]
                if table.empty:
                    raise InputError(f"No rows pass {text!r}. Change {option('keep')}.")
                coded = table.select_dtypes("category")
                table = table.assign(**{name: coded[name].cat.remove_unused_categories() for name in coded})
        return table

    def untaught(self, table: pd.DataFrame) -> np.ndarray:
        """Which rows had no feedback."""
        self._check(table)
        passed = [matches(table, text, "no_feedback") for text in self._options.no_feedback]
        return np.any([np.zeros(len(table), bool), *passed], axis=0)

    def marks(self, table: pd.DataFrame, text: str) -> pd.Series:
        """Right where a filter passes, and wrong elsewhere unless its column is empty."""
        column = cells.text(table[require(table.columns, parse(text, "correct")[0].column, "correct")])
        return column.mask(column.notna(), np.where(matches(table, text, "correct"), "1", "0"))

    def _check(self, table: pd.DataFrame) -> None:
        for entry in list(self._unchecked):
            asked_by, text, (name, relation, values) = entry
            if found := find(table.columns, name):
                self._unchecked.remove(entry)
                if values and relation not in _ORDERINGS:
                    self._check_values(table[found], values, f"The filter {text!r} in {option(asked_by)}")

    def _check_values(self, column: pd.Series, values: list[str], subject: str) -> None:
        there = cells.text(column).dropna().drop_duplicates()
        key, sought = cells.keys(there), cells.keys(values)
        absent = [
            value for value, own in zip(values, sought, strict=True) if pd.notna(own) and not _equal(key, own).any()
        ]
        if absent:
            say = self._remarks.stop if len(absent) == len(values) else self._remarks.warnings.append
            say(
                f"{subject} names {quoted(absent)}, but column {column.name!r} has only "
                f"{quoted(cells.in_order(there), 20) or 'empty cells'}. Correct the filter, or leave it out."
            )
        if near := [label for label in cells.near_misses(there, sought) if label not in values]:
            self._remarks.warnings.append(f"{subject} does not match {quoted(near)}. Check for a typing error.")


def matches(table: pd.DataFrame, text: str, asked_by: str) -> np.ndarray:
    """Which rows pass the filter."""
    passed = np.ones(len(table), dtype=bool)
    for name, relation, values in parse(text, asked_by):
        column = table[require(table.columns, name, asked_by)]
        if relation in _ORDERINGS:
            remedy = f"The filter {text!r} compares numbers, so correct these cells or filter them out first."
            passed &= _ORDERINGS[relation](cells.numbers(column, remedy), float(values[0])).to_numpy()
        else:
            key = cells.keys(column)
            hit = np.any([_equal(key, sought) for sought in cells.keys(values or [None])], axis=0)
            passed &= hit != (relation in _NEGATIONS)
    return passed


def _equal(key: pd.Series, sought: str | float) -> np.ndarray:
    if not isinstance(sought, str):
        return key.isna().to_numpy()
    if "." in sought and re.fullmatch(cells.NUMBER, sought):  # 0.5 is 0.50, but 7 is not 007
        return (cells.parse_numbers(key)[0] == float(sought)).to_numpy()
    return (key == sought).to_numpy()


def _pieces(text: str, start: int, end: int, separator: str) -> list[tuple[int, int]]:
    cuts = list(re.compile(separator, re.IGNORECASE).finditer(text, start, end))
    return list(zip([start, *(cut.end() for cut in cuts)], [*(cut.start() for cut in cuts), end], strict=True))


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if _QUOTED.fullmatch(text) else text
