"""Warm the chains up, and run them."""

from collections.abc import Callable

import numpy as np

from catbayes.kernel.arrays import Design, Layout
from catbayes.sampling.bridge import GUESSING_SD, Profile, bridging, guessers, plausible
from catbayes.sampling.chains import advance
from catbayes.sampling.directions import slow_directions
from catbayes.sampling.leaps import leap_between
from catbayes.sampling.proposals import Proposals, Reference
from catbayes.sampling.state import CHAINS, Draws, State, Tally, Tuning
from catbayes.sampling.surrogates import empty_surrogates
from catbayes.sampling.target import LIFT_STEP, Population, prior_quantiles, unit_means
from catbayes.sampling.tuning import reference_for, share_effort, share_joint_moves

WINDOWS = (30, 60, 120, 240)  # iterations between adaptations
SETTLING = 100  # iterations that tune only the joint moves' step sizes
_WINDOW_TIMES, _LONGEST_WINDOW = 15, 960
_JOINT_GAIN = 0.3  # about how much one joint move decorrelates its direction, until it is measured
_TRIED = 4  # the slowest directions, whose gain is always measured
_FEW_UNITS = 20  # with fewer, the chains cross between the population's modes unaided
_STAGE, _GUESSER_EFFORT = 24, 4  # sweeps and proposals at each value of the lapse's SD, while scouting
_NOBODY = np.empty(0, int)


