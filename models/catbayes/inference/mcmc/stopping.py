"""Warm chains up, and run them until they converge, or a budget of iterations runs out."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import xarray as xr

from catbayes.compiled.likelihood import Likelihood
from catbayes.errors import tell
from catbayes.inference.convergence import (
    PARTICIPANT_RHAT,
    POPULATION_ESS,
    Convergence,
    diagnose,
    summarise_convergence,
)
from catbayes.inference.mcmc.state import Draws
from catbayes.inference.mcmc.target import CHAINS
from catbayes.inference.mcmc.variables import participant_variables, population_variables
from catbayes.inference.mcmc.warm_up import Sampler, Stage
from catbayes.saving.checkpoints import Checkpoint
from catbayes.specification.hierarchy import Hierarchy
from catbayes.support.progress import Progress

_ALL = ("r_hat", "ess_bulk", "ess_tail")
_TOLERATED = 5  # a shortfall beyond this is put down to bad tuning
_LONGEST_WAIT = 8000  # iterations before the tuning is first judged
_GROWTH = 0.2, 1  # the least and the most by which the chains grow between two looks
_AT_ONCE = 20  # iterations between two chances to save
_JUDGED = 1000  # draws per chain. Far fewer could not show convergence, however well the chains mixed


class Run(NamedTuple):
    posterior: xr.Dataset
    diagnostics: xr.Dataset
    log_likelihood: np.ndarray
    iterations: int  # those that the draws span; all earlier ones were warm-up


def somebody_is_stuck(found: Convergence) -> bool:
    """One person's chains disagree far more than the population's, as in a mode that their proposals lack."""
    return found.participant_rhat - 1 > max(_TOLERATED * (PARTICIPANT_RHAT - 1), 2 * (found.population_rhat - 1))


def _spaced(n: int, length: int) -> np.ndarray:
    return np.arange(n) * length // n


class Chained(Protocol):
    @property
    def iterations(self) -> int: ...
    @property
    def measured(self) -> float: ...
    def plan(self) -> list[Stage]: ...
    def room_for(self, draws: int) -> Draws: ...
    def fill(self, kept: Draws, thin: int = 1) -> Draws: ...
    def retune(self, draws: Draws, thin: int) -> None: ...


class Naming(NamedTuple):
    """How their draws become variables."""

    population: Callable[[np.ndarray], xr.Dataset]
    participants: Callable[[xr.Dataset, np.ndarray, np.ndarray], xr.Dataset]  # given that, the units and the people
    natural: list[str]  # the participants' variables whose effective sample sizes are wanted


def naming_of(hierarchy: Hierarchy) -> Naming:
    population, participants = (partial(own, hierarchy) for own in (population_variables, participant_variables))
    return Naming(population, participants, [effect.name for effect in hierarchy.effects])


class _Record:
    """Evenly spaced draws, never more than twice as many as wanted."""

    def __init__(self, sampler: Chained, wanted: int) -> None:
        self.sampler, self.wanted, self.thin, self.length, self.owed = sampler, wanted, 1, 0, 0
        self.draws = sampler.room_for(2 * wanted)

    def ask(self, count: int) -> None:
        self.owed = min(count, 2 * self.wanted - self.length)

    def extend(self) -> None:
        count = min(self.owed, max(_AT_ONCE // self.thin, 1))
        self.sampler.fill(Draws(*(part[:, self.length : self.length + count] for part in self.draws)), self.thin)
        self.length, self.owed = self.length + count, self.owed - count
        if self.length == 2 * self.wanted:
            for chain in (chain for part in self.draws for chain in part):
                chain[: self.wanted] = chain[1::2]
            self.thin, self.length = 2 * self.thin, self.wanted

    @property
    def iterations(self) -> int:
        return self.length * self.thin

    def kept(self, part: np.ndarray) -> np.ndarray:
        return part[:, _spaced(min(self.wanted, self.length), self.length)]


class Sampled[Kind: Chained]:
    """Chains on their way to convergence, which can be saved between any two steps.

    The transition never changes during the kept draws. When they mix badly, they become more warm-up.
    """

    def __init__(self, sampler: Kind, draws: int, max_iterations: int) -> None:
        self.sampler, self.draws, self.max_iterations = sampler, draws, max_iterations
        self.stages, self.record = [*sampler.plan(), self._begin], _Record(sampler, max(draws, _JUDGED))
        self.patience, self.tolerated = 2 * self.record.wanted, _TOLERATED
        self.expected = self.grace = 0.0  # the iterations that the kept draws will span, and may before they are judged

    def _begin(self) -> None:
        self.record.ask(max(self.draws, min(self.record.wanted, self.max_iterations - self.sampler.iterations)))
        self.expected = POPULATION_ESS / CHAINS * self.sampler.measured
        # Chains that are known to be slow would look badly tuned if they were judged as early as others.
        self.grace = min(0.6 * self.expected, _LONGEST_WAIT)

    def finish(self, naming: Naming, progress: Progress, pause: Callable[[], object] = lambda: None) -> Run:
        record, progress.count = self.record, self.sampler.iterations
        progress.begin("warming up")
        while self.stages:
            self.stages.pop(0)()
            pause()
        progress.begin("sampling")
        while True:
            more = min(self.expected - record.iterations, self.max_iterations - self.sampler.iterations)
            progress.expect(max(more, record.owed * record.thin))
            while record.owed:
                record.extend()
                pause()
            if run := self._look(naming):
                return run

    def _look(self, naming: Naming) -> Run | None:
        """Either end the run, or decide how it goes on."""
        record, sampler = self.record, self.sampler
        left = (self.max_iterations - sampler.iterations) // record.thin
        posterior = naming.population(record.kept(record.draws.population))
        diagnostics = diagnose(posterior, _ALL)
        found = summarise_convergence(diagnostics)
        # Diagnosing every participant costs as much as hundreds of iterations, so it waits its turn.
        if found.shortfall <= 1 or left <= 0 or record.iterations >= self.patience:
            participants = naming.participants(posterior, *map(record.kept, (record.draws.units, record.draws.people)))
            rhat = diagnose(participants, _ALL[:1])
            found = summarise_convergence(diagnostics.merge(rhat, join="outer"))
            if found.shortfall <= 1 or left <= 0:
                ess = diagnose(participants[naming.natural], _ALL[1:2])
                diagnostics = xr.merge([diagnostics, rhat, ess], join="outer", compat="no_conflicts")
                return self._result(posterior.merge(participants), diagnostics)
            del participants
        self.expected = record.iterations * np.clip(found.shortfall, 1.25, 10)
        record.ask(min(left, int(record.length * np.clip((found.shortfall - 1) / 4, *_GROWTH)) + 1))
        if record.iterations >= self.patience:
            self.patience *= 2
            badly = found.shortfall > self.tolerated and record.iterations >= self.grace
            if (badly or somebody_is_stuck(found)) and sampler.iterations < self.max_iterations // 2:
                sampler.retune(Draws(*map(record.kept, record.draws)), record.thin)
                self.tolerated = 3 * _TOLERATED  # slowness alone gains little from another try
                record.thin, record.length = max(record.thin // 2, 1), 0
                record.ask(record.wanted)
                self.expected = POPULATION_ESS / CHAINS * sampler.measured
        return None

    def _result(self, posterior: xr.Dataset, diagnostics: xr.Dataset) -> Run:
        total = self.record.kept(self.record.draws.log_likelihood)
        diagnostics.attrs["draws"] = total.shape[1]
        if self.draws < total.shape[1]:
            chosen = _spaced(self.draws, total.shape[1])
            total, posterior = total[:, chosen], posterior.isel(draw=chosen).assign_coords(draw=range(self.draws))
        return Run(posterior, diagnostics, total, self.record.iterations)


def sample_until_converged(sampler: Sampler, hierarchy: Hierarchy, draws: int, max_iterations: int) -> Run:
    return Sampled(sampler, draws, max_iterations).finish(naming_of(hierarchy), Progress())


def resumably[Kind: Chained](
    fresh: Sampled[Kind],
    naming: Naming,
    progress: Progress,
    checkpoint: Checkpoint | None,
    likelihoods: list[Likelihood],
) -> tuple[Run, Kind]:
    """Finish the checkpoint's chains, or else these. Also gives whichever it was."""
    if checkpoint is None:
        return fresh.finish(naming, progress), fresh.sampler
    outside, failures = [progress, *likelihoods], [own.failures for own in likelihoods]
    chains, saved = checkpoint.load(outside) or (fresh, failures)
    if chains is not fresh:
        tell(f"{progress.name}: going on from iteration {chains.sampler.iterations:,}.")
    for own, earlier in zip(failures, saved, strict=True):
        own[:] = earlier
    return chains.finish(naming, progress, partial(checkpoint.save_if_due, (chains, failures), outside)), chains.sampler


def run_without_parameters(hierarchy: Hierarchy, draws: int) -> Run:
    """For a model with no continuous parameter, whose draws are all alike."""
    posterior, likelihood = population_variables(hierarchy, np.empty((CHAINS, draws, 0))), hierarchy.likelihood
    total = sum(summed_log_likelihoods(likelihood))
    return Run(posterior, diagnose(posterior, _ALL).assign_attrs(draws=draws), np.full((CHAINS, draws), total), 0)


def summed_log_likelihoods(likelihood: Likelihood) -> np.ndarray:
    """Each unit's, for such a model."""
    choices, nothing = range(likelihood.n_choices), np.empty((1, 0))
    logs = [[likelihood.losses(unit, choice, nothing)[0] for choice in choices] for unit in range(likelihood.n_units)]
    return np.logaddexp.reduce(logs, axis=1) - np.log(likelihood.n_choices)
