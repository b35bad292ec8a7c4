"""The operators and functions of Lanes and Duals, each with its derivative.

Python's own mean what they do for floats, and none turns a NaN into a number. A comparison gives 1 or 0 in each lane.
As lanes may disagree, code that branches on one of these numbers fails to compile, which is the signal to use floats.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, overload, type_callable

from catbayes.compiled import vector_math as vm
from catbayes.compiled.simd import PLAIN, Number, NumberType, join, split

_FUSE = ("contract",)
COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}
COMPARISONS |= {operator.eq: "==", operator.ne: "!="}


class _Code:
    """A vector in the code being generated, with Python's operators."""

    def __init__(self, context: Any, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.context, self.builder, self.value = context, builder, value

    def _of(self, other: "_Code | float") -> ir.Value:
        return other.value if isinstance(other, _Code) else vm.constant(float(other))

    def apply(self, function: Callable[..., ir.Value], *others: "_Code | float") -> "_Code":
        return _Code(self.context, self.builder, function(self.builder, self.value, *map(self._of, others)))

    def builtin(self, name: str, *others: "_Code | float") -> "_Code":
        return self.apply(lambda builder, *values: vm.call(builder, name, *values), *others)

    def each(self, function: Callable[..., float], *others: "_Code") -> "_Code":
        """numba's function of floats, lane by lane."""
        signature = types.float64(*[types.float64] * (1 + len(others)))
        scalar, result = self.context.get_function(function, signature), self.value
        for lane in map(ir.IntType(32), range(vm.WIDTH)):
            found = scalar(self.builder, [self.builder.extract_element(own.value, lane) for own in (self, *others)])
            result = self.builder.insert_element(result, found, lane)
        return _Code(self.context, self.builder, result)

    def __add__(self, other: "_Code | float") -> "_Code":
        return self.apply(partial(ir.IRBuilder.fadd, flags=_FUSE), other)

    def __sub__(self, other: "_Code | float") -> "_Code":
        return self.apply(partial(ir.IRBuilder.fsub, flags=_FUSE), other)

    def __mul__(self, other: "_Code | float") -> "_Code":
        return self.apply(partial(ir.IRBuilder.fmul, flags=_FUSE), other)

    def __truediv__(self, other: "_Code | float") -> "_Code":
        return self.apply(ir.IRBuilder.fdiv, other)

    def __rtruediv__(self, other: float) -> "_Code":
        return self.apply(lambda builder, own, top: builder.fdiv(top, own), other)

    def __neg__(self) -> "_Code":
        return self.apply(partial(ir.IRBuilder.fneg, flags=_FUSE))

    def where(self, test: str, limit: "_Code | float", then: Any, otherwise: Any) -> "_Code":
        """NaN fails every test but "uno", which is for it. None stands for zero."""
        mask = self.builder.fcmp_ordered(test, self.value, self._of(limit))
        chosen = self.builder.select(mask, self._of(then or 0.0), self._of(otherwise or 0.0))
        return _Code(self.context, self.builder, chosen)


type _Slope = _Code | None
type _Parts = tuple[_Code, _Slope]  # a value, and its derivatives if it has any


def _define(function: Any, rule: Callable[..., _Parts]) -> None:
    """Teach numba a function of our numbers. The rule takes each argument's value and derivatives."""
    unary = rule.__code__.co_argcount == 2

    def result(*kinds: Any) -> Any:
        ours = {kind for kind in kinds if isinstance(kind, NumberType)}
        known = all(isinstance(kind, (NumberType, *PLAIN)) for kind in kinds)
        return ours.pop() if len(ours) == 1 and known else None

    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        parts = [part for pair in zip(signature.args, values, strict=True) for part in split(context, builder, *pair)]
        value, slope = rule(*(None if part is None else _Code(context, builder, part) for part in parts))
        return join(builder, signature.return_type, value.value, slope and slope.value)

    type_callable(function)(lambda _: (lambda a: result(a)) if unary else (lambda a, b: result(a, b)))
    mixed = [pair for plain in PLAIN for pair in [(NumberType, plain), (plain, NumberType)]]
    for kinds in [(NumberType,)] if unary else [(NumberType, NumberType), *mixed]:
        lower_builtin(function, *kinds)(lower)


def _total(a: _Slope, b: _Slope) -> _Slope:
    return a + b if a and b else a or b


def _add(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    return a + b, _total(da, db)


def _subtract(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    return a - b, _total(da, db and -db)


def _multiply(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    return a * b, _total(da and da * b, db and db * a)


def _divide(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    ratio = a / b
    slope = _total(da, db and -(db * ratio))
    return ratio, slope and slope * (1.0 / b)


def _larger(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    return a.where(">", b, a, b), (da or db) and a.where(">", b, da, db)


def _maximum(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    value, slope = _larger(b, db, a, da)
    return b.where("uno", 0, b, value), slope


def _minimum(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    return b.where("uno", 0, b, b.where("<", a, b, a)), (da or db) and b.where("<", a, db, da)


def _comparison(test: str) -> Callable[..., _Parts]:
    return lambda a, da, b, db: (a.where("uno", b, math.nan, a.where(test, b, 1.0, None)), None)


def _power(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    logarithm = a.builtin("fabs").apply(vm.log)
    size, half = (b * logarithm).apply(vm.exp), b * 0.5
    signed = b.where("==", b.builtin("floor"), half.where("==", half.builtin("floor"), size, -size), math.nan)
    # LLVM drops the general case where the exponent is a constant 1 or 2.
    value = b.where("==", 2, a * a, b.where("==", 1, a, a.where("<", 0, signed, size)))
    value = b.where("==", 0, a.where("uno", 0, a, 1.0), value)
    by_base = da and a.where("==", 0, b.where("==", 1, da, None), da * (b * value / a))
    return value, _total(by_base, db and a.where("==", 0, None, db * (value * logarithm)))


def _hypot(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    value, slope = a.each(math.hypot, b), _total(da and da * a, db and db * b)
    return value, slope and value.where(">", 0, slope / value, None)


def _atan2(a: _Code, da: _Slope, b: _Code, db: _Slope) -> _Parts:
    slope = _total(da and da * b, db and -(db * a))
    return a.each(math.atan2, b), slope and slope / (a * a + b * b)


def _unary(function: Any, slope: Callable[[_Code, _Code], _Code]) -> Callable[..., _Parts]:
    """`function` is one of `math`'s, or makes code. `slope` takes the argument and the value."""

    def rule(a: _Code, da: _Slope) -> _Parts:
        value = a.each(function) if function.__module__ == "math" else function(a)
        return value, da and da * slope(a, value)

    return rule


# The root and the logarithm have infinite slopes at zero. Zero is the limit that the equations need.
def _log(function: Callable[..., ir.Value], scale: float = 1.0) -> Callable[..., _Parts]:
    return _unary(lambda a: a.apply(function) * scale, lambda a, _: a.where(">", vm.TINY, scale / a, None))


def _bell(a: _Code) -> _Code:
    return (-a * a).apply(vm.exp) * (2 / math.sqrt(math.pi))


def _digamma(a: _Code, _: _Code) -> _Code:
    step = a * 1e-5  # numba has none, and a central difference is right to 1e-9
    return ((a + step).each(math.lgamma) - (a - step).each(math.lgamma)) / (step * 2)


def larger(a: Number, b: Number) -> Number:
    """The quickest maximum. If either is NaN, it gives `b`."""
    return a if a > b else b


def maximum(a: Number, b: Number) -> Number:
    """If either is NaN, so is this."""
    return b if b > a or b != b else a


def minimum(a: Number, b: Number) -> Number:
    return b if b < a or b != b else a


def bounded_exp(x: Number) -> Number:
    """For our own equations, whose products must stay finite."""
    return math.exp(min(x, vm.LARGEST_EXPONENT))


def bounded_log(x: Number) -> Number:
    return math.log(x) if x > vm.TINY else vm.LOG_ZERO


def _also_for_floats(function: Any) -> None:
    def typed(*kinds: Any) -> Any:
        return function if all(isinstance(kind, PLAIN) for kind in kinds) else None

    overload(function, strict=False, jit_options={"forceinline": True})(typed)


_RULES: dict[Callable[..., _Parts], list[Any]] = {
    _add: [operator.add, operator.iadd],
    _subtract: [operator.sub, operator.isub],
    _multiply: [operator.mul, operator.imul],
    _divide: [operator.truediv, operator.itruediv],
    _power: [operator.pow, operator.ipow, pow, math.pow, np.power],
    _larger: [larger],
    _maximum: [maximum, np.maximum],
    _minimum: [minimum, np.minimum],
    **{_comparison(test): [function] for function, test in COMPARISONS.items()},
    _hypot: [math.hypot, np.hypot],
    _atan2: [math.atan2, np.arctan2],
    lambda a, da: (-a, da and -da): [operator.neg],
    lambda a, da: (a, da): [operator.pos, float],
    _unary(lambda a: a.builtin("fabs"), lambda a, _: a.where("<", 0, -1.0, 1.0)): [abs, math.fabs, np.abs],
    _unary(lambda a: a.apply(vm.exp), lambda _, y: y): [math.exp, np.exp],
    _unary(lambda a: a.apply(vm.bounded_exp), lambda _, y: y): [bounded_exp],
    _log(vm.log): [math.log, np.log],
    _log(vm.log, 1 / math.log(2)): [math.log2, np.log2],
    _log(vm.log, 1 / math.log(10)): [math.log10, np.log10],
    _log(vm.bounded_log): [bounded_log],
    _unary(lambda a: a.builtin("sqrt"), lambda a, y: a.where(">", 0, 0.5 / y, None)): [math.sqrt, np.sqrt],
    _unary(lambda a: a.apply(vm.erfc), lambda a, _: -_bell(a)): [math.erfc],
    _unary(lambda a: (-a).apply(vm.erfc) - 1, lambda a, _: _bell(a)): [math.erf],
    _unary(math.log1p, lambda a, _: 1 / (a + 1)): [math.log1p, np.log1p],
    _unary(math.expm1, lambda _, y: y + 1): [math.expm1, np.expm1],
    _unary(math.tanh, lambda _, y: -(y * y - 1)): [math.tanh, np.tanh],
    _unary(math.sinh, lambda a, _: a.each(math.cosh)): [math.sinh, np.sinh],
    _unary(math.cosh, lambda a, _: a.each(math.sinh)): [math.cosh, np.cosh],
    _unary(math.sin, lambda a, _: a.each(math.cos)): [math.sin, np.sin],
    _unary(math.cos, lambda a, _: -a.each(math.sin)): [math.cos, np.cos],
    _unary(math.tan, lambda _, y: y * y + 1): [math.tan, np.tan],
    _unary(math.asin, lambda _, y: 1 / y.each(math.cos)): [math.asin, np.arcsin],
    _unary(math.acos, lambda _, y: -1 / y.each(math.sin)): [math.acos, np.arccos],
    _unary(math.atan, lambda a, _: 1 / (a * a + 1)): [math.atan, np.arctan],
    _unary(math.lgamma, _digamma): [math.lgamma],
}
for _rule, _functions in _RULES.items():
    for _function in _functions:
        _define(_function, _rule)
for _function in (larger, maximum, minimum, bounded_exp, bounded_log):
    _also_for_floats(_function)
