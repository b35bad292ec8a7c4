"""Joining tables of stimuli and of people to the trials."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import cells
from catbayes.trials.columns import DEFAULT_FEATURE, RESERVED, UNNAMED, find, name_key, require, select
from catbayes.trials.formats.parts import Sought, Source
from catbayes.trials.formats.sources import expand, read_side_table
from catbayes.trials.mapping.origins import by_row
from catbayes.trials.mapping.stimulus_tables import may_be_feature
from catbayes.trials.messages import Remarks, counted, listing, quoted, rows
from catbayes.trials.options import ReadOptions, option

type Keys = dict[str, str]  # a side table's columns, and the trials' columns that they must match

_OWNER = "stimulus table"


def join_stimuli(
    table: pd.DataFrame, pattern: str, sources: list[Source], options: ReadOptions, named: set[str], remarks: Remarks
) -> tuple[pd.DataFrame, list[str]]:
    """The trials with a stimulus table's other columns, and those of them that describe the stimuli."""
    files, side = _read(table, pattern, options, named, remarks)
    shared = _shared(side, table)
    label = options.stimulus and (find(side.columns, "stimulus") or find(side.columns, options.stimulus))
    if label:
        shared[label] = require(table.columns, str(options.stimulus), "stimulus")
    subject = f"The stimulus table {Path(pattern).name}"
    added = [column for column in side if column not in shared]
    if not shared or not added:
        raise InputError(
            f"{subject} must share some of its columns with the trials, but not all. "
            f"It has {quoted(side.columns, 20)}, and the trials have {quoted(table.columns, 20)}."
        )
    groups = {
        name_key(name)
        for name in ("participant", "run", "condition", *options.participant, *options.run, *options.condition)
    }
    if groups.issuperset(map(name_key, shared.values())):
        remarks.notes.append(f"{Path(pattern).name} describes people, not stimuli, so {quoted(added)} are covariates.")
        return _join(table, side, added, [shared], subject, remarks), []
    if len(files) > 1 or not Path(pattern).is_file():
        owners = _owners(table, pattern, files, sources, options, remarks)
        if owners is not None:
            table, side = (
                table.assign(**{_OWNER: owners}),
                side.assign(**{_OWNER: by_row(side, [str(path) for path in files])}),
            )
            shared[_OWNER] = _OWNER
    ignored = select(list(table.columns), tuple(name for name in options.ignore if find(table.columns, name)), "ignore")
    choices = [shared, {own: name for own, name in shared.items() if name not in ignored}]
    if label:
        choices.append(
            {own: name for own, name in shared.items() if own in (label, _OWNER) or name_key(name) in groups}
        )
    # A table of trained items may list only some stimuli; a table of features may not.
    partial = not any(may_be_feature(column, options) for column in added)
    table = _join(table, side, added, choices, subject, remarks, partial, list(ignored))
    return table.drop(columns=_OWNER, errors="ignore"), [name for name in added if not UNNAMED.fullmatch(name)]


def join_people(table: pd.DataFrame, options: ReadOptions, named: set[str], remarks: Remarks) -> pd.DataFrame:
    """The trials with each person's covariates."""
    _, side = _read(table, str(options.people), options, named, remarks)
    subject, shared = f"The table of people {Path(str(options.people)).name}", _shared(side, table)
    person = [require(table.columns, name, "participant") for name in options.participant or ["participant"]]
    keys = {own: name for own, name in shared.items() if name in person}
    if not keys:  # the IDs are under another name, such as participant_id
        people = set(cells.keys(table[person[0]]))
        found = [name for name in side if name not in shared and people <= set(cells.keys(side[name]))]
        found = [own] if (own := find(side.columns, "participant")) else found
        if len(found) != 1:
            raise InputError(
                f"{subject} has the columns {quoted(side.columns, 20)}. "
                f"Name the one with the IDs {person[0]!r}, as in the trials."
            )
        keys = {found[0]: person[0]}
    # A person's `category` is a diagnosis, and their `count` is no number of responses.
    meaningful = [
        name
        for name in side
        if name_key(name) in set(map(name_key, RESERVED)) - {"condition", "run"}
        or DEFAULT_FEATURE.fullmatch(name_key(name))
    ]
    side = side.rename(columns={name: f"person_{name}" for name in meaningful if name not in keys})
    shared = _shared(side, table) | keys
    added = [name for name in side if name not in shared]
    for name in side[added].select_dtypes("str"):
        side[name] = cells.labels(side[name], remarks.notes)
        if near := cells.near_misses(side[name], side[name]):
            remarks.warnings.append(f"{subject} has {quoted(near)} as a level of {name!r}. Check for a typing error.")
    return _join(table, side, added, [shared, keys], subject, remarks)


