"""Study files: TOML that holds where the data are, how to read them and what to fit."""

import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from catbayes.errors import InputError
from catbayes.trials.decoding import read_text


def read_study(path: str | PathLike[str]) -> dict[str, Any]:
    """The tables of a study file, as written. Paths in ``[data]`` are relative to the file."""
    try:
        study = tomllib.loads(read_text(Path(path)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Put text in straight quotes, and use / in paths."
        ) from None
    if not isinstance(study.get("data"), dict):
        raise InputError(f'{path} has no [data] table. Start it with the lines [data] and path = "trials.csv".')
    if loose := [key for key, value in study.items() if not isinstance(value, dict | list)]:
        raise InputError(f"In {path}, {loose[0]!r} is outside any table. Move it below its table's heading.")
    return study


def study_text(study: Mapping[str, Any]) -> str:
    """The TOML for a study. Settings that are None are left out, as TOML has no word for them."""
    return tomli_w.dumps(_plain(study))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, PathLike) else value
