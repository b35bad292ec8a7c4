"""Four chains from dispersed starts, and how they are run. adaptation.py tunes them."""

import copy
from collections.abc import Callable
from typing import Self

import numpy as np

from catbayes.compiled.likelihood import Likelihood
from catbayes.inference.mcmc.crew import new_key
from catbayes.inference.mcmc.moves.delayed_acceptance import DelayedAcceptance, delayed_acceptance_for
from catbayes.inference.mcmc.moves.mode_jumps import ModeJumps
from catbayes.inference.mcmc.moves.transport import room_to_carry
from catbayes.inference.mcmc.proposals.directions import slow_directions
from catbayes.inference.mcmc.proposals.fitting import Proposals, Reference
from catbayes.inference.mcmc.proposals.surrogates import empty_surrogates
from catbayes.inference.mcmc.state import Draws, State, Tally, Tuning
from catbayes.inference.mcmc.sweeps import Work, advance
from catbayes.inference.mcmc.target import CHAINS, Population, prior_quantiles, unit_means, with_own_room
from catbayes.inference.mcmc.tickets import CLOSED, N_COUNTERS
from catbayes.inference.mcmc.tuning import unit_costs

_CHEAP = 0.5  # of the mean cost of a move
_TURNS, _TURN_SWEEPS = 4, 3  # moves on the emulator in a row, and the sweeps of cheap people between them


