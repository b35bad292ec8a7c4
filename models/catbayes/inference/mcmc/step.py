"""The sampler as a PyMC step method."""

from typing import Any

import numpy as np
import pymc as pm
from pymc.blocking import PointType, StatsType
from pymc.step_methods.compound import BlockedStep

from catbayes.errors import InputError
from catbayes.inference.mcmc.target import population_of
from catbayes.inference.mcmc.variables import choice_variables, participant_variables, population_variables
from catbayes.inference.mcmc.warm_up import Sampler


class ModeStep(BlockedStep):
    """Updates every variable of a `build_model` model, with moves that cross between participants' modes.

    `pm.sample(step=ModeStep())` runs it for a fixed number of draws. `fit` runs the same step, but keeps all
    four of the chains that it advances at once, and goes on until they converge. Each chain warms up
    by itself from dispersed starts, so `pm.sample`'s initial values are not used.

    Examples
    --------
    >>> import pymc as pm
    >>> with cb.build_model(trials, "exemplar"):
    ...     step = cb.ModeStep()  # for pm.sample(step=step)
    """

    name = "modes"
    default_blocked = True
    default_tune_steps = 0
    stats_dtypes_shapes: dict[str, Any] = {"total_log_likelihood": (float, [])}  # noqa: RUF012

    def __init__(self, vars: Any = None, *, model: Any = None, blocked: bool = True, rng: Any = None) -> None:
        model = pm.modelcontext(model)
        if not hasattr(model, "hierarchy"):
            raise InputError("ModeStep needs a model from catbayes.build_model.")
        if not model.hierarchy.effects:
            raise InputError("This model has no continuous parameter, so there is nothing for ModeStep to sample.")
        self.hierarchy, self.vars = model.hierarchy, model.value_vars
        expected = {*self.hierarchy.priors, *self.hierarchy.standardised, *self.hierarchy.choice_names, "response"}
        if (
            {rv.name for rv in model.basic_RVs} != expected
            or model.potentials
            or len(vars or self.vars) != len(self.vars)
        ):
            raise InputError("ModeStep samples the whole of an unchanged catbayes model. Use formulas and priors.")
        self.population = population_of(model)
        self.rng = np.random.default_rng(rng)
        self._model = model
        self._sampler: Sampler | None = None
        self._to_values: Any = None

    def warmed_up(self) -> Sampler:
        sampler = Sampler(self.hierarchy.likelihood, self.population, self.rng)
        sampler.warm_up()
        return sampler

    def setup_chain(self, rng: Any, tune: int, draws: int) -> None:
        super().setup_chain(rng, tune, draws)
        self._sampler = None

    def point(self, vector: np.ndarray, units: np.ndarray, people: np.ndarray) -> PointType:
        """The model's value variables at one of the sampler's states."""
        model: Any = self._model
        if self._to_values is None:
            inputs = [rv.type() for rv in model.free_RVs]
            outputs = [
                transform.forward(x, *rv.owner.inputs) if (transform := model.rvs_to_transforms[rv]) else x
                for rv, x in zip(model.free_RVs, inputs, strict=True)
            ]
            self._to_values = pm.compile(inputs, outputs, mode="FAST_COMPILE")
        population = population_variables(self.hierarchy, vector[None, None])
        draw = population.merge(
            participant_variables(self.hierarchy, population, units[None, None], people[None, None])
        )
        draw = draw.merge(choice_variables(self.hierarchy, draw, self.rng))
        values = self._to_values(*(draw[rv.name].values[0, 0] for rv in model.free_RVs))
        return {model.rvs_to_values[rv].name: value for rv, value in zip(model.free_RVs, values, strict=True)}

    def step(self, point: PointType) -> tuple[PointType, StatsType]:
        with self.hierarchy.likelihood.explaining():
            sampler = self._sampler = self._sampler or self.warmed_up()
            draws = sampler.fill(sampler.room_for(1), int(np.ceil(sampler.slowest)))
        population, units, likelihood, people = (part[0, 0] for part in draws)
        return self.point(population, units, people), [{"total_log_likelihood": likelihood}]
