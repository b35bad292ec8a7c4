"""Tune the chains to the mode of the population that they are in."""

from collections.abc import Mapping

import numpy as np

from catbayes.inference.mcmc.chains import Chains
from catbayes.inference.mcmc.moves.delayed_acceptance import EMULATOR_PASSES
from catbayes.inference.mcmc.proposals.directions import Directions, clear_covariance, slow_directions
from catbayes.inference.mcmc.proposals.fitting import Reference
from catbayes.inference.mcmc.proposals.surrogates import FIRST_DRAWS, fit_surrogates
from catbayes.inference.mcmc.state import Draws, flattened, thinned
from catbayes.inference.mcmc.sweeps import REDRAW_RATE
from catbayes.inference.mcmc.target import CHAINS
from catbayes.inference.mcmc.tuning import (
    autocorrelation_times,
    reference_for,
    share_joint_moves,
    share_proposals,
    slowest_time,
)

SETTLING = 100  # iterations that tune only the joint moves' step sizes
_JOINT_GAIN = 0.3  # about how much one joint move decorrelates its direction, until it is measured
_TRIAL_RATE = 0.25  # moves per sweep, while a gain is measured
_TRIED = 4  # the slowest directions, whose gain is always measured


class AdaptiveChains(Chains):
    slowest = 1.0  # the expected autocorrelation time, in iterations
    measured = 0.0  # the longest one in the draws last adapted to
    regulars: np.ndarray | slice = slice(None)  # the units that often belong to the population
    pace = 1  # sweeps between the draws by which modes are told apart
    _rigid: Mapping[int, bool] = {}  # whether that proved better, by the index that a direction moves most

    def start(self) -> None:
        """Fit proposals that suit any population that the priors allow."""
        everyone = np.arange(self.n_units)
        self.proposals.start(self.reference, everyone, lambda: self.tick(0))
        self.proposals.refine(self.reference, everyone)
        self._start_stand_ins()

    def _start_stand_ins(self) -> None:
        """The first surrogates and emulator, for want of draws, are made to fit the components and the reference."""
        surrogates, (mean, sd) = self.tuning.surrogates, self.reference
        for unit in range(len(surrogates.tried)):
            points, _, likelihood = self.proposals.weigh(self.reference, [unit], FIRST_DRAWS)
            surrogates.tried[unit, :FIRST_DRAWS] = np.column_stack([points[0], likelihood[0]])
        surrogates.n_tried[:] = FIRST_DRAWS
        fit_surrogates(surrogates)
        if self.emulated:
            self.emulated.emulator.adapt(mean + sd * self.rng.standard_normal((20, *mean.shape)))

    def settle(self) -> None:
        """Tune the joint moves' step sizes, and share the moves out by what each then achieves.

        Where a likelihood is rough, its components mislead, and people do better to keep their z scores. So each slow
        direction is tried both ways.
        """
        directions, rates = self.tuning.directions, self.tuning.rates
        slow = np.flatnonzero((directions.times > self.slowest / 2) | (np.arange(len(rates))[::-1] < _TRIED))
        rates[slow] = np.maximum(rates[slow], _TRIAL_RATE)
        every = np.append(np.arange(len(rates)), slow)
        both = Directions(*(part[every] for part in directions))
        both.rigid[len(rates) :] ^= True
        self._take(both, np.append(rates, np.full(len(slow), _TRIAL_RATE)), self.tuning.step_sizes[every])
        self.advance(SETTLING, adapt=True)
        tried, accepted = self.tally.joint.T
        gain, kept = self.tuning.step_sizes**2 * accepted / (2 * tried + 1), np.arange(len(rates))
        kept[slow] = np.where(gain[len(rates) :] > gain[slow], np.arange(len(rates), len(every)), slow)
        self._rigid = {**self._rigid, **dict(zip(self._leading[slow], both.rigid[kept[slow]], strict=True))}
        self._take(Directions(*(part[kept] for part in both)), rates, self.tuning.step_sizes[kept])
        least = np.where(self.tuning.directions.rigid, 0.002, 0.02)
        self._share_joint_moves(np.where(tried[kept] >= 10, gain[kept].clip(least, 0.6), _JOINT_GAIN))

    def _take(self, directions: Directions, rates: np.ndarray, step_sizes: np.ndarray) -> None:
        self.tuning = self.tuning._replace(directions=directions, rates=rates, step_sizes=step_sizes)
        self._new_tally()

    def _share_joint_moves(self, gain: np.ndarray) -> None:
        others = self.own_passes + EMULATOR_PASSES * (self.emulated is not None)
        self.tuning.rates[:], self.slowest = share_joint_moves(self.tuning.directions, gain, others, self.measured)

    @property
    def own_passes(self) -> float:
        """What a sweep costs without its joint moves."""
        of_people = (1 + CHAINS * REDRAW_RATE) * bool(len(self.population.person_sd))
        return (self.tuning.n_proposals * self.costs).mean() + of_people

    def adapt(self, draws: Draws, search: bool = False) -> None:
        """Tune everything to these draws, which must then be discarded."""
        self.measured = slowest_time(draws.population) * self._tallied / draws.population.shape[1]
        self._direct_joint_moves(draws.population)
        directions, n_proposals = self.tuning.directions, self.tuning.n_proposals
        n_proposals[:] = share_proposals(
            self.population, directions, draws, n_proposals, self.acceptance, self.costs, self.regulars
        )
        self.fit_proposals(flattened(Draws(*(part[:, part.shape[1] // 3 :] for part in draws))), search)
        self._new_tally()

    def fit_proposals(self, draws: Draws, search: bool = False) -> None:
        """To draws with one leading axis. With `search`, the modes of units that mix badly are looked for again."""
        mean, sd = reference_for(self.population, draws.population)
        # A floor under the reference keeps the components meaningful when a population SD is near zero.
        self.reference = Reference(mean, np.maximum(sd, 0.25 * self.population.usual_sd))
        visited = thinned(draws, min(len(draws.units), 256)).units
        known = dict(enumerate(visited.swapaxes(0, 1)))
        fit_surrogates(self.tuning.surrogates)
        if self.emulated:
            self.emulated.emulator.adapt(visited)
        self.proposals.refine(self.reference, np.arange(self.n_units), known)
        # Where surrogates do most of the work, every unit's components are poor, and few repay more fitting.
        poor = 0.0 if len(self.tuning.surrogates.forms) else 0.3
        hard = np.flatnonzero((self.proposals.efficiency < poor) | (self.tuning.n_proposals > 2))
        hard = np.intersect1d(hard, np.arange(self.n_units)[self.regulars])
        known |= self.proposals.search(self.reference, hard if search else hard[:0], len(visited))
        self.proposals.refine(self.reference, hard, known)
        self.proposals.refine(self.reference, np.flatnonzero(self.proposals.efficiency < poor / 3), known)

    def _direct_joint_moves(self, vectors: np.ndarray) -> None:
        n_indices = vectors.shape[-1]
        flat, times = vectors.reshape(-1, n_indices), autocorrelation_times(vectors, 2).clip(1)
        spread = clear_covariance(np.atleast_2d(np.cov(flat.T)), len(flat) * (1 / times[:, None] + 1 / times))
        steps = CHAINS * self._tallied
        jumps = clear_covariance((self.tally.jumps + np.tril(self.tally.jumps, -1).T) / steps, steps)
        directions = slow_directions(self.population, self.costs, spread, jumps)
        self._leading = (directions.vectors**2 / np.diag(spread)).argmax(axis=1)
        directions.rigid[:] = list(map(self._rigid.get, self._leading, directions.rigid))
        self.tuning = self.tuning._replace(
            directions=directions, rates=np.zeros(n_indices), step_sizes=np.ones(n_indices)
        )
        self._share_joint_moves(np.full(n_indices, _JOINT_GAIN))
