"""The posterior as arrays for catbayes.jit, with the priors read off the PyMC model."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from catbayes.errors import InputError
from catbayes.hierarchy import Hierarchy

if TYPE_CHECKING:
    from catbayes.model import CategoryModel

SHARED = -1
_NODES = np.array([1 / 6, 1 / 2, 5 / 6])
LIFT_STEPS, LIFT_STEP = 400, 0.02
_LADDER = np.geomspace(1e-12, 1e12, 2500)


class Population(NamedTuple):
    """The population vector holds every coefficient of a mean, grouped by coordinate, and then every SD."""

    design: np.ndarray  # (units, coefficients)
    coordinate_coefficients: np.ndarray  # where each coordinate's coefficients start
    coordinate_sd: np.ndarray  # each coordinate's place in the vector
    attention: np.ndarray  # its coordinates
    axes: np.ndarray  # (coefficients, coefficients): rows are directions that the design makes independent
    unit_group: np.ndarray  # each unit's condition
    place_group: np.ndarray  # (vector,): the only condition that a place affects, or SHARED
    # Each log prior is piecewise quadratic: exact for normal and half-normal priors, and close for any other.
    prior_pieces: np.ndarray  # (vector, 2): first piece and end
    knots: np.ndarray  # (pieces, 2): left end and width
    quadratics: np.ndarray  # (pieces, 3), in the position within the piece
    # See bridge.py.
    lapse_sd: int  # its place, or -1 if the lapse is fixed
    lift: np.ndarray  # at each step of that SD from zero, and as at the last step beyond them
    lapse_tally: np.ndarray  # (steps, 2): visits, and the sum of their log densities' slopes with respect to log SD


def places(hierarchy: Hierarchy) -> dict[str, np.ndarray]:
    """Each population variable's places in the vector, as (values, coordinates)."""
    found: dict[str, np.ndarray] = {}
    size = 0
    for effect in hierarchy.effects:
        widths = [mean.design.shape[1] for mean in effect.means]
        block = size + np.arange(effect.basis.shape[1] * sum(widths)).reshape(-1, sum(widths)).T
        found |= dict(zip([mean.name for mean in effect.means], np.split(block, np.cumsum(widths)[:-1]), strict=True))
        size += block.size
    return found | {f"{e.name}_sd": np.array([[size + i]]) for i, e in enumerate(hierarchy.effects)}


