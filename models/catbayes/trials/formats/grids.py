"""From rows of cells to a table: finding the header, and passing over what is not a trial."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, pairwise
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catbayes.errors import InputError
from catbayes.trials.cells import NUMBER
from catbayes.trials.columns import name_key
from catbayes.trials.formats.parts import JOINT, Body, Part, Row, Sought, Source, empty
from catbayes.trials.formats.spellings import plain_cells
from catbayes.trials.limits import check_limit
from catbayes.trials.messages import counted, listing, quoted
from catbayes.trials.options import option
from catbayes.trials.writing import ESCAPED

HEADER_WITHIN = 60
_FILLED = re.compile(r"[^\0\s]")
_COMMENT = re.compile(r"^[#%] *\0?")  # as NumPy and MATLAB start a header
TOTAL = re.compile(r"(grand )?(total|sum|mean|average)s?:?", re.IGNORECASE)


def tabulate(rows: Iterable[Row], size: int, source: Source, *, aligned: bool = False) -> Part:
    """The table in at most `size` rows. If spaces align its cells, none can be left empty."""
    rest = (row for row in rows if _FILLED.search(row[1]))
    top = list(islice(rest, HEADER_WITHIN))
    if not top:
        return empty(source)
    header, start = _header(top, source)
    titles = [" ".join(re.sub(ESCAPED, r"\1", cell).split()) for cell in header]
    if start == len(top) < HEADER_WITHIN:
        return Part(source, titles, 0, problem=f"{source.name} has a header but no trials. It needs one row per trial.")
    if not source.sought.among(JOINT.join(titles)) and any(re.fullmatch(NUMBER, title) for title in titles):
        problem = (
            f"{source.name} seems to have no header: line {top[start - 1][0]} is {quoted(header)}. "
            f"Name its columns with {option('columns')}."
        )
        return Part(source, titles, size, problem=problem)
    # Files that were joined end to end repeat their header.
    repeats = {row for _, row in top[start - 1 : start]} | {JOINT.join(header)}
    body = (row for row in chain(top[start:], rest) if row[1] not in repeats)
    size = size - start if len(top) == HEADER_WITHIN else len(top) - start
    return Part(source, titles, size, partial(_body, body, titles, source, aligned))


def _header(top: list[Row], source: Source) -> tuple[list[str], int]:
    """The column names, and the position of the first row below them."""
    if names := list(source.options.columns):
        if max(row.count(JOINT) + 1 for _, row in top) < len(names):
            raise InputError(
                f"Line {top[0][0]} of {source.name} has {counted(len(_filled(top[0][1])), 'cell')}, but "
                f"{option('columns')} gives {len(names)} names. Give one for each column."
            )
        return names, int(len(Sought(names).among(top[0][1])) > len(names) / 2)
    width = median_low(row.count(JOINT) for _, row in top)
    rows = [_uncommented(row, width, source.sought) for _, row in top]
    scores = source.sought.scores(rows)
    best = [i for i, score in enumerate(scores) if score == max(scores)]
    # Failing any name sought, it is the first row that is as full as any, but for a column of row numbers.
    sizes = [len(_filled(rows[i])) + (not scores[i] and rows[i].startswith(JOINT)) for i in best]
    position = best[sizes.index(max(sizes))]
    return rows[position].split(JOINT), position + 1


def _uncommented(row: str, width: int, sought: Sought) -> str:
    """A row without the sign that starts a comment, unless that sign is a column's name or part of one."""
    bare = _COMMENT.sub("", row)
    return bare if bare != row and bare.count(JOINT) >= width and sought.among(bare) >= sought.among(row) else row


def _filled(row: str) -> list[str]:
    return [cell for cell in map(str.strip, row.split(JOINT)) if cell]


def _body(body: Iterator[Row], titles: list[str], source: Source, aligned: bool, notes: list[str]) -> Body:
    rows = list(body)
    _trim(rows, titles, source, notes)
    if not source.options.columns and _have_row_names(rows, len(titles)):
        titles = ["", *titles]
        notes.append("The rows have one cell more than the header, so the first is taken for a row name, as in R.")
    width = len(titles)
    check_limit("columns", width, source.name)
    short = []
    for position, (line, row) in enumerate(rows):
        if not (missing := width - 1 - row.count(JOINT)):
            continue
        found = row.split(JOINT)
        if any(map(str.strip, found[width:])) or (missing > 0 and aligned):
            raise InputError(
                f"Line {line} of {source.name} has {counted(len(found), 'cell')}, but there are "
                f"{counted(width, 'column name')}: {quoted(titles)}. Check that line, quote cells "
                f"that contain the separator, or give the right one with {option('separator')}."
            )
        if any(titles[len(found) :]):
            short.append(line)
        rows[position] = line, JOINT.join(found[:width]) + JOINT * missing
    if short:
        notes.append(f"In {source.name}, line {listing(short)} ends early; its last columns were read as empty.")
    cells = plain_cells([row for _, row in rows], titles, source.options.decimal, notes)
    return _named(cells, titles, np.array([line for line, _ in rows], int), source, notes)


