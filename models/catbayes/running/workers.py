"""Run jobs in processes on this machine, which end when their parent does."""

import multiprocessing
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping
from concurrent.futures import as_completed
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import loky
from loky.process_executor import TerminatedWorkerError

# loky warns of a possible crash whenever it retires an idle or grown worker. A real crash raises an error.
warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="loky")


@cache
def _lifeline() -> tuple[Any, Any]:
    """A pipe to which nothing is ever written. The system closes it when this process ends, even by SIGKILL."""
    return multiprocessing.Pipe(duplex=False)


def _end_with_parent(lifeline: Any) -> None:
    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _exit_on_sigterm() -> Iterator[Callable[[], None]]:
    """So that the pool is shut down in good order. A program's own handler is left in place.

    Python drops an exit that is raised inside a finaliser, so this also gives a function that raises it again.
    """
    received: list[int] = []

    def leave_if_told() -> None:
        if received:
            sys.exit(128 + received[0])

    def handle(number: int, _: Any) -> None:
        received.append(number)
        leave_if_told()

    ours = threading.current_thread() is threading.main_thread() and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if ours:
        signal.signal(signal.SIGTERM, handle)
    try:
        yield leave_if_told
    finally:
        if ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def run_in_processes[Key: Hashable, Result](
    jobs: Mapping[Key, Callable[[], Result]], workers: int
) -> Generator[tuple[Key, Result]]:
    # loky starts fresh interpreters on every platform, and needs no `__main__` guard, so notebooks work.
    pool = loky.get_reusable_executor(
        max_workers=workers,
        timeout=30,
        initializer=_end_with_parent,
        initargs=(_lifeline()[0],),
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    try:
        with _exit_on_sigterm() as leave_if_told:
            pending = {pool.submit(job): key for key, job in jobs.items()}
            for future in as_completed(pending):
                yield pending.pop(future), future.result()
                leave_if_told()
    except BaseException as error:
        pool.shutdown(wait=False, kill_workers=True)
        if isinstance(error, TerminatedWorkerError):
            raise ChildProcessError(
                "A worker was killed, perhaps for want of memory. Run the same command again, with fewer cores."
            ) from error
        raise
