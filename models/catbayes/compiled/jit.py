"""How functions are compiled, and where the machine code is kept."""

import hashlib
import re
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import filelock
import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock

from catbayes.support.caches import cache_folder

# Fused multiply-adds only: the other fast-math flags assume that nothing is ever infinite.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}, "nogil": True}
_PATIENCE = 120  # seconds
_CONFIG: Any = numba.config
_CHANGING_CONFIG = threading.Lock()


class _ForLinking(JITCodeLibrary):
    """numba optimises a function and makes its machine code once alone, and again within each caller at every depth.
    Where Python never calls it, only the last of those counts."""

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class _OnlyLinked(Compiler):
    def compile_extra(self, func: Any) -> Any:
        self.state.library = _ForLinking(self.state.targetctx.codegen(), func.__qualname__)
        return super().compile_extra(func)


INTERNAL = {**_OPTIONS, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_HELPER = {**INTERNAL, "pipeline_class": _OnlyLinked}
_HOT = {**_HELPER, "_nrt": False}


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


def _in_turn(compile_for: Callable[[Any], Any], lock: Path, signature: Any) -> Any:
    """Of workers that start together, one compiles, and the others load what it has cached."""
    with global_compiler_lock, ExitStack() as held:
        with suppress(OSError):  # such as a timeout, behind a process that has been suspended
            held.enter_context(filelock.FileLock(lock, _PATIENCE, is_singleton=True))
        return compile_for(signature)


def entry(function: Callable[..., Any], **options: Any) -> Any:
    """Compile a function that Python calls, and cache it on disk."""
    with _CHANGING_CONFIG:
        previous, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, str(code_folder(function.__module__))
        try:
            compiled = numba.njit(cache=True, **_OPTIONS | options)(function)
        finally:
            _CONFIG.CACHE_DIR = previous
    if compiled is not function:  # NUMBA_DISABLE_JIT leaves it alone
        compiled.compile = partial(
            _in_turn, compiled.compile, code_folder(function.__module__) / f"{function.__qualname__}.lock"
        )
    return compiled


def routine(function: Callable[..., Any], allocates: bool = False) -> Any:
    """Compile and cache a function that is called through its address. See pointers.py."""
    return entry(function, no_cfunc_wrapper=True, _nrt=allocates)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls."""
    return numba.njit(**_HELPER)(function)


def hot(function: Callable[..., Any]) -> Any:
    """A helper that allocates nothing, so it can skip the reference counting of its arrays."""
    return numba.njit(**_HOT)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A hot helper that runs once per trial, where even a call costs too much."""
    return numba.njit(forceinline=True, **_HOT)(function)
