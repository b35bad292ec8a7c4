"""A person's likelihood given the population alone, by importance sampling from their mixtures.

Their units are drawn in turn, each given the earlier ones, with their shared effect integrated out.
Choosing one of the draws by its weight redraws the person (iterated sampling importance resampling).
"""

from math import exp, inf, log, sqrt
from typing import NamedTuple

import numpy as np

from catbayes.compiled.jit import entry, helper, hot
from catbayes.compiled.losses import CompiledModel, batch_log_likelihood
from catbayes.compiled.vector_math import WIDTH
from catbayes.inference.mcmc.crew import Hand
from catbayes.inference.mcmc.moves.copula import SPARE, find_copula, log_copula
from catbayes.inference.mcmc.moves.population import (
    draw_effect,
    effect_variance,
    log_priors,
    members_of,
    unit_population,
)
from catbayes.inference.mcmc.proposals.fitting import Proposals
from catbayes.inference.mcmc.proposals.mixture import (
    Components,
    aligned_rows,
    log_constant,
    log_population,
    log_proposal,
    mixture_space,
    prepare,
    propose,
)
from catbayes.inference.mcmc.state import State
from catbayes.inference.mcmc.target import Population, with_own_room

_EVEN_SHARE = 0.15
_PART = 50_000_000  # multiplications that are worth a call from another thread


class Particles(NamedTuple):
    """Room for a batch of draws of one person."""

    first: np.ndarray  # the first unit's mixture, which all draws share
    later: np.ndarray
    moments: np.ndarray  # (4, coordinates): a unit's population mean and SD, and the same given the earlier units
    residuals: np.ndarray  # (lanes, coordinates), summed over the units so far
    units: np.ndarray  # (members, lanes, coordinates)
    likelihood: np.ndarray  # (members, 1, lanes)
    weights: np.ndarray  # (lanes,)
    effects: np.ndarray  # (lanes, coordinates)


@helper
def particle_space(components: Components, members: int) -> Particles:
    size = components.shift.shape[2]
    return Particles(
        mixture_space(components),
        mixture_space(components),
        np.empty((4, size)),
        np.empty((WIDTH, size)),
        np.empty((members, WIDTH, size)),
        aligned_rows(members, 1),
        np.empty(WIDTH),
        np.empty((WIDTH, size)),
    )


@helper
def most_members(population: Population) -> int:
    most = 1
    for person in range(len(population.person_starts) - 1):
        most = max(most, population.person_starts[person + 1] - population.person_starts[person])
    return most


@hot
def redraw_person(
    model: CompiledModel,
    population: Population,
    components: Components,
    state: State,
    chain: int,
    person: int,
    batches: int,
    keep: bool,
    space: Particles,
    work: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Gives the log of the draws' mean weight. If `keep`, the present state is one of them, which makes this an
    exact move. Otherwise the mean is an unbiased estimate of the person's likelihood."""
    members = members_of(population, person)
    vector, size, total = state.population[chain], model.n_coordinates, -inf
    centre, spread, mean, sd = space.moments[0], space.moments[1], space.moments[2], space.moments[3]
    find_copula(population, vector, np.int64(SPARE))
    for batch in range(batches):
        for lane in range(WIDTH):
            space.weights[lane] = 0.0
            for i in range(size):
                space.residuals[lane, i] = 0.0
        for member, unit in enumerate(members):
            unit_population(population, vector, unit, centre, spread)
            mixture, constant = space.later if member else space.first, 0.0
            for lane in range(WIDTH):
                x = space.units[member, lane]
                for i in range(size):
                    shared = effect_variance(population, vector, i, member) if len(population.person_sd) else 0.0
                    mean[i] = centre[i] + shared * space.residuals[lane, i] / spread[i] ** 2
                    sd[i], x[i] = sqrt(spread[i] ** 2 + shared), state.units[chain, unit, i]
                if lane == 0:
                    constant = log_constant(sd)
                if member or batch == lane == 0:
                    prepare(components, unit, mean, sd, _EVEN_SHARE, mixture)
                if batch or lane or not keep:
                    propose(mixture, mean, 1.0, rng, x)
                space.weights[lane] += constant + log_population(x, mean, sd) - log_proposal(mixture, x)
                for i in range(size):
                    work[i, lane] = x[i]
                    space.residuals[lane, i] += x[i] - centre[i]
            batch_log_likelihood(model, unit, work, space.likelihood[member])
            for lane in range(WIDTH):
                space.weights[lane] += space.likelihood[member, 0, lane]
        chosen = -1
        for lane in range(WIDTH):
            weight, effect = space.weights[lane], space.effects[lane]
            for i in range(len(population.person_sd)):
                if batch or lane or not keep:
                    effect[i] = draw_effect(population, vector, i, len(members), space.residuals[lane, i], rng)
                else:
                    effect[i] = state.people[chain, person, i]
            if len(population.correlated):
                own = effect if len(population.person_sd) else space.units[0, lane]
                weight += log_copula(population, np.int64(SPARE), vector, own, centre)
            if weight > -inf:
                total = max(total, weight) + log(1 + exp(-abs(total - weight)))
            if rng.random() < exp(weight - total):
                chosen = lane
        if chosen >= 0:
            for member, unit in enumerate(members):
                state.log_likelihood[chain, unit] = space.likelihood[member, 0, chosen]
                for i in range(size):
                    state.units[chain, unit, i] = space.units[member, chosen, i]
            for i in range(len(population.person_sd)):
                state.people[chain, person, i] = space.effects[chosen, i]
    return total - log(batches * WIDTH)


@entry
def _redraw_people(
    hand: Hand,
    population: Population,
    components: Components,
    state: State,
    people: np.ndarray,
    batches: np.ndarray,
    keep: np.ndarray,
    found: np.ndarray,
) -> None:
    space = particle_space(components, most_members(population))
    for person in people:
        for chain in range(len(found)):
            n = batches[chain, person]
            if n:
                found[chain, person] = redraw_person(
                    hand.model,
                    population,
                    components,
                    state,
                    chain,
                    person,
                    n,
                    keep[chain, person],
                    space,
                    hand.work,
                    hand.rng,
                )


@entry
def _log_priors(population: Population, vector: np.ndarray) -> float:
    return log_priors(population, vector)


def redraw_people(
    proposals: Proposals, population: Population, state: State, batches: np.ndarray, keep: np.ndarray | bool
) -> tuple[np.ndarray, np.ndarray]:
    """`redraw_person` for those who have `batches`, in a state with any number of chains.

    Gives each chain's log prior, and its log likelihood of each person. A chain outside the prior is left alone.
    """
    priors = np.array([_log_priors(population, vector) for vector in state.population])
    found = np.zeros((len(priors), len(population.person_starts) - 1))
    each = np.full(found.shape, batches, int) * (priors[:, None] > -inf), np.full(found.shape, keep, bool)

    def redraw(hand: Hand, people: np.ndarray) -> None:
        _redraw_people(hand, with_own_room(population), proposals.components, state, people, *each, found)

    work = each[0].sum(axis=0) @ np.bincount(population.unit_person, proposals.products)
    n_parts = int(np.clip(work // _PART, 1, found.shape[1]))
    parts = (np.arange(first, found.shape[1], n_parts) for first in range(n_parts))
    proposals.crew.map(redraw, parts, proposals.rng)
    return priors, found
