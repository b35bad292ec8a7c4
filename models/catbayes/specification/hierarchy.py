"""The structure of a hierarchical model: who has which parameters, and the populations they come from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from catbayes.compiled.likelihood import Grouping, Likelihood
from catbayes.families.design import Design
from catbayes.specification.correlations import correlated, partial_priors
from catbayes.specification.layout import Term, build_likelihood
from catbayes.specification.leaks import refuse_leaks
from catbayes.specification.priors import Prior
from catbayes.specification.settings import Settings
from catbayes.trials import categories, features
from catbayes.trials.table import codes, progress

_CHECKED_DRAWS = 8
_PARTIAL = "how two parameters go together over people, given those listed before both"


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
    link: str
    moves: tuple[str, ...]  # the model's parameters that it adds to
    within: np.ndarray | None  # what it multiplies on each trial
    dim: str | None  # "feature" or "category", if it has an element for each
    basis: np.ndarray  # (elements, coordinates)
    means: list[Mean]
    sds: dict[str, Prior]  # between people and then, if anybody has several conditions, between a person's conditions
    spread: float  # how much people might be expected to differ

    @property
    def shared(self) -> bool:
        """Whether everybody has the population's value, so that it has no SD."""
        return not self.sds

    @property
    def unit_sd(self) -> str:
        """The SD that each unit's own z score multiplies."""
        return list(self.sds)[-1]

    @property
    def weighs_features(self) -> bool:
        """Whether it is a kind of attention."""
        return (self.link, self.dim) == ("softmax", "feature")

    @property
    def sums_to_zero(self) -> bool:
        return self.basis.shape[1] < len(self.basis)

    @property
    def dims(self) -> tuple[str, ...]:
        return (self.dim,) if self.dim else ()


def zero_sum_basis(n: int) -> np.ndarray:
    """Orthonormal contrasts, the same as PyMC's, so that coordinates equal the model's value variables."""
    return np.vstack([np.eye(n - 1) - 1 / (n + math.sqrt(n)), np.full(n - 1, -1 / math.sqrt(n))])


