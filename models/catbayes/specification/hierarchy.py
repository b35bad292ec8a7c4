"""The structure of a hierarchical model: who has which parameters, and the populations they come from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from catbayes.errors import InputError
from catbayes.families.parameters import (
    EXPONENTIAL_DECAY_PRIOR,
    PARAMETERS,
    POPULATION_SD_SCALE,
    SLOPES,
    WITHIN_SD_SCALE,
    Link,
)
from catbayes.families.similarity.arrays import Layout
from catbayes.families.similarity.prepare import Arranged, arrange, codes, scored_rows
from catbayes.specification.formula_terms import name_part, split_formula
from catbayes.specification.formulas import Coefficient, coefficients
from catbayes.specification.layout import Term, build_layout, elements, progress, sensitivity_unit, set_values
from catbayes.specification.leaks import refuse_leaks
from catbayes.specification.priors import POSITIVE, ZERO_SUM, Prior
from catbayes.specification.settings import Settings
from catbayes.trials import categories, features
from catbayes.trials.feature_space import find_stimuli

MAX_COORDINATES = 100  # free parameters per participant


@dataclass(frozen=True)
class Mean:
    """A population variable that moves an effect's mean: one value per condition, or a single value."""

    name: str
    predictors: np.ndarray  # (units, values)
    by_condition: bool
    prior: Prior


@dataclass(frozen=True)
class Effect:
    """A participant-level parameter, normal on its link scale."""

    name: str
    meaning: str
    link: Link
    moves: tuple[str, ...]  # the model's parameters that it adds to
    within: np.ndarray | None  # what it multiplies on each trial
    dim: str | None  # "feature" or "category", for weights whose logits sum to zero
    basis: np.ndarray  # (elements, coordinates)
    means: list[Mean]
    sds: dict[str, Prior]  # between people and then, if anybody has several conditions, between a person's conditions

    @property
    def unit_sd(self) -> str:
        """The SD that each unit's own z score multiplies."""
        return list(self.sds)[-1]

    @property
    def dims(self) -> tuple[str, ...]:
        return (self.dim,) if self.dim else ()


def zero_sum_basis(n: int) -> np.ndarray:
    """Orthonormal contrasts, the same as PyMC's, so that coordinates equal the model's value variables."""
    return np.vstack([np.eye(n - 1) - 1 / (n + math.sqrt(n)), np.full(n - 1, -1 / math.sqrt(n))])


