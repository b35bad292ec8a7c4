"""Leap between modes of the population means that warm-up found different chains in.

A mixture's halves can swap roles, for example: sharp exemplars with flat prototypes, or the reverse.
"""

import numpy as np

from catbayes.jit import hot
from catbayes.kernel.arrays import Design, Layout
from catbayes.kernel.evaluate import batch_log_likelihood
from catbayes.kernel.vector_math import WIDTH
from catbayes.sampling.joint_moves import JointScratch
from catbayes.sampling.population_moves import log_hyperprior, unit_population
from catbayes.sampling.state import CHAINS, State
from catbayes.sampling.target import Population

LEAP_RATE = 0.3  # per sweep
_APART = 2.5  # in SDs within a chain


def leap_between(vectors: np.ndarray, n_means: int) -> np.ndarray | None:
    """The difference between the two chains whose means lie furthest apart, if they do not overlap."""
    centres = np.median(vectors, axis=1)
    gaps = (centres[:, None] - centres).reshape(CHAINS**2, -1) * (np.arange(vectors.shape[-1]) < n_means)
    apart = np.abs(gaps / (np.median(vectors.std(axis=1), axis=0) + 1e-300)).max(axis=1)
    return gaps[apart.argmax()] if apart.max() > _APART else None


@hot
def leap(
    design: Design,
    layout: Layout,
    population: Population,
    gap: np.ndarray,
    state: State,
    scratch: JointScratch,
    work: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Shift the means one way or the other, and everybody with them. Only the priors and the likelihood change."""
    candidates, densities, _, _, _, _, one, moved, likelihood = scratch
    gain, sign, shift = densities[0, 0], densities[0, 1], one[0]
    for chain in range(CHAINS):
        sign[chain] = 1.0 if rng.random() < 0.5 else -1.0
        for j in range(len(gap)):
            candidates[chain, j] = state.population[chain, j] + sign[chain] * gap[j]
        gain[chain] = log_hyperprior(population, candidates[chain])
        gain[chain] -= log_hyperprior(population, state.population[chain])
    for unit in range(len(moved)):
        unit_population(population, gap, unit, shift, one[1])
        for lane in range(WIDTH):
            for i in range(len(shift)):
                moved[unit, lane, i] = state.units[lane % CHAINS, unit, i] + sign[lane % CHAINS] * shift[i]
                work[i, lane] = moved[unit, lane, i]
        batch_log_likelihood(design, layout, unit, work, likelihood[unit])
        for chain in range(CHAINS):
            gain[chain] += likelihood[unit, 0, chain] - state.log_likelihood[chain, unit]
    for chain in range(CHAINS):
        if gain[chain] > -rng.standard_exponential():
            for j in range(len(gap)):
                state.population[chain, j] = candidates[chain, j]
            for unit in range(len(moved)):
                state.log_likelihood[chain, unit] = likelihood[unit, 0, chain]
                for i in range(len(shift)):
                    state.units[chain, unit, i] = moved[unit, chain, i]
