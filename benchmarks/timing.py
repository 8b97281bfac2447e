"""Measuring time and memory, for the scripts beside this one."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process does the starting.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
if (done := subprocess.run(sys.argv[1:], stderr=subprocess.PIPE, text=True)).returncode:
    sys.exit(done.stderr.splitlines()[-1])
print(time.perf_counter() - start)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def seconds(
    function: Callable[[], object], trials: int = 7, clock: Callable[[], float] = time.perf_counter
) -> float:
    """The median of several calls, after one to warm up."""
    function()
    times = []
    for _ in range(trials):
        start = clock()
        function()
        times.append(clock() - start)
    return statistics.median(times)


def command(*arguments: object, trials: int = 1) -> Run:
    return process(sys.executable, "-m", "smallsight", *arguments, trials=trials)


def process(*arguments: object, trials: int = 1) -> Run:
    """The median run of a whole program, with its peak memory."""
    line = list(map(str, arguments))
    runs = []
    for _ in range(trials):
        output = subprocess.check_output([sys.executable, "-c", LAUNCHER, *line], text=True)
        *printed, elapsed, kilobytes = output.splitlines()
        runs.append(Run(float(elapsed), int(kilobytes) / 1024, "\n".join(printed)))
    return sorted(runs)[trials // 2]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
