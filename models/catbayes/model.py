"""The hierarchical model in PyMC: the one definition of the posterior."""

import inspect
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from catbayes.errors import InputError
from catbayes.hierarchy import Effect, Hierarchy, build_hierarchy
from catbayes.likelihood_ops import Bernoulli, Categorical, Probabilities, Responses
from catbayes.priors import Prior
from catbayes.settings import Settings, model_settings
from catbayes.trials import validate

_INVERSE_LINKS = {
    "log": pt.exp,
    "logit": pt.sigmoid,
    "softmax": lambda logits: pt.special.softmax(logits, axis=-1),
    "identity": pt.identity,
}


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


def _participant_values(effect: Effect) -> Any:
    """Declare an effect's variables. Gives its values on the link scale, as (units, elements)."""
    own = effect.dims
    location = sum(
        pt.dot(mean.design, variable.reshape((mean.design.shape[1], len(effect.basis))))
        for mean in effect.means
        for variable in [_variable(mean.name, mean.prior, ("condition",) * mean.by_condition + own)]
    )
    spread = _variable(f"{effect.name}_sd", effect.sd_prior, ())
    dims = ("participant", *own)
    z = pm.ZeroSumNormal(f"{effect.name}_z", dims=dims) if own else pm.Normal(f"{effect.name}_z", dims=dims)[:, None]
    values = location + spread * z
    pm.Deterministic(effect.name, _INVERSE_LINKS[effect.link](values if own else values[:, 0]), dims=dims)
    return values


def model_from(hierarchy: Hierarchy) -> CategoryModel:
    responses = Responses(hierarchy)
    with CategoryModel(coords={**hierarchy.coords, "observation": np.arange(len(responses.row))}) as model:
        vectors = [pt.dot(_participant_values(effect), effect.basis) for effect in hierarchy.effects]
        p: Any = Probabilities(responses)(pt.concatenate(vectors, axis=1))
        if len(hierarchy.coords["category"]) == 2:
            Bernoulli("response", p=p[:, 1], observed=responses.observed, dims="observation")
        else:
            Categorical("response", p=p, observed=responses.observed, dims="observation")
    model.hierarchy = hierarchy
    return model


def build_model(trials: pd.DataFrame, model: str | Settings, **options: Any) -> CategoryModel:
    """The hierarchical `pm.Model` that `fit` samples. Print it to see every parameter, formula and prior.

    `response` holds the scored trials in the table's order, as positions in the sorted category labels.
    """
    return model_from(build_hierarchy(validate(trials), model_settings(model, **options)))
