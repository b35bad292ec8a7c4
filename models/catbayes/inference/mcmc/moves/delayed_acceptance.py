"""Move some of everybody's parameters at once, with their populations, by delayed-acceptance HMC.

Hamiltonian trajectories follow the model's emulator, which costs almost nothing beside a pass over the trials.
The exact likelihood then accepts or rejects where they ended (Christen and Fox, 2005).
"""

import copy
from collections.abc import Callable
from math import exp, inf, log, sqrt
from typing import NamedTuple

import numpy as np

from catbayes.compiled.jit import entry, hot, inline
from catbayes.compiled.likelihood import Emulator, Likelihood
from catbayes.compiled.pointers import Routine, call
from catbayes.compiled.simd import at, short_loop
from catbayes.inference.mcmc.crew import MOVE_PRODUCTS
from catbayes.inference.mcmc.moves.population import log_prior
from catbayes.inference.mcmc.proposals.surrogates import needs_surrogates
from catbayes.inference.mcmc.state import State
from catbayes.inference.mcmc.target import CHAINS, Population, indices_of, unit_means

EMULATOR_PASSES = 2  # what these moves may cost per sweep
_TRAJECTORIES, _MOST_STEPS = 4, 130
_REDRAWS, _REDRAWN_SHARE = 12, 0.35
_HIGHEST_RATE = 0.25  # the other coordinates need a few sweeps to follow
_ACCEPTANCE = 0.75
_MEMORY = 300  # information is a mean over this many trajectories
_OUTLIER = 20  # and no one of them counts for more than this many
_TRIAL, _MOMENTUM, _STEP, _FORCE, _SLOPE, _STRETCH = range(6)  # rows as long as a position


class Dynamics(NamedTuple):
    """A position is the population vector, and then each unit's z scores. An SD may be negative, as -z then is.

    Trajectories stretch each z score by sqrt(1 + information * SD^2), so that one step size suits every SD.
    """

    indices: np.ndarray  # those of the population vector that move
    # Mean squared slopes, which are mean curvatures: the log density's for the population, else the likelihood's.
    information: np.ndarray
    tuned: np.ndarray  # the step size, and how many trajectories those means are over
    coordinates: np.ndarray  # those of a unit that move
    offsets: np.ndarray  # like a position: the effects of the moving chain's people, which stay as they are


@hot
def _log_prior(population: Population, index: int, x: float) -> float:
    return log_prior(population, index, abs(x) if index >= len(population.axes) else x)


@inline
def _own_values(population: Population, dynamics: Dynamics, position: np.ndarray, unit: int, x: np.ndarray) -> int:
    """Fill `x` with the unit's values of the emulator's coordinates. Gives the index of its first z score."""
    first, starts = len(population.prior_pieces) + unit * len(x), population.coordinate_coefficients
    for j in range(len(x)):
        i = at(dynamics.coordinates, j)
        total = at(position, at(population.coordinate_sd, i)) * at(position, first + j) + at(
            dynamics.offsets, first + j
        )
        for k in range(at(starts, i), at(starts, i + 1)):
            short_loop()
            total += at(population.predictors, unit * len(population.axes) + k) * at(position, k)
        x[j] = total
    return first


