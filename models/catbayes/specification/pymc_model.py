"""The hierarchy as a PyMC model."""

import inspect
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import ZeroSumTransform

from catbayes.compiled.links import LINKS
from catbayes.errors import InputError
from catbayes.specification.building import build_hierarchy
from catbayes.specification.correlations import correlated
from catbayes.specification.hierarchy import Effect, Hierarchy
from catbayes.specification.latent_classes import LatentClasses
from catbayes.specification.priors import Prior
from catbayes.specification.pytensor_ops import Bernoulli, Categorical, Probabilities, Responses
from catbayes.specification.settings import Model, model_settings
from catbayes.trials import validate
from catbayes.trials.holding_out import holding_out
from catbayes.trials.table import observed_trials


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
        if prior.centre:
            shape = tuple(len(pm.modelcontext(None).coords[dim] or ()) for dim in dims)
            about_zero = partial(distribution.dist, *prior.args, **prior.kwargs, shape=shape)
            return pm.CustomDist(
                name,
                dist=lambda size: about_zero() + prior.offset,
                logp=lambda value: pm.logp(about_zero(), value - prior.offset),
                signature="->(n)",
                shape=shape,
                dims=dims,
                default_transform=ZeroSumTransform([-1]),
            )
        return distribution(name, *prior.args, **prior.kwargs, dims=dims or None)
    except (TypeError, ValueError) as error:
        raise InputError(f"PyMC cannot use the prior {prior} for {name}: {error}") from None


def _standardised(hierarchy: Hierarchy, unit: str) -> dict[str, Any]:
    """Declare the z variables. Gives the standard scores that they make, as (units or people, elements)."""
    found, effects = {}, {effect.name: effect for effect in hierarchy.effects}
    for name, dims in hierarchy.standardised.items():
        effect = effects[name.removesuffix("_person_z" if dims[0] == "person" else "_z")]
        own = [unit if dim == "participant" else dim for dim in dims]
        z = (pm.ZeroSumNormal if effect.sums_to_zero else pm.Normal)(name, dims=own)
        found[name] = z if effect.dim else z[:, None]
    bases = {name + hierarchy.top_level: effects[name].basis for name in hierarchy.correlated}
    partials = [_variable(name, prior, ()) for name, prior in hierarchy.partials.items()]
    mixed = correlated([pt.dot(found[name], basis) for name, basis in bases.items()], partials, pt)
    return found | {name: pt.dot(z, basis.T) for (name, basis), z in zip(bases.items(), mixed, strict=True)}


def _participant_values(effect: Effect, hierarchy: Hierarchy, scores: dict[str, Any], unit: str) -> Any:
    """Declare an effect's variables. Gives its values on the link scale, as (units, elements)."""
    own = effect.dims
    values: Any = sum(
        pt.dot(mean.predictors, variable.reshape((mean.predictors.shape[1], len(effect.basis))))
        for mean in effect.means
        for variable in [_variable(mean.name, mean.prior, ("condition",) * mean.by_condition + own)]
    )
    sds = [_variable(name, prior, ()) for name, prior in effect.sds.items()]
    if len(sds) > 1:
        values += sds[0] * scores[f"{effect.name}_person_z"][hierarchy.person]
    if sds:
        values += sds[-1] * scores[f"{effect.name}_z"]
    natural = LINKS[effect.link].to_natural(values if own else values[:, 0], pt)
    pm.Deterministic(effect.name, natural, dims=(unit, *own))
    return values


def _probabilities(hierarchy: Hierarchy, responses: Responses, unit: str = "participant") -> Any:
    """Declare all of a model's parameters. `unit` names their dimension."""
    scores = _standardised(hierarchy, unit)
    vectors = [pt.dot(_participant_values(own, hierarchy, scores, unit), own.basis) for own in hierarchy.effects]
    combination = pt.zeros((len(hierarchy.units), 1))
    for name, size in zip(hierarchy.choice_names, hierarchy.choice_sizes, strict=True):
        combination = combination * size + pm.Categorical(name, np.full(size, 1 / size), dims=unit)[:, None]
    parts = vectors + [combination] * (not vectors or bool(hierarchy.choices))
    return Probabilities(responses)(pt.concatenate(parts, axis=1))


def _observe(p: Any, responses: Responses) -> None:
    if responses.n_categories == 2:
        Bernoulli("response", p=p[:, 1], observed=responses.observed, dims="observation")
    else:
        Categorical("response", p=p, observed=responses.observed, dims="observation")


def model_from(hierarchy: Hierarchy) -> CategoryModel:
    responses = Responses(hierarchy)
    with CategoryModel(coords={**hierarchy.coords, "observation": np.arange(len(responses.row))}) as model:
        _observe(_probabilities(hierarchy, responses), responses)
    model.hierarchy = hierarchy
    return model


def latent_model_from(classes: LatentClasses) -> pm.Model:
    """Each model's variables are named `<model>::<variable>`."""
    every = {name: Responses(own) for name, own in classes.hierarchies.items()}
    first = next(iter(every.values()))
    with pm.Model(coords={**classes.coords, "observation": np.arange(len(first.row))}) as model:
        frequency: Any = pm.Dirichlet(
            "frequency", np.ones((classes.group.max() + 1, len(every))), dims=("group", "model")
        )
        strategy = pm.Categorical("strategy", frequency[classes.group], dims="person")
        person, p = classes.person_of_trial[observed_trials(classes.trials)], 0
        for index, (name, hierarchy) in enumerate(classes.hierarchies.items()):
            with pm.Model(name):
                own = _probabilities(hierarchy, every[name], classes.unit_dimension(name))
            p = pt.where(pt.eq(strategy[person], index)[:, None], own, p)
        _observe(p, first)
    return model


def build_model(trials: pd.DataFrame, model: Model, *, hold_out: Any = None, **options: Any) -> CategoryModel:
    """The hierarchical `pm.Model` that `fit` samples. Print it to see every parameter, formula and prior.

    `response` holds the scored trials in the table's order, as positions in the sorted category labels.

    Examples
    --------
    >>> model = cb.build_model(trials, "exemplar", formulas="lapse ~ segment")
    >>> "lapse_slope_mean" in model.named_vars
    True
    """
    hierarchy = build_hierarchy(holding_out(validate(trials), hold_out), model_settings(model, **options))
    hierarchy.check()
    return model_from(hierarchy)
