"""Time a command or a function, and print one line about it."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple


class Cost(NamedTuple):
    wall: float
    cpu: float  # of the process and all its workers
    megabytes: float  # the peak of the largest process
    status: int

    def __str__(self) -> str:
        return f"{self.wall:.1f} s wall, {self.cpu:.1f} s CPU, {self.megabytes:,.0f} MB, exit {self.status}"


# A process inherits its parent's peak memory, so a small go-between starts the one that is measured.
_LAUNCHER = """import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss, os.waitstatus_to_exitcode(status))"""


def python(*arguments: object) -> Cost:
    """A fresh interpreter, so that imports and set-up count."""
    started = time.perf_counter()
    launch = [sys.executable, "-c", _LAUNCHER, sys.executable, *map(str, arguments)]
    cpu, peak, status = map(float, subprocess.check_output(launch).split())
    return Cost(time.perf_counter() - started, cpu, peak / (1e6 if sys.platform == "darwin" else 1e3), int(status))


def command(*arguments: object) -> Cost:
    return python("-m", "catbayes", *arguments)


def seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """The median wall time."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        times.append(time.perf_counter() - started)
    return sorted(times)[repeats // 2]


def show(what: str, result: object) -> None:
    print(f"{what:<58}{result}", flush=True)
