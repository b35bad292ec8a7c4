"""How a user's functions are compiled: checked indices, no NaN lost in a comparison, and states as attributes."""

import operator
from collections.abc import Callable, Mapping
from functools import cache
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, compiler, compiler_machinery, errors, ir, untyped_passes
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import models, overload, register_model
from numba.np.arrayobj import populate_array

from catbayes.compiled.arithmetic import maximum, minimum
from catbayes.compiled.jit import INTERNAL
from catbayes.compiled.pointers import give_up_if
from catbayes.compiled.simd import PLAIN, NumberType, intrinsic

_UNCHECKED = ("flat", "ctypes")  # numba does not check these against an array's bounds
_RULES = "__catbayes__"  # in a compiled function's globals: its single-number states, and its options' words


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


def _comparison(compare: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def checked(a: Any, b: Any) -> Any:
        give_up_if(a != a or b != b)
        return compare(a, b)

    def plain(a: Any, b: Any) -> Any:
        return compare(a, b)

    def code(a: Any, b: Any) -> Any:
        if isinstance(getattr(a, "dtype", a), NumberType) or isinstance(getattr(b, "dtype", b), NumberType):
            raise errors.TypingError(BRANCHES)
        return checked if isinstance(a, PLAIN) and isinstance(b, PLAIN) else plain

    for function in (checked, plain, code):  # machine code is linked by name
        function.__name__ = function.__qualname__ = f"{function.__name__}_{compare.__name__}"
    return _typed_as(code)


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
_COMPARISONS = {own: _comparison(own) for own in map(vars(operator).__getitem__, ("lt", "le", "gt", "ge", "eq", "ne"))}
BUILTINS = {"max": _extreme(maximum), "min": _extreme(minimum), "sum": _summed, "print": _silent, "breakpoint": _silent}


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(compiler_machinery.FunctionPass):
    _name = "catbayes_dialect"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        singles, words = state.func_ir.func_id.func.__globals__[_RULES]
        for block in state.func_ir.blocks.values():
            old, block.body = block.body, []
            for statement in old:
                block.body.append(self._rewritten(statement, block, singles, words))
        state.func_ir._definitions = numba.core.ir_utils.build_definitions(state.func_ir.blocks)
        return True

    @staticmethod
    def _rewritten(statement: Any, block: Any, singles: Any, words: Mapping[str, int]) -> Any:
        def stored(value: Any) -> Any:
            variable = block.scope.redefine("$dialect", statement.loc)
            block.body.append(ir.Assign(value, variable, statement.loc))
            return variable

        loc, value = statement.loc, getattr(statement, "value", None)
        if isinstance(statement, ir.SetAttr):
            array = stored(ir.Expr.getattr(statement.target, statement.attr, loc))
            return ir.SetItem(array, stored(ir.Const(0 if statement.attr in singles else ..., loc)), value, loc)
        if isinstance(value, ir.Const | ir.Global | ir.FreeVar):  # an option's words are numbers here
            if isinstance(value.value, str) and value.value in words:
                statement.value = ir.Const(words[value.value], loc)
            elif isinstance(value.value, tuple | frozenset) and any(own in words for own in map(str, value.value)):
                statement.value = ir.Const(tuple(words.get(own, -1) for own in value.value), loc)
        elif isinstance(value, ir.Expr) and value.op == "binop":
            value.fn = _COMPARISONS.get(value.fn, value.fn)
        elif isinstance(value, ir.Expr) and value.op == "getattr" and value.attr in _UNCHECKED:
            raise errors.UnsupportedError(f"`.{value.attr}` is not checked against an array's bounds", loc)
        elif isinstance(value, ir.Expr) and value.op == "getattr" and value.attr in singles:
            statement.value = ir.Expr.call(stored(ir.Global("read", _read, loc)), [stored(value)], (), loc)
        return statement


class _Compiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(_Rewrite, untyped_passes.InlineClosureLikes)
        passes.finalize()
        return [passes]


def compiled(function: FunctionType, tag: str, allocates: bool, singles: set[str], words: Mapping[str, int]) -> Any:
    """`tag` keeps its machine code apart from that of other functions of its name."""
    function.__qualname__, function.__globals__[_RULES] = f"{function.__name__}_{tag}", (singles, words)
    function.__module__ = __name__  # numba imports this to load the code from its cache
    options: Any = {"forceinline": True, "boundscheck": True, "pipeline_class": _Compiler, "_nrt": allocates}
    return numba.njit(**INTERNAL, **options)(function)
