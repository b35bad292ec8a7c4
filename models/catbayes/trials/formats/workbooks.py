"""Excel and OpenDocument workbooks."""

import zipfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum

from catbayes.trials.formats.grids import tabulate
from catbayes.trials.formats.parts import JOINT, Part, Row, Source
from catbayes.trials.formats.spellings import cell_text
from catbayes.trials.limits import check_limit, check_shape

type Merge = tuple[int, int, int]  # a column, and the first and last of its rows that are merged

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def read_workbook(source: Source) -> list[Part]:
    if zipfile.is_zipfile(source.path):
        with zipfile.ZipFile(source.path) as archive:
            check_limit("bytes", sum(member.file_size for member in archive.infolist()), source.name)
    parts = []
    merges = _open_document_merges(source.path) if source.path.suffix.lower() == ".ods" else None
    with source.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        titles = [about.name for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        for title, own in source.sheets(titles):
            sheet = book.get_sheet_by_name(title, load_merged_cells=merges is None)
            check_shape(sheet.height, sheet.width, own.name)
            merged = [(a[1], a[0], b[0]) for a, b in sheet.merged_cell_ranges] if merges is None else merges[title]
            parts.append(tabulate(_rows(sheet, merged), sheet.height, own))
    return parts


def _rows(sheet: CalamineSheet, merges: list[Merge]) -> Iterator[Row]:
    """Cells that are merged downwards all get the value that they show."""
    rows: list[Any] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for column, first, last in merges:
        for row in rows[first + 1 : last + 1]:
            row[column : column + 1] = rows[first][column : column + 1]
    return enumerate((JOINT.join(map(cell_text, row)) for row in rows), 1)


def _open_document_merges(path: Path) -> dict[str, list[Merge]]:
    """Calamine gives the merged cells of every format but this."""
    merges = defaultdict(list)
    with zipfile.ZipFile(path) as archive:
        content = archive.read("content.xml")
    for sheet in ElementTree.fromstring(content).iter(f"{_TABLE}table") if b"covered-table-cell" in content else ():
        top = 0
        for row in sheet.iter(f"{_TABLE}table-row"):
            column = 0
            for cell in row:
                if (span := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                    merges[sheet.attrib[f"{_TABLE}name"]].append((column, top, top + span - 1))
                column += int(cell.get(f"{_TABLE}number-columns-repeated", 1))
            top += int(row.get(f"{_TABLE}number-rows-repeated", 1))
    return merges
