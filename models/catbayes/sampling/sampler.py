"""Warm the chains up, and run them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from catbayes.kernel.arrays import Design, Layout
from catbayes.sampling.chains import advance
from catbayes.sampling.directions import Directions, slow_directions
from catbayes.sampling.proposals import Proposals, Reference
from catbayes.sampling.state import CHAINS, State, Tally, Tuning
from catbayes.sampling.target import SHARED, Population, prior_quantiles, unit_means

WINDOWS = (30, 60, 120, 240)  # iterations between adaptations
SETTLING = 100  # iterations that tune only the joint moves' step sizes
_WINDOW_TIMES, _LONGEST_WINDOW = 15, 960
MAX_EFFORT = 24
_JOINT_GAIN = 0.3  # about how much one joint move decorrelates its direction, until it is measured
_TRIED = 4  # the slowest directions, whose gain is always measured
_SHORTEST_TIME = 4  # the participants' own moves mix no faster, whatever the joint moves do


class Draws(NamedTuple):
    population: np.ndarray  # (chains, draws, vector)
    units: np.ndarray  # (chains, draws, units, coordinates)
    log_likelihood: np.ndarray  # (chains, draws)


def autocorrelation_times(draws: np.ndarray, batches: int = 4) -> np.ndarray:
    """A rough estimate from batch means, in draws, that also counts disagreement between chains."""
    length = draws.shape[1] // batches
    means = draws[:, : length * batches].reshape(CHAINS * batches, length, *draws.shape[2:]).mean(axis=1)
    return length * means.var(axis=0, ddof=1) / (draws.var(axis=(0, 1)) + 1e-300)


class Sampler:
    """Four chains from dispersed starts. Only `warm_up` and `adapt` change the transition."""

    def __init__(
        self,
        design: Design,
        layout: Layout,
        population: Population,
        rng: np.random.Generator,
        tick: Callable[[int], object] = lambda iterations: None,
    ) -> None:
        self.design, self.layout, self.population, self.rng, self.tick = design, layout, population, rng, tick
        self.proposals = Proposals(design, layout, rng, len(population.design))
        self.n_units, self.size = self.proposals.n_units, self.proposals.size
        self.iterations = 0
        self.slowest = 1.0  # the expected autocorrelation time, in iterations
        n_places = len(population.prior_pieces)
        directions = Directions(np.eye(n_places), population.place_group, np.ones(n_places))
        self.tuning = Tuning(
            self.proposals.sites, np.ones(self.n_units, int), directions, np.zeros(n_places), np.ones(n_places)
        )
        self._new_tally()
        low, middle, high = prior_quantiles(population, np.array([[0.16], [0.5], [0.84]]))
        self._prior_sd = high[population.coordinate_sd]
        spread = np.abs(unit_means(population, (high - low) / 2)).mean(axis=0)
        self.reference = Reference(unit_means(population, middle), np.hypot(spread, self._prior_sd))

        starts = prior_quantiles(population, rng.uniform(0.15, 0.95, (CHAINS, n_places)))
        noise = rng.standard_normal((CHAINS, self.n_units, self.size))
        self.move_to(starts, unit_means(population, starts) + noise * starts[:, None, population.coordinate_sd])

    def move_to(self, vectors: np.ndarray, units: np.ndarray) -> None:
        mean, sd = self.reference
        likelihood = [self.proposals.weigh(unit, mean[unit], sd, units[:, unit], 0)[2] for unit in range(self.n_units)]
        self.state = State(*(np.array(part, order="C") for part in (vectors, units, np.transpose(likelihood))))

    def _new_tally(self) -> None:
        n_places = len(self.tuning.rates)
        self.tally = Tally(np.zeros((self.n_units, 2)), np.zeros((n_places, n_places)), np.zeros((n_places, 2)))
        self._tallied = 0

    def advance(self, iterations: int, adapt: bool = False) -> None:
        target = (self.design, self.layout, self.population)
        advance(*target, self.tuning, self.state, self.tally, iterations, adapt, self.proposals.work, self.rng)
        self.iterations += iterations
        self._tallied += iterations
        self.tick(iterations)

    def room_for(self, draws: int) -> Draws:
        shapes = [(len(self.tuning.rates),), (self.n_units, self.size), ()]
        return Draws(*(np.empty((CHAINS, draws, *shape)) for shape in shapes))

    def fill(self, kept: Draws, thin: int = 1, adapt: bool = False) -> Draws:
        for draw in range(kept.population.shape[1]):
            self.advance(thin, adapt)
            kept.population[:, draw], kept.units[:, draw] = self.state.population, self.state.units
            kept.log_likelihood[:, draw] = self.state.log_likelihood.sum(axis=1)
        return kept

    @property
    def acceptance(self) -> np.ndarray:
        """Of each unit's independent proposals, since the last adaptation."""
        return self.tally.independent[:, 1] / self.tally.independent[:, 0]

    def warm_up(self) -> None:
        everyone = np.arange(self.n_units)
        self.proposals.start(self.reference, everyone, lambda: self.tick(0))
        self.proposals.refine(self.reference, everyone)
        self.advance(10)
        for window, length in enumerate(WINDOWS):
            self._new_tally()
            self.adapt(self.fill(self.room_for(length), adapt=True), search=window in (1, 2))
        # Directions that are slow beside the window were measured badly, so look again for longer.
        while length < min(_WINDOW_TIMES * self.tuning.directions.times[-1], _LONGEST_WINDOW):
            length *= 2
            self.adapt(self.fill(self.room_for(WINDOWS[-1]), length // WINDOWS[-1], adapt=True))
        self.settle()

    def settle(self) -> None:
        """Tune the joint moves' step sizes, and share the moves out by what each then achieves."""
        self.tuning.rates[-_TRIED:] = np.maximum(self.tuning.rates[-_TRIED:], 0.25)
        self.advance(SETTLING, adapt=True)
        tried, accepted = self.tally.joint.T
        gain = self.tuning.step_sizes**2 * accepted / (2 * tried + 1)
        self._share_joint_moves(np.where(tried >= 10, gain.clip(0.02, 0.6), _JOINT_GAIN))
        self._new_tally()

    def adapt(self, draws: Draws, search: bool = False) -> None:
        """Tune everything to these draws, which must then be discarded."""
        self._direct_joint_moves(draws.population)
        self._direct_effort(draws)
        recent = draws.population[:, draws.population.shape[1] // 3 :].reshape(-1, len(self.tuning.rates))
        means = unit_means(self.population, recent[:: max(len(recent) // 100, 1)])
        sd = np.quantile(recent[:, self.population.coordinate_sd], 0.75, axis=0)
        spread = np.sqrt(sd**2 + means.var(axis=0).mean(axis=0))
        # A floor under the reference keeps the sites meaningful when a population SD is near zero.
        self.reference = Reference(means.mean(axis=0), np.maximum(spread, 0.25 * self._prior_sd))

        visited = draws.units[:, :: max(draws.units.shape[1] // 64, 1)].reshape(-1, self.n_units, self.size)
        known = dict(enumerate(visited.swapaxes(0, 1)))
        self.proposals.refine(self.reference, np.arange(self.n_units), known)
        hard = np.flatnonzero((self.proposals.efficiency < 0.3) | (self.tuning.effort > 2))
        if search:
            known |= self.proposals.search(self.reference, hard, len(visited))
        self.proposals.refine(self.reference, hard, known)
        hard = np.flatnonzero(self.proposals.efficiency < 0.1)
        self.proposals.refine(self.reference, hard, known)
        self._new_tally()

    def _drag(self, draws: Draws) -> np.ndarray:
        """How much each unit holds the population back: the long-run variance of its pull on the slowest directions."""
        drag, places = np.zeros(self.n_units), self.population.coordinate_sd
        slowest = self.tuning.directions
        for vectors, units in zip(draws.population, draws.units, strict=True):
            sd = vectors[:, None, places]
            z = (units - unit_means(self.population, vectors)) / sd
            for direction, time in zip(slowest.vectors[-4:], slowest.times[-4:], strict=True):
                pull = ((z * unit_means(self.population, direction) + (z**2 - 1) * direction[places]) / sd).sum(axis=-1)
                centred = pull - pull.mean(axis=0)
                batches = centred[: len(pull) // 10 * 10].reshape(10, -1, self.n_units).mean(axis=1)
                drag += time * (batches**2).mean(axis=0) / (centred.var(axis=0).mean() + 1e-300)
        return drag + 1e-300

    def _direct_effort(self, draws: Draws) -> None:
        """More proposals for those who accept few, mix slowly all the same, or hold the population back."""
        effort = self.tuning.effort
        slowest = effort * autocorrelation_times(draws.units).max(axis=-1)
        drag = np.sqrt(effort * self._drag(draws))  # the best split of a budget goes with the square root
        wanted = [0.3 / (self.acceptance + 1e-3), slowest / (2.5 * np.median(slowest)), 1.3 * drag / np.median(drag)]
        effort[:] = np.round(np.max(wanted, axis=0)).clip(1, MAX_EFFORT)

    def _direct_joint_moves(self, vectors: np.ndarray) -> None:
        n_places = vectors.shape[-1]
        spread = np.atleast_2d(np.cov(vectors.reshape(-1, n_places).T))
        jumps = (self.tally.jumps + np.tril(self.tally.jumps, -1).T) / (CHAINS * self._tallied)
        # Short windows overstate correlations, which would invent slow directions.
        keep = 1 / (1 + n_places / (CHAINS * self._tallied))
        spread, jumps = (keep * m + (1 - keep) * np.diag(np.diag(m) + 1e-300) for m in (spread, jumps))
        self.tuning = self.tuning._replace(directions=slow_directions(spread, jumps, self.population.place_group))
        self.tuning.step_sizes[:] = 1.0
        self._share_joint_moves(np.full(n_places, _JOINT_GAIN))

    def _share_joint_moves(self, gain: np.ndarray) -> None:
        """Choose the rates that make an effective draw cheapest. `gain` is how much one move decorrelates."""
        _, group, times = self.tuning.directions
        passes = np.where(group == SHARED, 1, (group[:, None] == self.population.unit_group[: self.n_units]).mean(1))
        targets = np.geomspace(_SHORTEST_TIME, times[-1] + _SHORTEST_TIME, 40)[:, None]
        rates = (1 / targets - 1 / times).clip(0) / gain
        best = np.argmin((0.5 + self.tuning.effort.mean() + rates @ passes) * (targets[:, 0] + _SHORTEST_TIME))
        self.tuning.rates[:] = np.maximum(rates[best], 0.1 * times / times.sum())
        self.slowest = targets[best, 0]
