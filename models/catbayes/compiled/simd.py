"""Two kinds of number that let one set of equations do two jobs, compiled by catbayes.compiled.jit.

`Lanes` holds eight values, so a pass over the trials evaluates eight parameter vectors.
`Dual` holds one value and its eight partial derivatives, so the same pass gives an exact gradient.
Both live in SIMD registers, and mix freely with plain floats.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from catbayes.compiled import vector_math as vm
from catbayes.compiled.vector_math import WIDTH

type Number = Any  # a Lanes or a Dual
type Numbers = Any  # a pointer to a row of them

_DUAL_IR = ir.ArrayType(vm.REALS, 2)  # the derivatives, then the value in every lane
_FUSE = ("contract",)
intrinsic: Any = extending.intrinsic  # its stubs wrongly ask callers for the `typing` argument


class _NumberType(types.Type):
    pass


LANES, DUAL = _NumberType("Lanes"), _NumberType("Dual")


@register_model(_NumberType)
class _NumberModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _NumberType) -> None:
        super().__init__(manager, kind, vm.REALS if kind == LANES else _DUAL_IR)


class _Code:
    """A vector in the code being generated, with Python's operators."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self.value = builder, value

    def apply(self, function: Callable[..., ir.Value], *others: "_Code") -> "_Code":
        return _Code(self.builder, function(self.builder, self.value, *(other.value for other in others)))

    def __add__(self, other: "_Code") -> "_Code":
        return self.apply(partial(ir.IRBuilder.fadd, flags=_FUSE), other)

    def __sub__(self, other: "_Code") -> "_Code":
        return self.apply(partial(ir.IRBuilder.fsub, flags=_FUSE), other)

    def __mul__(self, other: "_Code") -> "_Code":
        return self.apply(partial(ir.IRBuilder.fmul, flags=_FUSE), other)

    def __truediv__(self, other: "_Code") -> "_Code":
        return self.apply(ir.IRBuilder.fdiv, other)

    def __neg__(self) -> "_Code":
        return self.apply(partial(ir.IRBuilder.fneg, flags=_FUSE))

    def constant(self, value: float) -> "_Code":
        return _Code(self.builder, vm.constant(value))

    def above(self, limit: "_Code", then: "_Code | None", otherwise: "_Code | None") -> "_Code":
        """None stands for zero."""
        yes, no = ((choice or self.constant(0.0)).value for choice in (then, otherwise))
        return _Code(
            self.builder, self.builder.select(self.builder.fcmp_ordered(">", self.value, limit.value), yes, no)
        )


type _Parts = tuple[_Code, _Code | None]  # a value, and its derivatives if it has any


def _parts(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> _Parts:
    if kind == DUAL:
        return _Code(builder, builder.extract_value(value, 1)), _Code(builder, builder.extract_value(value, 0))
    if kind != LANES:
        value = vm.broadcast(builder, context.cast(builder, value, kind, types.float64))
    return _Code(builder, value), None


def _whole(kind: Any, value: _Code, slope: _Code | None) -> ir.Value:
    if kind == LANES:
        return value.value
    pair = value.builder.insert_value(_DUAL_IR(ir.Undefined), (slope or value.constant(0.0)).value, 0)
    return value.builder.insert_value(pair, value.value, 1)


def _define(function: Any, rule: Callable[..., _Parts]) -> None:
    """Teach numba a function of our numbers. The rule takes each argument's value and derivatives."""
    unary = rule.__code__.co_argcount == 2

    def result(*kinds: Any) -> Any:
        ours = {kind for kind in kinds if isinstance(kind, _NumberType)}
        known = all(isinstance(kind, _NumberType | types.Float | types.Integer) for kind in kinds)
        return ours.pop() if len(ours) == 1 and known else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        parts = [_parts(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]
        return _whole(signature.return_type, *rule(*(piece for part in parts for piece in part)))

    type_callable(function)(lambda _: (lambda a: result(a)) if unary else (lambda a, b: result(a, b)))
    pairs = [(_NumberType, _NumberType), (_NumberType, types.Number), (types.Number, _NumberType)]
    for kinds in [(_NumberType,)] if unary else pairs:
        lower_builtin(function, *kinds)(lower)


def _total(a: _Code | None, b: _Code | None) -> _Code | None:
    return a + b if a and b else a or b


def _add(a: _Code, da: _Code | None, b: _Code, db: _Code | None) -> _Parts:
    return a + b, _total(da, db)


def _subtract(a: _Code, da: _Code | None, b: _Code, db: _Code | None) -> _Parts:
    return a - b, _total(da, db and -db)


def _multiply(a: _Code, da: _Code | None, b: _Code, db: _Code | None) -> _Parts:
    return a * b, _total(da and da * b, db and db * a)


def _divide(a: _Code, da: _Code | None, b: _Code, db: _Code | None) -> _Parts:
    ratio = a / b
    slope = _total(da, db and -(db * ratio))
    return ratio, slope and slope * (b.constant(1.0) / b)


def _larger(a: _Code, da: _Code | None, b: _Code, db: _Code | None) -> _Parts:
    return a.above(b, a, b), (da or db) and a.above(b, da, db)


def _negate(a: _Code, da: _Code | None) -> _Parts:
    return -a, da and -da


def _exp(a: _Code, da: _Code | None) -> _Parts:
    value = a.apply(vm.exp)
    return value, da and da * value


# The root and the logarithm have infinite slopes at zero. Zero is the limit that the equations need.
def _log(a: _Code, da: _Code | None) -> _Parts:
    return a.apply(vm.log), da and a.above(a.constant(vm.TINY), da / a, None)


def _sqrt(a: _Code, da: _Code | None) -> _Parts:
    root = a.apply(lambda builder, x: vm.call(builder, "sqrt", x))
    return root, da and a.above(a.constant(0.0), da / (root + root), None)


def larger(a: Number, b: Number) -> Number:
    """The lane-by-lane maximum."""
    return max(a, b)


_RULES: dict[Callable[..., _Parts], list[Any]] = {
    _add: [operator.add, operator.iadd],
    _subtract: [operator.sub, operator.isub],
    _multiply: [operator.mul, operator.imul],
    _divide: [operator.truediv],
    _larger: [larger],
    _negate: [operator.neg],
    _exp: [math.exp],
    _log: [math.log],
    _sqrt: [math.sqrt],
}
for _rule, _functions in _RULES.items():
    for _function in _functions:
        _define(_function, _rule)


def _lower_constant(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return _whole(signature.return_type, *_parts(context, builder, types.float64, args[-1]))


@intrinsic
def lanes(typing: Any, value: Any) -> Any:
    """The same float in every lane."""
    return LANES(types.float64), _lower_constant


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
        value = _parts(context, builder, number, args[0])[0].value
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
def short_loop(typing: Any) -> Any:
    """Call inside a loop of a few turns. An empty instruction stops LLVM from unrolling it for long runs."""

    def lower(context: Any, builder: ir.IRBuilder, *_: Any) -> Any:
        call = builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        call.attributes.add("nounwind")
        return context.get_dummy_value()

    return types.none(), lower


@intrinsic
def numbers(typing: Any, array: Any, number: Any) -> Any:
    """An `aligned` array's memory, seen as a row of numbers of this kind. The caller keeps it alive."""

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        data = context.make_array(array)(context, builder, args[0]).data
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
