"""The posterior as arrays, with the priors read off the PyMC model."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy.linalg
from scipy import sparse

from catbayes.errors import InputError
from catbayes.specification.hierarchy import Effect, Hierarchy, zero_sum_basis

if TYPE_CHECKING:
    from catbayes.specification.pymc_model import CategoryModel

CHAINS = 4  # they advance together, and each takes two of the likelihood's eight lanes
SHARED = -1
# A value that everybody shares is given SDs this small, as shares of its spread, so that no move need know of it.
PINNED = 1e-4
_NODES = np.array([1 / 6, 1 / 2, 5 / 6])
_LADDER = np.geomspace(1e-12, 1e12, 2500)


class Population(NamedTuple):
    """The population vector holds every coefficient of a mean, grouped by coordinate; any partial correlations, as
    coefficients that move no mean; and then every SD."""

    predictors: np.ndarray  # (units, coefficients)
    coordinate_coefficients: np.ndarray  # where each coordinate's coefficients start
    spans: np.ndarray  # (units, coordinates, 2): the first and the end of the predictors that are not zero
    coordinate_sd: np.ndarray  # for each coordinate, the index in the vector of the SD that its units have
    person_sd: np.ndarray  # the same for the effects that a person's units share; empty if there are none
    unit_person: np.ndarray
    person_starts: np.ndarray  # where each person's units start in `members`
    members: np.ndarray
    weights: np.ndarray  # the coordinates of any weights over features that sum to one
    axes: np.ndarray  # (coefficients, coefficients): rows are directions that the design makes independent
    axis_spans: np.ndarray  # (coefficients, 2): the same for each axis
    unit_group: np.ndarray  # each unit's condition
    index_group: np.ndarray  # (vector,): the only condition that an entry affects, or SHARED
    counted: np.ndarray  # (chains, people): who belongs to it. In a mixture of models, that changes as the chains run
    correlated: np.ndarray  # the coordinates that go together over people
    copulas: np.ndarray  # room for moves/copula.py
    usual_sd: np.ndarray  # (coordinates,): a wide SD between units, under the priors
    prior_centre: np.ndarray  # (vector,): where each prior's knots are measured from
    # Each log prior is piecewise quadratic: exact for normal and half-normal priors, and close for any other.
    prior_pieces: np.ndarray  # (vector, 2): first piece and end
    knots: np.ndarray  # (pieces, 2): left end and width
    quadratics: np.ndarray  # (pieces, 3), in the position within the piece


def indices(hierarchy: Hierarchy) -> dict[str, np.ndarray]:
    """Each population variable's indices in the vector, as (values, coordinates)."""
    found: dict[str, np.ndarray] = {}
    size = 0
    for effect in hierarchy.effects:
        widths = [mean.predictors.shape[1] for mean in effect.means]
        block = size + np.arange(effect.basis.shape[1] * sum(widths)).reshape(-1, sum(widths)).T
        found |= dict(zip([mean.name for mean in effect.means], np.split(block, np.cumsum(widths)[:-1]), strict=True))
        size += block.size
    singles = [*hierarchy.partials, *(name for effect in hierarchy.effects for name in sd_names(hierarchy, effect))]
    return found | {name: np.array([[size + i]]) for i, name in enumerate(singles)}


def sd_names(hierarchy: Hierarchy, effect: Effect) -> list[str]:
    """Between people, and then within them. A shared effect's are the sampler's alone."""
    return [f"{effect.name}_sd", f"{effect.name}_within_sd"][: 1 + hierarchy.person_effects]


def pinned_sds(hierarchy: Hierarchy) -> dict[str, float]:
    return {name: PINNED * own.spread for own in hierarchy.effects if own.shared for name in sd_names(hierarchy, own)}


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
    value = (x if contrast is None else np.outer(x, contrast) + prior.offset).reshape(
        len(x), *[1] * (variable.ndim - 1), -1
    )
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


