"""From files as researchers save them to the canonical trial table."""

import os
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import filters, splitting, stimuli
from catbayes.trials.columns import ROLES, default_features, find, name_key, require
from catbayes.trials.feedback import read_outcomes, unpool
from catbayes.trials.files import from_frame, read_table
from catbayes.trials.messages import counted, quoted
from catbayes.trials.options import ReadOptions, is_set, option
from catbayes.trials.roles import assign_roles
from catbayes.trials.sources import expand, read_files
from catbayes.trials.study import read_study
from catbayes.trials.validation import validate

type Location = str | os.PathLike[str]

FILENAME = "filename"


def read_trials(
    source: pd.DataFrame | Location | Sequence[Location], *, need_responses: bool = True, **options: Any
) -> pd.DataFrame:
    """Read and check a study's trials.

    Parameters
    ----------
    source
        A CSV, text, Excel or Parquet file; a folder, pattern or list of them; a TOML study file;
        or a DataFrame.
    need_responses
        If false, the table may be a design that nobody has responded to.
    **options
        The fields of `catbayes.trials.options.ReadOptions`. They override a study file's.

    Returns
    -------
    DataFrame
        The canonical table. Its ``attrs`` hold the ``features``, ``notes`` on what was assumed, and
        as ``source`` the ``[data]`` table of a study file that repeats the read.

    Examples
    --------
    >>> read_trials("data/", participant="subject", features="size,angle", no_feedback="phase == test")
    """
    attrs: dict[str, Any] = deepcopy(source.attrs) if isinstance(source, pd.DataFrame) else {}
    notes = attrs.setdefault("notes", [])
    if isinstance(source, pd.DataFrame):
        _, settings = _locate([], options)
        table = from_frame(source, "The table")
        if settings.given() or "source" not in attrs:
            attrs["source"] = settings.given()
    else:
        paths, settings = _resolve(source, options)
        attrs["source"] = {"path": str(paths[0]) if len(paths) == 1 else list(map(str, paths))}
        attrs["source"] |= settings.given()
        if (study := _paths(source, "")[0]).suffix.lower() == ".toml":
            attrs["study"] = str(study.expanduser().absolute())
        table, settings = _load(paths, settings, notes)

    table, joined = _prepare_rows(table, settings, notes)
    table = _prepare_columns(table, settings, joined, attrs)
    table.attrs = attrs
    table = validate(table, need_responses=need_responses)
    return stimuli.standardise(table) if settings.standardise else table


def _resolve(source: Any, given: dict[str, Any]) -> tuple[list[Path], ReadOptions]:
    """The data's paths and the options, from a study file if the source is one."""
    paths = _paths(source, "The source of trials")
    if len(paths) != 1 or paths[0].suffix.lower() != ".toml":
        return _locate(paths, given)
    data = read_study(paths[0].expanduser())["data"]
    if "path" not in data:
        raise InputError(f'The [data] table of {paths[0]} has no path. Add a line like path = "trials.csv".')
    files = _paths(data.pop("path"), f"The path in {paths[0]}")
    home = paths[0].parent / Path(ReadOptions.of(data).folder or "").expanduser()
    overrides = {name: value for name, value in given.items() if is_set(value)}
    if "stimuli" in overrides:  # typed outside the study file, so not relative to it
        overrides["stimuli"] = _locate([], given)[1].stimuli
    return _locate(files, data | {"folder": home} | overrides)


def _paths(source: Any, subject: str) -> list[Path]:
    try:
        return [Path(item) for item in ([source] if isinstance(source, str | os.PathLike) else source)]
    except TypeError:
        raise InputError(f"{subject} must be a path or a list of paths, not {source!r}.") from None


def _locate(paths: list[Path], given: dict[str, Any]) -> tuple[list[Path], ReadOptions]:
    """Paths made absolute, so that the recorded options repeat the read from anywhere."""
    options = ReadOptions.of(given)

    def absolute(path: str | Path) -> Path:
        folder = Path(options.folder or "").expanduser()
        return Path(os.path.normpath((folder / Path(path).expanduser()).absolute()))

    tables = tuple(str(absolute(path)) for path in options.stimuli)
    return [absolute(path) for path in paths], replace(options, stimuli=tables, folder=None)


def _named_columns(options: ReadOptions) -> set[str]:
    """Every column that the options mention."""
    names = {*options.split, *options.counts.values()}
    for field in (*ROLES, "features", "text_features", "digits", "correct"):
        value = getattr(options, field) or ()
        names.update([value] if isinstance(value, str) else value)
    for field in ("keep", "no_feedback"):
        names.update(test.column for text in getattr(options, field) for test in filters.parse(text, field))
    return names


