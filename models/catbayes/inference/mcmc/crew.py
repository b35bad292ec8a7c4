"""What each thread needs of its own to run a model."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from catbayes.compiled.jit import entry
from catbayes.compiled.likelihood import Likelihood
from catbayes.compiled.losses import COUNT, CompiledModel
from catbayes.inference.mcmc.tickets import seed_with
from catbayes.support.threads import Threads, threads

MOVE_PRODUCTS = 100_000  # multiplications that take about as long as the rest of a move
_WORTH_SHARING = 4_000_000  # in a pass over everybody


class Hand(NamedTuple):
    model: CompiledModel  # with a record of failures of its own
    work: np.ndarray  # the model's workspace, as (numbers, lanes)
    rng: np.random.Generator
    stream: np.ndarray  # the state of `rng`


@entry
def _seed(key: int, ticket: int, stream: np.ndarray, rng: np.random.Generator) -> None:
    seed_with(key, ticket, stream, rng)


def new_key(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


class Crew:
    def __init__(self, likelihood: Likelihood) -> None:
        self.likelihood, self._hands = likelihood, dict[int, Hand]()
        self._shared = (likelihood.products + MOVE_PRODUCTS).sum() > _WORTH_SHARING

    def __reduce__(self) -> tuple:
        return Crew, (self.likelihood,)

    def __getitem__(self, number: int) -> Hand:
        if number not in self._hands:
            model, bits = self.likelihood.model(), np.random.SFC64(0)
            stream = np.ctypeslib.as_array((ctypes.c_int64 * 4).from_address(bits.ctypes.state_address))
            model = model._replace(failures=np.zeros_like(model.failures))
            self._hands[number] = Hand(model, self.likelihood.workspace(), np.random.Generator(bits), stream)
        return self._hands[number]

    @contextmanager
    def working(self) -> Iterator[Threads]:
        """Afterwards, the likelihood knows of any failures."""
        self[0]  # compiles the model, once
        try:
            yield threads() if self._shared else Threads(1, 1)
        finally:
            for own in (hand.model.failures for hand in self._hands.values() if hand.model.failures[COUNT]):
                own[COUNT] += self.likelihood.failures[COUNT]
                self.likelihood.failures[:], own[COUNT] = own, 0

    def map[Item, Result](
        self, function: Callable[[Hand, Item], Result], items: Iterable[Item], rng: np.random.Generator
    ) -> list[Result]:
        """Each item gets random numbers of its own."""
        key = new_key(rng)

        def one(number: int, numbered: tuple[int, Item]) -> Result:
            _seed(key, numbered[0], self[number].stream, self[number].rng)
            return function(self[number], numbered[1])

        with self.working() as team:
            return team.map(one, enumerate(items))
