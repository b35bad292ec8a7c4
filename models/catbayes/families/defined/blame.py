"""Turn a failure in a user's function into a short message with the user's own line."""

import linecache
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from catbayes.errors import InputError

_OURS = Path(__file__).parent


def quoted_line(file: str, number: int) -> str:
    line = linecache.getline(file, number).strip()
    return f"{Path(file).name}, line {number}" + (f":\n    {line}" if line else ".")


def users_line(error: BaseException) -> str | None:
    """The deepest line of the traceback that is in none of the libraries' code, nor in this folder's."""
    frames = traceback.extract_tb(error.__traceback__)
    foreign = re.compile(r"[/\\](numpy|numba|scipy|pandas)[/\\]|[/\\]contextlib.py|^<frozen")
    own = [frame for frame in frames if Path(frame.filename).parent != _OURS and not foreign.search(frame.filename)]
    return quoted_line(own[-1].filename, own[-1].lineno or 0) if own else None


def cause(error: BaseException) -> str:
    if isinstance(error, AttributeError) and hasattr(error.obj, "field_names"):
        whose, known = type(error.obj).__name__, error.obj.field_names
        hint = "".join(f" Did you mean {own}?" for own in get_close_matches(str(error.name), known, n=1))
        return f"{whose} has no {error.name}.{hint} It has: {', '.join(known) or 'nothing'}"
    if isinstance(error, FloatingPointError) or "math domain" in str(error) or "expected a" in str(error):
        return f"a result is not a number ({error})"
    if "read-only" in str(error):
        return "only the state and the evidence can be changed"
    return f"{type(error).__name__}: {str(error).rstrip('.')}"


@contextmanager
def blaming(model: Any, situation: Any = "") -> Iterator[None]:
    """`situation` is put into words only if something fails."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if type(error).__name__ == "BdbQuit":  # the user left a debugger
            raise
        where = users_line(error)
        message = f"The {model.name} model failed{situation}: {cause(error)}." + (f" See {where}" if where else "")
        raise InputError(message) from (error if model.interpreted else None)
