"""Carry a person along when the population, or their own effect, moves: as far as their data allow.

Each of their units picks one component of its mixture. That makes the person's posterior Gaussian, and they keep
their standardised place in it. The well measured stay put, and the poorly measured follow, so neither slows the chain.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from catbayes.compiled.jit import helper, hot, inline
from catbayes.compiled.losses import CompiledModel, batch_log_likelihood
from catbayes.compiled.simd import Number, Numbers, after, at, in_pairs, lanes, numbers, short_loop
from catbayes.compiled.vector_math import WIDTH
from catbayes.inference.mcmc.moves.acceptance import choose_candidate
from catbayes.inference.mcmc.moves.copula import correlates_people, correlates_units, find_copula, log_copula
from catbayes.inference.mcmc.proposals.mixture import (
    Components,
    aligned_rows,
    colour,
    combine,
    shares_in_lanes,
    whiten,
)
from catbayes.inference.mcmc.state import State
from catbayes.inference.mcmc.target import CHAINS, SHARED, Population

# Log densities: of each lane's candidate population, of what is carried to it, and of the lane's present state.
PRIOR, CARRIED, PRESENT = range(3)
_EARLIER = 2
_BEFORE, _AFTER = 0, 2  # the rows of a mean; its SD's is the next


class Carrying(NamedTuple):
    """Room for two candidates per chain. A `member` is one of a person's units; after them comes their effect."""

    candidates: np.ndarray  # (lanes, vector)
    vectors: np.ndarray  # (2, vector, lanes): the present populations and the candidates
    densities: np.ndarray  # (5, lanes): those three, and the last two as they were before this person
    moments: np.ndarray  # (members + 1, 4, coordinates, lanes): means and SDs, before and after
    component: np.ndarray  # (members + 2, entries, lanes): a precision and a shift. The effect's are before and after
    room: np.ndarray  # for a factor, a centre, the factor's inverse and a column
    picked: np.ndarray  # (members, chains)
    shares: np.ndarray  # (components, lanes)
    effect: np.ndarray  # (2, coordinates, lanes): the person's, before and after
    units: np.ndarray  # (units, lanes, coordinates): where they were carried
    likelihood: np.ndarray  # (units, 1, lanes)
    people: np.ndarray  # (people, lanes, coordinates)


@helper
def carrying_space(components: Components, state: State, members: int) -> Carrying:
    n_units, banks, size, _ = components.shift.shape
    return Carrying(
        np.empty((WIDTH, state.population.shape[1])),
        aligned_rows(2, state.population.shape[1]),
        aligned_rows(1, 5)[0],
        aligned_rows(members + 1, 4 * size).reshape(members + 1, 4, size, WIDTH),
        aligned_rows(members + 2, size * size + size),
        aligned_rows(1, 2 * size * size + 2 * size)[0],
        np.empty((members, CHAINS), np.int64),
        aligned_rows(1, banks * WIDTH)[0],
        aligned_rows(2, size),
        np.empty((n_units, WIDTH, size)),
        aligned_rows(n_units, 1),
        np.empty((state.people.shape[1], WIDTH, size)),
    )


@hot
def _gaussian(
    component: np.ndarray, moments: np.ndarray, when: int, room: np.ndarray
) -> tuple[Number, Numbers, Numbers]:
    """The component times the population: the log determinant of its factor, that factor, and its centre."""
    size, zero = moments.shape[1], lanes(0.0)
    precision, factor = numbers(component, zero), numbers(room, zero)
    mean, sd = numbers(moments[when], zero), numbers(moments[when + 1], zero)
    log_determinant = combine(size, precision, after(precision, size * size), mean, sd, factor)[0]
    return log_determinant, factor, after(factor, size * size)


@hot
def _log_population(x: Numbers, moments: np.ndarray, when: int) -> Number:
    total = lanes(0.0)
    mean, sd = numbers(moments[when], total), numbers(moments[when + 1], total)
    for i in range(moments.shape[1]):
        z = (x[i] - mean[i]) / sd[i]
        total -= 0.5 * z * z
    return total


