"""How long to sample, where the work is done, and what it may replace."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from catbayes.errors import InputError
from catbayes.support.options import Flag, Options, Text, declare, whole

SEED = whole(0, 2**63 - 1)


@dataclass(frozen=True)
class Sampling(Options):
    seed: int = declare(SEED, 1, "Default: 1.")
    draws: int = declare(whole(25, 20_000), 1000, "Draws kept per chain. Default: 1,000.")
    max_iterations: int = declare(  # per chain, warm-up included
        whole(1, 10**9), 100_000, "When to give up on convergence. Default: 100,000."
    )


@dataclass(frozen=True)
class Running(Sampling):
    """The running options of `analyse`, `fit_all`, `cross_validate` and `recover`, which also take each by name.

    No number depends on `cores`, `scheduler` or `overwrite`.

    Examples
    --------
    >>> brief = cb.Running(seed=2, draws=100, cores=1)  # for cb.analyse(trials, "results", running=brief)
    """

    cores: int | None = declare(whole(1), None, "Cores to use. Default: all.")
    scheduler: str | None = declare(Text(), None, "Run the fits on this Dask cluster.", "ADDRESS")
    overwrite: bool = declare(Flag(), False, "Replace this folder's results of other inputs.")

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.seed, self.draws, self.max_iterations)

    @property
    def where(self) -> dict[str, Any]:
        return {"scheduler": self.scheduler, "cores": self.cores}


def split_options(running: Running | None, given: Mapping[str, Any]) -> tuple[Running, dict[str, Any]]:
    """A function's running options, of which those given by name win; and the rest, which are the models'."""
    if not isinstance(running, Running | None):
        raise InputError(f"running must be a catbayes.Running, not {running!r}.")
    named = Running.checked({name: value for name, value in given.items() if name in Running.declared()})
    rest = {name: value for name, value in given.items() if name not in Running.declared()}
    return replace(running or Running(), **named), rest
