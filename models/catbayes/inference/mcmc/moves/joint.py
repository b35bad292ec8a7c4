"""Move the population, or a person's effect, together with everything below it."""

from math import inf

import numpy as np

from catbayes.compiled.jit import hot
from catbayes.compiled.losses import CompiledModel
from catbayes.compiled.vector_math import WIDTH
from catbayes.inference.mcmc.moves.population import is_counted, log_hyperprior
from catbayes.inference.mcmc.moves.transport import (
    CARRIED,
    PRESENT,
    PRIOR,
    Carrying,
    carry,
    choose_lane,
    lay_out,
    settle_person,
)
from catbayes.inference.mcmc.proposals.directions import Directions
from catbayes.inference.mcmc.proposals.mixture import Components
from catbayes.inference.mcmc.state import State
from catbayes.inference.mcmc.target import CHAINS, SHARED, Population

_RIGID_SHARE = 0.15  # of a person's moves ignore their components, in case those are poor


@hot
def move_jointly(
    model: CompiledModel,
    population: Population,
    components: Components,
    directions: Directions,
    index: int,
    step_size: float,
    state: State,
    space: Carrying,
    work: np.ndarray,
    rng: np.random.Generator,
) -> int:
    """Move one condition or, for SHARED, everybody. Gives the number of chains that moved."""
    group, direction, rigid = directions.group[index], directions.vectors[index], directions.rigid[index]
    candidates, densities, n_people = space.candidates, space.densities, len(population.person_starts) - 1
    # The current point and two candidates lie evenly along a line, in random order.
    for chain in range(CHAINS):
        step, position = step_size * rng.standard_normal(), int(3 * rng.random())
        present = log_hyperprior(population, state.population[chain], chain)
        for lane in range(2 * chain, 2 * chain + 2):
            offset = step * ((position + 1 + lane % 2) % 3 - position)
            for j in range(len(direction)):
                candidates[lane, j] = state.population[chain, j] + offset * direction[j]
            densities[PRIOR, lane] = log_hyperprior(population, candidates[lane], chain)
            densities[CARRIED, lane], densities[PRESENT, lane] = 0.0, present
            if densities[PRIOR, lane] == -inf:  # it will be refused, but must not give NaNs meanwhile
                for j in range(len(direction)):
                    candidates[lane, j] = state.population[chain, j]
    lay_out(population, state, space)
    for person in range(n_people):
        if is_counted(population, person):
            carry(model, population, components, state, person, group, rigid, 1.0, space, work, rng)
    n_moved = 0
    for chain in range(CHAINS):
        lane = choose_lane(space, chain, rng)
        if lane >= 0:
            n_moved += 1
            for j in range(len(direction)):
                state.population[chain, j] = candidates[lane, j]
            for person in range(n_people):
                if population.counted[chain, person]:
                    settle_person(population, state, person, group, lane, space)
    return n_moved


@hot
def move_people(
    model: CompiledModel,
    population: Population,
    components: Components,
    state: State,
    space: Carrying,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Where a person's conditions are alike, none can move far unless all of them do, with their shared effect."""
    everyone = np.int64(SHARED)  # a literal would have `carry` compiled again
    for lane in range(WIDTH):
        for j in range(state.population.shape[1]):
            space.candidates[lane, j] = state.population[lane // 2, j]
    lay_out(population, state, space)
    for person in range(len(space.people)):
        if not is_counted(population, person):
            continue
        for lane in range(WIDTH):
            space.densities[PRIOR, lane] = space.densities[CARRIED, lane] = space.densities[PRESENT, lane] = 0.0
        rigid = rng.random() < _RIGID_SHARE
        keep = 1 - (0.1 * 0.02 ** rng.random() if rigid else 0.05 ** rng.random())
        carry(model, population, components, state, person, everyone, rigid, keep, space, work, rng)
        for chain in range(CHAINS):
            lane = choose_lane(space, chain, rng)
            if lane >= 0 and population.counted[chain, person]:
                settle_person(population, state, person, everyone, lane, space)
