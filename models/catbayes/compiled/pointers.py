"""Call compiled code through a function pointer and a data pointer, so that its callers are compiled only once."""

from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from catbayes.compiled.jit import entry
from catbayes.compiled.simd import intrinsic

DONE, GAVE_UP, RAISED = range(3)
_FLOATS = types.CPointer(types.float64)


class Routine(NamedTuple):
    function: int
    data: int


def _unowned(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> ir.Value:
    """The same nested tuples, whose arrays no longer count their references."""
    if isinstance(kind, types.BaseTuple):
        items = zip(getattr(kind, "types", ()), cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, kind, [_unowned(context, builder, *item) for item in items])
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo, array.parent = (cgutils.get_null_value(own.type) for own in (array.meminfo, array.parent))
        return array._getvalue()
    return value


@intrinsic
def _words(typing: Any, data: Any) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, *_: Any) -> ir.Value:
        return context.get_constant(types.int64, context.get_abi_sizeof(context.get_data_type(data)) // 8 + 1)

    return types.int64(data), lower


@intrinsic
def _store(typing: Any, memory: Any, data: Any) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> Any:
        start = context.make_array(memory)(context, builder, args[0]).data
        pointer = builder.bitcast(start, context.get_data_type(data).as_pointer())
        context.pack_value(builder, data, _unowned(context, builder, data, args[1]), pointer)
        return context.get_dummy_value()

    return types.none(memory, data), lower


@entry
def _packed(data: Any) -> np.ndarray:
    memory = np.empty(_words(data), np.int64)
    _store(memory, data)
    return memory


@intrinsic
def load(typing: Any, pointer: Any) -> Any:
    """A routine's data, from its first argument."""
    return pointer.dtype(pointer), lambda context, builder, _, args: context.unpack_value(builder, pointer.dtype, *args)


class Binding:
    """A function from `jit.routine` and its data. Compiled code may use `routine` for as long as this lives.

    The function takes a pointer to the data, three whole numbers and two pointers to floats, and gives a float.
    """

    def __init__(self, function: Any, data: tuple) -> None:
        arguments = (types.CPointer(numba.typeof(data)), *[types.int64] * 3, _FLOATS, _FLOATS)
        function.compile(arguments)
        compiled = function.overloads[arguments]
        assert compiled.signature.return_type == types.float64
        self._kept = function, data, _packed(data)
        address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
        self.routine = Routine(address, self._kept[-1].ctypes.data)


@intrinsic
def call(typing: Any, routine: Any, i: Any, j: Any, k: Any, first: Any, second: Any) -> Any:
    """Run a routine on two arrays of floats. Gives DONE, GAVE_UP or RAISED, and its result."""
    kinds = (types.voidptr, *[types.int64] * 3, _FLOATS, _FLOATS)

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        address, data = cgutils.unpack_tuple(builder, args[0])
        function = builder.inttoptr(address, context.call_conv.get_function_type(types.float64, kinds).as_pointer())
        arrays = zip((first, second), args[4:], strict=True)
        floats = [context.make_array(kind)(context, builder, array).data for kind, array in arrays]
        values = [builder.inttoptr(data, cgutils.voidptr_t), *args[1:4], *floats]
        status, result = context.call_conv.call_function(builder, function, types.float64, kinds, values)
        done, gave_up, raised = (context.get_constant(types.int64, own) for own in (DONE, GAVE_UP, RAISED))
        outcome = builder.select(status.is_error, builder.select(status.is_stop_iteration, gave_up, raised), done)
        return context.make_tuple(builder, signature.return_type, [outcome, result])

    return types.Tuple([types.int64, types.float64])(routine, *[types.int64] * 3, first, second), lower


@intrinsic
def give_up_if(typing: Any, condition: Any) -> Any:
    """Leave a routine at once, from any depth. Its caller gets GAVE_UP."""

    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> Any:
        with cgutils.if_unlikely(builder, args[0]):
            context.call_conv.return_stop_iteration(builder)
        return context.get_dummy_value()

    return types.none(types.boolean), lower
