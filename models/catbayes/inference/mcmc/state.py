"""What the chains carry between iterations, as arrays."""

from typing import NamedTuple

import numpy as np

from catbayes.inference.mcmc.proposals.directions import Directions
from catbayes.inference.mcmc.proposals.mixture import Components
from catbayes.inference.mcmc.proposals.surrogates import Surrogates


class State(NamedTuple):
    population: np.ndarray  # (chains, vector)
    units: np.ndarray  # (chains, units, coordinates)
    log_likelihood: np.ndarray  # (chains, units)
    people: np.ndarray  # (chains, people, coordinates): their effects. Without person effects, there are no people


class Draws(NamedTuple):
    population: np.ndarray  # (chains, draws, vector)
    units: np.ndarray  # (chains, draws, units, coordinates)
    log_likelihood: np.ndarray  # (chains, draws)
    people: np.ndarray  # (chains, draws, people, coordinates)


def flattened(draws: Draws) -> Draws:
    """With chains and draws on one axis."""
    return Draws(*(part.reshape(part.shape[0] * part.shape[1], *part.shape[2:]) for part in draws))


def joined(parts: list[Draws]) -> Draws:
    """Along the first axis."""
    return Draws(*map(np.concatenate, zip(*parts, strict=True)))


def thinned(draws: Draws, n: int) -> Draws:
    """`n` evenly spaced along the first axis."""
    return Draws(*(part[np.arange(n) * len(part) // n] for part in draws))


class Tuning(NamedTuple):
    components: Components
    surrogates: Surrogates
    n_proposals: np.ndarray  # (units,): pairs of proposals per iteration
    directions: Directions  # for joint moves
    rates: np.ndarray  # joint moves per iteration along each
    step_sizes: np.ndarray


class Tally(NamedTuple):
    independent: np.ndarray  # (units, 2): proposals tried and accepted
    jumps: np.ndarray  # (vector, vector): summed squares and products of the population's own steps
    joint: np.ndarray  # (directions, 2): tried and accepted