def _trim(rows: list[Row], titles: list[str], source: Source, notes: list[str]) -> None:
    """Take away Qualtrics' further header rows or a row of units, and totals or remarks below the table."""
    main = _main_block(titles, source.sought)

    def is_heading(row: str) -> bool:
        pairs = zip(name_key(row).split(JOINT), name_key(JOINT.join(titles)).split(JOINT), strict=False)
        return sum(cell == title != "" for cell, title in pairs) > 1 or '{"ImportId"' in row

    def is_footer(row: str) -> bool:
        own = _filled(JOINT.join(row.split(JOINT)[: main.stop]))
        if len(own) > 1:
            return bool(TOTAL.fullmatch(own[0])) and sum(own[0] in other for _, other in rows) == 1
        return len(main) > 2 and not re.fullmatch(NUMBER, "".join(own))

    def has_units(row: str, below: str) -> bool:
        pairs = zip(*(map(str.strip, own.split(JOINT)) for own in (row, below)), strict=False)
        return all(re.fullmatch(NUMBER, under) and not re.search("[0-9]", cell) for cell, under in pairs if cell)

    start = max((i + 1 for i, (_, row) in enumerate(rows[:2]) if is_heading(row)), default=0)
    start = start or int(len(rows) > 1 and has_units(rows[0][1], rows[1][1]))
    lines = [line for line, _ in rows[:start]]
    del rows[:start]
    while len(rows) > len(lines) + 1 and is_footer(rows[-1][1]):
        lines.append(rows.pop()[0])
    if lines:
        notes.append(
            f"In {source.name}, line {listing(sorted(lines))} was passed over as a heading, a total or a remark."
        )


def _have_row_names(rows: list[Row], width: int) -> bool:
    return (
        all(row.count(JOINT) == width for _, row in rows)
        and any(row.rpartition(JOINT)[2].strip() for _, row in rows)
        and len({row.partition(JOINT)[0] for _, row in rows}) == len(rows)
    )


def _named(cells: pa.Array, titles: list[str], lines: np.ndarray, source: Source, notes: list[str]) -> Body:
    """The table of cells that are given row by row."""
    places = np.arange(len(cells)).reshape(len(lines), len(titles))
    main = _main_block(titles, source.sought)
    if "" in titles or len(set(titles)) < len(titles):
        filled = pc.binary_length(pc.ascii_trim_whitespace(cells)).to_numpy().reshape(places.shape) > 0
        used = filled[:, main].any(axis=1)  # notes beside the table may run on below it
        places, lines, filled = places[used], lines[used], filled[used]
    by_column = cells.take(places.T.ravel())
    columns = [by_column.slice(position * len(lines), len(lines)) for position in range(len(titles))]
    namesakes = defaultdict(list)
    for position, title in enumerate(titles):
        if title and (position in main or title not in titles[main.start : main.stop]):
            namesakes[title].append(position)
        elif filled[:, position].any():
            namesakes[f"column_{position + 1}"].append(position)
    named = {}
    for title, (first, *others) in namesakes.items():
        merged = columns[first]
        for other in others:
            merged = pc.if_else(filled[:, other], columns[other], merged)
        if all(merged.filter(filled[:, i]).equals(columns[i].filter(filled[:, i])) for i in [first, *others] if others):
            named[title] = merged
        elif source.sought.among(title):
            raise InputError(f"{source.name} has several columns named {title!r}, which differ. Rename all but one.")
        else:
            named |= {f"{title}_{n}": columns[i] for n, i in enumerate([first, *others], 1)}
            notes.append(f"Several columns are named {title!r} and differ, so they became {title}_1, {title}_2, ...")
    return Body(pa.table(named), lines)


def _main_block(titles: list[str], sought: Sought) -> range:
    """The columns of the table proper: a column without a name sets notes beside it apart."""
    gaps = [-1, *(position for position, title in enumerate(titles) if not title), len(titles)]
    blocks = [range(left + 1, right) for left, right in pairwise(gaps)]
    held = [sought.among(JOINT.join(titles[block.start : block.stop])) for block in blocks]
    most = max(held, key=len)
    own = [block for block, names in zip(blocks, held, strict=True) if names == most or names - most]
    return range(own[0].start, own[-1].stop)
