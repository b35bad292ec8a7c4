"""The columns that have a meaning, and finding a column however its name was typed."""

import re
import unicodedata
from collections.abc import Iterable
from difflib import get_close_matches
from fnmatch import fnmatchcase

from catbayes.errors import InputError
from catbayes.trials.messages import quoted
from catbayes.trials.options import option

LEADING = ("participant", "run", "trial", "condition", "segment", "stimulus", "item_type")
OUTCOMES = ("category", "feedback", "response")
ROLES = (*LEADING, *OUTCOMES, "count")
HELD_OUT = "held_out_response"
RESERVED = (*ROLES, "simulated", HELD_OUT)
DEFAULT_FEATURE = re.compile(r"x\d+")
UNNAMED = re.compile(r"column_\d+|Unnamed: \d+|\.\.\.\d+")  # as we, pandas and R call a column without a name

# Full-width forms, the typeset minus, odd spaces and invisible marks. Unicode's own folding (NFKC)
# goes too far: it would turn a 10 with a superscript 2 into 102.
_LOOKALIKES = (
    {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
    | {0x2212: ord("-")}
    | dict.fromkeys((0xA0, 0x2009, 0x202F, 0x3000), ord(" "))
    | dict.fromkeys((0x200B, 0xFEFF))
)


def plain_characters(text: str) -> str:
    """One spelling for text that looks the same, however the keyboard or system encoded it."""
    return unicodedata.normalize("NFC", text).translate(_LOOKALIKES)


def name_key(name: object) -> str:
    """What is left of a column's name without letter case, spaces, hyphens and underscores."""
    text = str(name)
    words = (text if text.isascii() else plain_characters(text)).split()
    return "".join(words).replace("_", "").replace("-", "").casefold()


def find(columns: Iterable[str], name: str) -> str | None:
    """The column that `name` refers to, if any. An exact match wins."""
    key = name_key(name)
    matches = [column for column in columns if name_key(column) == key]
    if name in matches:
        return name
    if len(matches) > 1:
        raise InputError(f"The columns {quoted(matches)} could each be {name!r}. Rename all but one.")
    return matches[0] if matches else None


def require(columns: Iterable[str], name: str, asked_by: str) -> str:
    """The column that the option `asked_by` names."""
    columns = list(columns)
    found = find(columns, name)
    if found is None:
        close = get_close_matches(name, columns, n=1)
        raise InputError(
            f"There is no column {name!r}, which {option(asked_by)} names. "
            + (f"Did you mean {close[0]!r}? " if close else "")
            + f"The columns are {quoted(columns, 30)}."
        )
    return found


def select(columns: list[str], patterns: tuple[str, ...], asked_by: str) -> dict[str, str]:
    """The columns that names, patterns and ranges stand for, each with the name that it is to have."""
    chosen: dict[str, str] = {}
    for pattern in patterns:
        if not find(columns, pattern) and ":" in pattern:
            first, last = sorted(columns.index(require(columns, end, asked_by)) for end in pattern.split(":", 1))
            chosen |= {column: column for column in columns[first : last + 1]}
        elif not find(columns, pattern) and (
            found := [column for column in columns if fnmatchcase(column.casefold(), pattern.casefold())]
        ):
            chosen |= {column: column for column in found}
        else:
            chosen[require(columns, pattern, asked_by)] = pattern
    return chosen


def alternatives(names: Iterable[str], columns: Iterable[str] = ()) -> list[str]:
    """Names cut at their commas, except those that are a column's own."""
    known = list(columns)
    return [part.strip() for name in names for part in ([name] if find(known, name) else name.split(","))]


def default_features(columns: Iterable[str]) -> list[str]:
    """x1, x2, ... in the order of their numbers."""
    names = {name_key(column) for column in columns if DEFAULT_FEATURE.fullmatch(name_key(column))}
    return sorted(names, key=lambda name: (int(name[1:]), name))


def check_distinct(columns: Iterable[str], subject: str) -> None:
    columns = list(columns)
    if len(set(columns)) < len(columns):
        repeated = sorted({column for column in columns if columns.count(column) > 1})
        raise InputError(f"{subject} has several columns named {quoted(repeated)}. Rename all but one.")
