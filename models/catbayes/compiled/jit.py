"""How functions are compiled, and where the machine code is kept."""

import hashlib
import re
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba

from catbayes.support.caches import cache_folder

# Fused multiply-adds only: the other fast-math flags assume that nothing is ever infinite.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_HOT = {**INTERNAL, "_nrt": False}
_CONFIG: Any = numba.config
_CHANGING_CONFIG = threading.Lock()


def source_digest(module: str, root: Path = Path(__file__).parents[2]) -> str:
    """Of a module and of all that its machine code can hold. numba alone would miss edits to a callee's file."""
    sources, waiting = {}, [module]
    while waiting:
        path = root.joinpath(*(name := waiting.pop()).split(".")).with_suffix(".py")
        if name not in sources and path.is_file():
            text = sources[name] = path.read_text(encoding="utf-8")
            if re.search(r"^from (catbayes\.compiled\.jit|llvmlite) ", text, re.MULTILINE):
                for package, names in re.findall(r"^from (catbayes[\w.]*) import ([\w, ]*)", text, re.MULTILINE):
                    waiting += [package, *(f"{package}.{own.split()[0]}" for own in names.split(",") if own.strip())]
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]


@cache
def code_folder(module: str) -> Path:
    """Where what this module compiles is kept."""
    return cache_folder(source_digest(module), _CONFIG.CACHE_DIR)


def entry(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, and cache it on disk."""
    with _CHANGING_CONFIG:
        previous, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, str(code_folder(function.__module__))
        try:
            return numba.njit(cache=True, **_OPTIONS | options)(function)
        finally:
            _CONFIG.CACHE_DIR = previous


def routine(function: Callable[..., Any], allocates: bool = False) -> Any:
    """Compile and cache a function that is called through its address. See pointers.py."""
    return entry(function, no_cfunc_wrapper=True, _nrt=allocates)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls."""
    return numba.njit(**INTERNAL)(function)


def hot(function: Callable[..., Any]) -> Any:
    """A helper that allocates nothing, so it can skip the reference counting of its arrays."""
    return numba.njit(**_HOT)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A hot helper that runs once per trial, where even a call costs too much."""
    return numba.njit(forceinline=True, **_HOT)(function)
