"""How a user's functions are compiled: checked indices, no NaN lost in a comparison, and states as attributes."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import cache
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, compiler, compiler_machinery, errors, ir, ir_utils, untyped_passes
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import models, overload, register_model
from numba.np.arrayobj import populate_array

from catbayes.compiled.arithmetic import COMPARISONS, maximum, minimum
from catbayes.compiled.jit import INTERNAL
from catbayes.compiled.pointers import give_up_if
from catbayes.compiled.simd import NumberType, highest, intrinsic
from catbayes.families.defined.masks import at_least

_UNCHECKED = ("flat", "ctypes")  # numba does not check these against an array's bounds
_DECISIONS = {"lt", "le", "gt", "ge", "eq", "ne", "not_", "bool", "int", "round", "floor", "ceil", "argmax", "argmin"}
_DECISIONS |= {"argsort", "fmax", "fmin", "nan_to_num"}
_RULES = "__catbayes__"  # in a compiled function's globals: its single-number states, its options' words, and `jumps`


class StateArray(types.Array):
    """An array that knows which state it belongs to, as do its rows and slices."""

    promoted: set[str] = set()  # noqa: RUF012 (the plain states that code tried to give a parameter-dependent value)

    def __init__(self, dtype: Any, ndim: int, layout: Any, state: str) -> None:
        self.state = state
        super().__init__(dtype, ndim, layout, name=f"state.{state}({dtype}, {ndim}d, {layout})")

    @property
    def key(self) -> Any:
        return *super().key, self.state

    def copy(self, dtype: Any = None, ndim: Any = None, layout: Any = None, readonly: Any = None) -> Any:
        plain = super().copy(dtype, ndim, layout, readonly)
        return StateArray(plain.dtype, plain.ndim, plain.layout, self.state) if plain.mutable else plain


register_model(StateArray)(models.ArrayModel)


@infer_global(operator.setitem)
class _NotePromotion(AbstractTemplate):
    """Never types anything. A state stays plain, so that code may branch on it, unless this sees it needs more."""

    def generic(self, args: Any, keywords: Any) -> None:
        target, value = args[0], getattr(args[-1], "dtype", args[-1])
        if isinstance(target, StateArray) and isinstance(value, NumberType) and target.dtype != value:
            StateArray.promoted.add(target.state)


@cache
def viewer(state: str | None) -> Any:
    """A function of a pointer and a shape, that gives the array there: of this state or, for None, read-only."""

    @intrinsic
    def view(typing: Any, pointer: Any, shape: Any) -> Any:
        dtype, ndim = pointer.dtype, len(shape)
        kind = (
            StateArray(dtype, ndim, "C", state) if state is not None else types.Array(dtype, ndim, "C", readonly=True)
        )

        def lower(context: Any, builder: llvm.IRBuilder, _: Any, args: Any) -> llvm.Value:
            sizes, array = cgutils.unpack_tuple(builder, args[1]), context.make_array(kind)(context, builder)
            strides = [context.get_constant(types.intp, context.get_abi_sizeof(context.get_data_type(dtype)))]
            for size in sizes[:0:-1]:
                strides.insert(0, builder.mul(strides[0], size))
            return populate_array(array, args[0], sizes, strides, strides[-1], None)._getvalue()

        return kind(pointer, types.UniTuple(types.intp, ndim)), lower

    return view


def _typed_as(choose_code: Callable[..., Any]) -> Callable[..., Any]:
    """A function for compiled code, from one that picks its code by the arguments' types."""

    def function(*arguments: Any) -> Any:
        raise NotImplementedError

    function.__name__ = function.__qualname__ = choose_code.__name__
    options: Any = {"forceinline": True, "boundscheck": True}
    overload(function, strict=False, jit_options=options)(choose_code)
    return function