def _membership(codes: np.ndarray) -> sparse.csr_array:
    """(groups, units)"""
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def _index_groups(predictors: np.ndarray, condition: np.ndarray, person: np.ndarray | None, size: int) -> np.ndarray:
    """With one condition there is nothing to separate. Conditions that share people move together, so the first
    of them stands for all, and the others' entries are contrasts with it."""
    index_group = np.full(size, SHARED)
    for index, column in enumerate(predictors.T):
        if condition.max() > 0 and len(reached := np.unique(condition[column != 0])) == 1:
            index_group[index] = reached[0]
    if person is not None:
        shared = _membership(condition) @ _membership(person).T
        linked = sparse.csgraph.connected_components(shared @ shared.T)[1]
        index_group[np.isin(index_group, np.unique(linked, return_index=True)[1])] = SHARED
    return index_group


def _axes(predictors: np.ndarray, person: np.ndarray | None) -> np.ndarray:
    """With person effects, the axes also keep apart what varies between people and what varies within them."""
    products = predictors.T @ predictors
    if person is None:
        return np.linalg.eigh(products)[1].T
    totals = _membership(person) @ predictors / np.sqrt(np.bincount(person))[:, None]
    return scipy.linalg.eigh(totals.T @ totals, products + np.diag(1e-9 * np.diag(products) + 1e-300))[1].T


def _spans(rows: np.ndarray) -> np.ndarray:
    """With many conditions, most of a row is zero."""
    used = rows != 0
    return np.column_stack([used.argmax(axis=1), rows.shape[1] - used[:, ::-1].argmax(axis=1)])


def _people(person: np.ndarray) -> dict[str, np.ndarray]:
    starts = np.append(0, np.cumsum(np.bincount(person)))
    members, counted = np.argsort(person, kind="stable"), np.ones((CHAINS, len(starts) - 1), bool)
    return {"unit_person": person.copy(), "person_starts": starts, "members": members, "counted": counted}


def first_units(population: Population, n: int) -> Population:
    """The same population, without the people who come after these units."""
    return population._replace(predictors=population.predictors[:n], **_people(population.unit_person[:n]))


def with_own_room(population: Population) -> Population:
    """For another thread."""
    return population._replace(copulas=np.empty_like(population.copulas))


def population_of(model: "CategoryModel") -> Population:
    hierarchy = model.hierarchy
    where = indices(hierarchy)
    size = sum(index.size for index in where.values())
    # A zero-sum prior is alike in all directions, so one contrast shows it.
    contrasts = {
        m.name: np.pad([1, -1], (0, len(e.basis) - 2)) / np.sqrt(2)
        for e in hierarchy.effects
        for m in e.means
        if e.sums_to_zero
    }
    prior_pieces, prior_centre, pinned = np.zeros((size, 2), int), np.zeros(size), pinned_sds(hierarchy)
    tables: list[tuple[np.ndarray, np.ndarray]] = []
    for name, index in where.items():
        start = sum(len(knots) for knots, _ in tables)
        if name in pinned:  # a narrow normal
            tables.append((pinned[name] * np.array([[0.99, 0.02]]), np.array([[0.0, 50, -50]])))
        else:
            tables.append(_tabulate(model, name, contrasts.get(name)))
        if name in contrasts and hierarchy.priors[name].centre:
            prior_centre[index] = hierarchy.priors[name].offset @ zero_sum_basis(len(contrasts[name]))
        prior_pieces[index] = start, start + len(tables[-1][0])

    of_coordinate = [effect for effect in hierarchy.effects for _ in range(effect.basis.shape[1])]
    matrices = [np.hstack([mean.predictors for mean in effect.means]) for effect in of_coordinate]
    person = hierarchy.person if hierarchy.person_effects else None
    starts = np.cumsum([0, *(predictors.shape[1] for predictors in matrices)])
    knots, quadratics = (np.concatenate(part) for part in zip(*tables, strict=True))
    predictors = np.ascontiguousarray(np.pad(np.hstack(matrices), [(0, 0), (0, len(hierarchy.partials))]))
    condition = np.unique(hierarchy.units["condition"], return_inverse=True)[1]
    weights = [hierarchy.coordinates[e.name] for e in hierarchy.effects if e.weighs_features and not e.shared]
    axes = scipy.linalg.block_diag(*(_axes(own, person) for own in matrices), np.eye(len(hierarchy.partials)))
    n_correlated = len(hierarchy.correlated)
    population = Population(
        predictors=predictors,
        coordinate_coefficients=starts,
        spans=np.stack([start + _spans(own) for start, own in zip(starts, matrices, strict=False)], axis=1),
        coordinate_sd=np.array([where[sd_names(hierarchy, e)[-1]].item() for e in of_coordinate]),
        person_sd=np.array([where[f"{e.name}_sd"].item() for e in of_coordinate if hierarchy.person_effects], int),
        **_people(hierarchy.person),
        weights=np.r_[weights[0] if weights else slice(0)],
        axes=np.ascontiguousarray(axes),
        axis_spans=_spans(axes),
        unit_group=condition,
        index_group=_index_groups(predictors, condition, person, size),
        correlated=np.array([hierarchy.coordinates[name].start for name in hierarchy.correlated], int),
        copulas=np.zeros((3 * CHAINS + 1, n_correlated + 2, max(n_correlated, 1))),
        usual_sd=np.array([effect.spread for effect in of_coordinate]),
        prior_centre=prior_centre,
        prior_pieces=prior_pieces,
        knots=knots,
        quadratics=quadratics,
    )
    wide = total_sds(population, prior_quantiles(population, np.array(0.84)))
    return population._replace(usual_sd=np.where([own.shared for own in of_coordinate], population.usual_sd, wide))


