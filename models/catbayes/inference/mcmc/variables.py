"""Translate between the sampler's vectors and the PyMC model's named variables."""

from collections.abc import Mapping

import numpy as np
import xarray as xr
from scipy.special import expit, softmax

from catbayes.inference.mcmc.target import indices
from catbayes.specification.hierarchy import Hierarchy

INVERSE_LINKS = {
    "log": np.exp,
    "logit": expit,
    "softmax": lambda x: softmax(x, axis=-1),
    "identity": lambda x: x,
}


def _dataset(hierarchy: Hierarchy, variables: dict[str, tuple[tuple[str, ...], np.ndarray]]) -> xr.Dataset:
    """Arrays that start with chain and draw, reshaped to their further dimensions."""
    coords = hierarchy.coords
    data = {
        name: (
            ("chain", "draw", *dims),
            values.reshape(*values.shape[:2], *(len(coords[dim]) for dim in dims)),
        )
        for name, (dims, values) in variables.items()
    }
    dataset = xr.Dataset(data)
    return dataset.assign_coords({dim: coords.get(str(dim), np.arange(size)) for dim, size in dataset.sizes.items()})


def population_variables(hierarchy: Hierarchy, vectors: np.ndarray) -> xr.Dataset:
    """From (chains, draws, vector)."""
    where, variables = indices(hierarchy), {}
    for effect in hierarchy.effects:
        for mean in effect.means:
            dims = ("condition",) * mean.by_condition + effect.dims
            variables[mean.name] = dims, vectors[..., where[mean.name]] @ effect.basis.T
        variables |= {name: ((), vectors[..., where[name]]) for name in effect.sds}
    return _dataset(hierarchy, variables)


def participant_variables(
    hierarchy: Hierarchy, population: xr.Dataset, units: np.ndarray, people: np.ndarray
) -> xr.Dataset:
    """From (chains, draws, units or people, coordinates): each parameter on its natural scale, and standardised."""
    draws, variables = {str(name): values.values for name, values in population.items()}, {}
    for effect in hierarchy.effects:
        values, shared = (part[..., hierarchy.coordinates[effect.name]] @ effect.basis.T for part in (units, people))
        variables[effect.name] = ("participant", *effect.dims), INVERSE_LINKS[effect.link](values)
        if hierarchy.person_effects:
            draws[f"{effect.name}_person_z"] = shared / draws[f"{effect.name}_sd"][..., None, None]
        deviation = values - hierarchy.expected(effect, draws).reshape(values.shape)
        draws[f"{effect.name}_z"] = deviation / draws[effect.unit_sd][..., None, None]
    return _dataset(hierarchy, variables | {name: (dims, draws[name]) for name, dims in hierarchy.standardised.items()})


def population_vectors(hierarchy: Hierarchy, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """The inverse of `population_variables`, as (draws, vector)."""
    where = indices(hierarchy)
    basis = {mean.name: effect.basis for effect in hierarchy.effects for mean in effect.means}
    vectors = np.empty((np.size(draws[f"{hierarchy.effects[0].name}_sd"]), sum(p.size for p in where.values())))
    for name, index in where.items():
        vectors[:, index] = np.reshape(draws[name], (len(vectors), len(index), -1)) @ basis.get(name, np.eye(1))
    return vectors
