"""Keep an unfinished fit on disk, so that it can go on after a kill with the same draws.

A checkpoint is a pickle, and a folder of results may come from anybody. So it is signed with a key from the user's own
cache, and read only if this user's catbayes wrote it, for the same fit and with the same code.
"""

import hmac
import io
import pickle
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from catbayes.compiled.simd import aligned
from catbayes.running.revisions import package_version
from catbayes.support.atomic import write_bytes
from catbayes.support.caches import cache_folder

SECONDS_BETWEEN = 20.0
_MOST_TIME = 0.02  # the share of a fit's time that saving may take
_SIGNATURE = 32  # bytes


def _key() -> bytes:
    path = cache_folder("signing") / "key"
    if not path.exists():
        path.parent.chmod(0o700)
        write_bytes(path, secrets.token_bytes(_SIGNATURE))
    return path.read_bytes()


def _aligned(content: bytes) -> np.ndarray:
    """Compiled code needs its arrays on SIMD boundaries."""
    room = aligned(len(content) // 8 + 1).view(np.uint8)[: len(content)]
    room[:] = np.frombuffer(content, np.uint8)
    return room


@dataclass
class Checkpoint:
    """`outside` objects are not saved, and the caller has their like on loading."""

    path: Path
    digest: str  # of the fit's inputs
    _due: float = field(default=0.0, init=False)

    def _signature(self, content: bytes | memoryview) -> bytes:
        signature = hmac.new(_key(), f"{self.digest} {package_version()}".encode(), "sha256")
        signature.update(content)
        return signature.digest()

    def load(self, outside: Sequence[Any]) -> Any:
        """None if there is nothing to go on from."""
        self._due = time.monotonic() + SECONDS_BETWEEN
        content = memoryview(self.path.read_bytes() if self.path.is_file() else b"")
        if not content or not hmac.compare_digest(content[-_SIGNATURE:], self._signature(content[:-_SIGNATURE])):
            return None

        class Reader(pickle.Unpickler):
            def persistent_load(self, place: int) -> Any:
                return outside[place]

        state, buffers = pickle.loads(content)
        return Reader(io.BytesIO(state), buffers=map(_aligned, buffers)).load()

    def save_if_due(self, state: Any, outside: Sequence[Any]) -> None:
        if (started := time.monotonic()) < self._due:
            return
        places, file, buffers = {id(own): place for place, own in enumerate(outside)}, io.BytesIO(), list[Any]()

        class Writer(pickle.Pickler):
            def persistent_id(self, value: Any) -> int | None:
                return places.get(id(value))

        Writer(file, 5, buffer_callback=buffers.append).dump(state)
        pickle.dump((file.getvalue(), buffers), whole := io.BytesIO(), 5)
        whole.write(self._signature(whole.getbuffer()))
        write_bytes(self.path, whole.getbuffer())
        self._due = time.monotonic() + max(SECONDS_BETWEEN, (time.monotonic() - started) / _MOST_TIME)
