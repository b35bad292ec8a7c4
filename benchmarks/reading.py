"""How fast wide files are checked, and how fast each stated limit is refused.

python benchmarks/reading.py [speed] [limits]

The limits need Linux, for the cap on memory, and about 600 MB of temporary space.
"""

import gzip
import io
import multiprocessing
import re
import resource
import sys
import tempfile
import time
import zipfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

from catbayes.cli import main
from measure import show

CAP = 2 * 1024**3
HEADER = "participant,x1,category,response"


def command(*arguments: object) -> tuple[float, float, int, str]:
    """A command's wall and CPU seconds in this process, its exit status, and its last line."""
    output, wall, cpu = io.StringIO(), time.perf_counter(), time.process_time()
    with redirect_stdout(output), redirect_stderr(output):
        status = main(list(map(str, arguments)), standalone_mode=False) or 0
    return time.perf_counter() - wall, time.process_time() - cpu, status, output.getvalue().splitlines()[-1]


def trials(n: int, n_features: int = 2, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 4, (n, n_features))
    category = x[:, 0] > 1
    table = pd.DataFrame(x, columns=[f"x{m + 1}" for m in range(n_features)])
    return table.assign(participant=seed, category=1 + category, response=1 + (category ^ (rng.random(n) < 0.25)))


def import_everything(folder: Path) -> None:
    trials(40).to_csv(folder / "small.csv", index=False)
    command("describe", folder / "small.csv", "--model", "exemplar")
    command("check", folder / "small.csv")


def speed(folder: Path) -> None:
    """150 files of 300 rows and 270 columns."""
    import_everything(folder)
    rng = np.random.default_rng(0)
    timings = pd.DataFrame(rng.uniform(0, 900, (300 * 150, 265)).round(4)).add_prefix("part").add_suffix(".started")
    # As PsychoPy's: some columns hold only None or a quoted list, and some belong to other routines.
    words = dict.fromkeys(timings.columns[:60], "None") | dict.fromkeys(timings.columns[60:70], "[0.1, 0.2]")
    mixed = timings.assign(**words, **dict.fromkeys(timings.columns[70:130], ""))
    for kind, unused in {"numbers": timings, "numbers, words and quoted lists": mixed}.items():
        (own := folder / kind).mkdir()
        for person in range(150):
            rows = unused.iloc[300 * person : 300 * (person + 1)].reset_index(drop=True)
            pd.concat([trials(300, seed=person), rows], axis=1).to_csv(own / f"{person}.csv", index=False)
        started = time.process_time()
        pd.concat(map(pd.read_csv, own.iterdir()))
        plain = time.process_time() - started
        _, ours, status, last = command("check", own)
        assert status == 0, last
        show(f"Wide files of {kind}", f"{ours:.2f} s CPU, pandas {plain:.2f} s: {ours / plain:.1f} times")


def text(name: str, header: str, line: str, n: int, files: int = 1) -> Callable[[Path], object]:
    def write(folder: Path) -> None:
        for number in range(files):
            (folder / f"{number}{name}").write_text(header + line * n, encoding="utf-8")

    return write


def wide(columns: int, rows: int, files: int = 1) -> Callable[[Path], object]:
    header = ",".join([HEADER, *(f"c{n}" for n in range(columns - 4))])
    return text(".csv", f"{header}\n", ",".join("1" * columns) + "\n", rows, files)


def table(make: Callable[[], pd.DataFrame]) -> Callable[[Path], object]:
    return lambda folder: make().to_csv(folder / "trials.csv", index=False)


def many_bytes(folder: Path) -> None:
    with (folder / "trials.csv").open("wb") as file:
        file.truncate(500_000_001)


def workbook(folder: Path) -> None:
    with zipfile.ZipFile(folder / "trials.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", bytes(500_000_001))


def r_file(folder: Path) -> None:
    (folder / "trials.rds").write_bytes(gzip.compress(bytes(500_000_001), 1))


def parquet(folder: Path) -> None:
    pd.DataFrame(np.zeros((5_000_001, 2), np.int8), columns=["x1", "response"]).to_parquet(folder / "trials.parquet")


FORGETTING = ("predict", "--model", "forgetting", "--set", "sensitivity=1", "--set", "decay=1")
LIMITS: dict[str, tuple[Callable[[Path], object], tuple[str, ...]]] = {
    "20,001 files": (text(".csv", f"{HEADER}\n", "1,1,1,1\n", 1, files=20_001), ("check",)),
    "500 MB of text": (many_bytes, ("check",)),
    "500 MB in a workbook": (workbook, ("check",)),
    "500 MB in an R file": (r_file, ("check",)),
    "5 million rows": (wide(4, 5_000_001), ("check",)),
    "5 million rows in 100 files": (wide(4, 50_001, 100), ("check",)),
    "5 million rows of JSON": (text(".jsonl", "", '{"x1":1,"response":1}\n', 5_000_001), ("check",)),
    "5 million rows of Parquet": (parquet, ("check",)),
    "2,001 columns": (wide(2001, 10_000), ("check",)),
    "200 million cells": (wide(1000, 200_001), ("check",)),
    "200 million cells in 100 files": (wide(1000, 2001, 100), ("check",)),
    "201 features": (table(lambda: trials(10_000, 201)), ("check",)),
    "101 categories": (table(lambda: trials(100_000).assign(category=np.arange(100_000) % 101)), ("check",)),
    "A text feature with 30,000 values": (
        table(lambda: trials(30_000).assign(x1=[f"word{n}" for n in range(30_000)])),
        ("check", "--text-features", "x1"),
    ),
    "101 parameters per person": (table(lambda: trials(10_000, 100)), ("describe", "--model", "exemplar")),
    "Trial numbers that span 100,001": (table(lambda: trials(1000).assign(trial=np.arange(1000) * 101)), FORGETTING),
    "50 million trials times items": (table(lambda: trials(20_000).assign(x2=np.arange(20_000) % 700)), FORGETTING),
    "2 billion comparisons": (table(lambda: trials(64_000).assign(x2=np.arange(64_000))), FORGETTING),
    "2 billion comparisons, in a million rows": (
        table(lambda: trials(10**6).assign(x2=np.arange(10**6), participant=np.arange(10**6) // 5000)),
        FORGETTING,
    ),
}


def limits(folder: Path) -> None:
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["catbayes.trials.mapping.reading", "catbayes.specification.hierarchy", "catbayes.inference.prediction"]
    )
    for what, (write, (name, *options)) in LIMITS.items():
        with tempfile.TemporaryDirectory(dir=folder) as own, ProcessPoolExecutor(1, context) as process:
            write(Path(own))
            wall, cpu, status, last = process.submit(capped, name, own, *options).result()
        assert status == 2 and re.search("limit|may not exceed|needs 1 to", last), last
        show(what, f"refused in {wall:.1f} s wall, {cpu:.1f} s CPU")


def capped(*arguments: str) -> tuple[float, float, int, str]:
    """One command in a process of its own, whose whole address space is capped."""
    resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP))
    with tempfile.TemporaryDirectory() as folder:
        import_everything(Path(folder))
    return command(*arguments)


if __name__ == "__main__":
    for benchmark in (speed, limits):
        if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
            with tempfile.TemporaryDirectory() as scratch:
                benchmark(Path(scratch))
