"""Write files so that a crash or a full disk never leaves half of one."""

import os
import re
from pathlib import Path

type Location = str | os.PathLike[str]


def write_bytes(path: Location, content: bytes | memoryview) -> None:
    """The new file takes the old one's place only once it is whole and on disk."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Those that a killed `write_bytes` left."""
    for path in folder.glob(".*.partial"):
        if re.fullmatch(r"\..+\.\w+\.[0-9]+\.partial", path.name):
            path.unlink(missing_ok=True)