def prior_quantiles(population: Population, levels: np.ndarray) -> np.ndarray:
    """`levels` is (..., vector), or broadcasts to it."""
    levels = np.broadcast_to(levels, np.broadcast_shapes(np.shape(levels), (len(population.prior_pieces),)))
    result = np.empty(levels.shape)
    for i, (start, stop) in enumerate(population.prior_pieces):
        left, width = population.knots[start:stop].T
        log_density = population.quadratics[start:stop] @ [1, 0.5, 0.25]
        mass = np.cumsum(np.append(0, width * np.exp(log_density - log_density.max())))
        result[..., i] = np.interp(levels[..., i], mass / mass[-1], np.append(left, left[-1] + width[-1]))
    return result + population.prior_centre


def indices_of(population: Population, coordinates: np.ndarray) -> np.ndarray:
    """The indices of these coordinates' coefficients and SDs."""
    starts = population.coordinate_coefficients
    coefficients = [index for i in coordinates for index in range(starts[i], starts[i + 1])]
    return np.array([*coefficients, *np.unique(population.coordinate_sd[coordinates])], int)


def unit_means(population: Population, vectors: np.ndarray, people: np.ndarray | None = None) -> np.ndarray:
    """(..., units, coordinates), from population vectors and, if given, the people's effects."""
    starts = population.coordinate_coefficients
    means = np.stack([vectors[..., a:b] @ population.predictors[:, a:b].T for a, b in pairwise(starts)], axis=-1)
    return means + people[..., population.unit_person, :] if people is not None and people.size else means


def total_sds(population: Population, vectors: np.ndarray) -> np.ndarray:
    """(..., coordinates): how far a unit lies from the population's mean, its person's effect included."""
    own = vectors[..., population.coordinate_sd]
    return np.hypot(own, vectors[..., population.person_sd]) if len(population.person_sd) else own


def to_roots(population: Population, vectors: np.ndarray) -> np.ndarray:
    """With each SD as its square root, whose posterior is close to normal even where it reaches zero."""
    means, sds = np.split(vectors, [len(population.axes)], axis=-1)
    return np.concatenate([means, np.sqrt(np.abs(sds))], axis=-1)


def from_roots(population: Population, roots: np.ndarray) -> np.ndarray:
    """A negative root gives a negative SD, which no prior allows."""
    means, sds = np.split(roots, [len(population.axes)], axis=-1)
    return np.concatenate([means, sds * np.abs(sds)], axis=-1)
