"""Update each participant given the population, by Metropolis moves within and between modes."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from catbayes.compiled.jit import helper, hot, inline
from catbayes.compiled.losses import CompiledModel, batch_log_likelihood
from catbayes.compiled.vector_math import WIDTH
from catbayes.inference.mcmc.moves.copula import correlates_people, correlates_units, log_copula
from catbayes.inference.mcmc.moves.population import (
    add_person_effect,
    draw_effect,
    effect_variance,
    members_of,
    residual,
    unit_population,
)
from catbayes.inference.mcmc.moves.surrogate_transitions import SurrogateScratch, move_by_surrogate, surrogate_scratch
from catbayes.inference.mcmc.proposals.mixture import (
    Components,
    aligned_rows,
    log_population,
    log_proposal,
    mixture_space,
    prepare,
    propose,
    redraw_few,
)
from catbayes.inference.mcmc.proposals.surrogates import Surrogates
from catbayes.inference.mcmc.state import State, Tally, Tuning
from catbayes.inference.mcmc.target import CHAINS, Population

EVEN_SHARE = 0.2  # of proposals are spread over all components, however light
# A chain's second lane is always an independent draw. Its first is one of these, or another such draw.
REDRAW_SHARE, NEARBY_SHARE = 0.3, 0.3
SURROGATE_SHARE = 0.9  # of all passes, where there are surrogates


class ParticipantScratch(NamedTuple):
    mixtures: np.ndarray  # one per chain
    moments: np.ndarray  # (2, chains, coordinates): the population's means and SDs
    proposed: np.ndarray  # (lanes, coordinates)
    likelihood: np.ndarray  # (1, lanes)
    # log(population / mixture) at each proposal and at each chain's state, and each proposal's kind.
    notes: np.ndarray
    for_surrogates: SurrogateScratch


@helper
def participant_scratch(components: Components, surrogates: Surrogates) -> ParticipantScratch:
    banks, rows, _ = mixture_space(components).shape
    size = components.shift.shape[2]
    mixtures = aligned_rows(CHAINS * banks, rows).reshape(CHAINS, banks, rows, WIDTH)
    return ParticipantScratch(
        mixtures,
        np.empty((2, CHAINS, size)),
        np.empty((WIDTH, size)),
        aligned_rows(1, 1)[0],
        np.empty((3, WIDTH)),
        surrogate_scratch(surrogates),
    )


@hot
def _copula_gain(population: Population, state: State, chain: int, unit: int, x: np.ndarray, mean: np.ndarray) -> float:
    vector, now = state.population[chain], state.units[chain, unit]
    return log_copula(population, chain, vector, x, mean) - log_copula(population, chain, vector, now, mean)


@inline
def _move_to(state: State, chain: int, unit: int, x: np.ndarray, log_likelihood: float) -> None:
    state.log_likelihood[chain, unit] = log_likelihood
    for i in range(len(x)):
        state.units[chain, unit, i] = x[i]


@inline
def _given_the_others(
    population: Population, state: State, chain: int, unit: int, mean: np.ndarray, sd: np.ndarray, room: np.ndarray
) -> None:
    """A unit's population, given its person's other units. Their effect would hold it tighter, and is left stale."""
    vector, members = state.population[chain], members_of(population, population.unit_person[unit])
    unit_population(population, vector, unit, mean, sd)
    if not len(population.person_sd) or correlates_people(population):
        add_person_effect(population, state.people[chain], unit, mean)
        return
    for other in members:
        unit_population(population, vector, other, room, sd)
        for i in range(len(mean) if other != unit else 0):
            pull = effect_variance(population, vector, i, len(members) - 1) / sd[i] ** 2
            mean[i] += pull * (state.units[chain, other, i] - room[i])
    for i in range(len(mean)):
        sd[i] = sqrt(sd[i] ** 2 + effect_variance(population, vector, i, len(members) - 1))


@hot
def renew_effect(population: Population, state: State, person: int, rng: np.random.Generator) -> None:
    """After `move_unit`, and before anything else uses the person's effect."""
    members = members_of(population, person)
    for chain in range(0 if correlates_people(population) else CHAINS):
        for i in range(len(population.person_sd)):
            total = 0.0
            for unit in members:
                total += residual(population, state.population[chain], state.units[chain], unit, i)
            state.people[chain, person, i] = draw_effect(
                population, state.population[chain], i, len(members), total, rng
            )


@hot
def move_unit(
    model: CompiledModel,
    population: Population,
    tuning: Tuning,
    state: State,
    tally: Tally,
    unit: int,
    scratch: ParticipantScratch,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    mixtures, moments, proposed, likelihood, notes, for_surrogates = scratch
    mean, sd, there, here, kind = moments[0], moments[1], notes[0], notes[1], notes[2]
    correlated = correlates_units(population)
    for chain in range(CHAINS):
        _given_the_others(population, state, chain, unit, mean[chain], sd[chain], proposed[0])
    prepared = False
    for _ in range(tuning.n_proposals[unit]):
        if len(tuning.surrogates.forms) and rng.random() < SURROGATE_SHARE:
            for chain in range(CHAINS):
                here[chain] = state.log_likelihood[chain, unit]
                for i in range(model.n_coordinates):
                    proposed[chain, i] = state.units[chain, unit, i]
            moved = move_by_surrogate(model, tuning.surrogates, unit, moments, state, for_surrogates, work, rng)
            # That move is reversible without the copula, so it can serve as a proposal.
            for chain in range(CHAINS if correlated else 0):
                old = proposed[chain]
                if _copula_gain(population, state, chain, unit, old, mean[chain]) > rng.standard_exponential():
                    _move_to(state, chain, unit, old, here[chain])
            tally.independent[unit, 0] += CHAINS
            tally.independent[unit, 1] += moved
            continue
        for chain in range(0 if prepared else CHAINS):
            prepare(tuning.components, unit, mean[chain], sd[chain], EVEN_SHARE, mixtures[chain])
        prepared = True
        for lane in range(WIDTH):
            chain = lane // 2
            x, y, mixture = state.units[chain, unit], proposed[lane], mixtures[chain]
            kind[lane] = 1.0
            if lane % 2 == 0:
                here[chain] = log_population(x, mean[chain], sd[chain]) - log_proposal(mixture, x)
                kind[lane] = rng.random()
            if kind[lane] < REDRAW_SHARE:
                redraw_few(x, mean[chain], sd[chain], rng, y)
            else:
                nearby = kind[lane] < REDRAW_SHARE + NEARBY_SHARE
                propose(mixture, x, 0.15 + 0.65 * rng.random() if nearby else 1.0, rng, y)
            there[lane] = log_population(y, mean[chain], sd[chain]) - log_proposal(mixture, y)
            for i in range(len(y)):
                work[i, lane] = y[i]
        batch_log_likelihood(model, unit, work, likelihood)
        # The second proposal does not depend on the state, so it stays valid if the first is accepted.
        for lane in range(WIDTH):
            chain = lane // 2
            gain = likelihood[0, lane] - state.log_likelihood[chain, unit]
            if kind[lane] >= REDRAW_SHARE:
                gain += there[lane] - here[chain]
            if correlated:
                gain += _copula_gain(population, state, chain, unit, proposed[lane], mean[chain])
            tallied = lane % 2 * population.counted[chain, population.unit_person[unit]]
            tally.independent[unit, 0] += tallied
            if gain > -rng.standard_exponential():
                _move_to(state, chain, unit, proposed[lane], likelihood[0, lane])
                here[chain] = there[lane]
                tally.independent[unit, 1] += tallied
