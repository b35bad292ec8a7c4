"""Run warmed-up chains until they converge, or a budget of iterations runs out."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from catbayes.compiled.likelihood import Likelihood
from catbayes.inference.convergence import diagnose, summarise_convergence
from catbayes.inference.mcmc.state import Draws
from catbayes.inference.mcmc.target import CHAINS
from catbayes.inference.mcmc.variables import participant_variables, population_variables
from catbayes.inference.mcmc.warm_up import Sampler
from catbayes.specification.hierarchy import Hierarchy

_ALL = ("r_hat", "ess_bulk", "ess_tail")
_TOLERATED = 5  # a shortfall beyond this is put down to bad tuning
_GROWTH = 0.2, 1  # the least and the most by which the chains grow between two looks
_JUDGED = 1000  # draws per chain. Far fewer could not show convergence, however well the chains mixed


class Run(NamedTuple):
    posterior: xr.Dataset
    diagnostics: xr.Dataset
    log_likelihood: np.ndarray
    iterations: int  # those that the draws span; all earlier ones were warm-up


def _spaced(n: int, length: int) -> np.ndarray:
    return np.arange(n) * length // n


class Chained(Protocol):
    """Chains that have warmed up."""

    @property
    def iterations(self) -> int: ...
    def room_for(self, draws: int) -> Draws: ...
    def fill(self, kept: Draws, thin: int = 1) -> Draws: ...
    def retune(self, draws: Draws, thin: int) -> None: ...


class Naming(NamedTuple):
    """How their draws become variables."""

    population: Callable[[np.ndarray], xr.Dataset]
    participants: Callable[[xr.Dataset, np.ndarray, np.ndarray], xr.Dataset]  # given that, the units and the people
    natural: list[str]  # the participants' variables whose effective sample sizes are wanted


class _Record:
    """Evenly spaced draws, never more than twice as many as wanted."""

    def __init__(self, sampler: Chained, wanted: int) -> None:
        self.sampler, self.wanted, self.thin, self.length = sampler, wanted, 1, 0
        self.draws = sampler.room_for(2 * wanted)

    def extend(self, count: int) -> None:
        count = min(count, 2 * self.wanted - self.length)
        self.sampler.fill(Draws(*(part[:, self.length : self.length + count] for part in self.draws)), self.thin)
        self.length += count
        if self.length == 2 * self.wanted:
            for chain in (chain for part in self.draws for chain in part):
                chain[: self.wanted] = chain[1::2]
            self.thin, self.length = 2 * self.thin, self.wanted

    @property
    def iterations(self) -> int:
        return self.length * self.thin

    def kept(self, part: np.ndarray) -> np.ndarray:
        return part[:, _spaced(min(self.wanted, self.length), self.length)]


def sample_until_converged(sampler: Sampler, hierarchy: Hierarchy, draws: int, max_iterations: int, bar: tqdm) -> Run:
    population, participants = (partial(own, hierarchy) for own in (population_variables, participant_variables))
    naming = Naming(population, participants, [effect.name for effect in hierarchy.effects])
    return run_until_converged(sampler, naming, draws, max_iterations, bar)


def run_until_converged(sampler: Chained, naming: Naming, draws: int, max_iterations: int, bar: tqdm) -> Run:
    """The transition never changes during the kept draws. When they mix badly, they become more warm-up."""
    judged = max(draws, _JUDGED)
    record, patience = _Record(sampler, judged), 2 * judged
    tolerated = _TOLERATED
    record.extend(max(draws, min(judged, max_iterations - sampler.iterations)))
    while True:
        left = (max_iterations - sampler.iterations) // record.thin
        posterior = naming.population(record.kept(record.draws.population))
        diagnostics = diagnose(posterior, _ALL)
        shortfall = summarise_convergence(diagnostics).shortfall
        # Diagnosing every participant costs as much as hundreds of iterations, so it waits its turn.
        if shortfall <= 1 or left <= 0 or record.iterations >= patience:
            own = (record.kept(part) for part in (record.draws.units, record.draws.people))
            participants = naming.participants(posterior, *own)
            rhat = diagnose(participants, _ALL[:1])
            shortfall = summarise_convergence(diagnostics.merge(rhat, join="outer")).shortfall
            if shortfall <= 1 or left <= 0:
                ess = diagnose(participants[naming.natural], _ALL[1:2])
                diagnostics = xr.merge([diagnostics, rhat, ess], join="outer", compat="no_conflicts")
                total, posterior = record.kept(record.draws.log_likelihood), posterior.merge(participants)
                diagnostics.attrs["draws"] = total.shape[1]
                if draws < total.shape[1]:
                    chosen = _spaced(draws, total.shape[1])
                    total, posterior = total[:, chosen], posterior.isel(draw=chosen).assign_coords(draw=range(draws))
                return Run(posterior, diagnostics, total, record.iterations)
            del participants
        bar.total = min(max_iterations, sampler.iterations + int(record.iterations * np.clip(shortfall - 1, 0.25, 4)))
        if record.iterations >= patience:
            patience *= 2
            if shortfall > tolerated and sampler.iterations < max_iterations // 2:
                sampler.retune(Draws(*map(record.kept, record.draws)), record.thin)
                tolerated = 3 * _TOLERATED  # slowness alone gains little from another try
                record.thin, record.length = max(record.thin // 2, 1), 0
                record.extend(judged)
                continue
        record.extend(min(left, int(record.length * np.clip((shortfall - 1) / 4, *_GROWTH)) + 1))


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
