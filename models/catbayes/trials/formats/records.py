"""JSON and JSON Lines, as jsPsych and JATOS save them: an object for each trial."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import Any

import pandas as pd

from catbayes.errors import InputError
from catbayes.trials.formats.grids import tabulate
from catbayes.trials.formats.parts import JOINT, Part, Sought, Source, empty
from catbayes.trials.formats.spellings import cell_text
from catbayes.trials.limits import check_shape

type Record = dict[str, Any]

START = re.compile(r'\s*((//|```).*\s*)?(\[\s*)*\{\s*"')
_VALUE = re.compile(r"\S")


def read_records(text: str, source: Source) -> list[Part]:
    """JATOS exports each result on a line of its own, so lines that hold several trials are separate tables."""
    results: dict[tuple[int, int], list[Record]] = defaultdict(list)
    for line, document in _documents(text, source.name):
        several = isinstance(document, list) and all(isinstance(item, list) for item in document)
        for number, result in enumerate(document if several else [document]):
            results[line, number] += _records(result, source.sought)
    tables = [records for records in results.values() if records]
    if not tables:
        return [empty(source)]
    if all(len(records) == 1 for records in tables):
        tables = [list(chain.from_iterable(tables))]
    if len(tables) == 1 and "json" in source.path.suffix.lower():
        return [_part(tables[0], source)]
    return [_part(records, source._replace(sheet=f"result {n}")) for n, records in enumerate(tables, 1)]


def _documents(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each of the JSON values that follow one another, and the line on which it starts."""
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while found := _VALUE.search(text, end):
        line += text.count("\n", start, start := found.start())
        try:
            document, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise InputError(
                f"{name} is not valid JSON: {error}. JSON allows no comments, code fences or commas after the "
                "last item. Correct it there, or export it again."
            ) from None
        yield line, document


def _records(value: Any, sought: Sought, outermost: bool = True) -> list[Record]:
    """The trials in a value. An object that wraps them, as {"subject": 3, "trials": [...]}, adds its own fields."""
    if isinstance(value, list):
        return [record for item in value for record in _records(item, sought, False)]
    if not isinstance(value, dict):
        return []
    if outermost and _by_column(value, sought):
        return pd.DataFrame(value, dtype=object).to_dict("records")
    own = _flat(value)
    if "trial_type" in value or sought.has_responses(own):  # jsPsych's lists within a trial are mouse tracks
        return [own]
    inner = {key: _records(item, sought, False) for key, item in value.items() if isinstance(item, list | dict)}
    wrapped = [key for key, records in inner.items() if any(map(sought.has_responses, records))]
    if not wrapped and outermost:  # a design, or a table of stimuli or people
        wrapped = sorted((key for key in inner if len(inner[key]) > 1), key=lambda key: len(inner[key]))[-1:]
    fields = _flat({key: item for key, item in value.items() if key not in wrapped and len(inner.get(key, ())) < 2})
    labels = {key: {"key": key} if len(wrapped) > 1 else {} for key in wrapped}
    return [fields | labels[key] | record for key in wrapped for record in inner[key]] or [own]


def _by_column(value: Record, sought: Sought) -> bool:
    """Whether an object has an entry for each column, as MATLAB, R and pandas can write."""
    columns = [item for item in value.values() if isinstance(item, list | dict)]
    cells = (cell for item in columns for cell in (item.values() if isinstance(item, dict) else item))
    return (
        len(columns) > 1
        and len({(type(item), len(item)) for item in columns}) == 1
        and (len(columns) == len(value) or sought.has_responses(key for key in value if isinstance(value[key], list)))
        and not any(isinstance(cell, list | dict) for cell in cells)
    )


def _flat(record: Record) -> Record:
    """{"stimulus": {"size": 2}} has the column stimulus.size."""
    flat: Record = {}
    for key, item in record.items():
        flat |= {f"{key}.{inner}": own for inner, own in _flat(item).items()} if isinstance(item, dict) else {key: item}
    return flat


def _part(records: list[Record], source: Source) -> Part:
    names = list(dict.fromkeys(chain.from_iterable(records)))
    check_shape(len(records), len(names), source.name)
    cells = chain([names], (map(record.get, names) for record in records))
    rows = (JOINT.join(cell_text(cell).replace(JOINT, "") for cell in row) for row in cells)
    return tabulate(enumerate(rows), len(records) + 1, source)
