"""Run warmed-up chains until they converge, or a budget of iterations runs out."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from tqdm.auto import tqdm

from catbayes.convergence import diagnose, summarise_convergence
from catbayes.hierarchy import Hierarchy
from catbayes.sampling.sampler import Sampler
from catbayes.sampling.state import Draws
from catbayes.sampling.variables import participant_variables, population_variables

_ALL = ("r_hat", "ess_bulk", "ess_tail")


class Run(NamedTuple):
    posterior: xr.Dataset
    diagnostics: xr.Dataset
    log_likelihood: np.ndarray
    iterations: int  # those that the draws span; all earlier ones were warm-up


class _Record:
    """Evenly spaced draws, never more than twice as many as wanted."""

    def __init__(self, sampler: Sampler, wanted: int) -> None:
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
        return part[:, np.arange(self.wanted) * self.length // self.wanted]


def sample_until_converged(sampler: Sampler, hierarchy: Hierarchy, draws: int, max_iterations: int, bar: tqdm) -> Run:
    """The transition never changes during the kept draws. When they mix badly, they become more warm-up."""
    record, patience = _Record(sampler, draws), 2 * max(draws, 1000)
    growth = 0.25 if sampler.glider else 1  # the most between two looks, which cost little beside slow iterations
    record.extend(draws)
    while True:
        left = (max_iterations - sampler.iterations) // record.thin
        posterior = population_variables(hierarchy, record.kept(record.draws.population))
        diagnostics = diagnose(posterior, _ALL)
        shortfall = summarise_convergence(diagnostics).shortfall
        # Diagnosing every participant costs as much as hundreds of iterations, so it waits its turn.
        if shortfall <= 1 or left <= 0 or record.iterations >= patience:
            participants = participant_variables(hierarchy, posterior, record.kept(record.draws.units))
            rhat = diagnose(participants, _ALL[:1])
            shortfall = summarise_convergence(diagnostics.merge(rhat, join="outer")).shortfall
            if shortfall <= 1 or left <= 0:
                ess = diagnose(participants[[effect.name for effect in hierarchy.effects]], _ALL[1:2])
                diagnostics = xr.merge([diagnostics, rhat, ess], join="outer", compat="no_conflicts")
                total = record.kept(record.draws.log_likelihood)
                return Run(posterior.merge(participants), diagnostics, total, record.iterations)
            del participants
        bar.total = min(max_iterations, sampler.iterations + int(record.iterations * np.clip(shortfall - 1, 0.25, 4)))
        if record.iterations >= patience:
            patience *= 2
            if shortfall > 5 and sampler.iterations < max_iterations // 2:
                sampler.adapt(Draws(*map(record.kept, record.draws)), search=True)
                sampler.settle()
                record.thin, record.length = max(record.thin // 2, 1), 0
                record.extend(draws)
                continue
        record.extend(min(left, int(record.length * np.clip(shortfall - 1, 0.25, growth)) + 1))