def _read(
    table: pd.DataFrame, pattern: str, options: ReadOptions, named: set[str], remarks: Remarks
) -> tuple[list[Path], pd.DataFrame]:
    """A side table without its row numbers, which R and pandas write unasked."""
    files = expand([Path(pattern)], remarks)
    sought = Sought({*table.columns, "stimulus", "participant", *named}, options.response_columns)
    side = read_side_table(files, options, sought, remarks.notes)
    counter = side.groupby(level=0).cumcount().to_numpy()
    for name in side.columns[:3].difference(list(named), sort=False):
        numbers = cells.parse_numbers(side[name])[0].to_numpy()
        called_so = name in ("X", "#") or (
            name_key(name) in ("index", "row", "no", "no.", "nr") and not find(table.columns, name)
        )
        if (UNNAMED.fullmatch(name) and not np.isnan(numbers).any()) or (
            called_so and set(numbers - counter) in ({0}, {1})
        ):
            side = side.drop(columns=name)
            remarks.notes.append(f"The column {name!r} of {Path(pattern).name} was passed over as row numbers.")
    return files, side


def _shared(side: pd.DataFrame, table: pd.DataFrame) -> Keys:
    return {name: found for name in side if not UNNAMED.fullmatch(name) and (found := find(table.columns, name))}


def _join(
    table: pd.DataFrame,
    side: pd.DataFrame,
    added: list[str],
    choices: list[Keys],
    subject: str,
    remarks: Remarks,
    partial: bool = False,
    ignored: list[str] | None = None,
) -> pd.DataFrame:
    """Join on the first choice of keys that gives every trial one row. The trials keep their own values."""
    problem = None
    for keys in filter(None, choices):
        own = side.drop_duplicates([*keys, *added])
        known = pd.MultiIndex.from_arrays([cells.keys(own[name]) for name in keys])
        if not known.is_unique:
            problem = problem or (
                f"{subject} describes the same {quoted(keys)} twice, in "
                f"{rows(own, known.duplicated(keep=False))}. Keep one row for each."
            )
            continue
        sought = pd.MultiIndex.from_arrays([cells.keys(table[name]) for name in keys.values()])
        position = known.get_indexer(sought)
        absent = position < 0
        if absent.all() or (absent.any() and not partial):
            what = f"{'/'.join(keys)} {listing('/'.join(map(str, key)) for key in sought[absent].unique())}"
            hint = f" If only one of these columns says which stimulus it is, name that in {option('stimulus')}."
            problem = (
                f"{subject} has no row for {what}, used in {rows(table, absent)}. Add it, or leave those trials "
                f"out with {option('keep')}.{hint * (len(keys.keys() - {_OWNER}) > 1 and keys == choices[0])}"
            )
            continue
        if absent.any():
            remarks.notes.append(
                f"{subject} does not cover {counted(absent.sum(), 'row')}, so {quoted(added)} is empty there."
            )
        if unused := [name for key, name in choices[0].items() if key not in keys and name not in (ignored or ())]:
            remarks.warnings.append(
                f"{subject} was joined on {quoted(keys)}. "
                f"It disagrees with the trials about {quoted(unused)}, and theirs was kept."
            )
        return table.assign(**{name: own[name].array.take(position, allow_fill=True) for name in added})
    raise InputError(problem)


def _owners(
    table: pd.DataFrame, pattern: str, files: list[Path], sources: list[Source], options: ReadOptions, remarks: Remarks
) -> pd.Series | None:
    """Each trial's own stimulus table, if what the pattern's * stands for is a person or is in a data file's name."""
    before, star, after = pattern.partition("*")
    wildcard = re.compile(
        f"{re.escape(before)}(.*?){re.escape(re.split(r'[*?[]', after)[0])}"
        + ("" if re.search(r"[*?[]", after) else "$")
    )
    found = [wildcard.match(str(path)) for path in files]
    if not star or not all(found):
        return None
    # In p*_items.csv, the table p1_items.csv may be that of "1" or of "p1".
    lead, tail = re.findall(r"[^\W_]*$", before)[0], re.findall(r"^[^\W_]*", after)[0]
    labels = {
        str(path): (own[1].lower(), f"{lead}{own[1]}{tail}".lower())
        for path, own in zip(files, found, strict=True)
        if own
    }
    columns = [own for name in options.participant or ["participant"] if (own := find(table.columns, name))]
    clues = pd.DataFrame({name: cells.keys(table[name]).array for name in columns}, index=range(len(table)))
    clues[_OWNER] = by_row(table, [source.stem.lower() for source in sources]).array if sources else ""
    codes = clues.groupby(list(clues), sort=False, dropna=False).ngroup().to_numpy()
    owners = {}
    for *person, stem in clues.drop_duplicates().itertuples(index=False):
        by_file = [
            path for path, (_, word) in labels.items() if re.search(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", stem)
        ]
        owners[*person, stem] = [path for path, names in labels.items() if set(names) & set(person)] or by_file
    if not any(owners.values()):
        return None  # the files are parts of one table
    if doubtful := [who[0] for who, paths in owners.items() if len(paths) != 1]:
        raise InputError(
            f"Cannot tell which of {quoted(path.name for path in files)} is the stimulus table of {quoted(doubtful)}. "
            f"Each person needs one, named so that the * in {option('stimuli')} stands for their ID."
        )
    pairs = (f"{Path(paths[0]).name} for {who[0]!r}" for who, paths in owners.items())
    remarks.notes.append(f"Each person has their own stimulus table: {listing(pairs)}.")
    return pd.Series(np.array([paths[0] for paths in owners.values()])[codes], index=table.index)