def _load(paths: list[Path], options: ReadOptions, notes: list[str]) -> tuple[pd.DataFrame, ReadOptions]:
    files = expand(paths)
    named = _named_columns(options)
    table, stems = read_files(files, options, {*ROLES, *named}, notes)
    unnamed = not (options.participant or find(table.columns, "participant"))
    if len(files) > 1 and unnamed and not any("{participant" in text for text in options.split.values()):
        options = replace(options, participant=(FILENAME,))
        named.add(FILENAME)
        notes.append("There is no participant column, so each file is taken to be one person.")
    if FILENAME in map(name_key, named) and not find(table.columns, FILENAME):
        table[FILENAME] = stems
    return table, options


def _prepare_rows(table: pd.DataFrame, options: ReadOptions, notes: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The rows to keep, with the columns that splitting and stimulus tables add, and the latter's names."""
    before = len(table)
    # Filters apply as soon as their columns exist, so that unwanted rows cannot cause errors.
    table, waiting = _keep(table, options.keep, notes)
    for name, pattern in options.split.items():
        table = _add(table, splitting.by_pattern(table[require(table.columns, name, "split")], pattern), "split")
        table, waiting = _keep(table, waiting, notes)
    joined: list[str] = []
    for path in map(Path, options.stimuli):
        wanted = {*table.columns, "stimulus", *_named_columns(options)}
        plain = ReadOptions(decimal=options.decimal, encoding=options.encoding)
        described = read_table(path, path.name, plain, wanted, notes)
        table, added = stimuli.join(table, described, path.name, options, notes)
        table, waiting = _keep(table, waiting, notes)
        joined += added
    for text in waiting:
        filters.matches(table, text, "keep", notes)  # names the column that never appeared
    if options.keep:
        notes.append(f"Left out {counted(before - len(table), 'row')}, to keep {quoted(options.keep)}.")
    return table, joined


def _keep(table: pd.DataFrame, texts: Sequence[str], notes: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The rows that pass the filters which can be applied, and the filters that cannot yet."""
    waiting = []
    for text in texts:
        if not all(find(table.columns, test.column) for test in filters.parse(text, "keep")):
            waiting.append(text)
            continue
        remarks: list[str] = []
        table = table[filters.matches(table, text, "keep", remarks)]
        if table.empty:
            raise InputError(" ".join([f"No rows pass {text!r}.", *remarks, f"Change {option('keep')}."]))
        notes += remarks
        coded = table.select_dtypes("category")
        table = table.assign(**{name: coded[name].cat.remove_unused_categories() for name in coded})
    return table, waiting


def _add(table: pd.DataFrame, new: pd.DataFrame, asked_by: str) -> pd.DataFrame:
    if taken := [name for name in new if find(table.columns, name)]:
        raise InputError(f"{option(asked_by)} makes the column {quoted(taken)}, but the table already has it.")
    return table.assign(**{name: new[name].array for name in new})


def _prepare_columns(
    table: pd.DataFrame, options: ReadOptions, joined: list[str], attrs: dict[str, Any]
) -> pd.DataFrame:
    """The table with default column names, and in `attrs` what validation needs to know about it."""
    notes = attrs["notes"]
    if table.empty:
        return table  # validation says so
    if options.counts:
        table = unpool(table, options.counts)
    untaught = np.zeros(len(table), dtype=bool)
    for text in options.no_feedback:
        untaught |= filters.matches(table, text, "no_feedback", notes)
    marks = table[require(table.columns, options.correct, "correct")] if options.correct else None
    if options.digits:
        characters = splitting.by_character(table[require(table.columns, options.digits, "digits")], notes)
    table = table.drop(columns=list(stimuli.select(list(table.columns), options.ignore, "ignore")))
    if options.digits:
        table = _add(table, characters, "digits")
        if options.features:
            options = replace(options, features=(*characters.columns, *options.features))

    known = default_features(table.columns) if options.digits else attrs.get("features", [])
    table, attrs["features"], text_features = stimuli.choose_features(table, options, known, joined, notes)
    attrs["text_features"] = [*attrs.get("text_features", []), *text_features]
    table = assign_roles(table, options, notes)
    if "count" in table and "participant" not in table:
        table["participant"] = table.get("condition", "pooled")
        notes.append("The counts are pooled, so each condition is treated as one participant.")
    table, depends = read_outcomes(table, options, marks, untaught, notes)
    if depends:
        attrs["feedback_depends_on_response"] = True
    return table
