"""Compile a defined model for the quickest kind of number that its code allows."""

import hashlib
import json
import re
from collections import namedtuple
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import FunctionType
from typing import Any, NamedTuple

from numba.core.compiler_lock import global_compiler_lock

from catbayes.compiled.jit import code_folder, inline, routine
from catbayes.compiled.pointers import Binding
from catbayes.compiled.simd import after, at, dual, lanes, numbers
from catbayes.compiled.vector_math import WIDTH
from catbayes.errors import InputError
from catbayes.families.defined import stepping
from catbayes.families.defined.blame import quoted_line
from catbayes.families.defined.definition import SIZES, STEPS, TRIAL_FIELDS, Definition
from catbayes.families.defined.dialect import BRANCHES, BUILTINS, StateArray, compiled, viewer
from catbayes.families.defined.runs import RUN_FIELDS, computed_dimensions
from catbayes.families.defined.snapshots import Snapshot
from catbayes.families.parameters import LAPSE
from catbayes.support.atomic import write_bytes


class Plan(NamedTuple):
    on_floats: bool = False
    allocates: bool = False  # the model makes arrays or lists of its own
    dependent: tuple[str, ...] = ()  # the states that depend on parameters. The others are plain floats
    jumps: bool = False  # it compares such values, so a gradient would mislead
    reason: str = ""  # why it runs on floats


@inline
def _nothing(*arguments: Any) -> None:
    pass


@inline
def _float(value: float) -> float:
    return value


def _users_line(error: Exception, files: set[str]) -> str | None:
    """numba quotes the line at which typing failed, and then the lines that called it."""
    own = [found for found in re.findall(r'File "(.+?)", line (\d+)', str(error)) if Path(found[0]).name in files]
    loc = getattr(error, "loc", None)
    own = own or re.findall(r"^Raised from (.+?) \((\d+)", str(error)) or ([(loc.filename, loc.line)] if loc else [])
    return quoted_line(own[0][0], int(own[0][1])) if own else None


def _numbas_reason(error: Exception) -> str:
    if "yield in a closure" in str(error):
        return "it takes no generator expression, so write that as a loop"
    lines = [line.strip() for line in re.sub(r"\x1b\[\d*m", "", str(error)).splitlines()]
    told = [line for line in lines if line and not line.startswith(("Failed in", "During:"))]
    return " ".join(told[: 1 + told[0].endswith(":")])[:300].rstrip(".") if told else type(error).__name__


