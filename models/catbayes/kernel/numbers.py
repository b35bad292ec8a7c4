"""Two kinds of number that let one set of equations do two jobs, compiled by catbayes.jit.

`Lanes` holds eight values, so a pass over the trials evaluates eight parameter vectors.
`Dual` holds one value and its eight partial derivatives, so the same pass gives an exact gradient.
Both live in SIMD registers, and mix freely with plain floats.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from catbayes.kernel import vector_math as vm
from catbayes.kernel.vector_math import LOG_ZERO, WIDTH

type Number = Any  # a Lanes or a Dual
type Numbers = Any  # a pointer to a row of them

_DUAL_IR = ir.LiteralStructType([vm.REALS, ir.DoubleType()])
_FUSE = ("contract",)


class _NumberType(types.Type):
    pass


LANES, DUAL = _NumberType("Lanes"), _NumberType("Dual")


@register_model(_NumberType)
class _NumberModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _NumberType) -> None:
        super().__init__(manager, kind, vm.REALS if kind == LANES else _DUAL_IR)


class _Code:
    """A float or a vector in the code being generated, with Python's operators."""

    def __init__(self, builder: ir.IRBuilder, value: Any) -> None:
        self.builder = builder
        self.value = ir.DoubleType()(value) if isinstance(value, float) else value

    def vector(self) -> ir.Value:
        return self.value if self.value.type == vm.REALS else vm.broadcast(self.builder, self.value)

    def _emit(self, instruction: str, other: "_Code") -> "_Code":
        same = self.value.type == other.value.type
        operands = (self.value, other.value) if same else (self.vector(), other.vector())
        return _Code(self.builder, getattr(self.builder, instruction)(*operands, flags=_FUSE))

    def __add__(self, other: "_Code") -> "_Code":
        return self._emit("fadd", other)

    def __sub__(self, other: "_Code") -> "_Code":
        return self._emit("fsub", other)

    def __mul__(self, other: "_Code") -> "_Code":
        return self._emit("fmul", other)

    def __truediv__(self, other: "_Code") -> "_Code":
        return self._emit("fdiv", other)

    def __neg__(self) -> "_Code":
        return _Code(self.builder, self.builder.fneg(self.value, flags=_FUSE))

    def above(self, limit: "_Code | float", then: "_Code | float", otherwise: "_Code | float") -> "_Code":
        a, b, c = (x if isinstance(x, _Code) else _Code(self.builder, x) for x in (limit, then, otherwise))
        yes, no = (b.value, c.value) if b.value.type == c.value.type else (b.vector(), c.vector())
        return _Code(self.builder, self.builder.select(self.builder.fcmp_ordered(">", self.value, a.value), yes, no))

    def libm(self, name: str) -> "_Code":
        function = self.builder.module.declare_intrinsic(f"llvm.{name}", [ir.DoubleType()])
        return _Code(self.builder, self.builder.call(function, [self.value]))

    def inverse(self) -> "_Code":
        return _Code(self.builder, 1.0) / self


type _Parts = tuple[_Code, _Code | None]  # a value, and its derivatives if it has any


def _parts(context: Any, builder: ir.IRBuilder, kind: Any, value: ir.Value) -> _Parts:
    if kind == DUAL:
        return _Code(builder, builder.extract_value(value, 1)), _Code(builder, builder.extract_value(value, 0))
    return _Code(builder, value if kind == LANES else context.cast(builder, value, kind, types.float64)), None


def _dual(value: _Code, slope: _Code | None) -> ir.Value:
    builder = value.builder
    pair = builder.insert_value(_DUAL_IR(ir.Undefined), slope.vector() if slope else vm.constant(0.0), 0)
    return builder.insert_value(pair, value.value, 1)