@dataclass(frozen=True)
class Hierarchy:
    design: Design
    settings: Settings
    unit: np.ndarray  # per trial
    units: pd.DataFrame  # `participant` and `condition`, indexed by the label used in results
    effects: list[Effect]
    choices: dict[str, list[Any]]  # each estimated choice's labels, all equally likely and independent between units
    terms: dict[str, str]  # the formulas in force, by parameter
    correlated: tuple[str, ...] = ()  # the effects whose values go together over people. Each has one coordinate

    @property
    def trials(self) -> pd.DataFrame:
        return self.design.trials

    @property
    def choice_names(self) -> list[str]:
        """Of the variables that hold each unit's position among a choice's labels."""
        return [f"{name}_choice" for name in self.choices]

    @property
    def choice_sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self.choices.values()))

    @property
    def person_effects(self) -> bool:
        """Whether a person's conditions share a deviation from the population's means."""
        return any(len(effect.sds) > 1 for effect in self.effects)

    @property
    def top_level(self) -> str:
        """How the names end of the z variables by which people differ."""
        return "_person_z" if self.person_effects else "_z"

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
        return means | self.partials | {name: prior for effect in self.effects for name, prior in effect.sds.items()}

    @cached_property
    def partials(self) -> dict[str, Prior]:
        """The priors of the variables that make the correlations."""
        given, defaults = self.settings.priors, partial_priors(self.correlated)
        return {name: Prior.parse(given[name]) if name in given else own for name, own in defaults.items()}

    def correlation_factor(self, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """The Cholesky factor of the correlations, as (draws, effects, effects)."""
        partials, identity = [np.reshape(draws[name], (-1, 1)) for name in self.partials], np.eye(len(self.correlated))
        return np.stack(np.broadcast_arrays(*correlated(list(identity), partials, np)), axis=1)

    def correlate(self, draws: Mapping[str, np.ndarray], undo: bool = False) -> Mapping[str, np.ndarray]:
        """People's z variables are independent. Gives the draws with their actual standard scores in their place."""
        if not self.correlated:
            return draws
        factor, end = self.correlation_factor(draws), self.top_level
        bases = {effect.name + end: effect.basis for effect in self.effects if effect.name in self.correlated}
        z = np.stack([np.reshape(draws[name], (len(factor), -1, len(own))) @ own for name, own in bases.items()], 1)
        z = (np.linalg.inv(factor) if undo else factor) @ z[..., 0]
        return {**draws, **{name: z[:, i, :, None] @ own.T for i, (name, own) in enumerate(bases.items())}}

    @cached_property
    def standardised(self) -> dict[str, tuple[str, ...]]:
        """The dimensions of every standard normal variable, by name."""
        levels = {"z": "participant"} | ({"person_z": "person"} if self.person_effects else {})
        return {f"{e.name}_{end}": (dim, *e.dims) for e in self.effects if not e.shared for end, dim in levels.items()}

    @cached_property
    def likelihood(self) -> Likelihood:
        within = [effect.within for effect in self.effects if effect.within is not None]
        if self.settings.family.slopes.keys() & self.settings.set.keys():
            within.append(progress(self.trials))
        table = pd.DataFrame(dict(enumerate(within)), index=self.trials.index)
        grouping = Grouping.of(self.unit, codes(table, list(table)))
        terms = [
            Term(parameter, element, self.coordinates[effect.name].start + coordinate, weight * within, True)
            for effect in self.effects
            for within in [1.0 if effect.within is None else effect.within[grouping.block_trial]]
            for parameter in effect.moves
            for (element, coordinate), weight in np.ndenumerate(effect.basis)
            if weight
        ]
        return build_likelihood(self.design, self.settings, grouping, terms)

    def check(self) -> None:
        """Raise any InputError now, so that bad input never waits for PyMC or for another model's sampling."""
        likelihood = self.likelihood
        refuse_leaks(self.settings.formulas, self.trials, self.settings.family)
        likelihood.check(self.prior_vectors)

    def prior_vectors(self) -> np.ndarray:
        """A few studies' worth, always the same."""
        rng, draws = np.random.default_rng(0), {}
        for effect in self.effects:
            shapes = {mean.name: (mean.predictors.shape[1], len(effect.basis)) for mean in effect.means}
            for name, shape in (shapes | dict.fromkeys(effect.sds, ())).items():
                draws[name] = self.priors[name].draws((_CHECKED_DRAWS, *shape), rng, name)
        draws |= {name: prior.draws((_CHECKED_DRAWS,), rng, name) for name, prior in self.partials.items()}
        return self.vectors(draws | self.new_people(_CHECKED_DRAWS, rng), _CHECKED_DRAWS)

    def locations(self, effect: Effect, population: Mapping[str, np.ndarray]) -> np.ndarray:
        """An effect's population mean for each unit, as (draws, units, elements)."""
        return sum(  # type: ignore[return-value]
            mean.predictors @ np.reshape(population[mean.name], (-1, mean.predictors.shape[1], len(effect.basis)))
            for mean in effect.means
        )

    def expected(self, effect: Effect, draws: Mapping[str, np.ndarray]) -> np.ndarray:
        """`locations`, plus any effect of the unit's person."""
        if effect.shared or not self.person_effects:
            return self.locations(effect, draws)
        z = np.reshape(draws[f"{effect.name}_person_z"], (-1, len(self.coords["person"]), len(effect.basis)))
        return self.locations(effect, draws) + np.reshape(draws[f"{effect.name}_sd"], (-1, 1, 1)) * z[:, self.person]

    def coordinates_of(self, draws: Mapping[str, np.ndarray], n: int = 1) -> np.ndarray:
        """(draws, units, coordinates), from the model's free variables. A model that has none gets `n` draws."""
        parts, draws = [], self.correlate(draws)
        for effect in self.effects:
            values = self.expected(effect, draws)
            if not effect.shared:
                z = np.reshape(draws[f"{effect.name}_z"], (-1, len(self.units), len(effect.basis)))
                values = values + np.reshape(draws[effect.unit_sd], (-1, 1, 1)) * z
            parts.append(values @ effect.basis)
        return np.concatenate(parts, axis=-1) if parts else np.empty((n, len(self.units), 0))

    def vectors(self, draws: Mapping[str, np.ndarray], n: int = 1) -> np.ndarray:
        """The likelihood's parameter vectors: `coordinates_of`, and then the combination of any choices."""
        if not self.choices:
            return self.coordinates_of(draws, n)
        combination = np.ravel_multi_index([draws[name] for name in self.choice_names], self.choice_sizes)
        combination = np.reshape(combination, (-1, len(self.units), 1))
        return np.concatenate([self.coordinates_of(draws, len(combination)), combination], axis=-1)

    def new_people(self, n: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """`n` draws of everybody's standardised values and choices, which `vectors` takes beside the population's."""
        z = {
            name: rng.standard_normal((n, *(len(self.coords[dim]) for dim in dims)))
            for name, dims in self.standardised.items()
        }
        sizes = zip(self.choice_names, self.choice_sizes, strict=True)
        return z | {name: rng.integers(size, size=(n, len(self.units))) for name, size in sizes}

    def table(self) -> pd.DataFrame:
        """One row per population variable, with its meaning and prior."""
        return pd.DataFrame(
            [
                (effect.name, effect.meaning, effect.link, name, str(self.priors[name]))
                for effect in self.effects
                for name in [*(mean.name for mean in effect.means), *effect.sds]
            ]
            + [("correlations", _PARTIAL, "Fisher's z", name, str(prior)) for name, prior in self.partials.items()],
            columns=["parameter", "meaning", "link", "population variable", "prior"],
        )

    def formulas(self) -> list[str]:
        """Each parameter's formula: the user's, or one that says what the default does."""
        lines = []
        for name in (effect.name for effect in self.effects if effect.within is None):
            learns = any(name in effect.moves for effect in self.effects if effect.within is not None)
            if name in self.settings.shared:
                default = "segment" if learns else "1"
            elif len(self.coords["condition"]) > 1:
                default = "0 + condition + condition:segment" if learns else "0 + condition"
            else:
                default = "segment" if learns else "1"
            lines.append(self.terms.get(name, f"{name} ~ {default}"))
        return lines

    def __str__(self) -> str:
        settings = self.settings
        lines = [
            f"{settings.name}: {settings.family.description}",
            *[f"  {settings.summary()}"] * bool(settings.summary()),
        ]
        shared = [effect.name for effect in self.effects if effect.shared]
        lines += ["Formulas"] * bool(self.effects)
        lines += [f"  {formula}" for formula in self.formulas()]
        whose = f"{self.person.max() + 1:,} participants" + " in each of their conditions" * self.person_effects
        lines.append(f"Parameters of each of {whose}, and their population priors")
        for (name, meaning, link), rows in self.table().groupby(["parameter", "meaning", "link"], sort=False):
            lines.append(f"  {name} ({link} link): {meaning}" + "; one value for everybody" * (name in shared))
            lines += [f"    {variable} ~ {prior}" for variable, prior in rows.iloc[:, -2:].to_numpy()]
        for name, labels in self.choices.items():
            meaning = settings.family.parameters[name].meaning
            lines.append(f"  {name} (equally likely to be {' or '.join(map(str, labels))}): {meaning}")
        return "\n".join(lines + ["  none"] * (not self.effects and not self.choices))
