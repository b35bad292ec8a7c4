"""Sweeps of all four chains."""

from math import exp

import numpy as np

from catbayes.compiled.jit import entry
from catbayes.compiled.losses import CompiledModel
from catbayes.inference.mcmc.moves.joint import move_jointly, move_people
from catbayes.inference.mcmc.moves.participants import move_participants, participant_scratch
from catbayes.inference.mcmc.moves.population import population_scratch, update_population
from catbayes.inference.mcmc.moves.resampling import most_members, particle_space, redraw_person
from catbayes.inference.mcmc.moves.transport import carrying_space
from catbayes.inference.mcmc.state import State, Tally, Tuning
from catbayes.inference.mcmc.target import CHAINS, Population

JOINT_ACCEPTANCE = 0.55
REDRAW_RATE = 0.2  # per sweep: how often a person with several conditions is redrawn whole, to cross between modes


@entry
def advance(
    model: CompiledModel,
    population: Population,
    tuning: Tuning,
    state: State,
    tally: Tally,
    sweeps: int,
    adapt: bool,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """`work` is the model's workspace, as (numbers, lanes)."""
    n_indices = state.population.shape[1]
    jump, for_population = np.empty(n_indices), population_scratch(population)
    components, members = tuning.components, most_members(population)
    for_participants, for_joint = (
        participant_scratch(components, tuning.surrogates),
        carrying_space(components, state, members),
    )
    particles, batches, keep = particle_space(components, members), np.int64(1), np.bool_(True)
    for _ in range(sweeps):
        move_participants(model, population, tuning, state, tally, for_participants, work, rng)
        move_people(model, population, components, state, for_joint, work, rng)
        for chain in range(CHAINS):
            for person in range(state.people.shape[1]):
                if population.counted[chain, person] and rng.random() < REDRAW_RATE:
                    redraw_person(
                        model,
                        population,
                        components,
                        state,
                        chain,
                        person,
                        batches,
                        keep,
                        particles,
                        work,
                        rng,
                    )
            vector = state.population[chain]
            for j in range(n_indices):
                jump[j] = vector[j]
            update_population(population, state, chain, for_population, rng)
            for j in range(n_indices):
                jump[j] -= vector[j]
                for k in range(j + 1):
                    tally.jumps[j, k] += jump[j] * jump[k]
        for j in range(len(tuning.rates)):
            for _ in range(int(tuning.rates[j] + rng.random())):
                directions, step_size = tuning.directions, tuning.step_sizes[j]
                moved = move_jointly(
                    model, population, components, directions, j, step_size, state, for_joint, work, rng
                )
                tally.joint[j, 0] += 1
                tally.joint[j, 1] += moved / CHAINS
                if adapt:
                    tuning.step_sizes[j] *= exp(1.5 * (moved / CHAINS - JOINT_ACCEPTANCE) / tally.joint[j, 0] ** 0.6)
