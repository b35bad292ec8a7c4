"""Numbers written with decimal commas or with marks between the thousands."""

import re

import pandas as pd

from catbayes.trials.cells import distinct, spread

_OTHER = {".": ",", ",": "."}
_GROUPS = " '\u00a0\u2009\u202f\u2019"


def _pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_GROUPS}][0-9]{{3}})+"
    point = re.escape(mark)
    return f"[+\u2212-]?(?:(?:{grouped}|[0-9]+)(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"


def plain_numbers(table: pd.DataFrame, decimal: str | None) -> pd.DataFrame:
    """Rewrite a text table's numbers in the form 1234.5.

    A column's decimal mark is the one that its own cells prove, else the one that the other columns
    prove. Without proof 1.234 is a fraction, and 1,234 stays as it is, to be refused where it is used.
    """
    found = {}
    for name in table:
        codes, values = distinct(table[name])
        values = values.str.strip()
        if values.str.contains(f"[0-9][.,{_GROUPS}][0-9]|^-?,[0-9]").any():
            found[name] = codes, values, {mark: values.str.fullmatch(_pattern(mark)) for mark in _OTHER}
    proofs = {
        name: {mark for mark in _OTHER if (fits[mark] & ~fits[_OTHER[mark]]).any()}
        for name, (_, _, fits) in found.items()
    }
    overall = set().union(*proofs.values())

    table = table.copy(deep=False)
    for name, (codes, values, fits) in found.items():
        marks = {decimal} if decimal else proofs[name] or overall
        plain = values
        for mark in marks or ".":
            certain = (
                fits[mark]
                if len(marks) == 1
                else fits[mark] & ~(fits[_OTHER[mark]] & values.str.contains("[.,]"))
            )
            plain = plain.mask(certain, _plain(values, mark))
        table[name] = spread(plain, codes, table[name])
    return table


def _plain(values: pd.Series, mark: str) -> pd.Series:
    return values.str.replace(f"[{_OTHER[mark]}{_GROUPS}]", "", regex=True).str.replace(mark, ".")
