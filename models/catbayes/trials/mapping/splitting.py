"""Cutting one column into several: by a pattern, or into one feature per character."""

import re

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from catbayes.errors import InputError
from catbayes.trials import cells
from catbayes.trials.limits import check_limit
from catbayes.trials.messages import quoted, rows
from catbayes.trials.options import option

_FIELD = re.compile(r"\{(\w*)(?::(d|[1-9][0-9]?))?\}")


def by_pattern(column: pd.Series, pattern: str) -> pd.DataFrame:
    """A column for each field: {name} takes any text, {name:d} digits, {name:2} two characters, {} skips."""
    pieces = _FIELD.split(pattern)
    literals, names, kinds = pieces[::3], pieces[1::3], pieces[2::3]
    named = [name for name in names if name]
    if not named or len(set(named)) < len(named) or re.search("[{}]", "".join(literals)):
        raise InputError(
            f"Cannot understand the pattern {pattern!r} in {option('split')}. Give each new column once, "
            "as {name} for any text, {name:d} for digits or {name:2} for two characters."
        )
    fields = [
        f"(?P<f{i}>{'.+?' if not kind else '[0-9]+' if kind == 'd' else f'.{{{kind}}}'})"
        for i, kind in enumerate(kinds)
    ]
    expression = "".join(re.escape(text) + field for text, field in zip(literals, [*fields, ""], strict=True))
    values = cells.text(column)
    # Arrow's matcher takes linear time, whatever the pattern.
    parts = pc.extract_regex(pa.array(values), f"(?i)^{expression}$")
    unmatched = values.notna().to_numpy() & parts.is_null().to_numpy(zero_copy_only=False)
    if unmatched.any():
        raise InputError(
            f"Column {column.name!r} has {quoted(values[unmatched].unique())} in {rows(column, unmatched)}, "
            f"which does not fit the pattern {pattern!r}. Change it in {option('split')}."
        )
    new = {name: pc.struct_field(parts, i).to_pandas().array for i, name in enumerate(names) if name}
    return pd.DataFrame(new, index=column.index)


def by_character(column: pd.Series, notes: list[str]) -> pd.DataFrame:
    """The features x1, x2, ... of strings such as 010011 or gafuzi."""
    values = cells.filled(cells.text(column)).str.replace(" ", "")
    lengths = values.str.len()
    width = int(lengths.max())
    check_limit("features", width, f"Column {column.name!r}", f"Check {option('digits')}.")
    odd = ~values.str.isalnum()
    if (lengths < width).any() and not odd.any():
        # Stored as numbers, the strings have lost their leading zeros: all of them, and only zeros.
        if values.str.fullmatch("0|[1-9][0-9]*").all() and values.str.contains("0").any():
            values = values.str.zfill(width)
            notes.append(f"Leading zeros were put back in {column.name!r}, to make {width} digits.")
        else:
            odd = lengths != lengths.mode()[0]
    if odd.any():
        raise InputError(
            f"Column {column.name!r} must have one digit or letter per feature, {lengths.mode()[0]} in all, "
            f"but has {quoted(values[odd].unique())} in {rows(column, odd)}. Correct these cells."
        )
    return pd.DataFrame({f"x{i + 1}": values.str.slice(i, i + 1) for i in range(width)})
