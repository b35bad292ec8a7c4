"""Copies of a user's functions, together with all that they refer to at this moment.

A copy cannot change under a running fit, travels to a worker that lacks its file, and has a digest.
"""

import builtins
import dis
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from catbayes.families.defined.masks import at_least

_LIBRARIES = {*sys.stdlib_module_names, "numpy", "scipy", "pandas", "numba"} - {"__main__"}


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        yield from _codes(constant) if isinstance(constant, CodeType) else ()


@lru_cache(1000)
def _globals_read(code: CodeType) -> list[str]:
    """Not every name that it holds: `trial.x` has nothing to do with a notebook's `x`."""
    steps = (step for own in _codes(code) for step in dis.get_instructions(own))
    return list(dict.fromkeys(step.argval for step in steps if step.opname == "LOAD_GLOBAL"))


def _is_users(value: Any) -> bool:
    if isinstance(value, ModuleType):
        return value.__name__ != "catbayes" and value.__name__.partition(".")[0] not in _LIBRARIES
    if value is at_least:  # it has compiled forms of its own
        return False
    return isinstance(value, FunctionType) and (value.__module__ or "").partition(".")[0] not in _LIBRARIES


def _instructions(code: CodeType, docstring: str | None) -> Any:
    """Without line numbers, so that comments and layout do not count."""
    constants = [_instructions(own, None) if isinstance(own, CodeType) else _plain(own) for own in code.co_consts]
    return code.co_code, code.co_names, code.co_argcount, constants[bool(docstring) :]


def _plain(value: Any) -> Any:
    """A value as something whose text is the same in every process."""
    if isinstance(value, set | frozenset):
        return sorted(map(repr, map(_plain, value)))
    if isinstance(value, Mapping):
        return [(_plain(key), _plain(own)) for key, own in value.items()]
    if isinstance(value, tuple | list):
        return [getattr(value, "_fields", None), *map(_plain, value)]
    if hasattr(value, "tobytes") and not isinstance(value, type):
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if value is None or isinstance(value, str | bytes | int | float):
        return value
    return getattr(value, "__module__", None), getattr(value, "__name__", type(value).__name__)


class Snapshot:
    """`finish` is applied to each copied function, and `replaced` stands in for some of Python's built-in ones."""

    def __init__(
        self, finish: Callable[[FunctionType], Any] = lambda function: function, replaced: Mapping[str, Any] = {}
    ) -> None:
        self._finish, self._builtins = finish, replaced
        self._copies: dict[Any, Any] = {}
        self._seen: list[Any] = []
        self.originals: list[FunctionType] = []

    def copy(self, value: Any, names: tuple[str, ...] = ()) -> Any:
        """Of a user's module, only the attributes in `names` are taken."""
        value = getattr(value, "py_func", value) if callable(value) else value  # a helper that numba already compiles
        if not _is_users(value):
            self._seen.append(_plain(value))
            if isinstance(value, list):  # numba takes a tuple as a constant, but no list
                return tuple(map(self.copy, value))
            return value.copy() if hasattr(value, "tobytes") and not isinstance(value, type) else value
        key = (value, names) if isinstance(value, ModuleType) else value
        if key in self._copies:
            self._seen.append(list(self._copies).index(key))
        elif isinstance(value, ModuleType):
            module = self._copies[key] = ModuleType(f"copy of {value.__name__}")
            vars(module).update({name: self.copy(vars(value)[name], names) for name in names if name in vars(value)})
        else:
            self._copy_function(value)
        return self._copies[key]

    def _copy_function(self, function: FunctionType) -> None:
        code, known = function.__code__, function.__globals__
        names = tuple(dict.fromkeys(name for own in _codes(code) for name in own.co_names))
        self._seen.append(_instructions(code, function.__doc__))
        self.originals.append(function)
        cells, space = (
            tuple(CellType() for _ in code.co_freevars),
            {"__name__": function.__module__, "__builtins__": builtins},
        )
        space |= self._builtins
        copy = FunctionType(code, space, function.__name__, None, cells)
        copy.__defaults__ = tuple(map(self.copy, function.__defaults__ or ())) or None
        copy.__kwdefaults__ = {name: self.copy(own) for name, own in (function.__kwdefaults__ or {}).items()} or None
        self._copies[function] = self._finish(copy)  # before its callees, one of which may call it
        space |= {name: self.copy(known[name], names) for name in _globals_read(code) if name in known}
        for cell, old in zip(cells, function.__closure__ or (), strict=True):
            cell.cell_contents = self.copy(old.cell_contents, names)

    def digest(self, *more: Any) -> str:
        return hashlib.sha256(repr([self._seen, _plain(more)]).encode()).hexdigest()[:16]


def source_of(functions: list[FunctionType]) -> str:
    """Of those that have any: a function typed at a bare prompt has none."""
    found = []
    for function in functions:
        try:
            found.append(inspect.getsource(function))
        except (OSError, SyntaxError):
            continue
    return "\n\n".join(dict.fromkeys(found))
