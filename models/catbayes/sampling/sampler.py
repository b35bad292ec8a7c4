"""Warm the chains up."""

from collections.abc import Iterable

import numpy as np

from catbayes.sampling.bridge import GUESSING_SD, Profile, bridging, guessers, plausible
from catbayes.sampling.chains import Chains
from catbayes.sampling.directions import slow_directions
from catbayes.sampling.glides import GLIDE_PASSES
from catbayes.sampling.leaps import leap_between
from catbayes.sampling.proposals import Reference
from catbayes.sampling.state import CHAINS, Draws
from catbayes.sampling.surrogates import FIRST_DRAWS, fit_surrogates
from catbayes.sampling.tuning import reference_for, share_effort, share_joint_moves

WINDOWS = (30, 60, 120, 240)  # iterations between adaptations
SETTLING = 100  # iterations that tune only the joint moves' step sizes
_WINDOW_TIMES, _LONGEST_WINDOW = 15, 960
_JOINT_GAIN = 0.3  # about how much one joint move decorrelates its direction, until it is measured
_TRIED = 4  # the slowest directions, whose gain is always measured
_FEW_UNITS = 20  # with fewer, the chains cross between the population's modes unaided
_STAGE, _GUESSER_EFFORT = 24, 4  # sweeps and proposals at each value of the lapse's SD, while scouting


def _joined(parts: list[Draws]) -> Draws:
    return Draws(*(np.concatenate(own, axis=1) for own in zip(*parts, strict=True)))


class Sampler(Chains):
    """Only `warm_up`, `adapt` and `settle` change the transition."""

    slowest = 1.0  # the expected autocorrelation time, in iterations
    _profile: Profile | None = None

    def warm_up(self) -> None:
        everyone = np.arange(self.n_units)
        self.proposals.start(self.reference, everyone, lambda: self.tick(0))
        self.proposals.refine(self.reference, everyone)
        self._start_stand_ins()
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

    def _start_stand_ins(self) -> None:
        """The first surrogates and curves, for want of draws, are made to fit the sites and the reference."""
        surrogates, (mean, sd) = self.tuning.surrogates, self.reference
        for unit in range(len(surrogates.tried)):
            points, _, likelihood = self.proposals.weigh(unit, mean[unit], sd, np.empty((0, self.size)), FIRST_DRAWS)
            surrogates.tried[unit, :FIRST_DRAWS] = np.column_stack([points, likelihood])
        surrogates.n_tried[:] = FIRST_DRAWS
        fit_surrogates(surrogates)
        if self.glider:
            self.glider.adapt(mean + sd * self.rng.standard_normal((20, *mean.shape)))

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
            self._fit_proposals(draws if upwards else _joined(parts), GUESSING_SD, at_chance if upwards else [])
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
        least = np.where(self.tuning.directions.rigid, 0.002, 0.02)
        self._share_joint_moves(np.where(tried >= 10, gain.clip(least, 0.6), _JOINT_GAIN))
        self._new_tally()

    def _share_joint_moves(self, gain: np.ndarray) -> None:
        others = (self.tuning.effort * self.costs).mean() + GLIDE_PASSES * (self.glider is not None)
        self.tuning.rates[:], self.slowest = share_joint_moves(self.tuning.directions, gain, others)

    def adapt(self, draws: Draws, search: bool = False) -> None:
        """Tune everything to these draws, which must then be discarded."""
        self._direct_joint_moves(draws.population)
        directions, effort = self.tuning.directions, self.tuning.effort
        effort[:] = share_effort(self.population, directions, draws, effort, self.acceptance, self.costs)
        # Over a short window, chains that are merely slow would look like separate modes.
        gap = leap_between(draws.population, len(self.population.axes))
        if gap is not None and self._tallied >= _LONGEST_WINDOW:
            self.tuning.leap[:] = gap
        widest = 0.0
        if self._profile:
            self.population.lift[:] = bridging(density := self._profile.density())
            widest = self._profile.sd[plausible(density)][-1] * self.population.lift.any()
        self._fit_proposals(draws, widest, None if search else [])
        self._new_tally()

    def _fit_proposals(self, draws: Draws, widest: float, searched: Iterable[int] | None = None) -> None:
        """They must also serve a lapse SD of `widest`. The modes of the `searched` units are looked for again:
        by default, of those that mix badly."""
        recent = draws.population[:, draws.population.shape[1] // 3 :].reshape(-1, len(self.tuning.rates))
        mean, sd = reference_for(self.population, recent)
        sd = np.maximum(sd, 0.8 * widest * (self.population.coordinate_sd == self.population.lapse_sd))
        # A floor under the reference keeps the sites meaningful when a population SD is near zero.
        self.reference = Reference(mean, np.maximum(sd, 0.25 * self._prior_sd))

        visited = draws.units[:, :: max(draws.units.shape[1] // 64, 1)].reshape(-1, self.n_units, self.size)
        known = dict(enumerate(visited.swapaxes(0, 1)))
        fit_surrogates(self.tuning.surrogates)
        if self.glider:
            self.glider.adapt(visited)
        self.proposals.refine(self.reference, np.arange(self.n_units), known)
        # Where surrogates do most of the work, every unit's sites are poor, and few repay more fitting.
        poor = 0.0 if len(self.tuning.surrogates.forms) else 0.3
        hard = np.flatnonzero((self.proposals.efficiency < poor) | (self.tuning.effort > 2))
        known |= self.proposals.search(self.reference, hard if searched is None else searched, len(visited))
        self.proposals.refine(self.reference, hard, known)
        self.proposals.refine(self.reference, np.flatnonzero(self.proposals.efficiency < poor / 3), known)

    def _direct_joint_moves(self, vectors: np.ndarray) -> None:
        n_places = vectors.shape[-1]
        spread = np.atleast_2d(np.cov(vectors.reshape(-1, n_places).T))
        jumps = (self.tally.jumps + np.tril(self.tally.jumps, -1).T) / (CHAINS * self._tallied)
        # Short windows overstate correlations, which would invent slow directions.
        keep = 1 / (1 + n_places / (CHAINS * self._tallied))
        spread, jumps = (keep * m + (1 - keep) * np.diag(np.diag(m) + 1e-300) for m in (spread, jumps))
        self.tuning = self.tuning._replace(directions=slow_directions(self.population, self.costs, spread, jumps))
        self.tuning.step_sizes[:] = 1.0
        self._share_joint_moves(np.full(n_places, _JOINT_GAIN))
