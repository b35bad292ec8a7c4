"""Exponentials and logarithms as SIMD instructions. LLVM's own call libm per element."""

import math
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

WIDTH = 8
REALS = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
LOG_ZERO = -1e100  # stands for log(0), and stays finite under arithmetic
TINY = 1e-306  # counts as zero in a logarithm
LARGEST_EXPONENT = 300.0  # of `bounded_exp`
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits


def constant(value: float, kind: ir.VectorType = REALS) -> ir.Constant:
    return ir.Constant(kind, [value] * WIDTH)


def broadcast(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    first = builder.insert_element(constant(0.0), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, constant(0, ir.VectorType(ir.IntType(32), WIDTH)))


def call(builder: ir.IRBuilder, name: str, *values: ir.Value) -> ir.Value:
    signature = ir.FunctionType(REALS, [REALS] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, values)


def _polynomial(builder: ir.IRBuilder, x: ir.Value, coefficients: list[float]) -> ir.Value:
    """Estrin's scheme, whose short dependency chains keep the multipliers busy."""
    terms: list[Any] = [constant(c) for c in coefficients]
    while len(terms) > 1:
        pairs = [call(builder, "fmuladd", b, x, a) for a, b in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        x = builder.fmul(x, x)
    return terms[0]


def _select(builder: ir.IRBuilder, x: ir.Value, test: str, limit: float, then: Any, otherwise: Any) -> ir.Value:
    """NaN fails every test."""
    then, otherwise = (constant(own) if isinstance(own, float) else own for own in (then, otherwise))
    return builder.select(builder.fcmp_ordered(test, x, constant(limit)), then, otherwise)


def _exp_parts(builder: ir.IRBuilder, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    """exp(x) is the first times 2^n, with a relative error under 1e-14. The second is n in an exponent's bits."""
    rounded = call(builder, "fmuladd", x, constant(1 / math.log(2)), constant(_ROUNDER))
    power = builder.fsub(rounded, constant(_ROUNDER))
    rest = call(builder, "fmuladd", power, constant(-_LN2_HIGH), x)
    rest = call(builder, "fmuladd", power, constant(-_LN2_LOW), rest)
    series = _polynomial(builder, rest, [1 / math.factorial(n) for n in range(12)])
    return series, builder.shl(builder.bitcast(rounded, INTEGERS), constant(52, INTEGERS))


def bounded_exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Zero below -700 and for NaN, and constant above 300, so that products stay finite."""
    series, exponent = _exp_parts(builder, _select(builder, x, "<", LARGEST_EXPONENT, x, LARGEST_EXPONENT))
    result = builder.bitcast(builder.add(builder.bitcast(series, INTEGERS), exponent), REALS)
    return _select(builder, x, ">", -700.0, result, 0.0)


def exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Overflows and passes NaN on as a float does. Under 1e-307, it gives zero."""
    series, exponent = _exp_parts(builder, _select(builder, x, ">", 710.0, 710.0, x))
    power = builder.bitcast(builder.add(exponent, constant(1023 << 52, INTEGERS)), REALS)
    return _select(builder, x, "<", -708.0, 0.0, builder.fmul(series, power))


def _log_of_normal(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """x = m * 2^n with m near 1, and log m by the series of 2 atanh((m - 1) / (m + 1))."""
    bits = builder.bitcast(x, INTEGERS)
    root_half = constant(0x3FE6A09E667F3BCD, INTEGERS)
    power = builder.ashr(builder.sub(bits, root_half), constant(52, INTEGERS))
    m = builder.bitcast(builder.sub(bits, builder.shl(power, constant(52, INTEGERS))), REALS)
    s = builder.fdiv(builder.fsub(m, constant(1.0)), builder.fadd(m, constant(1.0)))
    series = builder.fmul(s, _polynomial(builder, builder.fmul(s, s), [2 / n for n in range(1, 21, 2)]))
    small = builder.trunc(power, ir.VectorType(ir.IntType(32), WIDTH))
    return call(builder, "fmuladd", builder.sitofp(small, REALS), constant(math.log(2)), series)


def bounded_log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """LOG_ZERO for anything that is not positive."""
    return _select(builder, x, ">", TINY, _log_of_normal(builder, x), LOG_ZERO)


def log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """As for a float, at zero, below it and at infinity."""
    scaled = builder.fmul(x, _select(builder, x, "<", TINY, 2.0**64, 1.0))
    result = builder.fsub(_log_of_normal(builder, scaled), _select(builder, x, "<", TINY, 64 * math.log(2), 0.0))
    otherwise = _select(builder, x, "==", 0.0, -math.inf, math.nan)
    return _select(builder, x, ">", 0.0, _select(builder, x, "<", math.inf, result, x), otherwise)


@cache
def _erfc_series() -> list[float]:
    """Of log(erfc(z) exp(z^2) / t) in 2t - 1, where t = 2 / (2 + z). That is smooth for all positive z."""
    from scipy.special import erfcx

    series = np.polynomial.Chebyshev.interpolate(lambda u: np.log(erfcx(4 / (u + 1) - 2) * 2 / (u + 1)), 23)
    return series.convert(kind=np.polynomial.Polynomial).coef.tolist()


def erfc(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Relative error under 1e-12, in the tail too."""
    z = call(builder, "fabs", x)
    t = builder.fdiv(constant(2.0), builder.fadd(z, constant(2.0)))
    series = _polynomial(builder, call(builder, "fmuladd", t, constant(2.0), constant(-1.0)), _erfc_series())
    tail = builder.fmul(t, exp(builder, builder.fsub(series, builder.fmul(z, z))))
    return _select(builder, x, "<", 0.0, builder.fsub(constant(2.0), tail), tail)
