"""Translate between the sampler's vectors and the PyMC model's named variables."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from catbayes.compiled.links import LINKS
from catbayes.inference.mcmc.target import indices, pinned_sds
from catbayes.specification.hierarchy import Hierarchy


def _dataset(
    hierarchy: Hierarchy, shape: tuple[int, ...], variables: Mapping[str, tuple[tuple[str, ...], np.ndarray]]
) -> xr.Dataset:
    """Arrays that start with chain and draw, reshaped to their further dimensions."""
    coords = hierarchy.coords
    data = {
        name: (
            ("chain", "draw", *dims),
            values.reshape(*values.shape[:2], *(len(coords[dim]) for dim in dims)),
        )
        for name, (dims, values) in variables.items()
    }
    dataset = xr.Dataset(data, {"chain": np.arange(shape[0]), "draw": np.arange(shape[1])})
    return dataset.assign_coords({dim: coords[str(dim)] for dim in dataset.dims if dim in coords})


def population_variables(hierarchy: Hierarchy, vectors: np.ndarray) -> xr.Dataset:
    """From (chains, draws, vector)."""
    where, variables = indices(hierarchy), {}
    for effect in hierarchy.effects:
        for mean in effect.means:
            dims = ("condition",) * mean.by_condition + effect.dims
            variables[mean.name] = dims, vectors[..., where[mean.name]] @ effect.basis.T
        variables |= {name: ((), vectors[..., where[name]]) for name in effect.sds}
    variables |= {name: ((), vectors[..., where[name]]) for name in hierarchy.partials}
    return _dataset(hierarchy, vectors.shape, variables)


def participant_variables(
    hierarchy: Hierarchy, population: xr.Dataset, units: np.ndarray, people: np.ndarray
) -> xr.Dataset:
    """From (chains, draws, units or people, coordinates): each parameter on its natural scale, and standardised."""
    draws, variables = {str(name): values.values for name, values in population.items()}, {}
    for effect in hierarchy.effects:
        values, shared = (part[..., hierarchy.coordinates[effect.name]] @ effect.basis.T for part in (units, people))
        if effect.shared:
            values = hierarchy.locations(effect, draws).reshape(values.shape)
        variables[effect.name] = ("participant", *effect.dims), LINKS[effect.link].to_natural(values, np)
        if effect.shared:
            continue
        if hierarchy.person_effects:
            draws[f"{effect.name}_person_z"] = shared / draws[f"{effect.name}_sd"][..., None, None]
        deviation = values - hierarchy.expected(effect, draws).reshape(values.shape)
        draws[f"{effect.name}_z"] = deviation / draws[effect.unit_sd][..., None, None]
    scores = hierarchy.correlate(draws, undo=True)
    for name, dims in hierarchy.standardised.items():
        variables[name] = dims, scores[name].reshape(draws[name].shape)
    return _dataset(hierarchy, units.shape, variables)


def population_vectors(hierarchy: Hierarchy, draws: Mapping[str, np.ndarray]) -> np.ndarray:
    """The inverse of `population_variables`, as (draws, vector)."""
    where = indices(hierarchy)
    basis = {mean.name: effect.basis for effect in hierarchy.effects for mean in effect.means}
    first, pinned = hierarchy.effects[0].means[0], pinned_sds(hierarchy)
    n = np.size(draws[first.name]) // (first.predictors.shape[1] * len(basis[first.name]))
    vectors, draws = (
        np.empty((n, sum(p.size for p in where.values()))),
        {**draws, **{k: np.full(n, v) for k, v in pinned.items()}},
    )
    for name, index in where.items():
        vectors[:, index] = np.reshape(draws[name], (len(vectors), len(index), -1)) @ basis.get(name, np.eye(1))
    return vectors


def choice_variables(hierarchy: Hierarchy, posterior: xr.Dataset, rng: np.random.Generator) -> xr.Dataset:
    """The chains sum over any discrete choices, so each is drawn afterwards, given the unit's other parameters."""
    shape, variables = (posterior.sizes["chain"], posterior.sizes["draw"], len(hierarchy.units)), {}
    if hierarchy.choices:
        x = hierarchy.coordinates_of({str(name): own.values for name, own in posterior.items()}, shape[0] * shape[1])
        drawn = np.unravel_index(hierarchy.likelihood.draw_choices(x, rng).reshape(shape), hierarchy.choice_sizes)
        variables = {name: (("participant",), own) for name, own in zip(hierarchy.choice_names, drawn, strict=True)}
    return _dataset(hierarchy, shape, variables)