@hot
def _redraw(
    population: Population,
    emulator: Routine,
    dynamics: Dynamics,
    chain: int,
    position: np.ndarray,
    scratch: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Redraw some of each unit's z scores, which can cross between its modes. Gives the gain in log-likelihood."""
    x, gradient, before, change = scratch[0], scratch[1], scratch[2], 0.0
    for unit in range(len(population.predictors)):
        first = _own_values(population, dynamics, position, unit, x)
        here = call(emulator, chain, unit, 1, x, gradient)[1]
        for _ in range(_REDRAWS):
            for j in range(len(x)):
                before[j] = position[first + j]
                position[first + j] = rng.standard_normal() if rng.random() < _REDRAWN_SHARE else before[j]
            _own_values(population, dynamics, position, unit, x)
            gain = call(emulator, chain, unit, 1, x, gradient)[1] - here
            if gain > -rng.standard_exponential():
                here, change = here + gain, change + gain
            else:
                for j in range(len(x)):
                    position[first + j] = before[j]
    return change


@hot
def _stretch(population: Population, dynamics: Dynamics, position: np.ndarray, out: np.ndarray) -> None:
    n_indices, size = len(population.prior_pieces), len(dynamics.coordinates)
    for j in range(size):
        sd = position[population.coordinate_sd[dynamics.coordinates[j]]]
        for i in range(n_indices + j, len(position), size):
            out[i] = sqrt(1 + at(dynamics.information, i) * sd * sd)


@hot
def _forces(
    population: Population,
    emulator: Routine,
    dynamics: Dynamics,
    chain: int,
    position: np.ndarray,
    value: bool,
    rows: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, float]:
    """Fill in the forces. If `value`, gives the log prior and the emulator's log-likelihood."""
    size, width, information = len(dynamics.coordinates), len(population.axes), dynamics.information
    x, gradient, starts, prior, likelihood = scratch[0], scratch[1], population.coordinate_coefficients, 0.0, 0.0
    force, slope, stretch = rows[_FORCE], rows[_SLOPE], rows[_STRETCH]
    for index in dynamics.indices:
        here, reach = position[index], 1 / sqrt(information[index])
        rise = _log_prior(population, index, here + reach) - _log_prior(population, index, here - reach)
        force[index] = rise / (2 * reach) if -inf < rise < inf else 0.0
        prior += _log_prior(population, index, here)
    for unit in range(len(population.predictors)):
        first = _own_values(population, dynamics, position, unit, x)
        likelihood += call(emulator, chain, unit, int(value), x, gradient)[1]
        for j in range(size):
            i, z, shrink = at(dynamics.coordinates, j), at(position, first + j), 1 / at(stretch, first + j)
            index = at(population.coordinate_sd, i)
            pull = gradient[j] * at(position, index) - z
            prior += (log(shrink) if value else 0.0) - 0.5 * z * z
            force[first + j], slope[first + j] = pull * shrink, gradient[j]
            force[index] += gradient[j] * z - (pull * z + 1) * at(information, first + j) * position[index] * shrink**2
            for k in range(at(starts, i), at(starts, i + 1)):
                short_loop()
                force[k] += gradient[j] * at(population.predictors, unit * width + k)
    return prior, likelihood


@hot
def _trajectory(
    population: Population,
    emulator: Routine,
    dynamics: Dynamics,
    chain: int,
    position: np.ndarray,
    rows: np.ndarray,
    scratch: np.ndarray,
    rng: np.random.Generator,
) -> tuple[bool, float]:
    """Gives whether `position` moved, and the gain in log-likelihood."""
    n, n_indices = len(position), len(population.prior_pieces)
    trial, momentum, step, force, stretch = rows[_TRIAL], rows[_MOMENTUM], rows[_STEP], rows[_FORCE], rows[_STRETCH]
    _stretch(population, dynamics, position, stretch)
    prior, likelihood = _forces(population, emulator, dynamics, chain, position, True, rows, scratch)
    # A chain in a stiff corner needs the occasional small step to get out.
    size, n_steps = dynamics.tuned[0] * sqrt(rng.random()), 1 + int(rng.random() * _MOST_STEPS)
    gain, new_prior, new_likelihood = -prior - likelihood, prior, likelihood
    for i in range(n):
        trial[i], momentum[i], step[i] = position[i], rng.standard_normal(), size * (i >= n_indices)
        gain += 0.5 * momentum[i] ** 2
    for index in dynamics.indices:
        step[index] = size / sqrt(dynamics.information[index])
    for taken in range(n_steps):
        for i in range(n):
            momentum[i] += (1.0 if taken else 0.5) * step[i] * force[i]
            trial[i] = trial[i] * stretch[i] + step[i] * momentum[i]
        _stretch(population, dynamics, trial, stretch)
        for i in range(n):
            trial[i] /= stretch[i]
        last = taken == n_steps - 1
        new_prior, new_likelihood = _forces(population, emulator, dynamics, chain, trial, last, rows, scratch)
    gain += new_prior + new_likelihood
    for i in range(n):
        gain -= 0.5 * (momentum[i] + 0.5 * step[i] * force[i]) ** 2
    if not gain > -rng.standard_exponential():
        return False, 0.0
    for i in range(n):
        position[i] = trial[i]
    return True, new_likelihood - likelihood


@entry
def follow_emulator(
    population: Population,
    emulator: Routine,
    dynamics: Dynamics,
    chain: int,
    position: np.ndarray,
    adapt: bool,
    rng: np.random.Generator,
) -> float:
    """Move one chain's `position` by a few trajectories. Gives the change in the emulator's log-likelihood."""
    information, tuned = dynamics.information, dynamics.tuned
    rows, scratch = np.ones((6, len(position))), np.empty((3, len(dynamics.coordinates)))
    # Redraws come first, last and between, so that the whole is reversible.
    change = _redraw(population, emulator, dynamics, chain, position, scratch, rng)
    for _ in range(_TRAJECTORIES):
        moved, gain = _trajectory(population, emulator, dynamics, chain, position, rows, scratch, rng)
        change += gain + _redraw(population, emulator, dynamics, chain, position, scratch, rng)
        if adapt:
            _stretch(population, dynamics, position, rows[_STRETCH])
            _forces(population, emulator, dynamics, chain, position, False, rows, scratch)
            tuned[1] = min(tuned[1] + 1, _MEMORY)
            tuned[0] *= exp((moved - _ACCEPTANCE) / sqrt(tuned[1]))
            for i in range(len(position)):
                square = rows[_FORCE if i < len(population.prior_pieces) else _SLOPE, i] ** 2
                information[i] += (min(square, _OUTLIER * information[i]) - information[i]) / tuned[1]
    return change


class DelayedAcceptance:
    def __init__(self, likelihood: Likelihood, population: Population, emulator: Emulator) -> None:
        self.population, self.emulator, own = population, emulator, emulator.coordinates
        self.sds, n_units = population.coordinate_sd[own], len(population.predictors)
        information = np.repeat([float(n_units), 1.0], [len(population.prior_pieces), n_units * len(own)])
        tuned, offsets = np.array([0.1, 3.0]), np.zeros(len(information))
        pinned = np.flatnonzero(np.diff(population.prior_pieces)[:, 0] == 1)  # the SDs of shared values
        self.dynamics = Dynamics(np.setdiff1d(indices_of(population, own), pinned), information, tuned, own, offsets)
        sweep = likelihood.products[:n_units].sum() + MOVE_PRODUCTS * n_units
        self.rate = min(EMULATOR_PASSES * sweep / emulator.cost, _HIGHEST_RATE)  # per sweep

    def copy(self) -> "DelayedAcceptance":
        twin = copy.copy(self)
        twin.emulator, twin.dynamics = self.emulator.copy(), copy.deepcopy(self.dynamics)
        return twin

    def move(
        self, state: State, exact: Callable[[np.ndarray], np.ndarray], adapt: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """`exact` gives the log-likelihoods of the chains' units. Gives the steps that the populations took."""
        population, own, n_indices = self.population, self.emulator.coordinates, state.population.shape[1]
        self.emulator.measure(state.units)
        z = (state.units - unit_means(population, state.population, state.people))[..., own]
        z /= state.population[:, None, self.sds]
        positions, expected = np.hstack([state.population, z.reshape(CHAINS, -1)]), []
        shared = unit_means(population, 0 * state.population, state.people)[..., own]
        for chain, position in enumerate(positions):
            self.dynamics.offsets[n_indices:] = shared[chain].ravel()
            arguments = (self.emulator.routine, self.dynamics, chain, position, adapt, rng)
            expected.append(follow_emulator(population, *arguments))
        vectors, z, units = positions[:, :n_indices], positions[:, n_indices:].reshape(z.shape), state.units.copy()
        units[..., own] = unit_means(population, vectors)[..., own] + shared + z * vectors[:, None, self.sds]
        vectors[:, self.sds] = np.abs(vectors[:, self.sds])
        likelihood = exact(units)
        surprise = (likelihood - state.log_likelihood).sum(axis=1) - expected
        accepted = surprise > -rng.standard_exponential(CHAINS)
        jumps = (vectors - state.population)[accepted]
        for old, new in zip(state[:3], (vectors, units, likelihood), strict=True):
            old[accepted] = new[accepted]
        return jumps


def delayed_acceptance_for(likelihood: Likelihood, population: Population) -> DelayedAcceptance | None:
    """Only with many features, where the components are poor, and for a model that has an emulator.
    Its trajectories know nothing of correlations."""
    wanted = needs_surrogates(population.weights, likelihood.size) and not len(population.correlated)
    emulator = likelihood.emulator(CHAINS, len(population.predictors)) if wanted else None
    return DelayedAcceptance(likelihood, population, emulator) if emulator else None