def _tabulate(model: "CategoryModel", name: str, contrast: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    import pymc as pm
    from pymc.logprob.utils import ParameterValueError
    from pytensor.compile.mode import Mode

    prior = model.hierarchy.priors[name]
    # Knots crowd around the prior's own numbers, where its peak and edges lie.
    centres = np.unique([0.0, *(prior.numbers if prior.family not in ("Normal", "HalfNormal") else [])])
    edges = np.unique(np.add.outer(centres, np.concatenate([-_LADDER, [0], _LADDER])))
    knots = np.column_stack([edges[:-1], np.diff(edges)])
    x = (knots[:, :1] + knots[:, 1:] * _NODES).ravel()
    # Every element of the variable has the same prior, so the first one shows it.
    variable = model[name]
    value = (x if contrast is None else np.outer(x, contrast)).reshape(len(x), *[1] * (variable.ndim - 1), -1)
    try:
        with np.errstate(all="ignore"):
            log_density = pm.logp(variable, value).eval(mode=Mode("py", "None"))
    except ParameterValueError as error:
        raise InputError(f"The prior {prior} for {name} is not valid: it needs {error}.") from None
    log_density = log_density.reshape(len(knots), len(_NODES), -1)[..., 0]
    inside = np.isfinite(log_density).all(axis=1)
    if not inside.any():
        raise InputError(f"The prior {prior} for {name} has no density anywhere. Check its numbers.")
    return knots[inside], log_density[inside] @ np.linalg.inv(np.vander(_NODES, increasing=True)).T


def _place_groups(design: np.ndarray, condition: np.ndarray, size: int) -> np.ndarray:
    """With one condition there is nothing to separate."""
    place_group = np.full(size, SHARED)
    for place, column in enumerate(design.T):
        if condition.max() > 0 and len(reached := np.unique(condition[column != 0])) == 1:
            place_group[place] = reached[0]
    return place_group


def population_of(model: "CategoryModel") -> Population:
    hierarchy = model.hierarchy
    where = places(hierarchy)
    size = sum(place.size for place in where.values())
    # A zero-sum prior is alike in all directions, so one contrast shows it.
    contrasts = {
        m.name: np.pad([1, -1], (0, len(e.basis) - 2)) / np.sqrt(2) for e in hierarchy.effects for m in e.means if e.dim
    }
    prior_pieces = np.zeros((size, 2), int)
    tables: list[tuple[np.ndarray, np.ndarray]] = []
    for name, place in where.items():
        start = sum(len(knots) for knots, _ in tables)
        tables.append(_tabulate(model, name, contrasts.get(name)))
        prior_pieces[place] = start, start + len(tables[-1][0])

    designs, coordinate_sd = [], []
    for effect in hierarchy.effects:
        designs += [np.hstack([mean.design for mean in effect.means])] * effect.basis.shape[1]
        coordinate_sd += [where[f"{effect.name}_sd"].item()] * effect.basis.shape[1]
    starts = np.cumsum([0, *(design.shape[1] for design in designs)])
    axes = np.zeros((starts[-1], starts[-1]))
    for design, start, stop in zip(designs, starts, starts[1:], strict=False):
        axes[start:stop, start:stop] = np.linalg.eigh(design.T @ design)[1].T
    knots, quadratics = (np.concatenate(part) for part in zip(*tables, strict=True))
    design = np.ascontiguousarray(np.hstack(designs))
    condition = np.unique(hierarchy.units["condition"], return_inverse=True)[1]
    return Population(
        design=design,
        coordinate_coefficients=starts,
        coordinate_sd=np.array(coordinate_sd),
        attention=np.r_[hierarchy.coordinates.get("attention", slice(0))],
        axes=axes,
        unit_group=condition,
        place_group=_place_groups(design, condition, size),
        prior_pieces=prior_pieces,
        knots=knots,
        quadratics=quadratics,
        lapse_sd=where["lapse_sd"].item() if "lapse_sd" in where else -1,
        lift=np.zeros(LIFT_STEPS),
        lapse_tally=np.zeros((LIFT_STEPS, 2)),
    )


def prior_quantiles(population: Population, levels: np.ndarray) -> np.ndarray:
    """`levels` is (..., vector), or broadcasts to it."""
    levels = np.broadcast_to(levels, np.broadcast_shapes(np.shape(levels), (len(population.prior_pieces),)))
    result = np.empty(levels.shape)
    for i, (start, stop) in enumerate(population.prior_pieces):
        left, width = population.knots[start:stop].T
        log_density = population.quadratics[start:stop] @ [1, 0.5, 0.25]
        mass = np.cumsum(np.append(0, width * np.exp(log_density - log_density.max())))
        result[..., i] = np.interp(levels[..., i], mass / mass[-1], np.append(left, left[-1] + width[-1]))
    return result


def places_of(population: Population, coordinates: np.ndarray) -> np.ndarray:
    """The places of these coordinates' coefficients and SDs."""
    starts = population.coordinate_coefficients
    coefficients = [place for i in coordinates for place in range(starts[i], starts[i + 1])]
    return np.array([*coefficients, *np.unique(population.coordinate_sd[coordinates])], int)


def unit_means(population: Population, vectors: np.ndarray) -> np.ndarray:
    """(..., units, coordinates), from population vectors."""
    starts = population.coordinate_coefficients
    parts = [vectors[..., a:b] @ population.design[:, a:b].T for a, b in pairwise(starts)]
    return np.stack(parts, axis=-1)