@hot
def _standardise(component: np.ndarray, moments: np.ndarray, room: np.ndarray, x: Numbers) -> Number:
    """In place. Gives the log population density at x, times the Jacobian of the way back."""
    log_determinant, factor, centre = _gaussian(component, moments, _BEFORE, room)
    density = _log_population(x, moments, _BEFORE) - log_determinant
    for i in range(moments.shape[1]):
        x[i] -= centre[i]
    whiten(moments.shape[1], factor, x)
    return density


@hot
def _restore(component: np.ndarray, moments: np.ndarray, room: np.ndarray, x: Numbers) -> Number:
    """The inverse of `_standardise`, under the candidate populations."""
    log_determinant, factor, centre = _gaussian(component, moments, _AFTER, room)
    colour(moments.shape[1], factor, x)
    for i in range(moments.shape[1]):
        x[i] += centre[i]
    return _log_population(x, moments, _AFTER) - log_determinant


@hot
def _add_pull(component: np.ndarray, moments: np.ndarray, when: int, room: np.ndarray, total: np.ndarray) -> None:
    """Add to a person's component what one unit's says about their effect, once the unit is integrated out."""
    size, zero = moments.shape[1], lanes(0.0)
    _, factor, centre = _gaussian(component, moments, when, room)
    mean, sd = numbers(moments[when], zero), numbers(moments[when + 1], zero)
    precision, inverse = numbers(total, zero), after(centre, size)
    own = after(inverse, size * size)
    for i in range(size):
        own[i] = 1.0 / (sd[i] * sd[i])
        precision[size * size + i] += (centre[i] - mean[i]) * own[i]
        precision[i * size + i] += own[i]
    # Row j becomes column j of the factor's inverse, times that coordinate's precision.
    for i in range(size):
        for j in range(i):
            entry = zero
            for k in range(j, i):
                short_loop()
                entry -= factor[i * size + k] * inverse[j * size + k]
            inverse[j * size + i] = entry * factor[i * size + i]
        inverse[i * size + i] = own[i] * factor[i * size + i]
    for i in range(size):
        for j in range(i + 1):
            entry = precision[i * size + j]
            for k in range(i, size):
                short_loop()
                entry -= inverse[i * size + k] * inverse[j * size + k]
            precision[i * size + j] = precision[j * size + i] = entry


