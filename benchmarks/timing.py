"""Clocks, and the table that compares their readings."""

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.setting import REPOSITORY

MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def clocks() -> np.ndarray:
    """Seconds on the wall, and of CPU with finished children. Other load mostly spoils the first."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime])


def timed(work: Callable[[], Any]) -> tuple[np.ndarray, Any]:
    start = clocks()
    result = work()
    return clocks() - start, result


def compare(
    title: str, contenders: Mapping[str, Callable[[], Any]], n_runs: int = 3, must_agree: bool = False
) -> dict[str, np.ndarray]:
    """Medians of interleaved runs. The first contender is ours. If they `must_agree`, they return figures."""
    times = {name: [] for name in contenders}
    for _ in range(n_runs):
        runs = {name: timed(work) for name, work in contenders.items()}
        for name, (seconds, figures) in runs.items():
            times[name].append(seconds)
            if must_agree:
                np.testing.assert_allclose(figures, next(iter(runs.values()))[1], rtol=0, atol=1e-9)
    medians = {name: np.median(runs, axis=0) for name, runs in times.items()}
    show(title, medians)
    return medians


def show(title: str, readings: Mapping[str, np.ndarray]) -> None:
    """Differences of `clocks`, each also as a multiple of the first."""
    print(title)
    ours = next(iter(readings.values()))
    for name, seconds in readings.items():
        wall, cpu = (f"{own:9.3f} s {own / first:6.2f}x" for own, first in zip(seconds, ours, strict=True))
        print(f"  {name:36} {wall}   CPU {cpu}", flush=True)


def python(*arguments: Any, cwd: Path) -> tuple[np.ndarray, float]:
    """The `clocks` and the peak megabytes of a process of its own."""
    # By way of a small process, since a child's peak memory starts at its parent's.
    words = [sys.executable, "-S", "-c", MEASURE, sys.executable, *map(str, arguments)]
    path = os.pathsep.join(filter(None, [str(REPOSITORY), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        words, cwd=cwd, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr[-3000:])
    *seconds, kilobytes = map(float, done.stdout.split())
    return np.array(seconds), kilobytes / 1024


def command(title: str, *arguments: Any, cwd: Path, n_runs: int = 1) -> None:
    """Prints the medians of `desed-plugins ARGUMENTS`, with start-up."""
    runs = [python("-m", "desed_plugins", *arguments, cwd=cwd) for _ in range(n_runs)]
    wall_s, cpu_s, megabytes = np.median([(*seconds, peak) for seconds, peak in runs], axis=0)
    print(f"  {title:52} {wall_s:7.2f} s   CPU {cpu_s:7.2f} s {megabytes:6.0f} MB", flush=True)
