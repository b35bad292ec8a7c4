"""Run independent jobs on this machine's cores or on a Dask cluster, through one interface."""

from collections import Counter
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import loky
import pandas as pd

from catbayes.errors import tell
from catbayes.running.cluster import run_on_cluster
from catbayes.running.options import Running
from catbayes.running.revisions import job_stamp, why_outdated
from catbayes.running.workers import run_in_processes
from catbayes.support.atomic import Location, write_bytes
from catbayes.support.progress import Progress
from catbayes.support.threads import using_cores

_STAMP = "made_by"
_MANY = 16  # jobs. Of a few, the first are the slowest, and say little about the time left


def _within(job: Callable[[], Any], cores: int | None, jobs: int) -> Any:
    with using_cores(cores, jobs):
        return job()


def run_jobs[Key: Hashable, Result](
    jobs: Mapping[Key, Callable[[], Result]],
    *,
    scheduler: str | None = None,
    cores: int | None = None,
    label: str | None = None,
) -> Iterator[tuple[Key, Result]]:
    """Start the jobs in order, and give each result as soon as it is ready.

    Jobs carry their inputs and return their outputs, so workers need no shared disk. With a `label`,
    their progress is shown.
    """
    where = Running(cores=cores, scheduler=scheduler)
    workers = where.cores or loky.cpu_count()
    share = (1, 1) if where.scheduler else (where.cores, min(workers, len(jobs)))
    alone = {key: partial(_within, job, *share) for key, job in jobs.items()}
    results: Generator[tuple[Key, Result]]
    if jobs and where.scheduler is not None:
        results = run_on_cluster(alone, where.scheduler)
    elif min(workers, len(jobs)) > 1:
        results = run_in_processes(alone, workers)
    else:
        results = ((key, job()) for key, job in alone.items())
    progress = Progress(label or "", bool(label and jobs) and 0, "done")
    progress.begin(f"{len(jobs):,} to do")
    progress.expect(len(jobs) * (len(jobs) >= _MANY))
    with closing(progress), closing(results):
        progress()
        for result in results:
            yield result
            progress(1)


def saved_table(path: Path) -> pd.DataFrame | None:
    """None if the file is absent or damaged."""
    try:
        return pd.read_parquet(path) if path.is_file() else None
    except (OSError, ValueError):
        return None


def run_resumably(
    jobs: Mapping[str, Callable[[], pd.DataFrame]],
    folder: Location | None,
    **where: Any,
) -> dict[str, pd.DataFrame]:
    """`run_jobs` for tables, saving each in `folder` and reusing those already there.

    A job's key names its file, so it must be a digest of all the job's inputs. A table that other code made is
    made again: see `job_stamp`.
    """
    if not folder:
        done = dict(run_jobs(jobs, **where))
        return {key: done[key] for key in jobs}
    modules = {key: getattr(job, "func", job).__module__ for key, job in jobs.items()}
    stamps = {module: job_stamp(module) for module in set(modules.values())}
    paths, done, reasons = {key: Path(folder) / f"{key}.parquet" for key in jobs}, {}, Counter[str]()
    for key, path in paths.items():
        if (table := saved_table(path)) is not None:
            if reason := why_outdated(table.attrs.pop(_STAMP, {}), stamps[modules[key]]):
                reasons[reason] += 1
            else:
                done[key] = table
    for reason, count in reasons.items():
        tell(f"Redoing {count} of the saved results ({where.get('label') or 'jobs'}): {reason} since they were made.")
    for key, table in run_jobs({key: job for key, job in jobs.items() if key not in done}, **where):
        done[key], stamped = table, table.copy(deep=False)
        stamped.attrs = {**table.attrs, _STAMP: stamps[modules[key]]}
        write_bytes(paths[key], stamped.to_parquet())
    return {key: done[key] for key in jobs}
