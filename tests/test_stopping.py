"""When chains are retuned, with a stand-in sampler whose faults are known."""

import numpy as np
import pytest
import xarray as xr

from catbayes.inference.mcmc.state import Draws
from catbayes.inference.mcmc.stopping import Naming, Sampled
from catbayes.support.progress import Progress

NAMING = Naming(
    lambda draws: xr.Dataset({"mean": (("chain", "draw"), draws[..., 0])}),
    lambda _, units, people: xr.Dataset({"value": (("chain", "draw", "participant"), units[..., 0])}),
    ["value"],
)


class SlowChains:
    """Known to be slow. Until they are retuned, the first chain lies apart in one person, and perhaps in the mean."""

    measured = 500.0

    def __init__(self, mean_apart):
        self.rng, self.iterations, self.retuned_at, self.mean_apart = np.random.default_rng(0), 0, [], mean_apart

    def plan(self):
        return []

    def room_for(self, draws):
        return Draws(*(np.zeros((4, draws, *shape)) for shape in [(1,), (3, 1), (), (0, 1)]))

    def fill(self, kept, thin=1):
        for part in kept:
            part[:] = self.rng.standard_normal(part.shape)
        if not self.retuned_at:
            kept.units[0, :, 0] += 10
            kept.population[0] += self.mean_apart
        self.iterations += thin * kept.population.shape[1]
        return kept

    def retune(self, draws, thin):
        self.retuned_at.append(self.iterations)


@pytest.mark.parametrize(("mean_apart", "earliest", "latest"), [(0, 2000, 3000), (10, 8000, 12_000)])
def test_only_a_stuck_person_cuts_short_the_wait_for_slow_chains(mean_apart, earliest, latest):
    chains = SlowChains(mean_apart)
    run = Sampled(chains, 1000, 100_000).finish(NAMING, Progress())
    (when,) = chains.retuned_at
    assert earliest <= when <= latest
    assert run.iterations == chains.iterations - when
    assert abs(run.posterior["value"]).max() < 6  # no earlier draw was kept
