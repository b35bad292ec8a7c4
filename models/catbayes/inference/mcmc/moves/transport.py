"""Carry a person along when the population, or their own effect, moves: as far as their data allow.

Each of their units picks one component of its mixture. That makes the person's posterior Gaussian, and they keep
their standardised place in it. The well measured stay put, and the poorly measured follow, so neither slows the chain.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from catbayes.compiled.jit import helper, hot, inline
from catbayes.compiled.losses import CompiledModel, batch_log_likelihood
from catbayes.compiled.simd import Number, Numbers, after, aligned, at, in_pairs, lanes, numbers, short_loop
from catbayes.compiled.vector_math import WIDTH
from catbayes.inference.mcmc.moves.acceptance import choose_candidate
from catbayes.inference.mcmc.moves.copula import correlates_people, correlates_units, find_copula, log_copula
from catbayes.inference.mcmc.moves.population import members_of
from catbayes.inference.mcmc.proposals.mixture import (
    Components,
    aligned_rows,
    colour,
    combine,
    shares_in_lanes,
    whiten,
)
from catbayes.inference.mcmc.state import State
from catbayes.inference.mcmc.target import CHAINS, Population

CARRIED, PRESENT = range(2)  # log densities: of what is carried to a lane's candidate, and of its present state
STAYS, FOLLOWS, RIGID = range(3)  # a rigid unit keeps its z scores, whatever its components say
_BEFORE, _AFTER = 0, 2  # the rows of a mean; its SD's is the next


class Carried(NamedTuple):
    """A move with two candidates per chain. All threads share it."""

    candidates: np.ndarray  # (lanes, vector)
    how: np.ndarray  # (units,)
    densities: np.ndarray  # (units, 2, lanes). A person's first unit also has those of their effect
    units: np.ndarray  # (units, lanes, coordinates): where they were carried
    likelihood: np.ndarray  # (units, 1, lanes)
    people: np.ndarray  # (people, lanes, coordinates)


def room_to_carry(state: State) -> Carried:
    _, n_units, size = state.units.shape
    return Carried(
        np.empty((WIDTH, state.population.shape[1])),
        np.empty(n_units, int),
        aligned(n_units, 2, WIDTH),
        np.empty((n_units, WIDTH, size)),
        aligned(n_units, 1, WIDTH),
        np.empty((state.people.shape[1], WIDTH, size)),
    )


class Carrying(NamedTuple):
    """One thread's room. A `member` is one of a person's units; after them comes their effect."""

    vectors: np.ndarray  # (2, vector, lanes): the present populations and the candidates
    moments: np.ndarray  # (members + 1, 4, coordinates, lanes): means and SDs, before and after
    component: np.ndarray  # (members + 2, entries, lanes): a precision and a shift. The effect's are before and after
    room: np.ndarray  # for a factor, a centre, the factor's inverse and a column
    picked: np.ndarray  # (members, chains)
    shares: np.ndarray  # (components, lanes)
    effect: np.ndarray  # (2, coordinates, lanes): the person's, before and after


@helper
def carrying_space(components: Components, state: State, members: int) -> Carrying:
    _, banks, size, _ = components.shift.shape
    return Carrying(
        aligned_rows(2, state.population.shape[1]),
        aligned_rows(members + 1, 4 * size).reshape(members + 1, 4, size, WIDTH),
        aligned_rows(members + 2, size * size + size),
        aligned_rows(1, 2 * size * size + 2 * size)[0],
        np.empty((members, CHAINS), np.int64),
        aligned_rows(1, banks * WIDTH)[0],
        aligned_rows(2, size),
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
def lay_out(population: Population, state: State, candidates: np.ndarray, space: Carrying) -> None:
    """Call it once the candidates are there, and before anybody is carried to them."""
    for lane in range(WIDTH):
        for j in range(state.population.shape[1]):
            space.vectors[0, j, lane] = state.population[lane // 2, j]
            space.vectors[1, j, lane] = candidates[lane, j]
        find_copula(population, state.population[lane // 2], lane // 2)
        find_copula(population, candidates[lane], CHAINS + lane)


@inline
def _find_populations(population: Population, vectors: np.ndarray, unit: int, moments: np.ndarray) -> None:
    """A unit's means and SDs, before and after, without its person's effect."""
    size, zero = moments.shape[1], lanes(0.0)
    before, later, found = numbers(vectors[0], zero), numbers(vectors[1], zero), numbers(moments, zero)
    for i in range(size):
        old = new = zero
        for j in range(population.spans[unit, i, 0], population.spans[unit, i, 1]):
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
def _log_shares(
    components: Components,
    unit: int,
    x: Numbers,
    picked: np.ndarray,
    draw: bool,
    space: Carrying,
    rng: np.random.Generator,
) -> Number:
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
    return log(numbers(shares, lanes(0.0))[0])


@inline
def _carry_effect(
    population: Population, n_members: int, keep: float, own: np.ndarray, space: Carrying, rng: np.random.Generator
) -> None:
    """Adds to the densities in `own`."""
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
    z, densities = space.effect[1], numbers(own, zero)
    densities[PRESENT] += _standardise(before, moments, space.room, numbers(z, zero))
    if keep < 1:
        # Both candidates are drawn about one midpoint, which makes them exchangeable with the present state.
        fresh = sqrt(1 - keep * keep)
        for chain in range(CHAINS):
            for i in range(size):
                midpoint = keep * z[i, 2 * chain] + fresh * rng.standard_normal()
                for lane in range(2 * chain, 2 * chain + 2):
                    own[PRESENT, lane] += 0.5 * z[i, lane] ** 2
                    z[i, lane] = keep * midpoint + fresh * rng.standard_normal()
                    own[CARRIED, lane] += 0.5 * z[i, lane] ** 2
    densities[CARRIED] += _restore(later if keep == 1 else before, moments, space.room, numbers(z, zero))


@hot
def _add_copulas(
    population: Population,
    state: State,
    unit: int,
    lane: int,
    old: np.ndarray,
    new: np.ndarray,
    move: Carried,
    space: Carrying,
) -> None:
    chain, means, own = lane // 2, space.moments[0, :, :, lane], move.densities[unit]
    own[PRESENT, lane] += log_copula(population, chain, state.population[chain], old, means[_BEFORE])
    own[CARRIED, lane] += log_copula(population, CHAINS + lane, move.candidates[lane], new, means[_AFTER])


@hot
def carry(
    model: CompiledModel,
    population: Population,
    components: Components,
    state: State,
    person: int,
    whole: bool,
    keep: float,
    move: Carried,
    space: Carrying,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Carry a person's units to the candidate populations and, if `whole`, their effect too. Sets their densities.

    With `keep` under 1, the candidates must be the present populations, and the person's effect is partly redrawn
    (a preconditioned Crank-Nicolson step).
    """
    members, size, zero = members_of(population, person), model.n_coordinates, lanes(0.0)
    for member, unit in enumerate(members):
        if move.how[unit] == STAYS:
            continue
        picked, component = space.picked[member], numbers(space.component[member], zero)
        for lane in range(WIDTH):
            move.densities[unit, CARRIED, lane] = 0.0
            move.densities[unit, PRESENT, lane] = state.log_likelihood[lane // 2, unit]
            picked[lane // 2] = 0  # the flat component
        if move.how[unit] == FOLLOWS:
            shares = _log_shares(components, unit, _present(state, unit, work), picked, True, space, rng)
            numbers(move.densities[unit], zero)[PRESENT] += shares
        _gather(components.precision[unit], picked, component)
        _gather(components.shift[unit], picked, after(component, size * size))
        _find_populations(population, space.vectors, unit, space.moments[member])
    if len(move.people):
        before, later = space.effect[0], space.effect[1]
        for lane in range(WIDTH):
            for i in range(size):
                before[i, lane] = later[i, lane] = state.people[lane // 2, person, i]
        if whole:
            _carry_effect(population, len(members), keep, move.densities[members[0]], space, rng)
            for lane in range(WIDTH if correlates_people(population) else 0):
                _add_copulas(population, state, members[0], lane, before[:, lane], later[:, lane], move, space)
        for lane in range(WIDTH):
            for i in range(size):
                move.people[person, lane, i] = later[i, lane]
    for member, unit in enumerate(members):
        if move.how[unit] == STAYS:
            continue
        own, moments, x = space.component[member], space.moments[member], _present(state, unit, work)
        densities = numbers(move.densities[unit], zero)
        for i in range(size):
            numbers(moments[_BEFORE], zero)[i] += numbers(space.effect[0], zero)[i]
            numbers(moments[_AFTER], zero)[i] += numbers(space.effect[1], zero)[i]
        densities[PRESENT] += _standardise(own, moments, space.room, x)
        densities[CARRIED] += _restore(own, moments, space.room, x)
        batch_log_likelihood(model, unit, work, move.likelihood[unit])
        densities[CARRIED] += numbers(move.likelihood[unit], zero)[0]
        for lane in range(WIDTH):
            for i in range(size):
                move.units[unit, lane, i] = work[i, lane]
        if move.how[unit] == FOLLOWS:
            densities[CARRIED] += _log_shares(components, unit, x, space.picked[member], False, space, rng)
        for lane in range(WIDTH if correlates_units(population) else 0):
            old, new = state.units[lane // 2, unit], move.units[unit, lane]
            _add_copulas(population, state, unit, lane, old, new, move, space)


@hot
def choose_lane(densities: np.ndarray, chain: int, rng: np.random.Generator) -> int:
    """The lane of the candidate that the chain moves to, or -1."""
    a = 2 * chain
    chosen = choose_candidate(densities[PRESENT, a], densities[CARRIED, a], densities[CARRIED, a + 1], rng)
    return -1 if chosen < 0 else a + chosen


@hot
def settle(population: Population, state: State, unit: int, lane: int, move: Carried) -> None:
    """Make the chain's state of this unit, and of its person, what `carry` left in this lane."""
    chain, person = lane // 2, population.unit_person[unit]
    state.log_likelihood[chain, unit] = move.likelihood[unit, 0, lane]
    for i in range(move.units.shape[2]):
        state.units[chain, unit, i] = move.units[unit, lane, i]
    for i in range(len(population.person_sd)):
        state.people[chain, person, i] = move.people[person, lane, i]
