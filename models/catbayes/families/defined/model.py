"""`define_model`: a model from a few plain functions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from catbayes.errors import InputError
from catbayes.families.base import Assignment, Option, Variant
from catbayes.families.defined.blame import blaming
from catbayes.families.defined.definition import SIZES, STEPS, TRIAL_FIELDS, Definition, Dimension, Step
from catbayes.families.defined.snapshots import Snapshot, source_of
from catbayes.families.parameters import BIAS, DIMENSIONS, LAPSE, Parameter, check_name
from catbayes.support.options import Choice, Flag, Kind, Number, Several, Text, as_list, choose

if TYPE_CHECKING:
    from catbayes.compiled.likelihood import Likelihood
    from catbayes.families.design import Design

_OUTCOMES = ("response", "feedback", "category", "correct")
# These name dimensions of a fit, columns of a table of parameters, or arguments that stand beside a model's options.
_NO_PARAMETERS = "lapse bias chain draw person participant condition segment observation statistic "
_NO_PARAMETERS += "response loss n aic bic model"
_NO_OPTIONS = "model models name free set learning formulas priors lent trials out seed draws max_iterations cores "
_NO_OPTIONS += "scheduler overwrite running progress source parameters loss by vary starts folds datasets truth fits "
_NO_OPTIONS += "shared correlated hold_out"

LATEST: dict[str, "DefinedModel"] = {}  # users' own, by name
USED: dict[str, "DefinedModel"] = {}  # by digest, so that a fit outlives a change to its model in a notebook


@dataclass(frozen=True)
class OneOf(Kind):
    """The command line gives every value as text."""

    values: tuple[Any, ...]

    def check(self, name: str, value: Any) -> Any:
        spelled = {str(own).lower(): own for own in self.values}
        text = Text(numbers=True).check(name, value).lower()
        if equal := [own for own in self.values if not isinstance(own, str) and own == value]:
            return equal[0]
        choose(name, text, spelled)
        return spelled[text]


class DefinedModel(Definition):
    """What `define_model` gives. Use it wherever a model's name can stand."""

    @cached_property
    def file(self) -> str:
        """Where it was written, without the folders, which are nobody else's business."""
        name = Path(self.steps["choose"].__code__.co_filename).name
        return name if name.endswith(".py") and not name.removesuffix(".py").isdigit() else "the cell that defines it"

    def in_python(self) -> Self:
        """The same model, which `predict` and `simulate` run as ordinary Python: for `print` and a debugger."""
        return replace(self, interpreted=True)

    def current(self) -> Self:
        if not self.digest:
            snapshot = Snapshot()
            steps = {name: snapshot.copy(step) for name, step in self.steps.items()}
            state = {name: tuple(map(snapshot.copy, shape)) for name, shape in self.state.items()}
            parameters = {
                name: replace(own, **{part.name: snapshot.copy(getattr(own, part.name)) for part in fields(own)[2:]})
                for name, own in self.parameters.items()
            }
            options = {name: (repr(own.kind), own.default) for name, own in self.options.items()}
            digest = snapshot.digest(self.name, list(steps), list(state), list(parameters), options, self.covariates)
            copied: dict[str, Any] = {"steps": steps, "state": state, "parameters": parameters}
            copied |= {"check": Snapshot().copy(self.check), "source": source_of(snapshot.originals)}
            return replace(self, digest=digest, **copied).current()
        if not self.interpreted:
            USED[self.digest] = self
        return self

    def likelihood(self, design: "Design", assignment: Assignment) -> "Likelihood":
        from catbayes.families.defined.likelihood import DefinedLikelihood

        return DefinedLikelihood(self, design, assignment)

    def refuse_design(self, design: "Design") -> None:
        trials = design.trials
        if self.state and "count" in trials and (trials["count"] != 1).any():
            raise InputError(
                f"The {self.name} model learns trial by trial, but column 'count' pools responses, so their order is "
                "unknown. If it counts something else, use --ignore count."
            )
        for name in self.covariates:
            choose(f"covariate of {self.name}:", name, list(trials))
            if (empty := trials[name].isna()).any():
                raise InputError(f"Column {name!r}, which {self.name} reads, is empty on {empty.sum():,} trials.")
        with blaming(self):
            reason = self.check and self.check(design)
        if reason:
            raise InputError(f"The {self.name} model does not suit these trials: {str(reason).rstrip('.')}.")

    def references(self, variant: Variant) -> dict[str, str]:
        return dict(self.sources)


def _step(name: str, function: Any) -> Step:
    function, wanted = getattr(function, "py_func", function), f"{name}({', '.join(STEPS[name])})"
    if not inspect.isfunction(function):
        raise InputError(f"{name} must be a plain function, {wanted}, not {function!r}.")
    try:
        inspect.signature(function).bind(*STEPS[name])
    except TypeError:
        raise InputError(f"{function.__name__}{inspect.signature(function)} must take {wanted}'s arguments.") from None
    return function


def _shape(name: str, dimensions: Any) -> tuple[Dimension, ...]:
    check_name("state", name)
    shape = tuple(dimensions) if isinstance(dimensions, tuple | list) else (dimensions,)
    for own in shape:
        if not callable(own) and not (type(own) is int and own > 0):
            choose(f"dimension of the state {name}:", own, [*SIZES, "a whole number", "a function of the run"])
    return shape


