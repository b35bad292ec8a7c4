"""Interrupted, repeated and distributed runs give the same numbers as one quiet local run."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import catbayes as cb
from catbayes.datasets.demo import demo_trials
from catbayes.support import outputs
from catbayes.support.ledger import LOCK
from test_workers import is_running, wait_for

MODELS = ["prototype", "forgetting"]
BRIEF = {"draws": 25, "max_iterations": 1}
FORMATS = Path(__file__).parent / "formats"


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quiet")
    cb.write_csv(demo_trials(4, 56), folder / "trials.csv")
    cb.analyse(cb.read_trials(folder / "trials.csv"), folder, MODELS, cores=1, **BRIEF)
    return folder


def assert_same_fits(folder, other):
    for model in MODELS:
        xr.testing.assert_identical(
            *(cb.load(own / f"{model}.nc")["posterior"].to_dataset() for own in (folder, other))
        )


def heed_interrupts():
    """A shell's background jobs, and their children, ignore them."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.slow
def test_a_run_killed_at_several_points_resumes_to_the_same_numbers(quiet, tmp_path):
    out, options = tmp_path / "out", f"--cores 2 --models {','.join(MODELS)} --draws 25 --max-iterations 1".split()
    command, finished = [sys.executable, "-m", "catbayes", "analyse", quiet / "trials.csv", "--out", out, *options], {}
    for landmark, stop in [(LOCK, signal.SIGINT), ("*.nc", signal.SIGTERM), ("figures/*.png", signal.SIGKILL)]:
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=heed_interrupts) as process:
            wait_for(lambda: any(out.glob(landmark)))  # noqa: B023
            process.send_signal(signal.SIGSTOP)
            workers = psutil.Process(process.pid).children(recursive=True)
            try:
                if landmark != LOCK:
                    with pytest.raises(cb.InputError, match="Another run is writing"):
                        cb.analyse(demo_trials(2, 28), out, "prototype", overwrite=True, **BRIEF)
            finally:
                process.send_signal(stop)
                process.send_signal(signal.SIGCONT)
            while stop == signal.SIGINT and process.poll() is None:  # Python can drop one, and a user presses again
                time.sleep(1)
                process.send_signal(stop)
        wait_for(lambda: not any(map(is_running, workers)))  # noqa: B023
        assert process.returncode not in (0, 3) and not (out / "report.html").exists(), stop
        finished = {path: path.stat().st_mtime_ns for path in out.glob("*.nc")} | finished
    assert subprocess.run(command, capture_output=True).returncode == 3
    assert finished and all(path.stat().st_mtime_ns == when for path, when in finished.items())
    assert_same_fits(quiet, tmp_path / "out")
    for name in ("comparison.csv", "point_fits.csv", "report.html"):
        assert (out / name).read_bytes() == (quiet / name).read_bytes()
    assert not list(out.rglob(".*"))
    written = {path.relative_to(out).as_posix() for part in ("tables", "figures") for path in (out / part).iterdir()}
    assert written <= set(outputs.report_files("analysis"))


def test_only_what_changed_is_fitted_again(quiet, tmp_path):
    trials = cb.read_trials(quiet / "trials.csv")

    def refitted(table, **options):
        before = {path.stem: path.stat().st_mtime_ns for path in tmp_path.glob("*.nc")}
        cb.fit_all(table, tmp_path, MODELS, cores=1, overwrite=True, **BRIEF, **options)
        return {path.stem for path in tmp_path.glob("*.nc") if path.stat().st_mtime_ns != before.get(path.stem)}

    assert refitted(trials) == set(MODELS)
    assert refitted(trials) == set()
    assert refitted(trials, priors={"decay_sd": "HalfNormal(0.5)"}) == {"forgetting"}
    trials.loc[7, "response"] = "A" if trials.loc[7, "response"] == "B" else "B"
    assert refitted(trials, priors={"decay_sd": "HalfNormal(0.5)"}) == set(MODELS)


def test_a_full_disk_leaves_the_earlier_file_whole(quiet, tmp_path, monkeypatch):
    fit = cb.load(quiet / "forgetting.nc")
    cb.save(fit, tmp_path / "fit.nc")
    write = Path.write_bytes

    def half(path, content):
        write(path, bytes(content)[:1000])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half)
    with pytest.raises(OSError, match="No space"):
        cb.save(cb.load(quiet / "prototype.nc"), tmp_path / "fit.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["fit.nc"]
    assert cb.load(tmp_path / "fit.nc").attrs["name"] == "forgetting"


@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_numbers_even_if_a_worker_is_killed(quiet, tmp_path):
    from distributed import LocalCluster

    trials = cb.read_trials(quiet / "trials.csv")
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        killed = []

        def kill_a_busy_worker():
            wait_for(lambda: any(worker.processing for worker in list(cluster.scheduler.workers.values())))
            busy = next(worker for worker in list(cluster.scheduler.workers.values()) if worker.processing)
            os.kill(busy.pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)
            killed.append(busy.pid)

        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        cb.analyse(trials, tmp_path, MODELS, scheduler=cluster.scheduler_address, **BRIEF)
        killer.join()
    assert killed
    assert_same_fits(quiet, tmp_path)
    assert (tmp_path / "comparison.csv").read_bytes() == (quiet / "comparison.csv").read_bytes()


def test_a_fit_of_every_format_version_reloads_predicts_and_reports(tmp_path):
    from catbayes.specification.settings import FORMAT_VERSION

    for version in range(1, FORMAT_VERSION + 1):
        fit = cb.load(FORMATS / f"simulated_v{version}.nc")
        predicted = cb.predict(cb.trials_of(fit), fit)
        np.testing.assert_allclose(predicted[["p_A", "p_B"]], fit["scores"]["probability"], atol=1e-9)
        assert "simulated" in cb.report([fit], tmp_path / str(version), cores=1).read_text(encoding="utf-8")


@pytest.mark.slow
def test_parallel_fits_run_from_a_notebook(quiet, tmp_path):
    import nbformat
    from nbclient import NotebookClient

    trials = f"cb.read_trials({str(quiet / 'trials.csv')!r})"
    code = f"import catbayes as cb\ncb.fit_all({trials}, {str(tmp_path)!r}, {MODELS}, cores=2, **{BRIEF});"
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)])
    NotebookClient(notebook, timeout=600, kernel_name="python3").execute()
    assert_same_fits(quiet, tmp_path)
