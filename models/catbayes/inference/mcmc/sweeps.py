"""Sweeps of all four chains. One thread leads: it moves the population, and hands people out to any that help."""

from typing import NamedTuple

import numpy as np

from catbayes.compiled.jit import entry, hot
from catbayes.inference.mcmc.crew import Hand
from catbayes.inference.mcmc.moves.joint import (
    begin_person,
    begin_round,
    end_person,
    end_round,
    round_space,
    stand_still,
)
from catbayes.inference.mcmc.moves.participants import move_unit, participant_scratch, renew_effect
from catbayes.inference.mcmc.moves.population import (
    PopulationScratch,
    is_counted,
    members_of,
    population_scratch,
    update_population,
)
from catbayes.inference.mcmc.moves.resampling import most_members, particle_space, redraw_person
from catbayes.inference.mcmc.moves.transport import Carried, carry, carrying_space, lay_out
from catbayes.inference.mcmc.state import State, Tally, Tuning
from catbayes.inference.mcmc.target import CHAINS, SHARED, Population
from catbayes.inference.mcmc.tickets import CLOSED, DONE, ISSUED, TASK, add, read, seed_with, take

REDRAW_RATE = 0.2  # per sweep: how often a person with several conditions is redrawn whole, to cross between modes
_OWN_MOVES, _EVERYBODY, _CONDITIONS = range(3)  # the tasks. The last two are rounds of joint moves


class Work(NamedTuple):
    sweeps: int
    adapt: bool
    key: int  # seeds all of its random numbers
    order: np.ndarray  # of the people: the slowest first, so that no thread is left waiting for one
    counters: np.ndarray  # see tickets.py
    move: Carried


@hot
def _move_populations(
    population: Population,
    state: State,
    tally: Tally,
    step: np.ndarray,
    room: PopulationScratch,
    rng: np.random.Generator,
) -> None:
    for chain in range(CHAINS):
        vector = state.population[chain]
        for j in range(len(step)):
            step[j] = vector[j]
        update_population(population, state, chain, room, rng)
        for j in range(len(step)):
            step[j] -= vector[j]
            for k in range(j + 1):
                tally.jumps[j, k] += step[j] * step[k]


@entry
def advance(
    population: Population, tuning: Tuning, state: State, tally: Tally, work: Work, hand: Hand, leads: bool
) -> None:
    """A thread that does not lead takes tickets until the counters are closed."""
    counters, move, components, n_people = work.counters, work.move, tuning.components, len(work.order)
    model, room, rng, stream = hand
    members, plan = most_members(population), round_space(population, tuning)
    for_units, for_population = (
        participant_scratch(components, tuning.surrogates),
        population_scratch(population, members),
    )
    carrying, particles = carrying_space(components, state, members), particle_space(components, members)
    step, sweeps, laid_out = np.empty(state.population.shape[1]), 0, -1
    batches, kept = np.int64(1), np.bool_(True)  # literals would have `redraw_person` compiled again
    while not read(counters, CLOSED):
        ticket = take(counters)
        if ticket >= 0:
            task, person = counters[TASK], work.order[ticket % n_people]
            if laid_out != ticket // n_people:
                lay_out(population, state, move.candidates, carrying)
                laid_out = ticket // n_people
            if is_counted(population, person):
                seed_with(work.key, ticket, stream, rng)
                if task == _OWN_MOVES:
                    for unit in members_of(population, person):
                        move_unit(model, population, tuning, state, tally, unit, for_units, room, rng)
                else:
                    carry(
                        model, population, components, state, person, task == _EVERYBODY, 1.0, move, carrying, room, rng
                    )
                if task == _OWN_MOVES and len(move.people):
                    renew_effect(population, state, person, rng)
                    keep = begin_person(population, person, move, rng)
                    carry(model, population, components, state, person, kept, keep, move, carrying, room, rng)
                    end_person(population, state, person, move, rng)
                    for chain in range(CHAINS):
                        if population.counted[chain, person] and rng.random() < REDRAW_RATE:
                            redraw_person(
                                model, population, components, state, chain, person, batches, kept, particles, room, rng
                            )
            add(counters, DONE, 1)
        elif leads and read(counters, DONE) == counters[ISSUED]:
            seed_with(work.key, -1 - counters[ISSUED], stream, rng)
            if counters[TASK] != _OWN_MOVES:
                end_round(population, tuning, state, tally, work.adapt, plan, move, rng)
            elif sweeps:
                _move_populations(population, state, tally, step, for_population, rng)
                for j in range(len(plan.left)):
                    plan.left[j] = int(tuning.rates[j] + rng.random())
            if sweeps and begin_round(population, tuning, state, plan, move, rng):
                counters[TASK] = _EVERYBODY if plan.direction[SHARED] >= 0 else _CONDITIONS
            elif sweeps < work.sweeps:
                stand_still(state, move)
                counters[TASK], sweeps = _OWN_MOVES, sweeps + 1
            else:
                return
            add(counters, ISSUED, n_people)
