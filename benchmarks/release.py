"""Time each job under the first release and under this checkout, in one run. Use an idle machine:

    python benchmarks/release.py [JOB ...] [--data FOLDER] [--seeds 3]

Each figure is the median over seeds. Compiled code is cached beforehand, except for first_demo.
"""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np

import catbayes as cb
from measure import Cost, command, show
from run import STUDIES, three_categories

RELEASE, ROOT = "1c85b72", Path(__file__).parents[1]
EXAMPLE = ROOT / "data" / "example.toml"
REAL = {path.stem.partition("_")[0]: path for path in sorted(STUDIES.glob("*.toml"))}
QUICK = {
    "check": ["check", EXAMPLE],
    "predict": ["predict", EXAMPLE, "--model", "exemplar", "--set", "sensitivity=3"],
}
SIMULATED = {"simulated_small": (10, 6), "simulated_large": (48, 16)}
JOBS = [*QUICK, "first_demo", "demo", *SIMULATED, "experiment1", *REAL]


def words(job: str, data: Path, scratch: Path) -> list:
    """Both releases get the same clean table, as the first could not read every study's own files."""
    if job in QUICK or job.endswith("demo"):
        return QUICK.get(job, ["demo"])
    if job in SIMULATED:
        trials = three_categories(*SIMULATED[job])
    elif job in REAL:
        trials = cb.read_trials(REAL[job], folder=data / REAL[job].stem)
    else:
        trials = cb.datasets.devraj2024(1, data / "devraj2024")
    names = {name: f"x{number}" for number, name in enumerate(trials.attrs["features"], 1)}
    roles = ["participant", "run", "trial", "condition", "segment", "category", "feedback", "response", "simulated"]
    trials.filter([*roles, *names]).rename(columns=names).to_csv(table := scratch / f"{job}.csv", index=False)
    return ["analyse", table, *["--traces", "every"] * (job == "weather")]


def cost(job: str, arguments: list, source: Path, seed: int) -> Cost:
    with tempfile.TemporaryDirectory() as out:
        cache = {"NUMBA_CACHE_DIR": f"{out}/cache"} if job == "first_demo" else {}
        with mock.patch.dict(os.environ, PYTHONPATH=str(source), **cache):
            return command(*arguments, *([] if job in QUICK else ["--seed", seed, "--out", f"{out}/results"]))


def main(given: argparse.Namespace, scratch: Path) -> None:
    old = given.release or scratch
    if not (old / "models").exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "models"], cwd=ROOT)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(old, filter="data")
    sources = {"the first release": old / "models", "now": ROOT / "models"}
    for source in sources.values():
        subprocess.run([sys.executable, "-m", "compileall", "-q", source], check=True)
        warm_up = "predict" if set(given.jobs or JOBS) <= set(QUICK) else "demo"
        cost(warm_up, words(warm_up, given.data, scratch), source, 0)
    for job in given.jobs or JOBS:
        arguments, seeds = words(job, given.data, scratch), range(1, given.seeds + 1)
        runs = np.array([[cost(job, arguments, source, seed) for source in sources.values()] for seed in seeds])
        medians = [
            Cost(*own[:3], int(worst)) for own, worst in zip(np.median(runs, 0), runs[..., 3].max(0), strict=True)
        ]
        for name, own in zip(sources, medians, strict=True):
            show(f"{job}, {name}", own)
        show(f"{job}, CPU time as a share of the release's", f"{medians[1].cpu / medians[0].cpu:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", choices=JOBS, help="default: all, which takes many hours")
    parser.add_argument("--data", type=Path, default=Path("data/raw"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--release", type=Path, help="keep the first release's code here, so that it compiles once")
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args(), Path(folder))