class Chains:
    jumps: ModeJumps | None = None  # between the population's modes, if it has several
    jump_gap = 1  # sweeps from one such jump to the next

    def __init__(
        self,
        likelihood: Likelihood,
        population: Population,
        rng: np.random.Generator,
        tick: Callable[[int], object] = lambda iterations: None,
    ) -> None:
        self.population, self.rng, self.tick = population, rng, tick
        self.proposals = Proposals(likelihood, rng, len(population.predictors))
        self.n_units, self.size = self.proposals.n_units, self.proposals.size
        self.iterations, self._until_jump, self.costs = 0, 0, unit_costs(likelihood, self.n_units)
        self.emulated = delayed_acceptance_for(likelihood, self.population)
        n_indices = len(population.prior_pieces)
        directions = slow_directions(population, self.costs, np.eye(n_indices), np.eye(n_indices))
        on_emulator = self.emulated.emulator.coordinates if self.emulated else np.empty(0, int)
        self.tuning = Tuning(
            self.proposals.components,
            empty_surrogates(population.weights, on_emulator, self.size, self.n_units),
            np.ones(self.n_units, int),
            directions,
            np.zeros(n_indices),
            np.ones(n_indices),
        )
        self._new_tally()
        low, middle, high = prior_quantiles(population, np.array([[0.16], [0.5], [0.84]]))
        spread = np.abs(unit_means(population, (high - low) / 2)).mean(axis=0)
        self.reference = Reference(unit_means(population, middle), np.hypot(spread, population.usual_sd))

        starts = prior_quantiles(population, rng.uniform(0.15, 0.95, (CHAINS, n_indices)))
        noise = rng.standard_normal((CHAINS, self.n_units, self.size))
        n_people = len(population.person_starts) - 1 if len(population.person_sd) else 0
        people = rng.standard_normal((CHAINS, n_people, self.size))
        if n_people:
            people *= starts[:, None, population.person_sd]
        units = unit_means(population, starts, people) + noise * starts[:, None, population.coordinate_sd]
        self.move_to(Draws(starts, units, np.empty(CHAINS), people))

    def twin(self, proposals: Proposals) -> Self:
        """Chains that start from a copy of these proposals, and can be tuned apart. Their sweeps count as ours."""
        twin = copy.copy(self)
        twin.proposals, twin.jumps, twin.tick = proposals.copy(), None, self._count
        own = {
            name: copy.deepcopy(getattr(self.tuning, name))
            for name in ("surrogates", "n_proposals", "rates", "step_sizes")
        }
        if self.emulated:
            twin.emulated = self.emulated.copy()
        twin.tuning = self.tuning._replace(components=twin.proposals.components, **own)
        twin._new_tally()
        return twin

    def likelihoods(self, units: np.ndarray) -> np.ndarray:
        """The log-likelihoods of `units`, as (chains, units)."""
        return self.proposals.weigh(self.reference, range(self.n_units), 0, units.swapaxes(0, 1))[2].T

    def move_to(self, draw: Draws) -> None:
        """One draw per chain."""
        parts = (draw.population, draw.units, self.likelihoods(draw.units), draw.people)
        self.state = State(*(np.array(part, order="C") for part in parts))

    def _new_tally(self) -> None:
        n_indices, n_directions = len(self.population.prior_pieces), len(self.tuning.rates)
        self.tally = Tally(np.zeros((self.n_units, 2)), np.zeros((n_indices, n_indices)), np.zeros((n_directions, 2)))
        self._tallied = 0

    def _sweep(self, tuning: Tuning, sweeps: int, adapt: bool) -> None:
        order = np.argsort(-np.bincount(self.population.unit_person, tuning.n_proposals * self.costs), kind="stable")
        counters, crew = np.zeros(N_COUNTERS, np.int64), self.proposals.crew
        work = Work(sweeps, adapt, new_key(self.rng), order, counters, room_to_carry(self.state))

        def take_part(number: int) -> None:
            population = with_own_room(self.population) if number else self.population
            advance(population, tuning, self.state, self.tally, work, crew[number], number == 0)

        with crew.working() as threads, threads.watched():
            threads.together(take_part, lambda: counters.put(CLOSED, 1))

    def advance(self, sweeps: int, adapt: bool = False, jointly: bool = True) -> None:
        left = sweeps
        tuning = self.tuning if jointly else self.tuning._replace(rates=0 * self.tuning.rates)
        while left:
            if self.jumps and not self._until_jump:
                self.jumps.jump(self.state)
                self._until_jump = self.jump_gap
            length = 1 if self.emulated else min(left, self._until_jump) if self.jumps else left
            self._sweep(tuning, length, adapt)
            if jointly and self.emulated and self.rng.random() < self.emulated.rate:
                self._move_on_emulator(self.emulated, adapt)
            left, self._until_jump = left - length, max(self._until_jump - length, 0)
        self._tallied += sweeps
        self._count(sweeps)

    def _move_on_emulator(self, emulated: DelayedAcceptance, adapt: bool) -> None:
        """Where a model's parts change roles only over many turns, people who are far cheaper take extra ones."""
        cheap, still = self.costs < _CHEAP, np.zeros(len(self.tuning.rates))
        only_they = self.tuning._replace(n_proposals=self.tuning.n_proposals * cheap, rates=still)
        for turn in range(_TURNS if emulated.emulator.changes_roles and cheap.any() else 1):
            if turn > 0:
                self._sweep(only_they, _TURN_SWEEPS, adapt)
            jumps = emulated.move(self.state, self.likelihoods, adapt, self.rng)
            self.tally.jumps[:] += np.tril(jumps.T @ jumps)

    def _count(self, iterations: int) -> None:
        self.iterations += iterations
        self.tick(iterations)

    def room_for(self, draws: int) -> Draws:
        shapes = [self.state.population.shape[1:], (self.n_units, self.size), (), self.state.people.shape[1:]]
        return Draws(*(np.zeros((CHAINS, draws, *shape)) for shape in shapes))

    def fill(self, kept: Draws, thin: int = 1, adapt: bool = False) -> Draws:
        for draw in range(kept.population.shape[1]):
            self.advance(thin, adapt)
            vectors, units, likelihood, people = self.state
            for part, value in zip(kept, (vectors, units, likelihood.sum(axis=1), people), strict=True):
                part[:, draw] = value
        return kept

    @property
    def moves(self) -> list[str]:
        """Those that a sweep now makes."""
        some = {
            "whole people": len(self.population.person_sd),
            "surrogates": len(self.tuning.surrogates.forms),
            "delayed acceptance": self.emulated,
            "mode jumps": self.jumps,
        }
        return ["proposals", "slices", "joint", *(name for name, made in some.items() if made)]

    @property
    def acceptance(self) -> np.ndarray:
        """Of each unit's independent proposals, since the last adaptation."""
        return self.tally.independent[:, 1] / self.tally.independent[:, 0].clip(1)