def _extreme(of_two: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def of_array(a: Any) -> Any:
        found = a[0]
        for i in range(1, len(a)):
            found = of_two(found, a[i])
        return found

    def of_numbers(a: Any, b: Any) -> Any:
        return of_two(a, b)

    def of_several(a: Any, *rest: Any) -> Any:
        return of_two(a, function(*rest))

    def code(*kinds: Any) -> Any:
        return of_array if len(kinds) == 1 else of_numbers if len(kinds) == 2 else of_several

    for own in (of_array, of_numbers, of_several, code):
        own.__name__ = own.__qualname__ = f"{own.__name__}_{of_two.__name__}"
    function = _typed_as(code)
    return function


@_typed_as
def _deciding(value: Any) -> Any:
    """Goes before anything that turns numbers into a decision, where a NaN would be lost."""
    if isinstance(getattr(value, "dtype", value), NumberType):
        raise errors.TypingError(BRANCHES)
    if isinstance(value, types.Array) and isinstance(value.dtype, types.Float):
        return lambda value: give_up_if(np.isnan(value.max()) if value.size else False)
    return (lambda value: give_up_if(value != value)) if isinstance(value, types.Float) else lambda value: None


@_typed_as
def _comparing(value: Any) -> Any:
    """The same before a comparison, in a model that may jump. Our own numbers keep a NaN through one."""
    return (lambda value: None) if isinstance(value, NumberType) else lambda value: _deciding(value)


@overload(at_least, strict=False, jit_options={"forceinline": True})
def _at_least(count: Any) -> Any:
    return lambda count: math.ceil(min(highest(count), 1e18))


@_typed_as
def _summed(values: Any) -> Any:
    def of_any(values: Any) -> Any:
        total = 0
        for value in values:
            total += value
        return total

    return of_any


@_typed_as
def _silent(*values: Any) -> Any:
    return lambda *values: None


@_typed_as
def _read(value: Any) -> Any:
    return (lambda value: value[0]) if isinstance(value, StateArray) else lambda value: value


BRANCHES = "it branches on a value that depends on a parameter"
BUILTINS = {"max": _extreme(maximum), "min": _extreme(minimum), "sum": _summed, "print": _silent, "breakpoint": _silent}


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(compiler_machinery.FunctionPass):
    _name = "catbayes_dialect"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        function = state.func_ir
        function._definitions = ir_utils.build_definitions(function.blocks)
        for block in function.blocks.values():
            old, block.body = block.body, []
            for statement in old:
                block.body.append(_rewritten(statement, block, function))
        function._definitions = ir_utils.build_definitions(function.blocks)
        return True


def _decided_on(value: Any, function: Any) -> list[Any]:
    """The variables whose values this expression turns into a decision."""
    if value.op in ("binop", "unary"):
        return value.list_vars() if value.fn.__name__ in _DECISIONS else []
    callee = ir_utils.guard(ir_utils.get_definition, function, value.func) if value.op == "call" else None
    if isinstance(callee, ir.Global) and callee.name in _DECISIONS:
        return list(value.args)
    is_method = isinstance(callee, ir.Expr) and callee.op == "getattr" and callee.attr in _DECISIONS
    return [callee.value, *value.args] if callee is not None and is_method else []


def _rewritten(statement: Any, block: Any, function: Any) -> Any:
    """Whatever must come before it is added to the block."""
    (singles, words, jumps), loc = function.func_id.func.__globals__[_RULES], statement.loc
    value = getattr(statement, "value", None)

    def stored(value: Any) -> Any:
        variable = block.scope.redefine("$dialect", loc)
        block.body.append(ir.Assign(value, variable, loc))
        return variable

    def called(callee: Any, variable: Any) -> Any:
        return ir.Expr.call(stored(ir.Global(callee.__name__, callee, loc)), [variable], (), loc)

    if isinstance(statement, ir.SetAttr):
        array = stored(ir.Expr.getattr(statement.target, statement.attr, loc))
        return ir.SetItem(array, stored(ir.Const(0 if statement.attr in singles else ..., loc)), value, loc)
    if isinstance(value, ir.Const | ir.Global | ir.FreeVar):  # an option's words are numbers here
        if isinstance(value.value, str) and value.value in words:
            statement.value = ir.Const(words[value.value], loc)
        elif isinstance(value.value, tuple | frozenset) and any(own in words for own in map(str, value.value)):
            statement.value = ir.Const(tuple(words.get(own, -1) for own in value.value), loc)
    elif isinstance(value, ir.Expr) and value.op == "getattr" and value.attr in _UNCHECKED:
        raise errors.UnsupportedError(f"`.{value.attr}` is not checked against an array's bounds", loc)
    elif isinstance(value, ir.Expr) and value.op == "getattr" and value.attr in singles:
        statement.value = called(_read, stored(value))
    elif isinstance(value, ir.Expr):
        guard = _comparing if jumps and value.op == "binop" and value.fn in COMPARISONS else _deciding
        for variable in _decided_on(value, function):
            stored(called(guard, variable))
    return statement


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Rewrite, untyped_passes.InlineClosureLikes)
        passes.finalize()
        return [passes]


def compiled(
    function: FunctionType, tag: str, allocates: bool, jumps: bool, singles: set[str], words: Mapping[str, int]
) -> Any:
    """`tag` keeps its machine code apart from that of other functions of its name. With `jumps`, it may compare
    values that depend on parameters."""
    function.__qualname__, function.__globals__[_RULES] = f"{function.__name__}_{tag}", (singles, words, jumps)
    function.__module__ = __name__  # numba imports this to load the code from its cache
    options: Any = {"forceinline": True, "boundscheck": True, "pipeline_class": _Compiler, "_nrt": allocates}
    return numba.njit(**INTERNAL, **options)(function)
