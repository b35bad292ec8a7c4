"""What the chains carry between iterations, as arrays for catbayes.jit."""

from typing import NamedTuple

import numpy as np

from catbayes.sampling.directions import Directions
from catbayes.sampling.sites import Sites
from catbayes.sampling.surrogates import Surrogates

CHAINS = 4  # they advance together, and each takes two of the kernel's eight lanes


class State(NamedTuple):
    population: np.ndarray  # (chains, vector)
    units: np.ndarray  # (chains, units, coordinates)
    log_likelihood: np.ndarray  # (chains, units)


class Draws(NamedTuple):
    population: np.ndarray  # (chains, draws, vector)
    units: np.ndarray  # (chains, draws, units, coordinates)
    log_likelihood: np.ndarray  # (chains, draws)


class Tuning(NamedTuple):
    sites: Sites
    surrogates: Surrogates
    effort: np.ndarray  # (units,): pairs of proposals per iteration
    directions: Directions  # for joint moves
    rates: np.ndarray  # joint moves per iteration along each
    step_sizes: np.ndarray
    leap: np.ndarray  # (vector,), or zeros


class Tally(NamedTuple):
    independent: np.ndarray  # (units, 2): proposals tried and accepted
    jumps: np.ndarray  # (vector, vector): summed squares and products of the population's own steps
    joint: np.ndarray  # (directions, 2): tried and accepted
