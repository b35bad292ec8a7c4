"""The paper's experiment: two blocks of training at several capacities and noise levels, replicated."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from catbayes.capacity.settings import MAX_WIDTH, Settings, check_levels, check_number, settings_from
from catbayes.capacity.task import Task, accuracy, make_task
from catbayes.capacity.training import curve_epochs, generator, new_network, search, train, width_at
from catbayes.errors import InputError
from catbayes.parallel import run_resumably
from catbayes.saving.fit_file import digest
from catbayes.support.atomic import Location

NOISES, CAPACITIES, MEASURES = (0.0, 0.25, 0.5, 0.75, 1.0), (0.5, 1.0, 10.0, 100.0), Task._fields
MAX_REPLICATIONS = 10_000
SEARCH = 0  # stands for the block in the rows of the search for sufficient capacity
_RUN = ["noise", "capacity", "replication", "block"]


def sufficient_capacity(task: Task, rng: np.random.Generator, settings: Settings | None = None) -> pd.DataFrame:
    """A row per width tried. The last is the smallest that ends Block 1 at 100%, if it has `memorised`."""
    own, targets = settings or Settings(), task.episodes.targets
    tried = search(task.episodes, lambda outputs: bool(accuracy(outputs, targets, own.match) == 1), rng, own)
    rows = [(width, end.epoch, end.loss, end.outcome, success) for width, end, success in tried]
    return pd.DataFrame(rows, columns=["width", "epoch", "loss", "outcome", "memorised"])


def two_blocks(task: Task, width: int, rng: np.random.Generator, settings: Settings | None = None) -> pd.DataFrame:
    """Train one network on A-B and then on A-C. Gives its learning curves; a block's last row has an `outcome`."""
    settings = settings or Settings()
    network = new_network(task.episodes, width, rng, settings)
    tests = network.batch(np.concatenate([pairs.inputs for pairs in task]))
    targets = np.stack([pairs.targets for pairs in task])
    rows, outputs = [], []
    for block, pairs, cap in [(1, task.episodes, None), (2, task.new_episodes, settings.block_2_epochs)]:
        marks = set(curve_epochs(cap or settings.max_epochs))
        for epoch, _, loss, outcome in train(network, pairs, settings, cap):
            if outcome or epoch in marks:
                rows.append((block, epoch, loss, outcome))
                outputs.append(network.outputs(tests).reshape(targets.shape))
    table = pd.DataFrame(rows, columns=["block", "epoch", "loss", "outcome"])
    return table.assign(**dict(zip(MEASURES, accuracy(np.array(outputs), targets, settings.match).T, strict=True)))


def _replicate(noise: float, replication: int, capacities: list[float], seed: int, settings: Settings) -> pd.DataFrame:
    searched = noise if settings.search_noise is None else settings.search_noise
    task, probe = (make_task(own, generator(seed, replication), settings) for own in (noise, searched))
    tried = sufficient_capacity(probe, generator(seed, replication, searched), settings)
    parts = [tried.assign(block=SEARCH)]
    for capacity in capacities:
        width = width_at(capacity, tried["width"].iloc[-1])
        curves = two_blocks(task, width, generator(seed, replication, noise, capacity), settings)
        parts.append(curves.assign(capacity=capacity, width=width))
    table = pd.concat(parts, ignore_index=True).astype({"memorised": "boolean"})
    return table.assign(noise=noise, replication=replication)


@dataclass
class Experiment:
    """The result of `run_experiment`. Everything in it is simulated."""

    rows: pd.DataFrame
    settings: Settings
    seed: int

    @cached_property
    def _ends(self) -> pd.DataFrame:
        return self.rows[self.rows["outcome"].notna() & (self.rows["block"] != SEARCH)]

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """At the end of each block. It is empty where it is undefined: for `rule` at noise 1."""
        table = self._ends.melt(_RUN, list(MEASURES), "measure", "accuracy")
        return table.sort_values(_RUN, kind="stable", ignore_index=True)

    @cached_property
    def runs(self) -> pd.DataFrame:
        """How each block ended: `converged`, `capped` or `diverged`."""
        columns = [*_RUN, "width", "epoch", "loss", "outcome"]
        return self._ends[columns].rename(columns={"epoch": "epochs"}).reset_index(drop=True)

    @cached_property
    def searches(self) -> pd.DataFrame:
        """Every network that the search for sufficient capacity trained."""
        columns = ["noise", "replication", "width", "epoch", "loss", "outcome", "memorised"]
        table = self.rows.loc[self.rows["block"] == SEARCH, columns].astype({"memorised": bool})
        return table.rename(columns={"epoch": "epochs"}).reset_index(drop=True)

    @cached_property
    def sufficient(self) -> pd.DataFrame:
        """Each replication's sufficient width. Where none `memorised` the list, the widest tried stands in."""
        last = self.searches.drop_duplicates(["noise", "replication"], keep="last")
        return last[["noise", "replication", "width", "memorised"]].reset_index(drop=True)

    def curves(self, noise: float) -> pd.DataFrame:
        """Accuracy over the epochs of each block. A network that has stopped keeps its last accuracy."""
        if noise not in set(self.rows["noise"]):
            raise InputError(f"The experiment has no noise {noise}, only {sorted(set(self.rows['noise']))}.")
        own = self.rows[(self.rows["noise"] == noise) & (self.rows["block"] != SEARCH)]
        epochs = pd.DataFrame({"epoch": curve_epochs(own["epoch"].max())})
        grid = epochs.merge(own[_RUN].drop_duplicates(), how="cross")
        filled = pd.merge_asof(grid, own.sort_values("epoch"), on="epoch", by=_RUN)
        return filled.melt([*_RUN, "epoch"], list(MEASURES), "measure", "accuracy")


def run_experiment(
    out: Location | None = None,
    *,
    replications: int = 100,
    noises: Sequence[float] = NOISES,
    capacities: Sequence[float] = CAPACITIES,
    seed: int = 1,
    scheduler: str | None = None,
    cores: int | None = None,
    **options: Any,
) -> Experiment:
    """`capacities` are multiples of sufficient capacity, and `options` are those of `Settings`.

    A replication has the same items at every noise and capacity. With `out`, finished ones are saved and reused.
    """
    settings, seed = settings_from(options), check_number("seed", seed, int, 0)
    replications = check_number("replications", replications, int, 1, MAX_REPLICATIONS)
    noises = check_levels("noises", noises, 0, 1)
    capacities = check_levels("capacities", capacities, 0, MAX_WIDTH // settings.max_width, positive=True)
    jobs = {
        digest("capacity", noise, number, capacities, seed, asdict(settings)): partial(
            _replicate, noise, number, capacities, seed, settings
        )
        for number in range(1, replications + 1)
        for noise in noises
    }
    tables = run_resumably(jobs, out, label="replications", scheduler=scheduler, cores=cores)
    return Experiment(pd.concat(tables.values(), ignore_index=True), settings, seed)
