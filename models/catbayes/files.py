"""Write files so that a crash or a full disk never leaves half of one."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from catbayes.errors import InputError
from catbayes.trials import write_csv

type Location = str | os.PathLike[str]


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Gives a temporary name to write to. It takes the file's place only once it is whole and on disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Location, content: bytes | memoryview) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_table(path: Location, table: pd.DataFrame) -> None:
    with replacing(path) as partial:
        write_csv(table, partial)


def write_new_table(path: Location, table: pd.DataFrame, overwrite: bool) -> None:
    """Refuses to replace a file that says something else."""
    text = io.StringIO()
    write_csv(table, text)
    content = text.getvalue().encode()
    if Path(path).is_dir() or (Path(path).exists() and not overwrite and Path(path).read_bytes() != content):
        raise InputError(f"{path} exists, and holds something else. Choose another name, or add --overwrite.")
    write_bytes(path, content)