def _define(function: Any, on_lanes: Callable[..., ir.Value], on_duals: Callable[..., _Parts], arity: int) -> None:
    def result(*kinds: Any) -> Any:
        ours = {kind for kind in kinds if isinstance(kind, _NumberType)}
        known = all(isinstance(kind, _NumberType | types.Float | types.Integer) for kind in kinds)
        return ours.pop() if len(ours) == 1 and known else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        parts = [_parts(context, builder, *pair) for pair in zip(signature.args, values, strict=True)]
        if signature.return_type == LANES:
            return on_lanes(builder, *(value.vector() for value, _ in parts))
        return _dual(*on_duals(*(piece for part in parts for piece in part)))

    type_callable(function)(lambda _: (lambda a: result(a)) if arity == 1 else (lambda a, b: result(a, b)))
    pairs = [(_NumberType, _NumberType), (_NumberType, types.Number), (types.Number, _NumberType)]
    for kinds in [(_NumberType,)] if arity == 1 else pairs:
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
    inverse = b.inverse()
    ratio = a * inverse
    slope = _total(da, db and -(db * ratio))
    return ratio, slope and slope * inverse


def _larger(a: _Code, da: _Code | None, b: _Code, db: _Code | None) -> _Parts:
    return a.above(b, a, b), a.above(b, da or 0.0, db or 0.0)


def _exp(a: _Code, da: _Code) -> _Parts:
    value = a.above(300.0, 300.0, a).libm("exp")
    return value, da * value


# The root and the logarithm have infinite slopes at zero. Zero is the limit that the equations need.
def _log(a: _Code, da: _Code) -> _Parts:
    return a.above(1e-306, a.libm("log"), LOG_ZERO), da * a.above(1e-306, a.inverse(), 0.0)


def _sqrt(a: _Code, da: _Code) -> _Parts:
    root = a.libm("sqrt")
    return root, da * a.above(0.0, (root + root).inverse(), 0.0)


def larger(a: Number, b: Number) -> Number:
    """The lane-by-lane maximum."""
    return max(a, b)


for _functions, _instruction, _rule in [
    ((operator.add, operator.iadd), "fadd", _add),
    ((operator.sub, operator.isub), "fsub", _subtract),
    ((operator.mul, operator.imul), "fmul", _multiply),
    ((operator.truediv,), "fdiv", _divide),
]:
    for _function in _functions:
        _define(_function, lambda b, x, y, name=_instruction: getattr(b, name)(x, y, flags=_FUSE), _rule, 2)
_define(larger, vm.maximum, _larger, 2)
_define(operator.neg, lambda b, x: b.fneg(x, flags=_FUSE), lambda a, da: (-a, -da), 1)
_define(math.exp, vm.exp, _exp, 1)
_define(math.log, vm.log, _log, 1)
_define(math.sqrt, lambda b, x: vm.call(b, "sqrt", x), _sqrt, 1)


@intrinsic
def lanes(typing: Any, value: Any) -> Any:
    """The same float in every lane."""
    return LANES(types.float64), lambda context, builder, _, args: vm.broadcast(builder, args[0])


@intrinsic
def dual(typing: Any, value: Any) -> Any:
    """A float whose derivatives are zero."""
    return DUAL(types.float64), lambda context, builder, _, args: _dual(_Code(builder, args[0]), None)


@intrinsic
def like(typing: Any, number: Any, value: Any) -> Any:
    """A constant of the same kind as `number`."""

    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        return vm.broadcast(builder, args[1]) if number == LANES else _dual(_Code(builder, args[1]), None)

    return number(number, types.float64), lower


@intrinsic
def any_below(typing: Any, number: Any, limit: Any) -> Any:
    def lower(context: Any, builder: ir.IRBuilder, _: Any, args: Any) -> ir.Value:
        if number == DUAL:
            return builder.fcmp_ordered("<", builder.extract_value(args[0], 1), args[1])
        mask = builder.fcmp_ordered("<", args[0], vm.broadcast(builder, args[1]))
        return cgutils.is_true(builder, builder.bitcast(mask, ir.IntType(WIDTH)))

    return types.boolean(number, types.float64), lower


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
