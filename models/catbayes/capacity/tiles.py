"""Ten items by sixteen units, held in SIMD registers.

With only ten items, BLAS spends longer packing a layer's weights than multiplying them, and a narrow layer
is over before LLVM's own vector loops begin. Places count numbers from the start of a contiguous array.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model

from catbayes.compiled.simd import intrinsic

ITEMS, UNITS = 10, 16
TILE = ITEMS * UNITS
_FUSE = ("contract",)


class _Tile(types.Type):
    def __init__(self, dtype: types.Float) -> None:
        self.dtype = dtype
        super().__init__(f"Tile({dtype})")


@register_model(_Tile)
class _TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Tile) -> None:
        row = ir.VectorType(manager.lookup(kind.dtype).get_value_type(), UNITS)
        super().__init__(manager, kind, ir.ArrayType(row, ITEMS))


class _Memory:
    """An array from some place on, in the code being generated."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        self.builder, self.start = builder, builder.gep(data, [args[1]])
        self.row_type = ir.VectorType(context.get_value_type(signature.args[0].dtype), UNITS)

    def number(self, item: int) -> ir.Value:
        return self.builder.gep(self.start, [ir.IntType(64)(item * UNITS)])

    def row(self, item: int = 0) -> ir.Value:
        return self.builder.bitcast(self.number(item), self.row_type.as_pointer())

    def spread(self, item: int) -> ir.Value:
        first = self.builder.insert_element(
            self.row_type(None), self.builder.load(self.number(item)), ir.IntType(32)(0)
        )
        return self.builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), UNITS)(None))


def _reader(rule: Callable[[_Memory, int], ir.Value]) -> Any:
    def typer(typing: Any, array: Any, place: Any) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
            memory = _Memory(context, builder, signature, args)
            return cgutils.pack_array(builder, [rule(memory, item) for item in range(ITEMS)])

        return _Tile(array.dtype)(array, types.int64), lower

    return intrinsic(typer)


def _writer(rule: Callable[[_Memory, list[ir.Value]], None]) -> Any:
    def typer(typing: Any, array: Any, place: Any, values: Any) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
            rule(_Memory(context, builder, signature, args), cgutils.unpack_tuple(builder, args[2]))
            return context.get_dummy_value()

        return types.none(array, types.int64, values), lower

    return intrinsic(typer)


@_reader
def zeros(memory: _Memory, item: int) -> ir.Value:
    return memory.row_type(None)


@_reader
def tile(memory: _Memory, item: int) -> ir.Value:
    return memory.builder.load(memory.row(item))


@_reader
def weight_row(memory: _Memory, item: int) -> ir.Value:
    """Sixteen weights, the same for every item."""
    return memory.builder.load(memory.row())


@_reader
def one_unit(memory: _Memory, item: int) -> ir.Value:
    """Each item's value of one unit, across its whole row."""
    return memory.spread(item)


@_writer
def put(memory: _Memory, rows: list[ir.Value]) -> None:
    for item, row in enumerate(rows):
        memory.builder.store(row, memory.row(item))


@_writer
def put_unit(memory: _Memory, rows: list[ir.Value]) -> None:
    """Each row's sum becomes that item's value of one unit."""
    builder, number = memory.builder, memory.row_type.element
    name = f"llvm.vector.reduce.fadd.v{UNITS}{number.intrinsic_name}"
    total = cgutils.get_or_insert_function(builder.module, ir.FunctionType(number, [number, memory.row_type]), name)
    for item, row in enumerate(rows):
        builder.store(builder.call(total, [number(-0.0), row], fastmath=("reassoc",)), memory.number(item))


@_writer
def add_to_weights(memory: _Memory, rows: list[ir.Value]) -> None:
    """Add the sum over items. It is summed first, so that small steps are not lost to rounding."""
    builder, total = memory.builder, rows[0]
    for row in [*rows[1:], builder.load(memory.row())]:
        total = builder.fadd(total, row, flags=_FUSE)
    builder.store(total, memory.row())


def _elementwise(operation: Callable[..., ir.Value]) -> Any:
    def typer(typing: Any, first: Any, second: Any) -> Any:
        def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
            pairs = zip(*(cgutils.unpack_tuple(builder, values) for values in args), strict=True)
            return cgutils.pack_array(builder, [operation(builder, a, b) for a, b in pairs])

        return first(first, first), lower

    return intrinsic(typer)


@_elementwise
def plus(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fadd(a, b, flags=_FUSE)


@_elementwise
def times(builder: ir.IRBuilder, a: ir.Value, b: ir.Value) -> ir.Value:
    return builder.fmul(a, b, flags=_FUSE)


@_elementwise
def where_active(builder: ir.IRBuilder, value: ir.Value, activity: ir.Value) -> ir.Value:
    """Zero where the activity is not positive. NaN passes, so that divergence shows."""
    zero = activity.type(None)
    return builder.select(builder.fcmp_ordered("<=", activity, zero), zero, value)