@dataclass(frozen=True)
class Hierarchy:
    trials: pd.DataFrame
    settings: Settings
    unit: np.ndarray  # per trial
    units: pd.DataFrame  # `participant` and `condition`, indexed by the label used in results
    effects: list[Effect]

    @property
    def person_effects(self) -> bool:
        """Whether a person's conditions share a deviation from the population's means."""
        return len(self.effects[0].sds) > 1

    @cached_property
    def person(self) -> np.ndarray:
        """Of each unit."""
        return pd.factorize(self.units["participant"])[0]

    @cached_property
    def coords(self) -> dict[str, list[str]]:
        return {
            **({"person": list(self.units["participant"].unique())} if self.person_effects else {}),
            "participant": list(self.units.index),
            "condition": sorted(set(self.units["condition"])),
            "feature": features(self.trials),
            "category": categories(self.trials),
        }

    @cached_property
    def coordinates(self) -> dict[str, slice]:
        """Where each effect lies in a unit's parameter vector."""
        ends = np.cumsum([effect.basis.shape[1] for effect in self.effects]).tolist()
        return {e.name: slice(end - e.basis.shape[1], end) for e, end in zip(self.effects, ends, strict=True)}

    @cached_property
    def priors(self) -> dict[str, Prior]:
        """Every population variable's prior, by name."""
        means = {mean.name: mean.prior for effect in self.effects for mean in effect.means}
        return means | {name: prior for effect in self.effects for name, prior in effect.sds.items()}

    @cached_property
    def standardised(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of every standard normal variable, by name."""
        levels = {"z": "participant"} | ({"person_z": "person"} if self.person_effects else {})
        return {f"{e.name}_{end}": (dim, *e.dims) for e in self.effects for end, dim in levels.items()}

    @cached_property
    def arranged(self) -> Arranged:
        within = [effect.within for effect in self.effects if effect.within is not None]
        if set(SLOPES) & set(self.settings.set):
            within.append(progress(self.trials))
        table = pd.DataFrame(dict(enumerate(within)), index=self.trials.index)
        block = codes(table, list(table))
        return arrange(self.trials, self.settings, self.unit, block)

    @cached_property
    def layout(self) -> Layout:
        terms = [
            Term(parameter, element, self.coordinates[effect.name].start + coordinate, weight * within, True)
            for effect in self.effects
            for within in [1.0 if effect.within is None else effect.within[self.arranged.block_trial]]
            for parameter in effect.moves
            for (element, coordinate), weight in np.ndenumerate(effect.basis)
        ]
        return build_layout(self.trials, self.arranged, self.settings, set_values(self.trials, self.settings), terms)

    def check(self) -> None:
        """Raise any InputError now, so that bad input never waits for PyMC or for another model's sampling."""
        refuse_leaks(self.settings.formulas, self.trials)
        _ = self.layout

    def locations(self, effect: Effect, population: Mapping[str, np.ndarray]) -> np.ndarray:
        """An effect's population mean for each unit, as (draws, units, elements)."""
        return sum(  # type: ignore[return-value]
            mean.predictors @ np.reshape(population[mean.name], (-1, mean.predictors.shape[1], len(effect.basis)))
            for mean in effect.means
        )

    def expected(self, effect: Effect, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """`locations`, plus any effect of the unit's person."""
        if not self.person_effects:
            return self.locations(effect, draws)
        z = np.reshape(draws[f"{effect.name}_person_z"], (-1, len(self.coords["person"]), len(effect.basis)))
        return self.locations(effect, draws) + np.reshape(draws[f"{effect.name}_sd"], (-1, 1, 1)) * z[:, self.person]

    def vectors(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """The kernel's parameter vectors (draws, units, coordinates), from the model's free variables."""
        parts = []
        for effect in self.effects:
            z = np.reshape(draws[f"{effect.name}_z"], (-1, len(self.units), len(effect.basis)))
            spread = np.reshape(draws[effect.unit_sd], (-1, 1, 1))
            parts.append((self.expected(effect, draws) + spread * z) @ effect.basis)
        return np.concatenate(parts, axis=-1)

    def new_people(self, n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """`n` draws of everybody's standardised values, which `vectors` takes beside the population's."""
        return {
            name: rng.standard_normal((n, *(len(self.coords[dim]) for dim in dims)))
            for name, dims in self.standardised.items()
        }

    def table(self) -> pd.DataFrame:
        """One row per population variable, with its meaning and prior."""
        return pd.DataFrame(
            [
                (effect.name, effect.meaning, effect.link, name, str(self.priors[name]))
                for effect in self.effects
                for name in [*(mean.name for mean in effect.means), *effect.sds]
            ],
            columns=["parameter", "meaning", "link", "population variable", "prior"],
        )

    def formulas(self) -> list[str]:
        """Each parameter's formula: the user's, or one that says what the default does."""
        given = {split_formula(formula)[0]: formula for formula in self.settings.formulas}
        lines = []
        for name in (effect.name for effect in self.effects if effect.within is None):
            learns = any(name in effect.moves for effect in self.effects if effect.within is not None)
            if len(self.coords["condition"]) > 1:
                default = "0 + condition + condition:segment" if learns else "0 + condition"
            else:
                default = "segment" if learns else "1"
            lines.append(given.get(name, f"{name} ~ {default}"))
        return lines

    def __str__(self) -> str:
        settings = self.settings
        lines = [f"{settings.name}: {settings.family.description}", f"  {settings.summary()}", "Formulas"]
        lines += [f"  {formula}" for formula in self.formulas()]
        whose = f"{self.person.max() + 1:,} participants" + " in each of their conditions" * self.person_effects
        lines.append(f"Parameters of each of {whose}, and their population priors")
        for (name, meaning, link), rows in self.table().groupby(["parameter", "meaning", "link"], sort=False):
            lines.append(f"  {name} ({link} link): {meaning}")
            lines += [f"    {variable} ~ {prior}" for variable, prior in rows.iloc[:, -2:].to_numpy()]
        return "\n".join(lines)


def find_units(trials: pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """A person has one set of parameters in each of their conditions."""
    unit = codes(trials, ["participant", "condition"])
    units = trials.iloc[np.unique(unit, return_index=True)[1]].reindex(columns=["participant", "condition"])
    units["condition"] = units["condition"].fillna("all") if "condition" in trials else "all"
    several = units["participant"].duplicated(keep=False)
    labels = units["participant"].mask(several, units["participant"] + " (" + units["condition"] + ")")
    return unit, units.set_index(pd.Index(labels, name=None).rename(None))


class _Builder:
    def __init__(self, trials: pd.DataFrame, settings: Settings, unit: np.ndarray, units: pd.DataFrame) -> None:
        self.trials, self.settings, self.unit = trials, settings, unit
        self.by_condition = pd.get_dummies(units["condition"], dtype=float).to_numpy()
        self.sd_scales = {"sd": POPULATION_SD_SCALE}
        # In format 1, each of a person's conditions was an independent draw.
        if units["participant"].duplicated().any() and settings.format_version > 1:
            self.sd_scales["within_sd"] = WITHIN_SD_SCALE
        self.log_unit = math.log(sensitivity_unit(find_stimuli(trials), settings))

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

    def mean(self, parameter: str, name: str, design: np.ndarray | None, change: float | None) -> Mean:
        """`change` is the predictor's typical change, or None for the parameter's own level."""
        declared = PARAMETERS[parameter]
        centre, spread = declared.prior
        if parameter == "decay" and self.settings.forgetting == "exponential":
            centre, spread = EXPONENTIAL_DECAY_PRIOR
        centre += self.log_unit * declared.in_feature_units
        if change is not None:
            centre, spread = 0, (spread if declared.per else 1) / change
        default = Prior(ZERO_SUM, spread) if declared.per else Prior("Normal", centre, spread)
        return Mean(name, self.by_condition if design is None else design, design is None, self.prior(name, default))

    def effect(
        self,
        name: str,
        meaning: str,
        moves: tuple[str, ...],
        within: np.ndarray | None,
        means: list[Mean],
        change: float = 1,
    ) -> Effect:
        declared, labels = PARAMETERS[moves[0]], elements(moves[0], self.trials)
        basis = zero_sum_basis(len(labels)) if labels else np.ones((1, 1))
        sds = {
            f"{name}_{end}": self.prior(f"{name}_{end}", Prior("HalfNormal", scale / change))
            for end, scale in self.sd_scales.items()
        }
        link = declared.link if within is None else "identity"
        return Effect(name, meaning, link, moves, within, declared.per, basis, means, sds)

    def default(self, name: str, moves: tuple[str, ...], within: np.ndarray | None) -> Effect:
        return self.effect(name, PARAMETERS[name].meaning, moves, within, [self.mean(name, f"{name}_mean", None, None)])

    def from_formula(self, parameter: str, shared: tuple[str, ...], coefficient: Coefficient) -> Effect:
        label = coefficient.label
        name = f"{parameter}_{'slope' if label == 'segment' else name_part(label)}" if label else parameter
        means = []
        for predictor in coefficient.between:
            own = predictor.label in ("Intercept", label)
            variable = f"{name}_mean" if own else f"{name}_by_{name_part(predictor.label)}"
            change = None if predictor.baseline else predictor.typical_change
            means.append(self.mean(parameter, variable, predictor.values[:, None], change))
        if not label:
            return self.effect(name, PARAMETERS[parameter].meaning, (parameter,), None, means)
        step = "from the first segment to the last" if label == "segment" else f"with {label}"
        meaning = f"the change in {PARAMETERS[parameter].link} {parameter} {step}"
        return self.effect(name, meaning, shared, coefficient.within, means, coefficient.typical_change)


def build_hierarchy(trials: pd.DataFrame, settings: Settings) -> Hierarchy:
    unit, units = find_units(trials)
    builder = _Builder(trials, settings, unit, units)
    estimated = [name for name in settings.estimated if len(elements(name, trials)) != 1]
    if settings.idle:
        raise InputError(
            f"With prototype_share set to 0 or 1, {settings.idle[0]} has no effect and cannot be identified. "
            "Fit the model that is not a mixture."
        )
    formulas = {split_formula(formula)[0]: formula for formula in settings.formulas}
    if len(formulas) < len(settings.formulas):
        raise InputError("A parameter has two formulas. Join their terms with +.")
    for name in set(formulas) - set(estimated):
        raise InputError(f"{settings.name} estimates {', '.join(estimated)}, so it cannot take {formulas[name]!r}.")

    def sharing(name: str) -> tuple[str, ...]:
        """A mixture's two sensitivities change together, unless the second has a formula of its own."""
        group = SLOPES.get(f"{name}_slope", (name,))
        return tuple(p for p in group if p in estimated and (p == name or p not in formulas))

    effects = []
    for name in estimated:
        if name in formulas:
            found = coefficients(formulas[name], trials, unit, settings.format_version)
            effects += [builder.from_formula(name, sharing(name), coefficient) for coefficient in found]
        else:
            effects.append(builder.default(name, (name,), None))
    if settings.learning and trials["segment"][scored_rows(trials)].nunique() > 1:
        for slope, (first, *_) in SLOPES.items():
            if sharing(first) and first not in formulas and slope not in settings.set:
                effects.append(builder.default(slope, sharing(first), progress(trials)))

    hierarchy = Hierarchy(trials, settings, unit, units, effects)
    size = sum(effect.basis.shape[1] for effect in effects)
    if not 0 < size <= MAX_COORDINATES:
        raise InputError(f"{settings.name} has {size} free parameters per person; it needs 1 to {MAX_COORDINATES}.")
    ends = ("", "_z", "_person_z")[: 2 + hierarchy.person_effects]
    names = pd.Index([*hierarchy.table()["population variable"], *(e.name + end for e in effects for end in ends)])
    if names.has_duplicates:
        raise InputError(f"Two terms would both be called {names[names.duplicated()][0]}. Rename a column or level.")
    for name in set(settings.priors) - set(hierarchy.priors):
        raise InputError(f"{settings.name} has no {name} to give a prior. It has: {', '.join(hierarchy.priors)}.")
    return hierarchy
