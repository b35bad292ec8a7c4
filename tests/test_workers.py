"""Workers end when their run does, and a cluster's troubles are put into words."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import catbayes
from catbayes import InputError
from catbayes.parallel import run_jobs

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals")

# Each job notes its process, and then works for ever.
ENDLESS = """
import os, sys, time
from pathlib import Path
from catbayes.parallel import run_jobs

def job():
    mark = Path(folder, str(os.getpid()))
    mark.touch()
    try:
        while True:
            time.sleep(0.05)
    finally:
        mark.write_text("ended")

folder, *scheduler = sys.argv[1:]
list(run_jobs({1: job, 2: job}, cores=2, scheduler=scheduler[0] if scheduler else None))
"""


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def started(*arguments, **options):
    with subprocess.Popen([sys.executable, *map(str, arguments)], text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL"])
def test_workers_end_with_their_parent(stop, tmp_path):
    with started("-c", ENDLESS, tmp_path, stderr=subprocess.PIPE) as parent:
        wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
        children = psutil.Process(parent.pid).children(recursive=True)
        assert {int(path.name) for path in tmp_path.iterdir()} <= {child.pid for child in children}
        parent.send_signal(getattr(signal, stop))
        wait_for(lambda: not any(map(is_running, children)))
        if stop == "SIGTERM":
            assert (parent.wait(), parent.stderr.read()) == (143, "")


def test_a_killed_worker_is_a_failure_of_the_system_with_a_remedy():
    with pytest.raises(OSError, match="fewer cores"):
        list(run_jobs({key: partial(signal.raise_signal, signal.SIGKILL) for key in "ab"}, cores=2))


@pytest.fixture
def cluster():
    """A scheduler without workers."""
    from distributed import LocalCluster

    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as own:
        yield own


@contextmanager
def worker(cluster, **environment):
    before = set(cluster.scheduler.workers)
    options = "--no-nanny --nthreads 1 --host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0".split()  # noqa: SIM905
    command = "-m", "distributed.cli.dask_worker", cluster.scheduler_address, *options
    with started(*command, env=os.environ | environment, stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: set(cluster.scheduler.workers) - before)
        yield process


def test_a_cluster_gets_the_table_once_and_a_run_outlives_all_its_workers(cluster, tmp_path, capsys, monkeypatch):
    from distributed.comm.tcp import TCP

    table, gate, said, written = pd.DataFrame({"x": np.random.default_rng(0).random(50_000)}), tmp_path / "go", [], []

    def job(trials, number):
        (gate.parent / "started").touch()
        while not gate.exists():
            time.sleep(0.02)
        return trials["x"].iloc[number]

    async def counted(self, *arguments, write=TCP.write, **options):
        size = await write(self, *arguments, **options)
        written.append(size * (self.name == "Client->Scheduler"))
        return size

    def has_said(words):
        said.append(capsys.readouterr().err)
        return words in "".join(said)

    monkeypatch.setattr(TCP, "write", counted)
    jobs = {number: partial(job, table, number) for number in range(160)}
    with ThreadPoolExecutor(1) as background:
        run = background.submit(lambda: dict(run_jobs(jobs, scheduler=cluster.scheduler_address)))
        wait_for(lambda: has_said("has no workers"))
        with worker(cluster):
            wait_for(lambda: (tmp_path / "started").exists() and has_said("has workers now"))
        wait_for(lambda: has_said("has lost every worker"))
        gate.touch()
        with worker(cluster):
            assert run.result(300) == table["x"][:160].to_dict()
    assert 0.8 < sum(written) / table["x"].nbytes < 3


def test_a_cluster_s_job_ends_with_its_run_and_a_run_with_its_scheduler(cluster, tmp_path):
    with worker(cluster) as own:
        mark = tmp_path / str(own.pid)
        with started("-c", ENDLESS, tmp_path, cluster.scheduler_address):
            wait_for(mark.exists)
        wait_for(lambda: mark.read_text() == "ended")
        mark.unlink()
        with started("-c", ENDLESS, tmp_path, cluster.scheduler_address, stderr=subprocess.PIPE) as run:
            wait_for(mark.exists)
            cluster.close()
            assert "scheduler at" in run.communicate(timeout=300)[1].splitlines()[-1]


def test_workers_of_another_version_are_refused_whenever_they_join(cluster, tmp_path):
    copy = shutil.copytree(Path(catbayes.__file__).parent, tmp_path / "catbayes", ignore=lambda *_: ["__pycache__"])
    (copy / "fitting.py").write_text("")
    jobs = {"job": (tmp_path / "ran").touch}
    with ThreadPoolExecutor(1) as background:
        waiting = background.submit(lambda: list(run_jobs(jobs, scheduler=cluster.scheduler_address)))
        wait_for(lambda: cluster.scheduler.tasks)
        with worker(cluster, PYTHONPATH=str(tmp_path)):
            with pytest.raises(InputError, match=r"worker has catbayes .*, but this is catbayes"):
                waiting.result(300)
            with pytest.raises(InputError, match="Install the same one"):
                list(run_jobs(jobs, scheduler=cluster.scheduler_address))
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_a_sigterm_that_arrives_in_a_finaliser_still_ends_the_run():
    class Finalised:
        def __del__(self):
            signal.raise_signal(signal.SIGTERM)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit, match="143"):
        patch.setattr(sys, "unraisablehook", lambda _: None)
        for _ in run_jobs({1: os.getpid, 2: os.getpid}, cores=2):
            Finalised()