class Compiler:
    """For one model under one set of options."""

    def __init__(
        self, model: Definition, options: Mapping[str, Any], whole_choices: Mapping[str, bool], sizes: tuple[int, ...]
    ) -> None:
        """`sizes` are the numbers of categories and features, if the code is to be for those alone."""
        self.sizes = sizes
        self.model, self.options, self.whole_choices = model, dict(options), dict(whole_choices)
        self.key = repr([model.digest, sorted(self.options.items()), self.whole_choices])
        spoken = [own for option in model.options.values() for own in getattr(option.kind, "values", ())]
        self.words = {word: code for code, word in enumerate(own for own in spoken if isinstance(own, str))}
        self._files: set[str] = set()

    def _tag(self, *more: Any) -> str:
        return hashlib.sha256(repr([self.key, code_folder(__name__).name, more]).encode()).hexdigest()[:20]

    def _records(self, plan: Plan) -> Iterator[str]:
        """The source of the functions that make `p`, `state`, `trial` and `run`.

        Sizes pass through `run`, so LLVM sees that a loop over `len(trial.x)` stays inside a state's "feature".
        """
        model = self.model
        yield "def parameters_at(data, run, values, block, choice):"
        for own in filter(None, model.slots):
            size = f"run.{SIZES[own.per]}" if own.per else "1"
            yield f" v_{own.name} = " + (f"fixed(values, ({size},))" if own.per else "values[0]")
            yield f" values = after(values, {size})"
        for i, (name, is_whole) in enumerate(self.whole_choices.items()):
            yield f" given = data.chosen[block, {i}]"
            yield f" v_{name} = {'int' * is_whole}(given if given == given else data.combinations[choice, {i}])"
        yield f" return P({''.join(f'v_{name}, ' for name in model.parameters)})"
        yield f"def lapse_of(p): return {'p.lapse' if LAPSE.name in model.parameters else 0.0}"

        yield "def state_at(data, number, run, room):"
        computed = (f"data.run_sizes[number, {i}]" for i in range(len(computed_dimensions(model))))
        for name, shape in model.state.items():
            sizes = [
                next(computed) if callable(d) else f"run.{SIZES[d]}" if d in SIZES else str(d) for d in shape or (1,)
            ]
            start = "room" if name in plan.dependent else "numbers(room, 0.0)"
            yield f" v_{name} = view_{name}({start}, ({', '.join(sizes)},))"
            yield f" room = after(room, {' * '.join(sizes)})"
        yield f" return State({''.join(f'v_{name}, ' for name in model.state)})"

        covariates = "".join(
            f"at(data.covariates, t * {len(model.covariates)} + {i}), " for i in range(len(model.covariates))
        )
        yield "def trial_at(data, run, t, item, clock, position):"
        yield " x = fixed(after(numbers(data.x, 0.0), t * run.n_features), (run.n_features,))"
        yield f" return Trial(x, item, clock, position, run, {covariates})"

        yield "def run_at(data, number):"
        n_categories, n_features = self.sizes or ("data.n_categories", "data.x.shape[1]")
        yield f" first, m = data.run_items[number], {n_features}"
        yield " n = data.run_items[number + 1] - first"
        yield " items = fixed(after(numbers(data.items, 0.0), first * m), (n, m))"
        yield " length = data.run_trials[number + 1] - data.run_trials[number]"
        values = "".join(f"{self.words.get(own, own)!r}, " for own in self.options.values())
        yield " about = data.low, data.high, data.n_values, data.is_text"
        yield f" return Run({n_categories}, m, n, length, items, *about, Options({values}))"

    def _function(self, plan: Plan, zero_of: Any, watching: bool) -> Any:
        model, tag = self.model, self._tag(plan[:-1], zero_of.__name__, watching, self.sizes)
        singles = {name for name, shape in model.state.items() if not shape}
        snapshot = Snapshot(lambda own: compiled(own, tag, plan.allocates, plan.jumps, singles, self.words), BUILTINS)
        steps = {name: snapshot.copy(model.steps[name]) if name in model.steps else _nothing for name in STEPS}
        self._files = {Path(own.__code__.co_filename).name for own in snapshot.originals}
        fields = {"P": model.parameters, "State": model.state, "Trial": [*TRIAL_FIELDS, *model.covariates]}
        fields |= {"Run": [*RUN_FIELDS, "options"], "Options": self.options}
        space: dict[str, Any] = {name: namedtuple(f"{name}_{tag}", list(own)) for name, own in fields.items()}
        space |= {f"view_{name}": viewer(name) for name in model.state}
        space |= {"fixed": viewer(None), "after": after, "at": at, "numbers": numbers, "__name__": __name__}
        made: dict[str, Any] = {}
        exec("\n".join(self._records(plan)), space, made)  # it holds only names that were checked as identifiers
        for name, function in made.items():
            function.__qualname__ = f"{name}_{tag}"
        own = {name: inline(function) for name, function in made.items()} | steps
        own |= {"zero_of": zero_of, "LANE_STEP": WIDTH if plan.on_floats else 1, "WATCHING": watching}
        function = FunctionType(stepping.step_through.__code__, vars(stepping) | own)
        function.__qualname__ = f"{model.name[:40]}_{tag}"  # numba's name for its file in the cache
        return routine(function, plan.allocates)

    def _bound(self, plan: Plan, zero_of: Any, data: tuple, watching: bool = False) -> Binding:
        key = self._tag(plan[:-1], zero_of.__name__, watching, self.sizes)
        function = _FUNCTIONS.get(key) or self._function(plan, zero_of, watching)
        binding = Binding(function, data)
        _FUNCTIONS[key] = function
        return binding

    def _why_floats(self, error: Exception) -> str:
        what = BRANCHES if BRANCHES in str(error) else "it uses what only plain numbers can do"
        return what + (f", in {where}" if (where := _users_line(error, self._files)) else ".")

    def _search(self, data: tuple) -> Plan:
        plan = Plan()
        while True:
            StateArray.promoted.clear()
            try:
                self._bound(plan, _float if plan.on_floats else lanes, data)
            except Exception as error:  # numba's own share no base class
                if not plan.on_floats and (new := StateArray.promoted & set(self.model.state) - set(plan.dependent)):
                    plan = plan._replace(dependent=tuple(sorted({*plan.dependent, *new})))
                elif not plan.on_floats and not plan.jumps and BRANCHES in str(error):
                    plan = plan._replace(jumps=True)
                elif not plan.on_floats:
                    plan = Plan(on_floats=True, reason=self._why_floats(error))
                elif not plan.allocates:
                    plan = plan._replace(allocates=True)
                else:
                    where = _users_line(error, self._files)
                    raise InputError(
                        f"numba cannot compile the {self.model.name} model: {_numbas_reason(error)}. Keep to numbers, "
                        "loops, `math` and NumPy arrays." + (f" See {where}" if where else "")
                    ) from None
            else:
                return plan

    def plan(self, data: tuple) -> Plan:
        """Failed attempts are slow, so what worked is kept beside the machine code."""
        path = code_folder(stepping.__name__) / f"{self._tag()}.json"
        with suppress(OSError, ValueError):
            on_floats, allocates, dependent, jumps, reason = json.loads(path.read_bytes())
            return Plan(on_floats, allocates, tuple(dependent), jumps, reason)
        with global_compiler_lock:
            plan = self._search(data)
        with suppress(OSError):
            write_bytes(path, json.dumps(plan).encode())
        return plan

    def bind(self, plan: Plan, data: tuple, gradient: bool = False) -> Binding:
        return self._bound(plan, _float if plan.on_floats else dual if gradient else lanes, data)

    def watching(self, plan: Plan, data: tuple) -> Binding:
        return self._bound(Plan(True, plan.allocates), _float, data, True)


_FUNCTIONS: dict[str, Any] = {}  # compiled in this process
