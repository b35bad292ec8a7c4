"""Sweeps of all four chains."""

from math import exp

import numpy as np

from catbayes.jit import entry
from catbayes.kernel.arrays import Design, Layout
from catbayes.sampling.joint_moves import joint_scratch, move_jointly
from catbayes.sampling.leaps import LEAP_RATE, leap
from catbayes.sampling.participant_moves import move_participants, participant_scratch
from catbayes.sampling.population_moves import lift_index, update_population
from catbayes.sampling.state import CHAINS, State, Tally, Tuning
from catbayes.sampling.target import Population

JOINT_ACCEPTANCE = 0.55


@entry
def advance(
    design: Design,
    layout: Layout,
    population: Population,
    tuning: Tuning,
    state: State,
    tally: Tally,
    sweeps: int,
    adapt: bool,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """`work` is the kernel's workspace, as (numbers, lanes)."""
    n_places = state.population.shape[1]
    jump, for_population = np.empty(n_places), np.empty((4, max(n_places, len(tuning.effort))))
    for_participants, for_joint = (
        participant_scratch(tuning.sites, tuning.surrogates),
        joint_scratch(tuning.sites, n_places),
    )
    leaps = tuning.leap.any()
    for _ in range(sweeps):
        move_participants(design, layout, population, tuning, state, tally, for_participants, work, rng)
        for chain in range(CHAINS):
            vector = state.population[chain]
            for j in range(n_places):
                jump[j] = vector[j]
            update_population(population, vector, state.units[chain], for_population, rng)
            place = population.lapse_sd % n_places
            sd, squares = vector[place], for_population[2, place]
            population.lapse_tally[lift_index(population, sd), 0] += 1
            population.lapse_tally[lift_index(population, sd), 1] += squares / sd**2 - len(tuning.effort)
            for j in range(n_places):
                jump[j] -= vector[j]
                for k in range(j + 1):
                    tally.jumps[j, k] += jump[j] * jump[k]
        if leaps and rng.random() < LEAP_RATE:
            leap(design, layout, population, tuning.leap, state, for_joint, work, rng)
        for j in range(len(tuning.rates)):
            for _ in range(int(tuning.rates[j] + rng.random())):
                sites, directions, step_size = tuning.sites, tuning.directions, tuning.step_sizes[j]
                moved = move_jointly(
                    design, layout, population, sites, directions, j, step_size, state, for_joint, work, rng
                )
                tally.joint[j, 0] += 1
                tally.joint[j, 1] += moved / CHAINS
                if adapt:
                    tuning.step_sizes[j] *= exp(1.5 * (moved / CHAINS - JOINT_ACCEPTANCE) / tally.joint[j, 0] ** 0.6)
