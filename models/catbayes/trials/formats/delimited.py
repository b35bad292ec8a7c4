"""Text whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice

from catbayes.errors import InputError
from catbayes.trials.formats.grids import HEADER_WITHIN, tabulate
from catbayes.trials.formats.parts import JOINT, Part, Row, Source
from catbayes.trials.limits import LIMITS
from catbayes.trials.options import option

_SEPARATORS = ",;\t| "
_QUOTED = rf'(?<![^{_SEPARATORS}\n])"[^"]*+(?:""[^"]*+)*+"'
_RECORD = re.compile(rf'(?:[^"\n]++|{_QUOTED}|")++')


def read_delimited(text: str, source: Source) -> Part:
    size = text.count("\n") + (not text.endswith("\n"))
    delimiter = source.options.delimiter or _sniff(text, source)
    if not delimiter and text.strip():
        problem = f"Cannot tell what separates the cells of {source.name}. Give it with {option('separator')}."
        return Part(source, [], size, problem=problem)
    return tabulate(_rows(text, delimiter or ",", source.name), size, source, aligned=delimiter == " ")


def _sniff(text: str, source: Source) -> str:
    """The sniffer is slow and is misled by titles and prose, so it sees only the start of the table, unquoted."""
    import clevercsv  # slow to import, and not needed for DataFrames

    top = [found[0][:100_000] for found in islice(_RECORD.finditer(text), HEADER_WITHIN)]
    words = str.maketrans(f'{_SEPARATORS}"', JOINT * (len(_SEPARATORS) + 1))
    scores = source.sought.scores(record[:400].translate(words) for record in top)
    start = scores.index(max(scores)) if any(scores) else max(len(top) - 6, 0)
    sample = (re.sub(f"{_QUOTED}|['\"]", "q", record).strip(" ")[:160] for record in top[start : start + 6])
    return getattr(clevercsv.Sniffer().sniff("\n".join(sample), _SEPARATORS), "delimiter", "")


def _lines(text: str) -> Iterator[str]:
    """One at a time, as only the first few are read until the file is known to be within the limits."""
    start = 0
    while start < len(text):
        end = text.find("\n", start) + 1 or len(text)
        yield text[start:end]
        start = end


def _rows(text: str, delimiter: str, name: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LIMITS["bytes"]))
    lines = _lines(text)
    number, width = 1, 0
    for line in lines:
        if '"' in line or delimiter == " ":
            reader = csv.reader(
                chain([line.strip() if delimiter == " " else line], lines), delimiter=delimiter, skipinitialspace=True
            )
            cells = next(reader)
            row, taken = JOINT.join(cells), reader.line_num
            if taken > 1 and any(_holds_rows(cell, delimiter, width or len(cells) - 1) for cell in cells):
                raise InputError(
                    f"Cannot read {name} from line {number}: a quoted cell runs over the following rows. "
                    "Look for an unmatched quotation mark."
                )
        else:
            row, taken = line.rstrip("\n").replace(delimiter, JOINT), 1
        yield number, row
        if number <= HEADER_WITHIN:
            width = max(width, row.count(JOINT))
        number += taken


def _holds_rows(cell: str, delimiter: str, separators: int) -> bool:
    """Whether a cell of several lines is really rows that a stray quotation mark swallowed."""
    lines = cell.rstrip("\n").split("\n")
    if len(lines) == 2 and cell.count(delimiter) == separators and f"{delimiter} " not in cell:
        return True  # it closes in the same column of the next row
    whole = sum(line.count(delimiter) == separators for line in lines[1:])
    return whole >= max(len(lines) // 2, 1) and (whole > 2 or f"{delimiter} " not in cell)
