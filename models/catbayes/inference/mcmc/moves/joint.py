"""Move the population, or a person's effect, together with everything below it.

Given the shared parameters and the people's effects, conditions are independent. So one *round* moves either everybody
along a shared direction, or several conditions, each along one of its own.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from catbayes.compiled.jit import helper, hot, inline
from catbayes.compiled.simd import lanes, numbers
from catbayes.compiled.vector_math import WIDTH
from catbayes.inference.mcmc.moves.population import log_prior, log_scales, members_of
from catbayes.inference.mcmc.moves.transport import (
    CARRIED,
    FOLLOWS,
    PRESENT,
    RIGID,
    STAYS,
    Carried,
    choose_lane,
    settle,
)
from catbayes.inference.mcmc.proposals.directions import Directions
from catbayes.inference.mcmc.proposals.mixture import aligned_rows
from catbayes.inference.mcmc.state import State, Tally, Tuning
from catbayes.inference.mcmc.target import CHAINS, SHARED, Population

JOINT_ACCEPTANCE = 0.55
_RIGID_SHARE = 0.15  # of a person's moves ignore their components, in case those are poor


class Round(NamedTuple):
    """By condition. The last place, SHARED, is everybody's."""

    left: np.ndarray  # (directions,): the moves that this sweep still owes
    direction: np.ndarray  # -1 for none
    densities: np.ndarray  # (conditions + 1, 2, lanes)
    lanes: np.ndarray  # (conditions + 1, chains): those that were chosen


@helper
def round_space(population: Population, tuning: Tuning) -> Round:
    n = 2
    for group in population.unit_group:
        n = max(n, group + 2)
    return Round(
        np.empty(len(tuning.rates), np.int64),
        np.empty(n, np.int64),
        aligned_rows(n, 2),
        np.empty((n, CHAINS), np.int64),
    )


@inline
def _group(population: Population, plan: Round, unit: int) -> int:
    return SHARED if plan.direction[SHARED] >= 0 else population.unit_group[unit]


@hot
def stand_still(state: State, move: Carried) -> None:
    for lane in range(WIDTH):
        for j in range(state.population.shape[1]):
            move.candidates[lane, j] = state.population[lane // 2, j]


@hot
def _propose(
    population: Population,
    direction: np.ndarray,
    step_size: float,
    shared: bool,
    state: State,
    densities: np.ndarray,
    move: Carried,
    rng: np.random.Generator,
) -> None:
    """The current point and two candidates lie evenly along a line, in random order."""
    for chain in range(CHAINS):
        step, position, now = step_size * rng.standard_normal(), int(3 * rng.random()), state.population[chain]
        for lane in range(2 * chain, 2 * chain + 2):
            offset, gain, new = step * ((position + 1 + lane % 2) % 3 - position), 0.0, move.candidates[lane]
            for j in range(len(direction)):
                if direction[j] != 0:
                    new[j] += offset * direction[j]
                    gain += log_prior(population, j, new[j]) - log_prior(population, j, now[j])
            if gain == -inf:  # it will be refused, but must not give NaNs meanwhile
                for j in range(len(direction)):
                    new[j] = now[j] if direction[j] != 0 else new[j]
            elif shared:
                gain += log_scales(population, new, chain) - log_scales(population, now, chain)
            densities[CARRIED, lane], densities[PRESENT, lane] = gain, 0.0


@hot
def begin_round(
    population: Population, tuning: Tuning, state: State, plan: Round, move: Carried, rng: np.random.Generator
) -> bool:
    """Choose the directions and the candidates. False if the sweep owes no more moves."""
    directions: Directions = tuning.directions
    found = False
    for group in range(len(plan.direction)):
        plan.direction[group] = -1
    for j in range(len(plan.left)):
        if plan.left[j]:
            plan.direction[directions.group[j]] = j
            found = True
    stand_still(state, move)
    whole = plan.direction[SHARED] >= 0
    for group in range(len(plan.direction)):
        if whole and group < len(plan.direction) - 1:
            plan.direction[group] = -1
        j = plan.direction[group]
        if j >= 0:
            plan.left[j] -= 1
            vector, step_size = directions.vectors[j], tuning.step_sizes[j]
            _propose(population, vector, step_size, whole, state, plan.densities[group], move, rng)
    for unit in range(len(move.how)):
        j = plan.direction[_group(population, plan, unit)]
        move.how[unit] = STAYS
        if j >= 0:
            move.how[unit] = RIGID if directions.rigid[j] else FOLLOWS
    return found


@hot
def end_round(
    population: Population,
    tuning: Tuning,
    state: State,
    tally: Tally,
    adapt: bool,
    plan: Round,
    move: Carried,
    rng: np.random.Generator,
) -> None:
    """Once everybody has been carried."""
    for unit in range(len(move.how)):
        total = plan.densities[_group(population, plan, unit)]
        for lane in range(WIDTH if move.how[unit] != STAYS else 0):
            if population.counted[lane // 2, population.unit_person[unit]]:
                total[CARRIED, lane] += move.densities[unit, CARRIED, lane]
                total[PRESENT, lane] += move.densities[unit, PRESENT, lane]
    for group, j in enumerate(plan.direction):
        if j < 0:
            continue
        moved = 0.0
        for chain in range(CHAINS):
            lane = plan.lanes[group, chain] = choose_lane(plan.densities[group], chain, rng)
            moved += (lane >= 0) / CHAINS
            for i in range(state.population.shape[1] if lane >= 0 else 0):
                if tuning.directions.vectors[j, i] != 0:
                    state.population[chain, i] = move.candidates[lane, i]
        tally.joint[j, 0] += 1
        tally.joint[j, 1] += moved
        if adapt:
            tuning.step_sizes[j] *= np.exp(1.5 * (moved - JOINT_ACCEPTANCE) / tally.joint[j, 0] ** 0.6)
    for unit in range(len(move.how)):
        for chain in range(CHAINS if move.how[unit] != STAYS else 0):
            lane = plan.lanes[_group(population, plan, unit), chain]
            if lane >= 0 and population.counted[chain, population.unit_person[unit]]:
                settle(population, state, unit, lane, move)


@hot
def begin_person(population: Population, person: int, move: Carried, rng: np.random.Generator) -> float:
    """Where a person's conditions are alike, none can move far unless all of them do, with their shared effect.

    Gives how much of that effect to keep.
    """
    rigid = rng.random() < _RIGID_SHARE
    for unit in members_of(population, person):
        move.how[unit] = RIGID if rigid else FOLLOWS
    return 1 - (0.1 * 0.02 ** rng.random() if rigid else 0.05 ** rng.random())


@hot
def end_person(population: Population, state: State, person: int, move: Carried, rng: np.random.Generator) -> None:
    members, zero = members_of(population, person), lanes(0.0)
    for row in (CARRIED, PRESENT):
        for unit in members[1:]:
            numbers(move.densities[members[0]], zero)[row] += numbers(move.densities[unit], zero)[row]
    for chain in range(CHAINS):
        lane = choose_lane(move.densities[members[0]], chain, rng)
        if lane >= 0 and population.counted[chain, person]:
            for unit in members:
                settle(population, state, unit, lane, move)
