"""Run independent jobs on this machine's cores or on a Dask cluster, through one interface."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import loky
import pandas as pd
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from catbayes.errors import InputError
from catbayes.files import Location, write_bytes

# loky warns of a possible crash whenever it retires an idle or grown worker. A real crash raises an error.
warnings.filterwarnings("ignore", "A worker stopped while some jobs", module="loky")


def _alone(job: Callable[[], Any]) -> Any:
    # The matrices are tiny: BLAS threads would only contend, and make sums depend on the machine.
    with threadpool_limits(1):
        return job()


@contextmanager
def _executor(scheduler: str | None, workers: int) -> Iterator[Executor]:
    if scheduler is None:
        # loky starts fresh interpreters on every platform, and needs no `__main__` guard, so notebooks work.
        pool = loky.get_reusable_executor(max_workers=workers, timeout=30, env={"OPENBLAS_NUM_THREADS": "1"})
        try:
            yield pool
        except BaseException:
            pool.shutdown(wait=False, kill_workers=True)
            raise
        return
    try:
        from distributed import Client

        client = Client(scheduler, set_as_default=False, timeout=15)
    except ImportError:
        raise InputError("A scheduler needs Dask: install catbayes with its `cluster` extra.") from None
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {scheduler}: {error}") from None
    with client:
        yield client.get_executor(pure=False)


def run_jobs[Key: Hashable, Result](
    jobs: Mapping[Key, Callable[[], Result]],
    *,
    scheduler: str | None = None,
    cores: int | None = None,
    label: str | None = None,
) -> Iterator[tuple[Key, Result]]:
    """Start the jobs in order, and give each result as soon as it is ready.

    Jobs carry their inputs and return their outputs, so workers need no shared disk. With a `label`,
    a progress bar counts them.
    """
    workers = cores or loky.cpu_count()
    with tqdm(total=len(jobs), desc=label, disable=None if label and jobs else True, leave=False) as bar:
        if not jobs or (scheduler is None and min(workers, len(jobs)) == 1):
            for key, job in jobs.items():
                yield key, _alone(job)
                bar.update()
            return
        with _executor(scheduler, workers) as pool:
            pending = {pool.submit(_alone, job): key for key, job in jobs.items()}
            for future in as_completed(pending):
                yield pending.pop(future), future.result()
                bar.update()


def run_resumably(
    jobs: Mapping[str, Callable[[], pd.DataFrame]], folder: Location | None, **where: Any
) -> dict[str, pd.DataFrame]:
    """`run_jobs` for tables, saving each in `folder` and reusing those already there.

    A job's key names its file, so it must be a digest of everything that the result depends on.
    """
    paths = {key: Path(folder) / f"{key}.parquet" for key in jobs} if folder else {}
    done = {key: pd.read_parquet(path) for key, path in paths.items() if path.exists()}
    for key, table in run_jobs({key: job for key, job in jobs.items() if key not in done}, **where):
        done[key] = table
        if folder:
            write_bytes(paths[key], table.to_parquet())
    return {key: done[key] for key in jobs}
