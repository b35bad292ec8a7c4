"""Let one job use the cores that no other job is using. No result may depend on how many that is."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import loky
from threadpoolctl import threadpool_limits

MOST = 16
_WINDOW, _REST = 0.25, 10.0  # seconds: of work between two looks at the load, and before more threads are tried again
_FREE = 0.8  # threads that get this share of a core each are not in anybody's way


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST)


class Threads:
    def __init__(self, size: int, most: int) -> None:
        """It starts with `size` threads, and takes up to `most` while cores are free."""
        self.size, self.most = min(size, MOST), min(most, MOST)
        self._wall = self._cpu = 0.0
        self._next_try = time.monotonic() + _REST

    def together(self, work: Callable[[int], object], stop: Callable[[], object]) -> None:
        """Call `work` with each thread's number; 0 is this one. `stop` must end the others, once any has ended."""

        def run(number: int) -> None:
            try:
                work(number)
            finally:
                stop()

        others: list[Future[None]] = []
        try:
            others += [_pool().submit(run, number) for number in range(1, self.size)]
            work(0)
        finally:
            stop()
            started = [own for own in others if not own.cancel()]
            wait(started)
        for own in started:
            own.result()

    def map[Item, Result](self, function: Callable[[int, Item], Result], items: Iterable[Item]) -> list[Result]:
        """`function` also gets its thread's number."""
        waiting, found = list(enumerate(items))[::-1], {}
        lock = threading.Lock()

        def work(number: int) -> None:
            while True:
                with lock:
                    if not waiting:
                        return
                    place, item = waiting.pop()
                found[place] = function(number, item)

        def stop() -> None:
            with lock:
                waiting.clear()

        self.together(work, stop)
        return [found[place] for place in range(len(found))]

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around work that keeps every thread busy, so that the time they get shows whether the cores are free."""
        wall, cpu = time.perf_counter(), time.process_time()
        yield
        self._wall, self._cpu = self._wall + time.perf_counter() - wall, self._cpu + time.process_time() - cpu
        if self._wall < _WINDOW:
            return
        cores, self._wall, self._cpu = self._cpu / self._wall, 0.0, 0.0
        if cores < _FREE * self.size:
            self.size, self._next_try = max(int(cores + 1 - _FREE), 1), time.monotonic() + _REST
        elif time.monotonic() > self._next_try:
            self.size = min(2 * self.size, self.most)


_CURRENT: ContextVar[Threads | None] = ContextVar("threads", default=None)


def threads() -> Threads:
    """Those of the job in hand."""
    return _CURRENT.get() or Threads(1, 1)


@contextmanager
def using_cores(cores: int | None = None, jobs: int = 1) -> Iterator[None]:
    """Around a job that runs beside `jobs` - 1 others. Without a limit on `cores`, it also takes any that fall idle.

    A job within a job has the outer one's threads, unless it sets a limit.
    """
    share = max((cores or loky.cpu_count()) // jobs, 1)
    outer = None if cores else _CURRENT.get()
    token = _CURRENT.set(outer or Threads(share, share if cores else loky.cpu_count()))
    try:
        # The matrices are tiny: BLAS threads would only contend, and make sums depend on the machine.
        with threadpool_limits(1):
            yield
    finally:
        _CURRENT.reset(token)
