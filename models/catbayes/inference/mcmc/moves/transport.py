"""Carry a person along when the population, or their own effect, moves: as far as their data allow.

Each of their units picks one component of its mixture. That makes the person's posterior Gaussian, and they keep
their standardised place in it. The well measured stay put, and the poorly measured follow, so neither slows the chain.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from catbayes.compiled.jit import helper, hot
from catbayes.compiled.losses import CompiledModel, batch_log_likelihood
from catbayes.compiled.simd import Number, Numbers, after, lanes, numbers, short_loop
from catbayes.compiled.vector_math import WIDTH
from catbayes.inference.mcmc.moves.acceptance import choose_candidate
from catbayes.inference.mcmc.moves.population import unit_population
from catbayes.inference.mcmc.proposals.mixture import (
    RESPONSIBILITY,
    Components,
    aligned_rows,
    colour,
    combine,
    component_shares,
    mixture_space,
    pick,
    whiten,
)
from catbayes.inference.mcmc.state import CHAINS, State
from catbayes.inference.mcmc.target import SHARED, Population

# Log densities: of each lane's candidate population, of what is carried to it, and of the lane's present state.
PRIOR, CARRIED, PRESENT = range(3)
_BEFORE, _AFTER = 0, 2  # the rows of a mean; its SD's is the next


class Carrying(NamedTuple):
    """Room for two candidates per chain. A `member` is one of a person's units; after them comes their effect."""

    candidates: np.ndarray  # (lanes, vector)
    densities: np.ndarray  # (3, lanes)
    moments: np.ndarray  # (members + 1, 4, coordinates, lanes): means and SDs, before and after
    component: np.ndarray  # (members + 2, entries, lanes): a precision and a shift. The effect's are before and after
    room: np.ndarray  # for a factor, a centre and a column
    picked: np.ndarray  # (members, chains, 2)
    shares: np.ndarray
    one: np.ndarray  # (2, coordinates): one population's mean and SD
    effect: np.ndarray  # (2, coordinates, lanes): the person's, before and after
    units: np.ndarray  # (units, lanes, coordinates): where they were carried
    likelihood: np.ndarray  # (units, 1, lanes)
    people: np.ndarray  # (people, lanes, coordinates)


