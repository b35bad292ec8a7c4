"""From files as researchers save them to the canonical trial table."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.support.atomic import Location
from catbayes.trials import mistakes
from catbayes.trials.columns import ROLES, alternatives, default_features, find, name_key, require, select
from catbayes.trials.formats.choosing import choose_trials
from catbayes.trials.formats.frames import from_frame
from catbayes.trials.formats.parts import Sought, Source
from catbayes.trials.formats.readers import stack
from catbayes.trials.formats.sources import expand, open_files, repeatable, side_files
from catbayes.trials.holding_out import holding_out
from catbayes.trials.mapping import filters, joins, origins, splitting
from catbayes.trials.mapping import stimulus_tables as stimuli
from catbayes.trials.mapping.feedback import read_outcomes, unpool, warn_of_other_responses
from catbayes.trials.mapping.roles import assign_roles, first_filled
from catbayes.trials.mapping.study import locate, resolve
from catbayes.trials.messages import ReadingWarning, Remarks, counted, quoted
from catbayes.trials.options import ONE_OF_SEVERAL, ReadOptions, option
from catbayes.trials.validation import canonical, is_canonical


def read_trials(
    source: pd.DataFrame | Location | Sequence[Location], *, need_responses: bool = True, **options: Any
) -> pd.DataFrame:
    """Read and check a study's trials.

    Parameters
    ----------
    source
        A text, JSON, Excel, OpenDocument, Parquet or R file; a folder, pattern or list of them; a TOML study
        file; or a DataFrame.
    need_responses
        If false, the table may be a design that nobody has responded to.
    **options
        The fields of `catbayes.trials.options.ReadOptions`. They override a study file's.

    Returns
    -------
    DataFrame
        The canonical table. Its ``attrs`` hold the ``features``, ``notes`` on what was assumed, any ``warnings``,
        and as ``source`` the ``[data]`` table of a study file that repeats the read.

    Examples
    --------
    >>> options = {"participant": "subject", "features": "size,angle", "no_feedback": "phase == test"}
    >>> mine = cb.read_trials("data/", **options)  # doctest: +SKIP
    """
    attrs: dict[str, Any] = deepcopy(source.attrs) if isinstance(source, pd.DataFrame) else {}
    remarks = Remarks(attrs.setdefault("notes", []))
    sources: list[Source] = []
    if isinstance(source, pd.DataFrame):
        _, settings = locate([], options)
        table, file_column = from_frame(source, "The table"), ""
        if settings.given() or "source" not in attrs:
            attrs["source"] = settings.given()
    else:
        paths, settings, study, remarks.repeating = resolve(source, options)
        files = expand(paths, remarks, side_files(settings))
        attrs["source"] = {"path": repeatable(paths, files)} | settings.given()
        attrs |= {"study": str(study)} if study else {}
        table, sources, file_column, settings = _load(files, settings, remarks)
    settled = is_canonical(table, attrs) and not any(getattr(settings, role) for role in ONE_OF_SEVERAL)

    pending = filters.Filters(settings, remarks)
    table, joined = _prepare_rows(table, sources, settings, pending, remarks)
    if not table.empty:  # or validation says so
        table, untaught, marks = _prepare_columns(table, settings, pending, joined, attrs)
        table = origins.join_sessions(table, sources, file_column, settings, remarks)
        warn_of_other_responses(table, settings, remarks)
        if not need_responses and settings.categories and not {"feedback", "category"} & set(table):
            table["feedback"] = np.nan  # test items alone
        table, depends = read_outcomes(table, settings, marks, untaught, settled, remarks.notes)
        attrs |= {"feedback_depends_on_response": True} if depends else {}
    table.attrs = attrs
    table = canonical(table, need_responses=need_responses)
    if not settled:
        _question_roles(table, settings, remarks)
    for warning in remarks.warnings:
        warnings.warn(warning, ReadingWarning, stacklevel=2)
        table.attrs["warnings"] = list(dict.fromkeys([*table.attrs.get("warnings", []), warning]))
    table = holding_out(table, settings.hold_out)
    return stimuli.standardise(table) if settings.standardise else table


def _named_columns(options: ReadOptions) -> list[set[str]]:
    """Every column that the options mention. Those that stand in for one another share a set."""
    names = {*options.split, *options.counts.values()}
    for field in {*ROLES, "features", "text_features", "digits"} - {*ONE_OF_SEVERAL}:
        value = getattr(options, field) or ()
        names.update([value] if isinstance(value, str) else value)
    names.update(test.column for field, text in options.filters for test in filters.parse(text, field))
    groups = [{*getattr(options, field), *alternatives(getattr(options, field))} for field in ONE_OF_SEVERAL]
    return [*({name} for name in sorted(names)), *filter(None, groups)]


def _load(
    files: list[Path], options: ReadOptions, remarks: Remarks
) -> tuple[pd.DataFrame, list[Source], str, ReadOptions]:
    """The files' trials, their sources, the name that stands for a row's file, and the options that then apply."""
    ignored = set(map(name_key, options.ignore))
    needs = [set(map(name_key, names)) for names in _named_columns(options)]
    named = set().union(*needs)
    needs += [{key} for role in ROLES if not getattr(options, role) and (key := name_key(role)) not in ignored | named]
    sought = Sought({*ROLES, *named}, options.response_columns)
    parts = choose_trials(open_files(files, options, sought), needs, options, remarks)
    table, sources = stack(parts, remarks.notes), [part.source for part in parts]

    file_column = origins.file_column(table)
    unnamed = not (options.participant or find(table.columns, "participant"))
    if (
        max(len(files), len(parts)) > 1
        and unnamed
        and not any("{participant" in text for text in options.split.values())
    ):
        by_file = len(parts) == 1 or len({source.path for source in sources}) > 1
        options = replace(options, participant=(file_column if by_file else origins.SHEET,))
        remarks.notes.append(
            f"There is no participant column, so each {'file' if by_file else 'sheet'} is taken to be one person."
        )
    stems = [source.stem for source in sources]
    for name, values in {
        "filename": stems,
        "data_file": stems,
        origins.SHEET: [source.sheet or source.stem for source in sources],
    }.items():
        if (name_key(name) in named or name in options.participant) and not find(table.columns, name):
            table[name] = origins.by_row(table, values)
    return table, sources, file_column, options


def _prepare_rows(
    table: pd.DataFrame, sources: list[Source], options: ReadOptions, pending: filters.Filters, remarks: Remarks
) -> tuple[pd.DataFrame, list[str]]:
    """The rows to keep, with the columns that splitting and side tables add, and those that describe stimuli."""
    before, named = len(table), set[str]().union(*_named_columns(options))
    # Filters apply as soon as their columns exist, so that unwanted rows cannot cause errors.
    table = pending.keep(table)
    for name, pattern in options.split.items():
        new = splitting.by_pattern(table[require(table.columns, name, "split")], pattern)
        table = pending.keep(_add(table, new, "split"))
    if options.people:
        table = pending.keep(joins.join_people(table, options, named, remarks))
    joined: list[str] = []
    for pattern in options.stimuli:
        table, added = joins.join_stimuli(table, pattern, sources, options, named, remarks)
        table = pending.keep(table)
        joined += added
    table = pending.keep(table, finally_=True)
    if options.keep:
        remarks.notes.append(f"Left out {counted(before - len(table), 'row')}, to keep {quoted(options.keep)}.")
    if sources and len(idle := np.setdiff1d(range(len(sources)), table.index.codes[0])):
        remarks.notes.append(f"No trial is left of {quoted((sources[code].name for code in idle), 10)}.")
    return table, joined


def _add(table: pd.DataFrame, new: pd.DataFrame, asked_by: str) -> pd.DataFrame:
    if taken := [name for name in new if find(table.columns, name)]:
        raise InputError(f"{option(asked_by)} makes the column {quoted(taken)}, but the table already has it.")
    return table.assign(**{name: new[name].array for name in new})


def _prepare_columns(
    table: pd.DataFrame, options: ReadOptions, pending: filters.Filters, joined: list[str], attrs: dict[str, Any]
) -> tuple[pd.DataFrame, np.ndarray, pd.Series | None]:
    """The table with default column names, the rows without feedback, and any right/wrong feedback.

    What validation needs to know about the table goes in `attrs`.
    """
    notes = attrs["notes"]
    if options.counts:
        table = unpool(table, options.counts)
    untaught = pending.untaught(table)
    if options.correct_filter:
        marks = pending.marks(table, options.correct_filter)
    else:
        marks = first_filled(table, options, "correct") if options.correct else None
    ignored = list(select(list(table.columns), options.ignore, "ignore"))
    aside, table = table[ignored], table.drop(columns=ignored)
    if options.digits:
        whole = pd.concat([table, aside], axis=1) if find(ignored, options.digits) else table
        characters = splitting.by_character(whole[require(whole.columns, options.digits, "digits")], notes)
        table = _add(table, characters, "digits")
        if options.features:
            options = replace(options, features=(*characters.columns, *options.features))

    known = default_features(table.columns) if options.digits else attrs.get("features", [])
    table, attrs["features"], text_features = stimuli.choose_features(table, options, known, joined, notes)
    attrs["text_features"] = [*attrs.get("text_features", []), *text_features]
    table = assign_roles(table, aside, options, notes)
    if "count" in table and "participant" not in table:
        table["participant"] = table.get("condition", "pooled")
        notes.append("The counts are pooled, so each condition is treated as one participant.")
    return table, untaught, marks


def _question_roles(table: pd.DataFrame, options: ReadOptions, remarks: Remarks) -> None:
    """Say what a column does that has its role by its name alone, and stop where that is probably not meant."""
    found = []
    if not (options.correct or options.categories or remarks.repeating):  # the summary warns of it in any case
        from_category = any("no feedback column" in note for note in table.attrs["notes"])
        given = options.category if from_category else options.feedback
        column = ",".join(given) or ("category" if from_category else "feedback")
        found.append(mistakes.right_or_wrong(table, column, leave_out=name_key(column) == "category"))
    if "count" in table and not (options.count or options.counts):
        table.attrs["notes"].append("By its name, column 'count' makes each row stand for that many responses.")
        found.append(mistakes.counter(table))
    if "run" in table and not options.run:
        table.attrs["notes"].append("By its name, column 'run' makes memory and the clock start afresh in each run.")
        found.append(mistakes.continued_runs(table))
    for message in filter(None, found):
        remarks.stop(message)
