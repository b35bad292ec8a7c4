"""How functions are compiled, and where the machine code is kept."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from catbayes.support.caches import cache_folder

# Fused multiply-adds only: the other fast-math flags assume that nothing is ever infinite.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
_INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_HOT = {**_INTERNAL, "_nrt": False}


def source_digest(package: Path = Path(__file__).parents[1]) -> str:
    """A digest of every module that compiles code. numba alone would miss edits to a callee's file."""
    digest = hashlib.sha256()
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if b"catbayes.compiled.jit" in source:
            digest.update(source)
    return digest.hexdigest()[:16]


_CONFIG: Any = numba.config
_CACHE = str(cache_folder(source_digest(), _CONFIG.CACHE_DIR))


def entry(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls, and cache it on disk."""
    previous, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, _CACHE
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    finally:
        _CONFIG.CACHE_DIR = previous


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls."""
    return numba.njit(**_INTERNAL)(function)


def hot(function: Callable[..., Any]) -> Any:
    """A helper that allocates nothing, so it can skip the reference counting of its arrays."""
    return numba.njit(**_HOT)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A hot helper that runs once per trial, where even a call costs too much."""
    return numba.njit(forceinline=True, **_HOT)(function)
