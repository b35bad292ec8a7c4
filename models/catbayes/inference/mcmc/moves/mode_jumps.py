"""Jump between modes of the population, redrawing everybody on the way.

A chain keeps its standardised place as it goes from one mode's Gaussian to another's (a mode-jumping proposal).
People cannot be taken along, as they too may have to change their reading, so they are integrated out by importance
sampling on both sides. The present people count among the draws, which keeps the move exact (multiple-try Metropolis).
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logsumexp, softmax

from catbayes.inference.mcmc.moves.resampling import redraw_people
from catbayes.inference.mcmc.proposals.fitting import Proposals
from catbayes.inference.mcmc.state import Draws, State, thinned
from catbayes.inference.mcmc.target import CHAINS, Population, from_roots, to_roots

_NOISE = 2.0  # the variance that each side's log likelihood should have
_MOST_BATCHES = 48
_BLOCKS = 8  # parts of a mode's draws, whose scatter shows how well it is known
_TRIES = 24  # states of a mode that measure its noise, and its weight


class Mode(NamedTuple):
    draws: Draws  # with one leading axis
    proposals: Proposals  # fitted to this mode alone


def _shape(roots: np.ndarray) -> np.ndarray:
    """Rows of means, log SDs and then correlations, the last on Fisher's scale."""
    correlations = np.arctanh(np.corrcoef(roots.T) * (1 - np.eye(roots.shape[1])) * (1 - 1e-9))
    return np.vstack([roots.mean(axis=0), np.log(roots.std(axis=0)), correlations])


def _gaussians(draws: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each mode's centre, and the symmetric root of its correlations, scaled by its SDs.

    Noise in hundreds of estimates would spoil every jump, so a mode differs from the first only where that is clear.
    """
    shapes = np.array([_shape(own) for own in draws])
    noise = np.array([np.var([*map(_shape, np.array_split(own, _BLOCKS))], axis=0) / (_BLOCKS - 1) for own in draws])
    gaps = shapes - shapes[0]
    shapes = shapes[0] + gaps * (1 - (2 * (noise + noise[0]) / (gaps**2 + 1e-100)).clip(max=1) ** 2)
    variances, axes = np.linalg.eigh(np.tanh(shapes[:, 2:]) + np.eye(shapes.shape[2]))
    thinnest = np.array([[np.linalg.eigvalsh(np.corrcoef(own.T))[0] + 1 / len(own)] for own in draws])
    roots = axes * np.sqrt(np.maximum(variances, thinnest))[:, None] @ axes.swapaxes(1, 2)
    return shapes[:, 0], np.exp(shapes[:, 1, :, None]) * roots


class ModeJumps:
    def __init__(self, population: Population, modes: list[Mode], rng: np.random.Generator) -> None:
        self.population, self.modes, self.rng = population, modes, rng
        self._centres, self._roots = _gaussians([to_roots(population, mode.draws.population) for mode in modes])
        self._inverses, self._log_volumes = np.linalg.inv(self._roots), np.linalg.slogdet(self._roots)[1]
        self._log_weights, self._chances = np.zeros(len(modes)), np.zeros((len(modes), len(modes)))
        self._batches = np.ones((len(modes), len(population.person_starts) - 1), int)  # of eight draws each
        for mode in range(len(modes)):
            self._share_draws(mode)
        gaps, self.acceptance = np.array([(0.0, 1.0), *map(self._weigh, range(1, len(modes)))]).T
        self.weights = softmax(gaps)
        # Light modes are tried more often than they deserve, which also makes them easier to leave.
        tried = softmax(0.5 * gaps.clip(-10, 10))
        self._log_weights, self._chances = np.log(tried), tried * (1 - np.eye(len(modes))) / max(1 - tried.min(), 0.5)

    def _standardised(self, vectors: np.ndarray) -> np.ndarray:
        """(vectors, modes, places)"""
        offsets = to_roots(self.population, vectors)[:, None] - self._centres
        return (self._inverses @ offsets[..., None])[..., 0]

    def _log_components(self, vectors: np.ndarray) -> np.ndarray:
        return self._log_weights - self._log_volumes - 0.5 * (self._standardised(vectors) ** 2).sum(axis=-1)

    def _some_states(self, mode: int) -> State:
        vectors, units, _, people = thinned(self.modes[mode].draws, _TRIES)
        return State(vectors, units, np.zeros(units.shape[:2]), people)

    def _redraw(self, mode: int, state: State, keep: bool) -> tuple[np.ndarray, np.ndarray]:
        return redraw_people(self.modes[mode].proposals, self.population, state, self._batches[mode], keep)

    def _share_draws(self, mode: int) -> None:
        """Most go to the people whose likelihoods are noisiest."""
        given, fresh = (self._redraw(mode, self._some_states(mode), keep)[1] for keep in (True, False))
        noise = np.sqrt(((given - fresh) ** 2).mean(axis=0) / 2)
        self._batches[mode] = np.ceil(noise * noise.sum() / _NOISE).clip(1, _MOST_BATCHES)

    def _log_target(self, mode: int, state: State, keep: bool) -> np.ndarray:
        """The posterior density of the roots, over the mixture's. Redraws the people in `state`."""
        prior, people = self._redraw(mode, state, keep)
        with np.errstate(divide="ignore"):
            jacobian = 0.5 * np.log(state.population[:, len(self.population.axes) :].clip(0)).sum(axis=1)
        return (
            prior + people.sum(axis=1) + jacobian - np.logaddexp.reduce(self._log_components(state.population), axis=1)
        )

    def _propose(self, here: State, start: int, end: int) -> tuple[State, np.ndarray]:
        """Where these states would go, and their log acceptance ratios. `here` is overwritten."""
        z = self._standardised(here.population)[:, start]
        vectors = from_roots(self.population, self._centres[end] + z @ self._roots[end].T)
        there = State(vectors, *(part.copy() for part in here[1:]))
        return there, self._log_target(end, there, False) - self._log_target(start, here, True)

    def _weigh(self, other: int) -> tuple[float, float]:
        """Its log weight against the first mode's, by Bennett's acceptance ratio, and how often jumps succeed."""
        out, back = (self._propose(self._some_states(a), a, b)[1] for a, b in [(0, other), (other, 0)])
        out, back = out.clip(-300, 300), back.clip(-300, 300)
        gap = brentq(
            lambda gap: logsumexp(-np.logaddexp(0, gap - out)) - logsumexp(-np.logaddexp(0, -gap - back)), -700, 700
        )
        return gap, expit(out - gap).mean()

    @property
    def passes(self) -> float:
        """What `jump` costs on average, in passes over everybody."""
        batches = self._batches.mean(axis=1)
        return CHAINS * self.weights @ (self._chances * (batches[:, None] + batches)).sum(axis=1)

    def jump(self, state: State) -> None:
        starts = (self._log_components(state.population) + self.rng.gumbel(size=(CHAINS, len(self.modes)))).argmax(1)
        ends = (self._chances[starts].cumsum(axis=1) <= self.rng.random((CHAINS, 1))).sum(axis=1)
        for chain in np.flatnonzero(ends < len(self.modes)):
            there, gain = self._propose(State(*(part[[chain]] for part in state)), starts[chain], ends[chain])
            if gain[0] > -self.rng.standard_exponential():
                for old, new in zip(state, there, strict=True):
                    old[chain] = new[0]
