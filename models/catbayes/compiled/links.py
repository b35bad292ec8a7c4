"""The links between a parameter's natural scale and the scale on which people are normal. Each is written once.

Only numbers and lambdas are here, so that declaring a model imports nothing heavy.
"""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

ADDS, MULTIPLIES, ODDS, SHARES = range(4)


class Link(NamedTuple):
    """Its functions take an array and the library that it belongs to: NumPy, or `pytensor.tensor`."""

    to_natural: Callable[[Any, Any], Any]
    from_natural: Callable[[Any, Any], Any]
    low: float
    high: float
    origin: float  # the natural value at zero, before weights are made to sum to one
    shift: int  # what a step on this scale does to a natural value, in parameter_map.py


def _softmax(x: Any, library: Any) -> Any:
    weights = library.exp(x - x.max(axis=-1, keepdims=True))
    return weights / weights.sum(axis=-1, keepdims=True)


def _centred_logs(x: Any, library: Any) -> Any:
    return library.log(x) - library.log(x).mean(axis=-1, keepdims=True)


LINKS = {
    "identity": Link(lambda x, _: x, lambda x, _: x, -inf, inf, 0.0, ADDS),
    "log": Link(lambda x, xp: xp.exp(x), lambda x, xp: xp.log(x), 0, inf, 1.0, MULTIPLIES),
    "logit": Link(lambda x, xp: xp.exp(-xp.logaddexp(0, -x)), lambda x, xp: xp.log(x / (1 - x)), 0, 1, 0.5, ODDS),
    "softmax": Link(_softmax, _centred_logs, 0, 1, 1.0, SHARES),
}
