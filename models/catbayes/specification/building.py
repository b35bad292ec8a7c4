"""Build a model's hierarchy from its settings: its units, each parameter's terms, and their priors."""

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.families.base import Family
from catbayes.families.design import Design
from catbayes.families.parameters import WITHIN_SPREAD
from catbayes.specification.formula_terms import name_part, split_formula
from catbayes.specification.formulas import Coefficient, coefficients
from catbayes.specification.hierarchy import Effect, Hierarchy, Mean, zero_sum_basis
from catbayes.specification.priors import POSITIVE, ZERO_SUM, Prior
from catbayes.specification.settings import ALL, Settings
from catbayes.trials.table import codes, progress, scored_rows

MAX_COORDINATES = 100  # free parameters per participant


def spans_conditions(trials: pd.DataFrame, family: Family) -> bool:
    """Whether what the model learns in one condition carries into another, so that the two cannot be apart."""
    runs = (codes(trials, ["participant", "run", *more]).max() for more in ([], ["condition"]))
    return family.learns_by_parameters and len(set(runs)) > 1


def find_units(trials: pd.DataFrame, family: Family) -> tuple[np.ndarray, pd.DataFrame]:
    """A person has one parameter vector in each of their conditions or, if a unit must hold whole runs, one in all."""
    if spans_conditions(trials, family):
        trials = trials.drop(columns="condition")
    unit = codes(trials, ["participant", "condition"])
    units = trials.iloc[np.unique(unit, return_index=True)[1]].reindex(columns=["participant", "condition"])
    units["condition"] = units["condition"].fillna("all") if "condition" in trials else "all"
    several = units["participant"].duplicated(keep=False)
    labels = units["participant"].mask(several, units["participant"] + " (" + units["condition"] + ")")
    return unit, units.set_index(pd.Index(labels, name=None).rename(None))


class _Builder:
    def __init__(self, design: Design, settings: Settings, units: pd.DataFrame) -> None:
        self.design, self.settings, self.declared = design, settings, settings.family.parameters
        self.by_condition = pd.get_dummies(units["condition"], dtype=float).to_numpy()
        self.sd_scales = {"sd": 1.0}
        # In format 1, each of a person's conditions was an independent draw.
        if units["participant"].duplicated().any() and settings.format_version > 1:
            self.sd_scales["within_sd"] = WITHIN_SPREAD

    def prior(self, variable: str, default: Prior) -> Prior:
        if variable not in self.settings.priors:
            return default
        prior = Prior.parse(self.settings.priors[variable])
        if (prior.family == ZERO_SUM) != (default.family == ZERO_SUM):
            raise InputError(f"{variable} cannot have the prior {prior}; it needs one like {default}.")
        lower = prior.kwargs.get("lower", prior.args[0] if prior.args and prior.family == "Uniform" else -1)
        if default.family in POSITIVE and prior.family not in POSITIVE and lower < 0:
            raise InputError(f"{variable} is an SD, but the prior {prior} allows negative values. Try {default}.")
        return prior

    def mean(self, parameter: str, name: str, predictors: np.ndarray | None, change: float | None) -> Mean:
        """`change` is the predictor's typical change, or None for the parameter's own level."""
        declared = self.declared[parameter]
        centre, spread = declared.prior_on(self.design)
        if change is not None:
            centre, spread = 0, (spread if declared.sums_to_one else declared.unit_on(self.design)) / change
        prior = self.prior(name, Prior(ZERO_SUM, spread) if declared.sums_to_one else Prior("Normal", centre, spread))
        if prior.centre and len(prior.centre) != len(labels := self.design.labels(declared.per)):
            raise InputError(f"The centre of {name} needs {len(labels)} weights, for {', '.join(labels)}.")
        return Mean(name, self.by_condition if predictors is None else predictors, predictors is None, prior)

    def effect(
        self,
        name: str,
        meaning: str,
        moves: tuple[str, ...],
        within: np.ndarray | None,
        means: list[Mean],
        shared: bool,
        change: float = 1,
    ) -> Effect:
        declared = self.declared[moves[0]]
        size, spread = len(declared.column_names(self.design)), declared.spread_on(self.design)
        basis = zero_sum_basis(size) if declared.sums_to_one else np.eye(size)
        sds = {
            f"{name}_{end}": self.prior(f"{name}_{end}", Prior("HalfNormal", spread * scale / change))
            for end, scale in self.sd_scales.items()
            if not shared
        }
        link = declared.link if within is None else "identity"
        return Effect(name, meaning, link, moves, within, declared.per, basis, means, sds, spread / change)

    def default(self, name: str, moves: tuple[str, ...], within: np.ndarray | None) -> Effect:
        shared = name in self.settings.shared
        mean = self.mean(name, f"{name}_mean", np.ones((len(self.by_condition), 1)) if shared else None, None)
        return self.effect(name, self.declared[name].meaning, moves, within, [mean], shared)

    def from_formula(self, parameter: str, together: tuple[str, ...], coefficient: Coefficient) -> Effect:
        label = coefficient.label
        name = f"{parameter}_{'slope' if label == 'segment' else name_part(label)}" if label else parameter
        means, shared = [], parameter in self.settings.shared
        for predictor in coefficient.between:
            own = predictor.label in ("Intercept", label)
            variable = f"{name}_mean" if own else f"{name}_by_{name_part(predictor.label)}"
            change = None if predictor.baseline else predictor.typical_change
            means.append(self.mean(parameter, variable, predictor.values[:, None], change))
        if not label:
            return self.effect(name, self.declared[parameter].meaning, (parameter,), None, means, shared)
        step = "from the first segment to the last" if label == "segment" else f"with {label}"
        meaning = f"the change in {self.declared[parameter].link} {parameter} {step}"
        return self.effect(name, meaning, together, coefficient.within, means, shared, coefficient.typical_change)


