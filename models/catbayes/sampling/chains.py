"""Four chains from dispersed starts, and how they are run. sampler.py tunes them."""

from collections.abc import Callable

import numpy as np

from catbayes.kernel.arrays import Design, Layout
from catbayes.sampling.directions import slow_directions
from catbayes.sampling.glides import Glider, glider_for
from catbayes.sampling.population_moves import lift_index
from catbayes.sampling.proposals import Proposals, Reference
from catbayes.sampling.state import CHAINS, Draws, State, Tally, Tuning
from catbayes.sampling.surrogates import empty_surrogates
from catbayes.sampling.sweeps import advance
from catbayes.sampling.target import Population, prior_quantiles, unit_means
from catbayes.sampling.tuning import unit_costs

_CHEAP = 0.5  # of the mean cost of a move
_TURNS, _TURN_SWEEPS = 4, 3  # glides in a row, and the sweeps of cheap people between them


class Chains:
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
        self.iterations, self.costs = 0, unit_costs(design, self.n_units)
        self.glider = glider_for(design, layout, self.population)
        n_places = len(population.prior_pieces)
        directions = slow_directions(population, self.costs, np.eye(n_places), np.eye(n_places))
        glided = self.glider.curves.coordinates if self.glider else np.empty(0, int)
        self.tuning = Tuning(
            self.proposals.sites,
            empty_surrogates(population.attention, glided, self.size, self.n_units),
            np.ones(self.n_units, int),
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

    def likelihoods(self, units: np.ndarray) -> np.ndarray:
        """The log-likelihoods of `units`, as (chains, units)."""
        mean, sd = self.reference
        return np.transpose([self.proposals.weigh(i, mean[i], sd, units[:, i], 0)[2] for i in range(self.n_units)])

    def move_to(self, vectors: np.ndarray, units: np.ndarray) -> None:
        self.state = State(*(np.array(part, order="C") for part in (vectors, units, self.likelihoods(units))))

    def _new_tally(self) -> None:
        n_places = len(self.tuning.rates)
        self.tally = Tally(np.zeros((self.n_units, 2)), np.zeros((n_places, n_places)), np.zeros((n_places, 2)))
        self._tallied = 0

    def _sweep(self, sweeps: int, adapt: bool = False) -> None:
        target, work = (self.design, self.layout, self.population), self.proposals.work
        for length in [1] * sweeps if self.glider else [sweeps]:
            advance(*target, self.tuning, self.state, self.tally, length, adapt, work, self.rng)
            if self.glider and self.rng.random() < self.glider.rate:
                self._glide(self.glider, adapt)
        self._tallied += sweeps

    def _glide(self, glider: Glider, adapt: bool) -> None:
        """A person's attention suits the half of a mixture that explains them, so the halves change roles only over
        many turns of walks and glides. If some people are far cheaper than the rest, they take extra turns."""
        cheap, still = self.costs < _CHEAP, np.zeros(len(self.tuning.rates))
        only_they = self.tuning._replace(effort=self.tuning.effort * cheap, rates=still, leap=still)
        target, work = (self.design, self.layout, self.population), self.proposals.work
        for turn in range(_TURNS if self.design.exemplars and self.design.prototypes and cheap.any() else 1):
            if turn > 0:
                advance(*target, only_they, self.state, self.tally, _TURN_SWEEPS, adapt, work, self.rng)
            jumps = glider.glide(self.state, self.likelihoods, adapt, work, self.rng)
            self.tally.jumps[:] += np.tril(jumps.T @ jumps)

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
            sds = self.state.population[:, self.population.lapse_sd]
            counted = self.rng.exponential(size=CHAINS) >= lift[[lift_index.py_func(self.population, sd) for sd in sds]]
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