def _joined(parts: list[Draws]) -> Draws:
    return Draws(*(np.concatenate(own, axis=1) for own in zip(*parts, strict=True)))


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
        self.design, self.layout, self.rng, self.tick = design, layout, rng, tick
        self.population = population._replace(lift=population.lift.copy(), lapse_tally=population.lapse_tally.copy())
        self.proposals = Proposals(design, layout, rng, len(population.design))
        self.n_units, self.size = self.proposals.n_units, self.proposals.size
        self.iterations = 0
        self.slowest = 1.0  # the expected autocorrelation time, in iterations
        self._profile: Profile | None = None
        n_places = len(population.prior_pieces)
        directions = slow_directions(population, np.eye(n_places), np.eye(n_places))
        surrogates, effort = empty_surrogates(population.attention, self.size, self.n_units), np.ones(self.n_units, int)
        self.tuning = Tuning(
            self.proposals.sites,
            surrogates,
            effort,
            directions,
            np.zeros(n_places),
            np.ones(n_places),
            np.zeros(n_places),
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

    def _sweep(self, sweeps: int, adapt: bool = False) -> None:
        target = (self.design, self.layout, self.population)
        advance(*target, self.tuning, self.state, self.tally, sweeps, adapt, self.proposals.work, self.rng)
        self._tallied += sweeps

    def _count(self, iterations: int) -> None:
        self.iterations += iterations
        self.tick(iterations)

    def advance(self, sweeps: int, adapt: bool = False) -> None:
        """For warm-up: this follows the lifted posterior. `fill` gives draws from the true one."""
        self._sweep(sweeps, adapt)
        self._count(sweeps)

    def room_for(self, draws: int) -> Draws:
        shapes = [(len(self.tuning.rates),), (self.n_units, self.size), ()]
        return Draws(*(np.empty((CHAINS, draws, *shape)) for shape in shapes))

    def _keep(self, kept: Draws, chains: int | slice, draw: int) -> None:
        population, units, likelihood = (part[chains] for part in self.state)
        kept.population[chains, draw], kept.units[chains, draw] = population, units
        kept.log_likelihood[chains, draw] = likelihood.sum(axis=-1)

    def fill(self, kept: Draws, thin: int = 1, adapt: bool = False) -> Draws:
        if self.population.lift.any() and not adapt:
            return self._fill_under_lift(kept, thin)
        for draw in range(kept.population.shape[1]):
            self.advance(thin, adapt)
            self._keep(kept, slice(None), draw)
        return kept

    def _fill_under_lift(self, kept: Draws, thin: int) -> Draws:
        """Count each chain's sweeps with probability exp(-lift). One that is done waits at its last counted state."""
        lift, total, counts = self.population.lift, thin * kept.population.shape[1], np.zeros(CHAINS, int)
        last, patience = State(*(part.copy() for part in self.state)), 10 * total + 5000
        while (done := counts.min()) < total:
            self._sweep(1)
            steps = self.state.population[:, self.population.lapse_sd] / LIFT_STEP
            counted = self.rng.exponential(size=CHAINS) >= lift.take(steps.astype(int), mode="clip")
            for chain in np.flatnonzero(counted & (counts < total)).tolist():
                counts[chain] += 1
                for saved, part in zip(last, self.state, strict=True):
                    saved[chain] = part[chain]
                if counts[chain] % thin == 0:
                    self._keep(kept, chain, counts[chain] // thin - 1)
            self._count(int(counts.min() - done))
            if (patience := patience - 1) == 0:  # the lift was far too high, and would hold a chain for ever
                lift[:], self.state = 0, State(*(part.copy() for part in last))
        self.state = last
        return kept

    @property
    def acceptance(self) -> np.ndarray:
        """Of each unit's independent proposals, since the last adaptation."""
        return self.tally.independent[:, 1] / self.tally.independent[:, 0]

    def warm_up(self) -> None:
        everyone = np.arange(self.n_units)
        self.proposals.start(self.reference, everyone, lambda: self.tick(0))
        self.proposals.refine(self.reference, everyone, None, self.tuning.surrogates)
        self.advance(10)
        for window, length in enumerate(WINDOWS):
            self._new_tally()
            self.adapt(draws := self.fill(self.room_for(length), adapt=True), search=window in (1, 2))
            if window == 2:
                self._scout(draws)
        # Directions that are slow beside the window were measured badly, so look again for longer.
        while length < min(_WINDOW_TIMES * self.tuning.directions.times[-1], _LONGEST_WINDOW):
            length *= 2
            self.adapt(self.fill(self.room_for(WINDOWS[-1]), length // WINDOWS[-1], adapt=True))
        self.settle()

    def _scout(self, draws: Draws) -> None:
        """Where several people respond at chance, draw the lapse's SD up and back: the lags each way cancel."""
        place, at_chance = self.population.lapse_sd, guessers(self.design, self.state.log_likelihood)
        if place < 0 or len(at_chance) < 2 or self.n_units < _FEW_UNITS:
            return
        self.population.lapse_tally[:] = 0
        self._profile = profile = Profile(self.population, 0.5 * draws.population[..., place].std(axis=1).min())
        self.tuning.effort[at_chance] = np.maximum(self.tuning.effort[at_chance], _GUESSER_EFFORT)
        parts = [self.fill(self.room_for(_STAGE), adapt=True)]
        for upwards in (True, False):
            self._fit_sites(draws if upwards else _joined(parts), at_chance if upwards else None, GUESSING_SD)
            for lift in profile.pulls(upwards, self.state.population[:, place]):
                self.population.lift[:] = lift
                parts.append(self.fill(self.room_for(_STAGE // 4), 4, adapt=True))
        self.population.lift[:] = bridging(profile.density())
        vectors, units, _ = _joined(parts)
        nearest = np.abs(vectors[..., place] - profile.peak).argmin(axis=1)
        self.move_to(vectors[np.arange(CHAINS), nearest], units[np.arange(CHAINS), nearest])

    def settle(self) -> None:
        """Tune the joint moves' step sizes, and share the moves out by what each then achieves."""
        slow = self.tuning.directions.times > self.slowest
        slow[-_TRIED:] = True
        self.tuning.rates[slow] = np.maximum(self.tuning.rates[slow], 0.25)
        self.advance(SETTLING, adapt=True)
        tried, accepted = self.tally.joint.T
        gain = self.tuning.step_sizes**2 * accepted / (2 * tried + 1)
        self._share_joint_moves(np.where(tried >= 10, gain.clip(0.02, 0.6), _JOINT_GAIN))
        self._new_tally()

    def _share_joint_moves(self, gain: np.ndarray) -> None:
        self.tuning.rates[:], self.slowest = share_joint_moves(self.tuning.directions, gain, self.tuning.effort)

    def adapt(self, draws: Draws, search: bool = False) -> None:
        """Tune everything to these draws, which must then be discarded."""
        self._direct_joint_moves(draws.population)
        directions, effort = self.tuning.directions, self.tuning.effort
        effort[:] = share_effort(self.population, directions, draws, effort, self.acceptance)
        # Over a short window, chains that are merely slow would look like separate modes.
        gap = leap_between(draws.population, len(self.population.axes))
        if gap is not None and self._tallied >= _LONGEST_WINDOW:
            self.tuning.leap[:] = gap
        widest = 0.0
        if self._profile:
            self.population.lift[:] = bridging(density := self._profile.density())
            widest = self._profile.sd[plausible(density)][-1] * self.population.lift.any()
        self._fit_sites(draws, _NOBODY if search else None, widest)
        self._new_tally()

    def _fit_sites(self, draws: Draws, suspects: np.ndarray | None, widest: float) -> None:
        """Search again for the modes of `suspects` or, if it is empty, of the units that mix badly.

        The sites must also serve a lapse SD of `widest`.
        """
        recent = draws.population[:, draws.population.shape[1] // 3 :].reshape(-1, len(self.tuning.rates))
        mean, sd = reference_for(self.population, recent)
        sd = np.maximum(sd, 0.8 * widest * (self.population.coordinate_sd == self.population.lapse_sd))
        # A floor under the reference keeps the sites meaningful when a population SD is near zero.
        self.reference = Reference(mean, np.maximum(sd, 0.25 * self._prior_sd))

        visited = draws.units[:, :: max(draws.units.shape[1] // 64, 1)].reshape(-1, self.n_units, self.size)
        known = dict(enumerate(visited.swapaxes(0, 1)))
        self.proposals.refine(self.reference, np.arange(self.n_units), known, self.tuning.surrogates)
        # Where surrogates do most of the work, every unit's sites are poor, and few repay more fitting.
        poor = 0.0 if len(self.tuning.surrogates.forms) else 0.3
        hard = np.flatnonzero((self.proposals.efficiency < poor) | (self.tuning.effort > 2))
        if suspects is not None:
            searched = suspects if len(suspects) else hard
            known |= self.proposals.search(self.reference, searched, len(visited))
        self.proposals.refine(self.reference, hard, known)
        self.proposals.refine(self.reference, np.flatnonzero(self.proposals.efficiency < poor / 3), known)

    def _direct_joint_moves(self, vectors: np.ndarray) -> None:
        n_places = vectors.shape[-1]
        spread = np.atleast_2d(np.cov(vectors.reshape(-1, n_places).T))
        jumps = (self.tally.jumps + np.tril(self.tally.jumps, -1).T) / (CHAINS * self._tallied)
        # Short windows overstate correlations, which would invent slow directions.
        keep = 1 / (1 + n_places / (CHAINS * self._tallied))
        spread, jumps = (keep * m + (1 - keep) * np.diag(np.diag(m) + 1e-300) for m in (spread, jumps))
        self.tuning = self.tuning._replace(directions=slow_directions(self.population, spread, jumps))
        self.tuning.step_sizes[:] = 1.0
        self._share_joint_moves(np.full(n_places, _JOINT_GAIN))