def _formulas(trials: pd.DataFrame, settings: Settings, estimated: list[str]) -> dict[str, str]:
    formulas = {split_formula(formula)[0]: formula for formula in settings.formulas}
    if len(formulas) < len(settings.formulas):
        raise InputError("A parameter has two formulas. Join their terms with +.")
    for name in set(formulas) - set(estimated):
        takers = ", ".join(estimated) or "no number"
        raise InputError(f"{settings.name} estimates {takers}, so it cannot take {formulas[name]!r}.")
    if spans_conditions(trials, settings.family):
        return {name: f"{name} ~ condition" for name in estimated if name not in settings.shared} | formulas
    return formulas


def _correlated(settings: Settings, effects: list[Effect]) -> tuple[str, ...]:
    able = [effect.name for effect in effects if not effect.shared and effect.basis.shape[1] == 1]
    for name in set(settings.correlated) - {*able, ALL}:
        raise InputError(f"{name} cannot be correlated. In {settings.name}, these can: {', '.join(able) or 'none'}.")
    if len(settings.correlated) == 1 and ALL not in settings.correlated:
        raise InputError(f"A correlation needs two parameters. Name another beside {settings.correlated[0]}.")
    names = tuple(name for name in able if {name, ALL} & set(settings.correlated))
    return names * (len(names) > 1)


def _refuse_impossible(hierarchy: Hierarchy) -> None:
    settings, effects = hierarchy.settings, hierarchy.effects
    size = sum(effect.basis.shape[1] for effect in effects)
    if size > MAX_COORDINATES:
        raise InputError(f"{settings.name} has {size} free parameters per person; the limit is {MAX_COORDINATES}.")
    ends = ("", "_z", "_person_z")[: 2 + hierarchy.person_effects]
    own = [*(effect.name + end for effect in effects for end in ends), *hierarchy.choice_names]
    if (names := pd.Index([*hierarchy.table()["population variable"], *own])).has_duplicates:
        raise InputError(f"Two terms would both be called {names[names.duplicated()][0]}. Rename a column or level.")
    for name in set(settings.shared) - {effect.name for effect in effects}:
        raise InputError(f"{settings.name} estimates no number called {name} here, so that cannot be shared.")
    for name in set(settings.priors) - set(hierarchy.priors):
        raise InputError(f"{settings.name} has no {name} to give a prior. It has: {', '.join(hierarchy.priors)}.")


def build_hierarchy(trials: pd.DataFrame, settings: Settings) -> Hierarchy:
    for reason in settings.idle.values():
        raise InputError(reason)
    design, family, (unit, units) = (
        Design(trials, settings.options),
        settings.family,
        find_units(trials, settings.family),
    )
    builder = _Builder(design, settings, units)
    # A single weight that sums to one is no parameter.
    numbers = [own for own in settings.estimated if own.choices is None]
    estimated = [own.name for own in numbers if not own.sums_to_one or len(design.labels(own.per)) > 1]
    formulas = _formulas(trials, settings, estimated)

    def sharing(name: str) -> tuple[str, ...]:
        """Parameters that share a slope change together, unless the second has a formula of its own."""
        group = family.slopes.get(f"{name}_slope", (name,))
        return tuple(p for p in group if p in estimated and (p == name or p not in formulas))

    effects = []
    for name in estimated:
        if name in formulas:
            found = coefficients(formulas[name], trials, unit, settings.format_version)
            effects += [builder.from_formula(name, sharing(name), coefficient) for coefficient in found]
        else:
            effects.append(builder.default(name, (name,), None))
    if settings.learning and trials["segment"][scored_rows(trials)].nunique() > 1:
        for slope, (first, *_) in family.slopes.items():
            if sharing(first) and first not in formulas and slope not in settings.set:
                effects.append(builder.default(slope, sharing(first), progress(trials)))
    choices = {own.name: list(own.choices_on(design)) for own in settings.estimated if own.choices is not None}
    hierarchy = Hierarchy(design, settings, unit, units, effects, choices, formulas, _correlated(settings, effects))
    _refuse_impossible(hierarchy)
    return hierarchy
