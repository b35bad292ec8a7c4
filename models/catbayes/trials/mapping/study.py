"""Study files: TOML that holds where the data are, how to read them and what to fit."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from catbayes.errors import InputError
from catbayes.support.atomic import Location
from catbayes.trials.formats.decoding import read_text
from catbayes.trials.options import ReadOptions, is_set


def read_study(path: Location) -> dict[str, Any]:
    """The tables of a study file, as written. Paths in ``[data]`` are relative to the file."""
    try:
        study = tomllib.loads(read_text(Path(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, use plain spaces, and use / in paths."
        ) from None
    if not isinstance(study.get("data"), dict):
        raise InputError(f'{path} has no [data] table. Start it with the lines [data] and path = "trials.csv".')
    if loose := [key for key, value in study.items() if not isinstance(value, dict | list)]:
        raise InputError(f"In {path}, {loose[0]!r} is outside any table. Move it below its table's heading.")
    return study


def resolve(source: Any, given: dict[str, Any]) -> tuple[list[Path], ReadOptions, Path | None, bool]:
    """The data's paths, the options, the study file if the source is one, and whether that just repeats a run."""
    paths = _paths(source, "The source of trials")
    if len(paths) != 1 or paths[0].suffix.lower() != ".toml":
        return *locate(paths, given), None, False
    file = paths[0].expanduser()
    study = read_study(file)
    data = study["data"]
    if "path" not in data:
        raise InputError(f'The [data] table of {file} has no path. Add a line like path = "trials.csv".')
    files = _paths(data.pop("path"), f"The path in {file}")
    home = file.parent / Path(ReadOptions.of(data).folder or "").expanduser()
    overrides = {name: value for name, value in given.items() if is_set(value)}
    typed = locate([], {name: overrides.get(name) for name in ("stimuli", "people", "folder")})[1]
    overrides |= typed.given()  # typed outside the study file, so not relative to it
    repeating = _written_by_a_run(study) and overrides.keys() <= {"folder"}
    return *locate(files, data | {"folder": home} | overrides), file.absolute(), repeating


def _written_by_a_run(study: dict[str, Any]) -> bool:
    """A run's `repeat.toml` spells out every default, as nobody would by hand."""
    variants = study.get("variants")
    spelled_out = {"name", "model", "free", "formulas", "learning"}
    return bool(variants) and all(isinstance(own, dict) and spelled_out <= own.keys() for own in variants or ())


def _paths(source: Any, subject: str) -> list[Path]:
    try:
        return [Path(item) for item in ([source] if isinstance(source, str | PathLike) else source)]
    except TypeError:
        raise InputError(f"{subject} must be a path or a list of paths, not {source!r}.") from None


def locate(paths: list[Path], given: dict[str, Any]) -> tuple[list[Path], ReadOptions]:
    """Paths made absolute, so that the recorded options repeat the read from anywhere."""
    options = ReadOptions.of(given)

    def absolute(path: str | Path) -> str:
        folder = Path(options.folder or "").expanduser()
        return os.path.normpath((folder / Path(path).expanduser()).absolute())

    tables, people = tuple(map(absolute, options.stimuli)), options.people and absolute(options.people)
    return [Path(absolute(path)) for path in paths], replace(options, stimuli=tables, people=people, folder=None)


def study_text(study: Mapping[str, Any]) -> str:
    """The TOML for a study. Settings that are None are left out, as TOML has no word for them."""
    return tomli_w.dumps(_plain(study))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, PathLike) else value