@helper
def carrying_space(components: Components, state: State, members: int) -> Carrying:
    n_units, _, size, _ = components.shift.shape
    return Carrying(
        np.empty((WIDTH, state.population.shape[1])),
        aligned_rows(1, 3)[0],
        aligned_rows(members + 1, 4 * size).reshape(members + 1, 4, size, WIDTH),
        aligned_rows(members + 2, size * size + size),
        aligned_rows(1, size * size + 2 * size)[0],
        np.empty((members, CHAINS, 2), np.int64),
        mixture_space(components),
        np.empty((2, size)),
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
    precision, column = numbers(total, zero), after(centre, size)
    for k in range(size):
        own = 1.0 / (sd[k] * sd[k])
        precision[size * size + k] += (centre[k] - mean[k]) * own
        precision[k * size + k] += own
        for i in range(size):
            column[i] = lanes(1.0 if i == k else 0.0)
        colour(size, factor, column)
        for i in range(k + 1):
            column[i] = column[i] / (sd[i] * sd[i])
        for i in range(k + 1):
            for j in range(k + 1):
                short_loop()
                precision[i * size + j] -= column[i] * column[j]


@hot
def _choose_components(
    population: Population,
    components: Components,
    state: State,
    unit: int,
    member: int,
    rigid: bool,
    space: Carrying,
    rng: np.random.Generator,
) -> None:
    """Fill in a unit's component, and its populations without the person's effect."""
    size, mean, sd = space.one.shape[1], space.one[0], space.one[1]
    component, moments = space.component[member], space.moments[member]
    for chain in range(CHAINS):
        bank, c, density = 0, 0, state.log_likelihood[chain, unit]  # the flat component
        if not rigid:
            component_shares(components, unit, state.units[chain, unit], space.shares)
            bank, c = pick(space.shares, RESPONSIBILITY, rng.random())
            density += log(space.shares[bank, RESPONSIBILITY, c])
        space.picked[member, chain, 0], space.picked[member, chain, 1] = bank, c
        unit_population(population, state.population[chain], unit, mean, sd)
        for lane in range(2 * chain, 2 * chain + 2):
            space.densities[PRESENT, lane] += density
            for i in range(size * size):
                component[i, lane] = components.precision[unit, bank, i, c]
            for i in range(size):
                component[size * size + i, lane] = components.shift[unit, bank, i, c]
                moments[_BEFORE, i, lane], moments[_BEFORE + 1, i, lane] = mean[i], sd[i]
    for lane in range(WIDTH):
        unit_population(population, space.candidates[lane], unit, mean, sd)
        for i in range(size):
            moments[_AFTER, i, lane], moments[_AFTER + 1, i, lane] = mean[i], sd[i]


@hot
def _carry_effect(
    population: Population, state: State, n_members: int, keep: float, space: Carrying, rng: np.random.Generator
) -> None:
    size, zero = space.one.shape[1], lanes(0.0)
    moments, before, later = space.moments[n_members], space.component[n_members], space.component[n_members + 1]
    for lane in range(WIDTH):
        for i in range(size):
            moments[_BEFORE, i, lane] = moments[_AFTER, i, lane] = 0.0
            moments[_BEFORE + 1, i, lane] = state.population[lane // 2, population.person_sd[i]]
            moments[_AFTER + 1, i, lane] = space.candidates[lane, population.person_sd[i]]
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
    for member, unit in enumerate(members):
        if group in (SHARED, population.unit_group[unit]):
            _choose_components(population, components, state, unit, member, rigid, space, rng)
    if len(space.people):
        for lane in range(WIDTH):
            for i in range(size):
                space.effect[0, i, lane] = space.effect[1, i, lane] = state.people[lane // 2, person, i]
        if group == SHARED:
            _carry_effect(population, state, len(members), keep, space, rng)
        for lane in range(WIDTH):
            for i in range(size):
                space.people[person, lane, i] = space.effect[1, i, lane]
    densities = numbers(space.densities, zero)
    for member, unit in enumerate(members):
        if group not in (SHARED, population.unit_group[unit]):
            continue
        component, moments = space.component[member], space.moments[member]
        for i in range(size):
            numbers(moments[_BEFORE], zero)[i] += numbers(space.effect[0], zero)[i]
            numbers(moments[_AFTER], zero)[i] += numbers(space.effect[1], zero)[i]
            for lane in range(WIDTH):
                work[i, lane] = state.units[lane // 2, unit, i]
        densities[PRESENT] += _standardise(component, moments, space.room, numbers(work, zero))
        densities[CARRIED] += _restore(component, moments, space.room, numbers(work, zero))
        batch_log_likelihood(model, unit, work, space.likelihood[unit])
        densities[CARRIED] += numbers(space.likelihood[unit], zero)[0]
        for lane in range(WIDTH):
            for i in range(size):
                space.units[unit, lane, i] = work[i, lane]
            if not rigid:
                bank, c = space.picked[member, lane // 2, 0], space.picked[member, lane // 2, 1]
                component_shares(components, unit, space.units[unit, lane], space.shares)
                space.densities[CARRIED, lane] += log(space.shares[bank, RESPONSIBILITY, c])


@hot
def choose_lane(space: Carrying, chain: int, rng: np.random.Generator) -> int:
    """The lane of the candidate that the chain moves to, or -1."""
    a, b, densities = 2 * chain, 2 * chain + 1, space.densities
    first, second = densities[PRIOR, a] + densities[CARRIED, a], densities[PRIOR, b] + densities[CARRIED, b]
    chosen = choose_candidate(densities[PRESENT, a], first, second, rng)
    return -1 if chosen < 0 else a + chosen


@hot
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
