"""The list of the files that catbayes wrote in a folder. No other file there is ever replaced or deleted."""

import hashlib
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

import filelock

from catbayes.errors import InputError
from catbayes.support.atomic import Location, remove_partial_files, write_bytes
from catbayes.support.outputs import released_files

LIST, LOCK = "catbayes.sha256", ".catbayes.lock"  # the list is in the format of `sha256sum`
_LEDGERS: WeakValueDictionary[tuple[int, int, Path], "Ledger"] = WeakValueDictionary()


def _sha256(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def ledger_of(folder: Location) -> "Ledger":
    """The same for every writer in a thread, so that a run can hold a folder while its parts write there."""
    key = os.getpid(), threading.get_ident(), Path(folder).resolve()
    return _LEDGERS.setdefault(key, Ledger(key[-1]))


def is_listed(path: Path) -> bool:
    """Whether catbayes wrote this file as a result in its folder."""
    listed = (path.parent / LIST).is_file()
    return listed and (path.name == LIST or Ledger(path.parent).ours([path.name]) == [path.name])


class Ledger:
    """Files are named by their paths within the folder, with forward slashes."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.holds = 0
        self.written: set[str] = set()
        self._lock = filelock.FileLock(folder / LOCK, blocking=False, thread_local=False)

    def listed(self) -> dict[str, set[str]]:
        """Each file's digest. One that is being replaced has two, so that a crash leaves it ours either way."""
        if not (self.folder / LIST).is_file():
            found = {name: _sha256(self.folder / name) for name in released_files(self.folder)}
            return {name: {digest} for name, digest in found.items() if digest}
        digests = defaultdict(set)
        text = (self.folder / LIST).read_text(encoding="utf-8", errors="replace")
        for digest, name in re.findall("^([0-9a-f]{64})  (.+)$", text, re.M):
            if not Path(name).anchor and ".." not in Path(name).parts:
                digests[name].add(digest)
        return dict(digests)

    def ours(self, names: Iterable[str]) -> list[str]:
        """Those that are there, and as catbayes wrote them."""
        listed = self.listed()
        return [name for name in names if name in listed and _sha256(self.folder / name) in listed[name]]

    def check(self, names: Iterable[str]) -> None:
        """Refuse if writing these files would replace anything that is not ours."""
        names = list(dict.fromkeys(names))
        for parent in {self.folder, *((self.folder / name).parent for name in names)}:
            if os.path.lexists(parent) and not parent.is_dir():
                raise InputError(f"{parent} is a file, but results need a folder of that name. Choose another folder.")
        there = [name for name in names if os.path.lexists(self.folder / name)]
        if others := sorted(set(there) - set(self.ours(there))):
            raise self.refusal(others)

    def refusal(self, names: list[str]) -> InputError:
        listed, them = self.listed(), "it" if len(names) == 1 else "them"
        causes = {
            "which catbayes did not write": [name for name in names if name not in listed],
            "changed since catbayes wrote there": [name for name in names if name in listed],
        }
        which = "; and ".join(f"{', '.join(own)}, {cause}" for cause, own in causes.items() if own)
        return InputError(
            f"In {self.folder}, the results would replace {which}. Move or rename {them}, or choose another folder. "
            "Not even --overwrite replaces your own files."
        )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other runs out of the folder. The system frees the lock however the process ends."""
        if not self.holds:
            self._acquire()
        self.holds += 1
        try:
            yield
        finally:
            self.holds -= 1
            if not self.holds:
                self._release()

    def _acquire(self) -> None:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another run is writing to {self.folder}. Wait for it to end, or choose another folder."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write to the folder {self.folder}: {error.strerror}. Choose another.") from None

    def _release(self) -> None:
        with suppress(OSError):  # on Windows an open file cannot be deleted, and the lock does it itself
            (self.folder / LOCK).unlink()
        self._lock.release()

    def remove_partial_files(self) -> None:
        """Of killed runs. Call it only while the folder is held."""
        for subfolder in ("", "tables", "figures", "saved"):
            remove_partial_files(self.folder / subfolder)

    def _save(self, listed: dict[str, set[str]]) -> None:
        lines = [f"{digest}  {name}\n" for name in sorted(listed) for digest in sorted(listed[name])]
        write_bytes(self.folder / LIST, "".join(lines).encode())

    def write(self, name: str, content: bytes | memoryview, *, checked: bool = False) -> None:
        """`checked` is for a caller that has its own way to tell that the file in the way is ours."""
        path, digest = self.folder / name, hashlib.sha256(content).hexdigest()
        with self.held():
            if _sha256(path) != digest:
                self.check([] if checked else [name])
                listed = self.listed()
                self._save(listed | {name: {*listed.get(name, ()), digest}})
                write_bytes(path, content)
                if name in listed:
                    self._save(listed | {name: {digest}})
            self.written.add(name)

    def remove(self, names: Iterable[str]) -> None:
        """Delete those that are ours."""
        with self.held():
            if ours := self.ours(names):
                listed = self.listed()
                self._save(listed)  # in a released folder, the files that vouch for the others may be about to go
                for name in ours:
                    (self.folder / name).unlink(missing_ok=True)
                self._save({name: own for name, own in listed.items() if name not in ours})
