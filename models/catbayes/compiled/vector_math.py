"""Exponentials and logarithms as SIMD instructions for catbayes.compiled.jit. LLVM's own call libm per element."""

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils

WIDTH = 8
REALS = ir.VectorType(ir.DoubleType(), WIDTH)
INTEGERS = ir.VectorType(ir.IntType(64), WIDTH)
LOG_ZERO = -1e100  # stands for log(0), and stays finite under arithmetic
TINY = 1e-306  # counts as zero in a logarithm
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


def exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Relative error under 1e-14. Zero below -700, and constant above 300 so that products stay finite."""
    capped = builder.select(builder.fcmp_ordered("<", x, constant(300.0)), x, constant(300.0))
    rounded = call(builder, "fmuladd", capped, constant(1 / math.log(2)), constant(_ROUNDER))
    power = builder.fsub(rounded, constant(_ROUNDER))
    rest = call(builder, "fmuladd", power, constant(-_LN2_HIGH), capped)
    rest = call(builder, "fmuladd", power, constant(-_LN2_LOW), rest)
    series = _polynomial(builder, rest, [1 / math.factorial(n) for n in range(12)])
    exponent = builder.shl(builder.bitcast(rounded, INTEGERS), constant(52, INTEGERS))
    result = builder.bitcast(builder.add(builder.bitcast(series, INTEGERS), exponent), REALS)
    return builder.select(builder.fcmp_ordered(">", x, constant(-700.0)), result, constant(0.0))


def log(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """x = m * 2^n with m near 1, and log m by the series of 2 atanh((m - 1) / (m + 1))."""
    bits = builder.bitcast(x, INTEGERS)
    root_half = constant(0x3FE6A09E667F3BCD, INTEGERS)
    power = builder.ashr(builder.sub(bits, root_half), constant(52, INTEGERS))
    m = builder.bitcast(builder.sub(bits, builder.shl(power, constant(52, INTEGERS))), REALS)
    s = builder.fdiv(builder.fsub(m, constant(1.0)), builder.fadd(m, constant(1.0)))
    series = builder.fmul(s, _polynomial(builder, builder.fmul(s, s), [2 / n for n in range(1, 21, 2)]))
    small = builder.trunc(power, ir.VectorType(ir.IntType(32), WIDTH))
    result = call(builder, "fmuladd", builder.sitofp(small, REALS), constant(math.log(2)), series)
    return builder.select(builder.fcmp_ordered(">", x, constant(TINY)), result, constant(LOG_ZERO))
