"""How cells are spelled: decimal commas, marks between the thousands, exponents, and escaped formulas."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catbayes.trials.formats.parts import JOINT
from catbayes.trials.options import option
from catbayes.trials.writing import ESCAPED

_OTHER = {".": ",", ",": "."}
_GROUPS = " '\u00a0\u2009\u202f\u2019"
_SIGN = "[+\u2212-]?"
_MARKED = f"[0-9][.,{_GROUPS}][0-9]|^-?,[0-9]"
_NOT_JUST_A_POINT = rf"^\s*{_SIGN}([0-9][0-9.]*[,{_GROUPS}]|,)[0-9][0-9.,eE{_GROUPS}+-]*\s*$"
_THOUSANDS = r"[0-9]\.[0-9]{3}"
_ONLY_A_FRACTION = r"^-?(0\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))$"
# A point or a sign is needed, as 12e4 may well be somebody's code.
_EXPONENT = r"^\s*-?[0-9](\.[0-9]+[eE][+-]?|[eE][+-])[0-9]{1,2}\s*$"


def _match(cells: pa.Array, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def _rewritten(cells: pa.Array, mask: np.ndarray, rewrite: Callable[[pa.Array], pa.Array]) -> pa.Array:
    return pc.replace_with_mask(cells, mask, rewrite(cells.filter(mask))) if mask.any() else cells


def _replaced(cells: pa.Array, mask: np.ndarray, marks: str, replacement: str) -> pa.Array:
    for mark in marks:
        cells = _rewritten(cells, mask, partial(pc.replace_substring, pattern=mark, replacement=replacement))
    return cells


def plain_cells(rows: list[str], titles: list[str], decimal: str | None, notes: list[str]) -> pa.Array:
    """The rows' cells, one after another, with numbers in the form 1234.5. So MATLAB's 2.0e+00 is the label 2."""
    joined = pa.array(rows, pa.large_string())
    cells = pc.split_pattern(joined, JOINT).flatten()

    def occurs(pattern: str) -> bool:  # much quicker by rows than by cells
        return bool(_match(joined, pattern.replace("^", r"(?:^|\x00)").replace("$", r"(?:\x00|$)")).any())

    unusual = occurs(f"{ESCAPED}|{_NOT_JUST_A_POINT}|{_EXPONENT}")
    if unusual and occurs(ESCAPED):
        cells = _rewritten(cells, _match(cells, ESCAPED), partial(pc.utf8_slice_codeunits, start=1))
    in_doubt = not occurs(_ONLY_A_FRACTION) and occurs(_THOUSANDS)
    if decimal == "," or in_doubt or (unusual and occurs(_NOT_JUST_A_POINT)):
        cells = _without_marks(cells, titles, decimal, notes)
    if unusual and occurs(_EXPONENT):
        numbers = _match(cells, _EXPONENT)
        cells = _rewritten(cells, numbers, lambda own: pc.ascii_trim_whitespace(own).cast("double").cast(own.type))
    return cells


def _without_marks(cells: pa.Array, titles: list[str], decimal: str | None, notes: list[str]) -> pa.Array:
    """Only cells like 1,234 and 1.234 can be read two ways. They follow the decimal mark that their column's
    other cells prove, else `decimal`, else the one that the other columns prove. Failing all three,
    1.234 is a fraction, and 1,234 stays as it is, to be refused where a number is needed.
    """
    marked = _match(cells, _MARKED)
    column = np.flatnonzero(marked) % len(titles)
    values = plain = pc.utf8_trim_whitespace(cells.filter(marked))
    fits = {mark: _match(values, _pattern(mark)) for mark in _OTHER}
    proofs = {mark: set(np.unique(column[fits[mark] & ~fits[_OTHER[mark]]])) for mark in _OTHER}
    doubtful = fits["."] & fits[","] & _match(values, "[.,]")
    chosen = np.full(len(titles), "")
    for position in np.unique(column[doubtful]):
        proven = {mark for mark in _OTHER if position in proofs[mark]}
        settled = _only(proven) or decimal
        chosen[position] = mark = settled or _only(proven or {mark for mark in _OTHER if proofs[mark]})
        before, start = values[int(np.argmax(doubtful & (column == position)))].as_py(), f"In {titles[position]!r}, "
        guessed = not settled and (mark not in before if mark else "," not in before)
        if guessed and not any(note.startswith(start) for note in notes):
            after = re.sub("[.,]", "", before) if mark else before.rstrip("0").rstrip(".")
            remedy = f"If that is wrong, give the decimal mark with {option('decimal')}."
            notes.append(f"{start}{before} was read as {after}. {remedy}")
    grouped = _match(values, f"[{_GROUPS}]")
    plain = _replaced(plain, grouped & (fits["."] | fits[","]), _GROUPS, "")
    point = fits["."] & (~doubtful | (chosen[column] == "."))
    comma = fits[","] & (~fits["."] | (doubtful & (chosen[column] == ",")))
    plain = _replaced(_replaced(_replaced(plain, point, ",", ""), comma, ".", ""), comma, ",", ".")
    return _rewritten(cells, marked, lambda _: plain)


def _pattern(mark: str) -> str:
    grouped = f"[1-9][0-9]{{0,2}}(?:[{_OTHER[mark]}{_GROUPS}][0-9]{{3}})+"
    return f"^{_SIGN}(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


def _only(marks: set[str]) -> str:
    return next(iter(marks)) if len(marks) == 1 else ""


def cell_text(cell: object) -> str:
    """A stored value as text. A number takes a form that `plain_cells` cannot mistake for thousands."""
    if not isinstance(cell, float):
        return "" if cell is None else str(getattr(cell, "value", cell))  # a spreadsheet's errors have a value
    text = str(cell).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and 1 <= abs(cell) < 1000 else text