@hot
def lay_out(population: Population, state: State, space: Carrying) -> None:
    """Call it once the candidates are there, and before anybody is carried to them."""
    for lane in range(WIDTH):
        for j in range(state.population.shape[1]):
            space.vectors[0, j, lane] = state.population[lane // 2, j]
            space.vectors[1, j, lane] = space.candidates[lane, j]
        find_copula(population, state.population[lane // 2], lane // 2)
        find_copula(population, space.candidates[lane], CHAINS + lane)


@inline
def _find_populations(population: Population, vectors: np.ndarray, unit: int, moments: np.ndarray) -> None:
    """A unit's means and SDs, before and after, without its person's effect."""
    size, zero, starts = moments.shape[1], lanes(0.0), population.coordinate_coefficients
    before, later, found = numbers(vectors[0], zero), numbers(vectors[1], zero), numbers(moments, zero)
    for i in range(size):
        old = new = zero
        for j in range(at(starts, i), at(starts, i + 1)):
            short_loop()
            predictor = at(population.predictors, unit * len(population.axes) + j)
            old, new = old + before[j] * predictor, new + later[j] * predictor
        index = at(population.coordinate_sd, i)
        found[_BEFORE * size + i], found[(_BEFORE + 1) * size + i] = old, before[index]
        found[_AFTER * size + i], found[(_AFTER + 1) * size + i] = new, later[index]


@inline
def _gather(banked: np.ndarray, picked: np.ndarray, out: Numbers) -> None:
    """Each chain's component, from a unit's (banks, entries, lanes), into that chain's lanes."""
    n = banked.shape[1]
    a, b = picked[0] // WIDTH * n * WIDTH + picked[0] % WIDTH, picked[1] // WIDTH * n * WIDTH + picked[1] % WIDTH
    c, d = picked[2] // WIDTH * n * WIDTH + picked[2] % WIDTH, picked[3] // WIDTH * n * WIDTH + picked[3] % WIDTH
    for i in range(n):
        row = i * WIDTH
        out[i] = in_pairs(at(banked, row + a), at(banked, row + b), at(banked, row + c), at(banked, row + d))


@inline
def _present(state: State, unit: int, work: np.ndarray) -> Numbers:
    x, own = numbers(work, lanes(0.0)), state.units
    for i in range(own.shape[2]):
        x[i] = in_pairs(own[0, unit, i], own[1, unit, i], own[2, unit, i], own[3, unit, i])
    return x


@inline
def _add_log_shares(
    components: Components,
    unit: int,
    x: Numbers,
    picked: np.ndarray,
    draw: bool,
    space: Carrying,
    rng: np.random.Generator,
) -> None:
    """Of the picked components at x. With `draw`, x is the present state, and they are first drawn by those shares."""
    shares = space.shares
    shares_in_lanes(components, unit, x, shares)
    for chain in range(CHAINS if draw else 0):
        left, picked[chain] = rng.random(), 0
        for component in range(len(shares) - 1):
            left -= shares[component, 2 * chain]
            picked[chain] += left >= 0
    for lane in range(WIDTH):
        shares[0, lane] = shares[picked[lane // 2], lane]
    numbers(space.densities, lanes(0.0))[PRESENT if draw else CARRIED] += log(numbers(shares, lanes(0.0))[0])


@inline
def _carry_effect(
    population: Population, n_members: int, keep: float, space: Carrying, rng: np.random.Generator
) -> None:
    size, zero = space.effect.shape[1], lanes(0.0)
    moments, before, later = space.moments[n_members], space.component[n_members], space.component[n_members + 1]
    for when in (_BEFORE, _AFTER):
        for i in range(size):
            numbers(moments[when], zero)[i] = zero
            numbers(moments[when + 1], zero)[i] = numbers(space.vectors[when // 2], zero)[population.person_sd[i]]
    for i in range(len(before)):
        numbers(before, zero)[i] = numbers(later, zero)[i] = zero
    for member in range(n_members):
        _add_pull(space.component[member], space.moments[member], _BEFORE, space.room, before)
        if keep == 1:
            _add_pull(space.component[member], space.moments[member], _AFTER, space.room, later)
    z, densities = space.effect[1], numbers(space.densities, zero)
    densities[PRESENT] += _standardise(before, moments, space.room, numbers(z, zero))
    if keep < 1:
        # Both candidates are drawn about one midpoint, which makes them exchangeable with the present state.
        fresh = sqrt(1 - keep * keep)
        for chain in range(CHAINS):
            for i in range(size):
                midpoint = keep * z[i, 2 * chain] + fresh * rng.standard_normal()
                for lane in range(2 * chain, 2 * chain + 2):
                    space.densities[PRESENT, lane] += 0.5 * z[i, lane] ** 2
                    z[i, lane] = keep * midpoint + fresh * rng.standard_normal()
                    space.densities[CARRIED, lane] += 0.5 * z[i, lane] ** 2
    densities[CARRIED] += _restore(later if keep == 1 else before, moments, space.room, numbers(z, zero))


@hot
def _add_copulas(
    population: Population, state: State, lane: int, old: np.ndarray, new: np.ndarray, space: Carrying
) -> None:
    chain, means = lane // 2, space.moments[0, :, :, lane]
    space.densities[PRESENT, lane] += log_copula(population, chain, state.population[chain], old, means[_BEFORE])
    space.densities[CARRIED, lane] += log_copula(population, CHAINS + lane, space.candidates[lane], new, means[_AFTER])


@hot
def carry(
    model: CompiledModel,
    population: Population,
    components: Components,
    state: State,
    person: int,
    group: int,
    rigid: bool,
    keep: float,
    space: Carrying,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Carry a person to the candidate populations, and add to their densities.

    With a `group`, only the unit in that condition moves. With `keep` under 1, the candidates must be the present
    populations, and the person's effect is partly redrawn (a preconditioned Crank-Nicolson step).
    """
    members = population.members[population.person_starts[person] : population.person_starts[person + 1]]
    size, zero = model.n_coordinates, lanes(0.0)
    densities = numbers(space.densities, zero)
    densities[CARRIED + _EARLIER], densities[PRESENT + _EARLIER] = densities[CARRIED], densities[PRESENT]
    for member, unit in enumerate(members):
        if group not in (SHARED, population.unit_group[unit]):
            continue
        picked, component = space.picked[member], numbers(space.component[member], zero)
        for lane in range(WIDTH):
            space.densities[PRESENT, lane] += state.log_likelihood[lane // 2, unit]
            picked[lane // 2] = 0  # the flat component
        if not rigid:
            _add_log_shares(components, unit, _present(state, unit, work), picked, True, space, rng)
        _gather(components.precision[unit], picked, component)
        _gather(components.shift[unit], picked, after(component, size * size))
        _find_populations(population, space.vectors, unit, space.moments[member])
    if len(space.people):
        for lane in range(WIDTH):
            for i in range(size):
                space.effect[0, i, lane] = space.effect[1, i, lane] = state.people[lane // 2, person, i]
        if group == SHARED:
            _carry_effect(population, len(members), keep, space, rng)
            for lane in range(WIDTH if correlates_people(population) else 0):
                _add_copulas(population, state, lane, space.effect[0, :, lane], space.effect[1, :, lane], space)
        for lane in range(WIDTH):
            for i in range(size):
                space.people[person, lane, i] = space.effect[1, i, lane]
    for member, unit in enumerate(members):
        if group not in (SHARED, population.unit_group[unit]):
            continue
        own, moments, x = space.component[member], space.moments[member], _present(state, unit, work)
        for i in range(size):
            numbers(moments[_BEFORE], zero)[i] += numbers(space.effect[0], zero)[i]
            numbers(moments[_AFTER], zero)[i] += numbers(space.effect[1], zero)[i]
        densities[PRESENT] += _standardise(own, moments, space.room, x)
        densities[CARRIED] += _restore(own, moments, space.room, x)
        batch_log_likelihood(model, unit, work, space.likelihood[unit])
        densities[CARRIED] += numbers(space.likelihood[unit], zero)[0]
        for lane in range(WIDTH):
            for i in range(size):
                space.units[unit, lane, i] = work[i, lane]
        if not rigid:
            _add_log_shares(components, unit, x, space.picked[member], False, space, rng)
        for lane in range(WIDTH if correlates_units(population) else 0):
            _add_copulas(population, state, lane, state.units[lane // 2, unit], space.units[unit, lane], space)
    for lane in range(WIDTH):
        for row in range(CARRIED, CARRIED if population.counted[lane // 2, person] else PRESENT + 1):
            space.densities[row, lane] = space.densities[row + _EARLIER, lane]


@hot
def choose_lane(space: Carrying, chain: int, rng: np.random.Generator) -> int:
    """The lane of the candidate that the chain moves to, or -1."""
    a, b, densities = 2 * chain, 2 * chain + 1, space.densities
    first, second = densities[PRIOR, a] + densities[CARRIED, a], densities[PRIOR, b] + densities[CARRIED, b]
    chosen = choose_candidate(densities[PRESENT, a], first, second, rng)
    return -1 if chosen < 0 else a + chosen


@inline
def settle_person(population: Population, state: State, person: int, group: int, lane: int, space: Carrying) -> None:
    """Make the chain's state what `carry` left in this lane."""
    chain = lane // 2
    for j in range(population.person_starts[person], population.person_starts[person + 1]):
        unit = population.members[j]
        if group in (SHARED, population.unit_group[unit]):
            state.log_likelihood[chain, unit] = space.likelihood[unit, 0, lane]
            for i in range(space.units.shape[2]):
                state.units[chain, unit, i] = space.units[unit, lane, i]
    for i in range(len(population.person_sd)):
        state.people[chain, person, i] = space.people[person, lane, i]
