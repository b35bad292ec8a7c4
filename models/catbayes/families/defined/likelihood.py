"""A defined model behind the common interface."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np

from catbayes.compiled.likelihood import Likelihood
from catbayes.compiled.parameter_map import Layout
from catbayes.compiled.pointers import Binding
from catbayes.errors import InputError
from catbayes.families.base import Assignment
from catbayes.families.defined.compilation import Compiler, Plan
from catbayes.families.defined.definition import Definition
from catbayes.families.defined.interpreter import Interpreter
from catbayes.families.defined.runs import ROW_OF, UNIT_OF, Sequences, run_record, sequences_of, state_shapes
from catbayes.families.defined.stepping import Watch
from catbayes.families.design import Design
from catbayes.support.options import choose

_MOST_WATCHED = 100_000_000
_CHECKED_TRIALS = 60  # of each vector, in Python
_NO_WATCH = Watch(np.empty(0), np.empty((0, 0)), np.empty((0, 2), int))
_LARGE = 10_000  # trials, from which it pays to compile for the table's own numbers of categories and features


class DefinedLikelihood(Likelihood):
    def __init__(self, model: Definition, design: Design, assignment: Assignment) -> None:
        self.sequences, self._order = sequences_of(model, design, assignment)
        unit, layout, facts = assignment.grouping.unit, assignment.layout, self.sequences.facts
        row, unit_rows = np.full(len(unit), -1), np.append(0, np.bincount(unit[unit >= 0]).cumsum())
        row[self._order] = np.where(facts[:, UNIT_OF] >= 0, unit_rows[facts[:, UNIT_OF]] + facts[:, ROW_OF], -1)
        super().__init__(design.trials, design.stimuli.of_trial, unit, row, layout)
        self.defined, self.n_choices = model, len(self.sequences.combinations)
        self.scratch = self.size + layout.max_blocks * len(layout.varies) + design.n_categories
        self.scratch += self.sequences.state_size
        self.products = np.diff(unit_rows) * self.n_choices * (self.sequences.state_size + design.n_features)

        choices = [own for own in model.parameters.values() if own.choices is not None]
        whole = {own.name: all(isinstance(v, Integral) for v in own.choices_on(design).values()) for own in choices}
        labels = design.trials[["participant", "trial"]].iloc[self._order]
        self.interpreter = Interpreter(model, self.sequences, layout, vars(design.options), whole, labels)
        sizes = (design.n_categories, design.n_features) if len(unit) >= _LARGE else ()
        self._compiler, self._design = Compiler(model, vars(design.options), whole, sizes), design

    @property
    def _data(self) -> tuple[Sequences, Layout, Watch]:
        return self.sequences, self.layout, _NO_WATCH

    @cached_property
    def plan(self) -> Plan:
        return self._compiler.plan(self._data)

    @property
    def one_lane(self) -> bool:  # type: ignore[override]
        return self.plan.on_floats

    @property
    def smooth(self) -> bool:  # type: ignore[override]
        return not (self.plan.on_floats or self.plan.jumps)

    @property
    def remark(self) -> str:  # type: ignore[override]
        if not self.plan.on_floats:
            how = "with exact gradients" if self.smooth else "without gradients, since its comparisons make it jump"
            return f"Compiled for eight parameter vectors at once, {how}."
        return f"Compiled for one parameter vector at a time, without gradients, since {self.plan.reason}"

    def bind(self, gradient: bool) -> Binding:
        return self._compiler.bind(self.plan, self._data, gradient)

    def explain(self, unit: int, vector: np.ndarray) -> str:
        try:
            self.interpreter.probabilities(unit, vector)
        except InputError as error:
            return str(error)
        return (
            f"The {self.defined.name} model failed{self.interpreter.anywhere(unit)}: compiled, it gave NaN, compared "
            "one or raised an error, although it runs as Python. Does it use a variable that it has not yet set?"
        )

    def check(self, examples: Callable[[], np.ndarray]) -> None:
        """Python runs a few units' first trials, and the compiled code runs every trial of every draw."""
        if self.defined.interpreted:
            return
        vectors = examples()
        units = np.linspace(0, self.n_units - 1, min(len(vectors), 3)).astype(int)
        cases = [(unit, vectors[draw, unit]) for draw, unit in enumerate(units)]
        expected = [self.interpreter.probabilities(*case, _CHECKED_TRIALS) for case in cases]
        for (unit, vector), python in zip(cases, expected, strict=True):
            differs = np.abs(self.probabilities(unit, vector[None])[: len(python), :, 0] - python).max(axis=1) > 1e-6
            if differs.any() and not self._is_unstable(unit, vector, python, differs.argmax()):
                raise InputError(
                    f"The {self.defined.name} model gives other probabilities compiled than as Python"
                    f"{self.interpreter.anywhere(unit)}. Does it draw random numbers, keep values outside its state, "
                    "or overflow an integer?"
                )
        for unit in range(self.n_units if len(vectors) > 1 else 0):
            self.probabilities(unit, vectors[:, unit])
        for unit in units:
            alone = np.concatenate([self.probabilities(unit, vector) for vector in vectors[:, unit, None]], axis=-1)
            if np.abs(self.probabilities(unit, vectors[:, unit]) - alone).max() > 1e-6:
                raise InputError(
                    f"The {self.defined.name} model's probabilities depend on which other parameter values are run "
                    "beside it. In a loop up to `at_least(count)`, the turns beyond `count` must change nothing."
                )

    def _is_unstable(self, unit: int, vector: np.ndarray, python: np.ndarray, row: int) -> bool:
        """Whether rounding alone can change this row, as where a learner diverges or breaks a tie."""
        again = self.interpreter.probabilities(unit, vector, _CHECKED_TRIALS)
        nudged = self.interpreter.with_rounding_errors(unit, vector, _CHECKED_TRIALS)
        return np.array_equal(again, python) and any(np.abs(own - python)[: row + 1].max() > 1e-7 for own in nudged)

    def probabilities(self, unit: int, vectors: np.ndarray) -> np.ndarray:
        if self.defined.interpreted:
            return np.stack([self.interpreter.probabilities(unit, vector) for vector in vectors], axis=-1)
        return super().probabilities(unit, vectors)

    def _watched(
        self, unit: int, vectors: np.ndarray, watch: Watch, prepare: Callable[[], Any] = lambda: None
    ) -> Iterator[np.ndarray]:
        binding = self._compiler.watching(self.plan, (self.sequences, self.layout, watch))
        model = self.compiled(binding, True)
        for vector in vectors[:, None]:
            prepare()
            yield self.without_nan(self.predictions(model, unit, vector), unit, vector)[..., 0]

    def simulated(self, unit: int, vectors: np.ndarray, wanted: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A model that depends on responses must draw them in turn. Each then has probability one."""
        if not self.defined.depends_on_responses:
            return self.probabilities(unit, vectors)
        uniforms = np.full(len(wanted), -1.0)
        own = np.flatnonzero(wanted[self._order] & (self.sequences.facts[:, UNIT_OF] == unit))

        def draw() -> np.ndarray:
            uniforms[own] = rng.random(len(own))
            return uniforms

        if self.defined.interpreted:
            return np.stack([self.interpreter.probabilities(unit, vector, None, draw()) for vector in vectors], axis=-1)
        return np.stack(list(self._watched(unit, vectors, _NO_WATCH._replace(uniforms=uniforms), draw)), axis=-1)

    def _element_labels(self, name: str, run: Any, shape: tuple[int, ...]) -> list[str]:
        items = (f"({', '.join(f'{x:g}' for x in item)})" for item in run.items)
        named: dict[Any, Any] = {"item": list(items) if "item" in self.defined.state[name] else []}
        named |= {"feature": self._design.features, "category": self._design.categories}
        dimensions = zip(self.defined.state[name], shape, strict=True)
        return [", ".join(own) for own in product(*(named.get(d, map(str, range(1, n + 1))) for d, n in dimensions))]

    def states(self, name: str, vectors: np.ndarray) -> Iterator[tuple[np.ndarray, list[str], np.ndarray]]:
        choose("state", name, list(self.defined.state))
        data, place = self.sequences, list(self.defined.state).index(name)
        runs = [run_record(data, number, self.interpreter.options) for number in range(len(data.run_sizes))]
        shapes = [list(state_shapes(self.defined, *own).values()) for own in zip(runs, data.run_sizes, strict=True)]
        spans = np.array([(sum(map(math.prod, own[:place])), math.prod(own[place])) for own in shapes], int)
        if (size := self.max_rows * spans[:, 1].max() * len(vectors)) > _MOST_WATCHED:
            raise InputError(
                f"The draws of {name} would take {size:,} numbers for one participant; the limit is "
                f"{_MOST_WATCHED:,}. Ask for fewer draws."
            )
        watch = _NO_WATCH._replace(states=np.empty((self.max_rows, spans[:, 1].max())), spans=spans)
        for unit in range(self.n_units):
            found = np.stack([watch.states.copy() for _ in self._watched(unit, vectors[:, unit], watch)], axis=-1)
            for number, stop, _ in data.passes[slice(*data.unit_passes[unit : unit + 2])]:
                own = data.run_trials[number] + np.flatnonzero(
                    data.facts[data.run_trials[number] : stop, UNIT_OF] == unit
                )
                labels = self._element_labels(name, runs[number], shapes[number][place])
                yield self._order[own], labels, found[data.facts[own, ROW_OF], : len(labels)]
