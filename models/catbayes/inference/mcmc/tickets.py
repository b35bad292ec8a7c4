"""Hand people out to threads from compiled code. A ticket is one person's part in one task.

Each ticket seeds its own random numbers, so the draws do not depend on which thread takes it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from catbayes.compiled.jit import hot, inline
from catbayes.compiled.simd import intrinsic

# Places in the counters, a cache line apart. The first three count tickets.
ISSUED, TAKEN, DONE, CLOSED, TASK, N_COUNTERS = range(0, 48, 8)
_MIXING = 18  # the draws that SFC64's author discards after seeding


def _address(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


@intrinsic
def read(typing: Any, counters: Any, place: Any) -> Any:
    """With all that was written before the counter was."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.load_atomic(_address(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.int64), lower


@intrinsic
def add(typing: Any, counters: Any, place: Any, count: Any) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        return builder.atomic_rmw("add", _address(context, builder, signature, args), args[2], "acq_rel")

    return types.int64(counters, types.int64, types.int64), lower


@intrinsic
def _swap(typing: Any, counters: Any, place: Any, old: Any, new: Any) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        outcome = builder.cmpxchg(_address(context, builder, signature, args), args[2], args[3], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, *[types.int64] * 3), lower


@inline
def take(counters: np.ndarray) -> int:
    """A ticket that nobody else has, or -1."""
    ticket = read(counters, TAKEN)
    return ticket if ticket < read(counters, ISSUED) and _swap(counters, TAKEN, ticket, ticket + 1) else -1


@hot
def seed_with(key: int, ticket: int, stream: np.ndarray, rng: np.random.Generator) -> None:
    """`stream` is the state of `rng`."""
    stream[0], stream[1], stream[2], stream[3] = key, ticket, key, 1
    for _ in range(_MIXING):
        rng.random()
