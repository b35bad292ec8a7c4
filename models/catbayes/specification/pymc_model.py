"""The hierarchy as a PyMC model."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from catbayes.compiled.links import LINKS
from catbayes.errors import InputError
from catbayes.specification.building import build_hierarchy
from catbayes.specification.hierarchy import Effect, Hierarchy
from catbayes.specification.priors import Prior
from catbayes.specification.pytensor_ops import Bernoulli, Categorical, Probabilities, Responses
from catbayes.specification.settings import Model, model_settings
from catbayes.trials import validate


class CategoryModel(pm.Model):
    """An ordinary PyMC model that also knows its structure, and prints it."""

    hierarchy: Hierarchy

    def __str__(self) -> str:
        return str(self.hierarchy) if hasattr(self, "hierarchy") else super().__str__()

    __repr__ = __str__


def _variable(name: str, prior: Prior, dims: tuple[str, ...]) -> Any:
    distribution = getattr(pm, prior.family)
    # PyMC ignores arguments that it does not know, so Normal(0, sd=5) would silently have an SD of 1.
    known = [word for word in inspect.signature(distribution.dist).parameters if not word.endswith("args")]
    if set(prior.kwargs) - set(known):
        raise InputError(f"PyMC cannot use the prior {prior} for {name}: it takes {', '.join(known)}.")
    try:
        return distribution(name, *prior.args, **prior.kwargs, dims=dims or None)
    except (TypeError, ValueError) as error:
        raise InputError(f"PyMC cannot use the prior {prior} for {name}: {error}") from None


def _standardised(name: str, effect: Effect, hierarchy: Hierarchy) -> Any:
    """As (units or people, elements)."""
    dims = hierarchy.standardised[name]
    z = (pm.ZeroSumNormal if effect.sums_to_zero else pm.Normal)(name, dims=dims)
    return z if effect.dim else z[:, None]


def _participant_values(effect: Effect, hierarchy: Hierarchy) -> Any:
    """Declare an effect's variables. Gives its values on the link scale, as (units, elements)."""
    own, dims = effect.dims, ("participant", *effect.dims)
    location = sum(
        pt.dot(mean.predictors, variable.reshape((mean.predictors.shape[1], len(effect.basis))))
        for mean in effect.means
        for variable in [_variable(mean.name, mean.prior, ("condition",) * mean.by_condition + own)]
    )
    sds = [_variable(name, prior, ()) for name, prior in effect.sds.items()]
    if hierarchy.person_effects:
        location += sds[0] * _standardised(f"{effect.name}_person_z", effect, hierarchy)[hierarchy.person]
    values = location + sds[-1] * _standardised(f"{effect.name}_z", effect, hierarchy)
    pm.Deterministic(effect.name, LINKS[effect.link].to_natural(values if own else values[:, 0], pt), dims=dims)
    return values


def model_from(hierarchy: Hierarchy) -> CategoryModel:
    responses = Responses(hierarchy)
    with CategoryModel(coords={**hierarchy.coords, "observation": np.arange(len(responses.row))}) as model:
        vectors = [pt.dot(_participant_values(effect, hierarchy), effect.basis) for effect in hierarchy.effects]
        combination = pt.zeros((len(hierarchy.units), 1))
        for name, size in zip(hierarchy.choice_names, hierarchy.choice_sizes, strict=True):
            combination = (
                combination * size + pm.Categorical(name, np.full(size, 1 / size), dims="participant")[:, None]
            )
        p: Any = Probabilities(responses)(
            pt.concatenate(vectors + [combination] * (not vectors or bool(hierarchy.choices)), axis=1)
        )
        if len(hierarchy.coords["category"]) == 2:
            Bernoulli("response", p=p[:, 1], observed=responses.observed, dims="observation")
        else:
            Categorical("response", p=p, observed=responses.observed, dims="observation")
    model.hierarchy = hierarchy
    return model


def build_model(trials: pd.DataFrame, model: Model, **options: Any) -> CategoryModel:
    """The hierarchical `pm.Model` that `fit` samples. Print it to see every parameter, formula and prior.

    `response` holds the scored trials in the table's order, as positions in the sorted category labels.

    Examples
    --------
    >>> model = cb.build_model(trials, "exemplar", formulas="lapse ~ segment")
    >>> "lapse_slope_mean" in model.named_vars
    True
    """
    hierarchy = build_hierarchy(validate(trials), model_settings(model, **options))
    hierarchy.check()
    return model_from(hierarchy)
