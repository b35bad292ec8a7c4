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
from catbayes.trials.columns import require
from catbayes.trials.messages import quoted
from catbayes.trials.options import option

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


def matches(table: pd.DataFrame, text: str, asked_by: str, notes: list[str]) -> np.ndarray:
    """Which rows pass the filter."""
    passed = np.ones(len(table), dtype=bool)
    for name, relation, values in parse(text, asked_by):
        column = table[require(table.columns, name, asked_by)]
        if relation in _ORDERINGS:
            remedy = f"The filter {text!r} compares numbers, so correct these cells or filter them out first."
            passed &= _ORDERINGS[relation](cells.numbers(column, remedy), float(values[0])).to_numpy()
            continue
        key = cells.keys(column)
        hit = np.zeros(len(table), dtype=bool) if values else key.isna().to_numpy()
        for value, sought in zip(values, cells.keys(values), strict=True):
            equal = _equal(key, sought)
            if not equal.any():
                notes.append(
                    f"The filter {text!r} names {value!r}, which is not among the values of "
                    f"{column.name!r} ({quoted(cells.text(column).dropna().unique())})."
                )
            hit = hit | equal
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
