"""Numbers written with decimal commas or with marks between the thousands."""

import re

import pandas as pd

from catbayes.trials.cells import distinct, spread
from catbayes.trials.options import option

_OTHER = {".": ",", ",": "."}
_GROUPS = " '\u00a0\u2009\u202f\u2019"


def _pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_GROUPS}][0-9]{{3}})+"
    point = re.escape(mark)
    return f"[+\u2212-]?(?:(?:{grouped}|[0-9]+)(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"


def plain_numbers(table: pd.DataFrame, decimal: str | None, notes: list[str]) -> pd.DataFrame:
    """Rewrite a text table's numbers in the form 1234.5.

    Only cells like 1,234 and 1.234 can be read two ways. They follow the decimal mark that their column's
    other cells prove, else `decimal`, else the one that the other columns prove. Failing all three,
    1.234 is a fraction, and 1,234 stays as it is, to be refused where a number is needed.
    """
    found = {}
    for name in table:
        codes, values = distinct(table[name])
        values = values.str.strip()
        marked = values.str.contains(f"[0-9][.,{_GROUPS}][0-9]|^-?,[0-9]")
        if marked.any():
            fits = {mark: marked & values.str.fullmatch(_pattern(mark)) for mark in _OTHER}
            proven = {mark for mark in _OTHER if (fits[mark] & ~fits[_OTHER[mark]]).any()}
            found[name] = codes, values, fits, proven
    overall = set().union(*(proven for *_, proven in found.values()))

    table = table.copy(deep=False)
    for name, (codes, values, fits, proven) in found.items():
        doubtful = fits["."] & fits[","] & values.str.contains("[.,]")
        settled = _only(proven) or decimal
        chosen = settled or _only(proven or overall)
        plain = values
        for mark in _OTHER:
            plain = plain.mask(fits[mark] & (~doubtful | (mark == chosen)), _plain(values, mark))
        table[name] = spread(plain, codes, table[name])
        if doubtful.any() and not settled:
            before, after = values[doubtful].iloc[0], plain[doubtful].iloc[0]
            if "," not in after and not (chosen and chosen in before):
                notes.append(
                    f"In {name!r}, {before} was read as {float(after):g}. "
                    f"If that is wrong, give the decimal mark with {option('decimal')}."
                )
    return table


def unambiguous(value: float) -> str:
    """A number that was stored as one, in a form that `plain_numbers` cannot take for thousands."""
    text = str(value)
    return text + "0" if re.fullmatch(r"-?[1-9][0-9]{0,2}\.[0-9]{3}", text) else text


def _only(marks: set[str]) -> str | None:
    return next(iter(marks)) if len(marks) == 1 else None


def _plain(values: pd.Series, mark: str) -> pd.Series:
    return values.str.replace(f"[{_OTHER[mark]}{_GROUPS}]", "", regex=True).str.replace(mark, ".")
