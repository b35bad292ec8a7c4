"""Where compiled code and downloads are kept, even if the home folder cannot be written to."""

import atexit
import os
import shlex
import shutil
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import platformdirs


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


@cache
def _spare() -> Path:
    """In the temporary folder. What is cached there gets run, so nobody else may be able to write to it."""
    if hasattr(os, "getuid"):
        folder = Path(tempfile.gettempdir()) / f"catbayes-{os.getuid()}"
        with suppress(OSError):
            folder.mkdir(mode=0o700, exist_ok=True)
            status = folder.lstat()
            if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o077:
                return folder
    folder = Path(tempfile.mkdtemp(prefix="catbayes-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def cache_folder(name: str, root: str | None = None) -> Path:
    """A folder that can be written to: in `root` or else the user's cache if possible."""
    folder = Path(root or platformdirs.user_cache_dir("catbayes")) / name
    return folder if _is_writable(folder) else _spare() / name


def make_room_for_pytensor() -> None:
    """PyTensor cannot be imported without a folder to write to. Call this first. A user's own choice stands."""
    flags, home = os.environ.get("PYTENSOR_FLAGS", ""), Path(os.path.expanduser("~"))  # noqa: PTH111
    files = os.environ.get("PYTENSORRC", str(home / ".pytensorrc")).split(os.pathsep)
    chosen = [flags, *(Path(file).read_text(errors="replace") for file in files if os.access(file, os.R_OK))]
    if os.name != "nt" and not any("compiledir" in text for text in chosen) and not _is_writable(home / ".pytensor"):
        os.environ["PYTENSOR_FLAGS"] = f"{flags},base_compiledir={shlex.quote(str(cache_folder('pytensor')))}"
