"""Importing the data of Devraj, Griffiths & Zhang (2024).

Their repository states no licence, so the data are downloaded or read from a local copy, never shipped.
"""

import hashlib
import os
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from catbayes.datasets.design import N_STIMULI, N_TRIALS, session, stack
from catbayes.errors import InputError
from catbayes.support.caches import cache_folder
from catbayes.trials import validate

REPOSITORY = "https://github.com/arjundevraj/rational-categorization"
COMMIT = "1cc947ae0a476b16439d7bacd8dc6f837549b715"
ARCHIVE_URL = f"{REPOSITORY}/archive/{COMMIT}.zip"
ENVIRONMENT_VARIABLE = "CATBAYES_DEVRAJ2024"

# Of the numbers in the needed files. The archive's own bytes change with the host's compression.
DIGESTS = {
    1: "d5ad760c650e4b04535e3f7fbf11b147070d1132a3cbc38bb3ef8215b6ad35ec",
    2: "3c316b96e47c3a92bbcce2098fee796afb355f4db33480d7adba105a98b69310",
}

_EXCLUDED = {1: (), 2: (163, 196, 448, 534)}
# Experiment 2's number of exceptions, by (sequence number - 100) mod 6.
_EXCEPTIONS = (4, 0, 0, 2, 2, 4)
_HOW_TO_GET = (
    f"Get {REPOSITORY} at commit {COMMIT}, and give its folder with source= (--source) "
    f"or in the environment variable {ENVIRONMENT_VARIABLE}."
)


class _Records(NamedTuple):
    """One row per person."""

    numbers: np.ndarray
    responses: np.ndarray
    shown: np.ndarray

    def digest(self) -> str:
        return hashlib.sha256(np.column_stack(self).astype("<i8").tobytes()).hexdigest()


def devraj2024(experiment: int, source: str | os.PathLike[str] | None = None) -> pd.DataFrame:
    """The trial table of Experiment 1 (120 people) or 2 (360, after the authors' exclusions).

    Parameters
    ----------
    source
        A copy of the authors' repository. By default the folder in ``CATBAYES_DEVRAJ2024``;
        failing that, the pinned commit is downloaded, checked and cached.
    """
    if experiment not in DIGESTS:
        raise InputError(f"The experiment must be 1 or 2, not {experiment!r}.")
    folder = source or os.environ.get(ENVIRONMENT_VARIABLE)
    records = _read(Path(folder).expanduser(), experiment) if folder else _download(experiment)

    people = []
    seen: list[int] = []
    for number, responses, shown in zip(*records, strict=True):
        if number in _EXCLUDED[experiment]:
            continue
        # Two sequences were each given to two people.
        name = f"{number}{chr(ord('a') + seen.count(number)) if number in seen else ''}"
        seen.append(number)
        schedule = "power_law" if number % 2 else "control"
        exceptions = 2 if experiment == 1 else _EXCEPTIONS[(number - 100) % 6]
        person = session(name, schedule, exceptions, shown)
        person["response"] = np.where(responses == 1, "A", "B")
        if experiment == 2:
            person["condition"] = np.full(N_TRIALS, f"{schedule}_{exceptions}")
        people.append(person)
    return validate(stack(people))


def _read(root: Path | zipfile.Path, experiment: int) -> _Records:
    rows = _integers(root / "data" / f"experiment{experiment}_data.csv")
    if rows.shape[1] != 1 + N_TRIALS or not np.isin(rows[:, 1:], (1, 2)).all():
        raise InputError(
            f"Each row of experiment{experiment}_data.csv in {root} must be a sequence number and "
            f"{N_TRIALS} responses of 1 or 2. {_HOW_TO_GET}"
        )
    shown = []
    for number in rows[:, 0]:
        path = root / "stimuli" / f"stim_list_{number}.csv"
        shown.append(_integers(path).ravel())
        if len(shown[-1]) != N_TRIALS or not np.isin(shown[-1], range(N_STIMULI)).all():
            raise InputError(f"{path} must list {N_TRIALS} stimuli from 0 to {N_STIMULI - 1}. {_HOW_TO_GET}")
    return _Records(rows[:, 0], rows[:, 1:], np.array(shown))


def _integers(path: Path | zipfile.Path) -> np.ndarray:
    try:
        lines = path.read_text(encoding="utf-8-sig").split()
        return np.array([line.split(",") for line in lines], dtype=np.int64, ndmin=2)
    except OSError:
        raise InputError(f"Cannot read {path}. {_HOW_TO_GET}") from None
    except ValueError:
        raise InputError(f"{path} is not a table of whole numbers. {_HOW_TO_GET}") from None


def _download(experiment: int) -> _Records:
    import pooch  # slow to import, and only needed here

    pooch.get_logger().setLevel("WARNING")  # it would advise pinning the archive's hash
    try:
        archive = pooch.retrieve(ARCHIVE_URL, known_hash=None, fname=f"devraj2024-{COMMIT}.zip", path=cache_folder(""))
    except OSError as error:
        raise InputError(f"Could not download {ARCHIVE_URL} ({type(error).__name__}). {_HOW_TO_GET}") from None
    try:
        with zipfile.ZipFile(archive) as content:
            records = _read(zipfile.Path(content, f"rational-categorization-{COMMIT}/"), experiment)
        if records.digest() == DIGESTS[experiment]:
            return records
    except (zipfile.BadZipFile, InputError):
        pass
    Path(archive).unlink()
    raise InputError(f"The download from {ARCHIVE_URL} is not the published data, and was deleted. {_HOW_TO_GET}")
