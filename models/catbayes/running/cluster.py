"""Run jobs on a Dask cluster: on workers of this very version, with each table sent once."""

import ctypes
import io
import pickle
import threading
import warnings
import zlib
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, CancelledError, wait
from typing import Any

import cloudpickle
import pandas as pd

from catbayes.errors import InputError, tell
from catbayes.running.revisions import package_version

_PATIENCE = 1.0  # seconds between looks at the workers, and a worker's looks at whether its job is still wanted
_RESUME = "Finished work is saved if the run has a folder, and the same command resumes from it."


class _Packer(cloudpickle.Pickler):
    """Pickles a job without its tables, which it notes by their places in `tables`."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.tables: list[pd.DataFrame] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, pd.DataFrame):
            return None
        self.tables.append(value)
        return len(self.tables) - 1


def _run_packed(job: bytes, tables: tuple[bytes, ...]) -> Any:
    class Unpacker(pickle.Unpickler):
        def persistent_load(self, place: int) -> pd.DataFrame:
            return pickle.loads(zlib.decompress(tables[place]))

    return _while_wanted(Unpacker(io.BytesIO(job)).load())


def _while_wanted(job: Callable[[], Any]) -> Any:
    """Dask lets a started job run to its end, even when its client has gone. This interrupts it."""
    from distributed import get_worker

    worker, thread, ended, guard = get_worker(), threading.get_ident(), threading.Event(), threading.Lock()
    task = worker.state.tasks[worker.get_current_task()]

    def watch() -> None:
        while not ended.wait(_PATIENCE):
            with guard:
                if task.state == "cancelled" and not ended.is_set():
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(RuntimeError))

    threading.Thread(target=watch, daemon=True).start()
    try:
        return job()
    finally:
        with guard:
            ended.set()


def _on_this_version() -> Callable[..., Any]:
    """A function that runs a packed job, if any, or refuses to. Being local, it reaches workers without catbayes."""
    wanted = package_version()

    def run(job: bytes | None = None, *tables: bytes) -> Any:
        try:
            from catbayes.running.revisions import package_version as its_version

            found = f"catbayes {its_version()}"
        except ImportError:
            found = "an older catbayes, or none"
        if found != f"catbayes {wanted}":
            return False, f"A Dask worker has {found}, but this is catbayes {wanted}."
        if job is None:
            return True, None

        from catbayes.running.cluster import _run_packed as run_packed

        return True, run_packed(job, tables)

    return run


def _result(accepted: bool, value: Any) -> Any:
    if not accepted:
        raise InputError(f"{value} Install the same one everywhere, and start the workers again.")
    return value


def _connect(scheduler: str) -> Any:
    try:
        from distributed import Client

        return Client(scheduler, set_as_default=False, timeout=15)
    except ImportError:
        raise InputError("A scheduler needs Dask: install catbayes with its `cluster` extra.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None


def _submit[Key: Hashable](client: Any, jobs: Mapping[Key, Callable[[], Any]]) -> dict[Any, Key]:
    run, executor, sent, pending = _on_this_version(), client.get_executor(pure=False), {}, {}
    # Workers that join later are caught by their first job.
    for answer in client.run(run, on_error="ignore").values():
        _result(*answer)
    for key, job in jobs.items():
        packer = _Packer(packed := io.BytesIO())
        packer.dump(job)
        for table in packer.tables:
            if id(table) not in sent:
                # A task, which the scheduler can run again. Scattered data would be lost with its workers.
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    content = zlib.compress(cloudpickle.dumps(table), 1)
                    sent[id(table)] = table, client.submit(bytes, content, pure=False)
        tables = [sent[id(table)][1] for table in packer.tables]
        pending[executor.submit(run, packed.getvalue(), *tables)] = key
    return pending


def run_on_cluster[Key: Hashable, Result](
    jobs: Mapping[Key, Callable[[], Result]], scheduler: str
) -> Generator[tuple[Key, Result]]:
    with _connect(scheduler) as client:
        from distributed import KilledWorker
        from distributed.comm import CommClosedError

        try:
            yield from _gather(client, _submit(client, jobs))
        except KilledWorker:
            raise ChildProcessError(
                f"Every worker that took one of the jobs died. Give the workers more memory or time. {_RESUME}"
            ) from None
        except (CancelledError, CommClosedError):
            raise ConnectionError(f"The Dask scheduler at {scheduler} has gone. {_RESUME}") from None


def _gather[Key: Hashable](client: Any, pending: dict[Any, Key]) -> Iterator[tuple[Key, Any]]:
    had_workers = waiting = False
    while pending:
        for future in wait(pending, _PATIENCE, FIRST_COMPLETED).done:
            yield pending.pop(future), _result(*future.result())
        if workers := client.nthreads():
            if waiting:
                tell("The cluster has workers now. Going on.")
        elif pending and not waiting:
            state = "has lost every worker" if had_workers else "has no workers"
            tell(f"The cluster {state}. Waiting for some to join; or stop with Ctrl-C. {_RESUME}")
        had_workers, waiting = had_workers or bool(workers), not workers
