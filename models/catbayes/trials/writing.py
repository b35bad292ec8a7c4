"""Writing CSV that is safe to open in a spreadsheet."""

from os import PathLike
from typing import IO

import pandas as pd

from catbayes.trials.cells import NUMBER

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first. Text that already
# has apostrophes there gets one more, so that reading can always take exactly one away.
_FORMULA = r"'*\s*[=+@-]"
ESCAPED = f"^'({_FORMULA})"


def write_csv(table: pd.DataFrame, target: str | PathLike[str] | IO[str]) -> None:
    """Write any table as UTF-8 CSV without its index. Text that looks like a formula gets an apostrophe.

    Examples
    --------
    >>> cb.write_csv(trials, "trials.csv")
    """
    safe = table.set_axis(_escape(pd.Series(table.columns)), axis=1)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind in "OU":
            safe.isetitem(position, _escape(table.iloc[:, position]).array)
    safe.to_csv(target, index=False, lineterminator="\n")


def _escape(column: pd.Series) -> pd.Series:
    # A bare carriage return is not quoted, so it would start a row whose first cell nobody has checked.
    values = column.astype("str").str.replace("\r\n?", "\n", regex=True)
    return values.mask(values.str.match(_FORMULA) & ~values.str.fullmatch(NUMBER), "'" + values)
