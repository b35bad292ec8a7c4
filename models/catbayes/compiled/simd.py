"""Two kinds of number that let one set of equations do two jobs.

`Lanes` holds eight values, so a pass over the trials evaluates eight parameter vectors.
`Dual` holds one value and its eight partial derivatives, so the same pass gives an exact gradient.
Both live in SIMD registers, and mix freely with plain floats. arithmetic.py has their operators and functions.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_cast, models, register_model

from catbayes.compiled import vector_math as vm
from catbayes.compiled.vector_math import WIDTH

type Number = Any  # a Lanes, a Dual or a float
type Numbers = Any  # a pointer to a row of them

_DUAL_IR = ir.ArrayType(vm.REALS, 2)  # the derivatives, then the value in every lane
PLAIN = (types.Float, types.Integer, types.Boolean)
intrinsic: Any = extending.intrinsic  # its stubs wrongly ask callers for the `typing` argument


class NumberType(types.Type):
    """A plain number converts to either, so `total = 0.0; total += x` has one type."""

    def unify(self, typing: Any, other: Any) -> Any:
        return self if isinstance(other, PLAIN) else None

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, PLAIN) else None


LANES, DUAL = NumberType("Lanes"), NumberType("Dual")


@register_model(NumberType)
class _NumberModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: NumberType) -> None:
        super().__init__(manager, kind, vm.REALS if kind == LANES else _DUAL_IR)


def split(context: Any, builder: ir.IRBuilder, kind: Any, number: ir.Value) -> tuple[ir.Value, ir.Value | None]:
    """Any number's value in every lane, and its derivatives if it has any."""
    if kind == DUAL:
        return builder.extract_value(number, 1), builder.extract_value(number, 0)
    return number if kind == LANES else vm.broadcast(builder, context.cast(builder, number, kind, types.float64)), None


def join(builder: ir.IRBuilder, kind: Any, value: ir.Value, slope: ir.Value | None) -> ir.Value:
    if kind == LANES:
        return value
    pair = builder.insert_value(_DUAL_IR(ir.Undefined), vm.constant(0.0) if slope is None else slope, 0)
    return builder.insert_value(pair, value, 1)


def _from_plain(context: Any, builder: ir.IRBuilder, plain: Any, kind: Any, value: ir.Value) -> ir.Value:
    return join(builder, kind, *split(context, builder, plain, value))


for _plain in (*PLAIN, types.IntegerLiteral, types.BooleanLiteral):
    lower_cast(_plain, NumberType)(_from_plain)


def _lower_constant(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return context.cast(builder, args[-1], types.float64, signature.return_type)


@intrinsic
def lanes(typing: Any, value: Any) -> Any:
    """The same float in every lane."""
    return LANES(types.float64), _lower_constant


@intrinsic
def in_pairs(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """Four floats, each in two neighbouring lanes."""

    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        result = vm.broadcast(builder, args[0])
        for pair in (1, 2, 3):
            mask = ir.Constant(ir.VectorType(ir.IntType(1), WIDTH), [lane // 2 == pair for lane in range(WIDTH)])
            result = builder.select(mask, vm.broadcast(builder, args[pair]), result)
        return result

    return LANES(*[types.float64] * 4), lower


@intrinsic
def dual(typing: Any, value: Any) -> Any:
    """A float whose derivatives are zero."""
    return DUAL(types.float64), _lower_constant


@intrinsic
def like(typing: Any, number: Any, value: Any) -> Any:
    """A constant of the same kind as `number`."""
    return number(number, types.float64), _lower_constant


@intrinsic
def any_below(typing: Any, number: Any, limit: Any) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        value = split(context, builder, number, args[0])[0]
        mask = builder.fcmp_ordered("<", value, vm.broadcast(builder, args[1]))
        return cgutils.is_true(builder, builder.bitcast(mask, ir.IntType(WIDTH)))

    return types.boolean(number, types.float64), lower


@intrinsic
def if_positive(typing: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """Choose between two Lanes, lane by lane."""

    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        return builder.select(builder.fcmp_ordered(">", args[0], vm.constant(0.0)), args[1], args[2])

    return LANES(LANES, LANES, LANES), lower


def _across_lanes(name: str, *start: float) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        operands = [*map(ir.DoubleType(), start), args[0]]
        signature = ir.FunctionType(ir.DoubleType(), [operand.type for operand in operands])
        function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.vector.reduce.{name}.v{WIDTH}f64")
        return builder.call(function, operands, fastmath=("reassoc", "nnan"))

    return types.float64(LANES), lower


@intrinsic
def lane_sum(typing: Any, number: Any) -> Any:
    return _across_lanes("fadd", -0.0)


@intrinsic
def lane_max(typing: Any, number: Any) -> Any:
    return _across_lanes("fmax")


@intrinsic
def highest(typing: Any, number: Any) -> Any:
    """The largest value in any lane that is not NaN, and at least zero."""

    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        value, zero = split(context, builder, number, args[0])[0], vm.constant(0.0)
        known = builder.select(builder.fcmp_ordered(">", value, zero), value, zero)
        return _across_lanes("fmax")[1](context, builder, None, [known])

    return types.float64(number), lower


@intrinsic
def short_loop(typing: Any) -> Any:
    """Call inside a loop of a few turns. An empty instruction stops LLVM from unrolling it for long runs."""

    def lower(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
        call = builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        call.attributes.add("nounwind")
        return context.get_dummy_value()

    return types.none(), lower


@intrinsic
def numbers(typing: Any, array: Any, number: Any) -> Any:
    """An `aligned` array's or a pointer's memory, as a row of numbers of this kind. The caller keeps it alive."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        is_array = isinstance(array, types.Array)
        data = context.make_array(array)(context, builder, args[0]).data if is_array else args[0]
        return builder.bitcast(data, context.get_value_type(signature.return_type))

    return types.CPointer(number)(array, number), lower


@intrinsic
def after(typing: Any, row: Any, count: Any) -> Any:
    """The rest of a row, after its first `count` numbers."""
    return row(row, types.int64), lambda context, builder, _, args: builder.gep(args[0], [args[1]])


@intrinsic
def fetch(typing: Any, row: Any, place: Any) -> Any:
    """`row[place // STRIDE]`. Processors scale an index by 8 at most, so inner loops keep theirs part scaled."""

    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        step = ir.ArrayType(ir.DoubleType(), 1 if row.dtype == LANES else 2)
        address = builder.gep(builder.bitcast(args[0], step.as_pointer()), [args[1]])
        return builder.load(builder.bitcast(address, args[0].type))

    return row.dtype(row, types.int64), lower


@intrinsic
def at(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]` as a 64-bit number, without the test for negative indices that slows inner loops."""
    result = types.float64 if isinstance(array.dtype, types.Float) else types.int64

    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        data = context.make_array(array)(context, builder, args[0]).data
        return context.cast(builder, builder.load(builder.gep(data, [args[1]])), array.dtype, result)

    return result(array, types.int64), lower


def aligned(*shape: int) -> np.ndarray:
    """Zeros on a 64-byte boundary, as SIMD loads need. A Lanes takes 8 floats; a Dual takes 16."""
    size = math.prod(shape)
    raw = np.zeros(size + WIDTH)
    start = -raw.ctypes.data % 64 // 8
    return raw[start : start + size].reshape(shape)