def _option(name: str, given: Any) -> Option:
    check_name("model's option", name, _NO_OPTIONS.split())
    if isinstance(given, int | float) and not isinstance(given, bool):
        return Option(Number(-float("inf"), whole=isinstance(given, int)), given)
    values = (
        (given, not given)
        if isinstance(given, bool)
        else tuple(given if isinstance(given, Mapping) else as_list(given))
    )
    if not values or not any(all(isinstance(own, kind) for own in values) for kind in (str, int | float)):
        raise InputError(f"The option {name} needs a number, True or False, or its choices, not {given!r}.")
    words = given.items() if isinstance(given, Mapping) else ()
    return Option(OneOf(values), values[0], words={str(value): Text().check(name, own) for value, own in words})


def _citations(references: Any) -> dict[str, str]:
    """A reference in APA style is cited by its authors and year, and any other in full."""
    if isinstance(references, Mapping):
        return {Text().check("references", key): Text().check("references", own) for key, own in references.items()}
    found = {}
    for text in Several(Text(), commas=False).check("references", references):
        authors, year, _ = (*text.replace(")", "(", 1).split("(", 2), "", "")[:3]
        names = [own.strip(" &") for own in authors.split(",") if own.strip() and not own.strip().endswith(".")]
        cited = f"{names[0]} et al." if len(names) > 2 else " & ".join(names)
        found[f"{cited}, {year}" if year[:4].isdigit() else text] = text
    return found


def define_model(
    name: str,
    description: str = "is defined by its user",
    *,
    parameters: Sequence[Parameter] = (),
    state: Mapping[str, Sequence[Dimension] | Dimension] | None = None,
    shown: str | Sequence[str] = (),
    start: Step | None = None,
    choose: Step,
    observe: Step | None = None,
    learn: Step | None = None,
    lapse: bool = True,
    options: Mapping[str, Any] | None = None,
    covariates: str | Sequence[str] = (),
    references: str | Sequence[str] | Mapping[str, str] = (),
    check: Callable[["Design"], str | None] | None = None,
) -> DefinedModel:
    """A model of your own, which works wherever a built-in one does. See "Write your own model" in the manual.

    Parameters
    ----------
    description
        What it does, as it would follow "The model ...".
    state
        Each array that lives for a run, and its dimensions: "category", "feature", "item", "trial", whole numbers or
        functions of the run. With no dimensions, it is a single number. All begin as zeros.
    shown
        The states that a report draws. `states` gives any of them.
    start
        `start(p, state, run)` begins each run.
    choose
        `choose(p, state, trial, evidence)` writes each category's log evidence. catbayes applies the softmax, any
        bias and the lapse.
    observe
        `observe(p, state, trial, response)` follows each answered trial.
    learn
        `learn(p, state, trial, taught)` ends each trial that teaches.
    lapse
        False for a model without one.
    options
        Each option's choices, the default first; or a number, True or False. They are read as `run.options.<name>`.
        A dict gives each choice its words for the methods paragraph, as they would follow "It used ...".
    covariates
        Columns that the model reads, as `trial.<name>`.
    check
        Given the design, it returns the reason to refuse it, or None.

    Examples
    --------
    >>> def choose(p, state, trial, evidence):
    ...     for k in range(len(evidence)):
    ...         evidence[k] = p.weight * state.taught[k]
    >>> def learn(p, state, trial, taught):
    ...     state.taught[taught] += 1
    >>> weight = cb.Parameter("weight", "how much each lesson counts", link="log", prior=(-3, 1))
    >>> counting = cb.define_model(
    ...     "counting", "follows the base rates", parameters=[weight], state={"taught": "category"},
    ...     choose=choose, learn=learn,
    ... )
    >>> cb.predict(trials, counting, set={"weight": 0.1}).shape[0] == len(trials)
    True
    """
    check_name("model", name)
    declared = as_list(parameters)
    for own in declared:
        if not isinstance(own, Parameter):
            raise InputError(f"Each of the parameters must be a catbayes.Parameter, not {own!r}.")
        check_name("parameter", own.name, [*_NO_PARAMETERS.split(), *DIMENSIONS * (own.choices is None)])
    if len(named := {own.name: own for own in declared}) < len(declared):
        raise InputError(f"Two parameters of {name} have the same name.")
    for what, given in [("state", state), ("options", options)]:
        if not isinstance(given or {}, Mapping):
            raise InputError(f"{what} must be a dict, with an entry for each name, not {given!r}.")
    columns = Several(Text()).check("covariates", covariates)
    for column in columns:
        if column.lower() in _OUTCOMES:
            raise InputError(f"{name} cannot read {column!r} before it chooses. `learn` and `observe` are given it.")
        check_name("covariate", column, TRIAL_FIELDS)
    steps = {"start": start, "choose": choose, "observe": observe, "learn": learn}
    model = DefinedModel(
        name,
        Text().check("description", description),
        named | {own.name: own for own in ([LAPSE, BIAS] if Flag().check("lapse", lapse) else [BIAS])},
        {key: _shape(key, own) for key, own in (state or {}).items()},
        {key: _step(key, own) for key, own in steps.items() if own is not None or key == "choose"},
        {key: _option(key, own) for key, own in (options or {}).items()},
        columns,
        _citations(references),
        check,
        Several(Choice(list(state or ()), "state to show")).check("shown", shown),
    )
    if not (choose.__module__ or "").startswith("catbayes."):  # the registry lists the built-in ones
        LATEST[name] = model
    return model
