"""Timing a command from outside."""

import os
import resource
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.tools import BenchmarkError, Command, failure, run

MEMORY_SAMPLE_SECONDS = 0.05
MEMORY_CAPTION = (
    f"Memory: resident, summed over the process tree every {MEMORY_SAMPLE_SECONDS * 1000:.0f} ms."
)
_FILE_POLL_SECONDS = 0.002


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_resident_bytes: int

    @property
    def peak_memory(self) -> str:
        return f"{self.peak_resident_bytes / 1e6:,.0f} MB"


def seconds_to_exit(command: Command) -> float:
    start = time.monotonic()
    run(command)
    return time.monotonic() - start


def cpu_seconds(command: Command, cwd: Path, env: Mapping[str, str] | None = None) -> float:
    """User and system time of the process tree, which other load on the machine alters little."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    run(command, cwd=cwd, env=env)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def seconds_to_first_file(command: Command, directory: Path) -> float:
    """How long `command` takes to put a file into `directory`. It is then interrupted."""
    sightings: list[float] = []

    def look(pid: int) -> None:
        if not sightings and any(directory.glob("[!.]*")):
            sightings.append(time.monotonic())
            os.kill(pid, signal.SIGINT)

    start = time.monotonic()
    _watch(command, look, _FILE_POLL_SECONDS, statuses=(0, 128 + signal.SIGINT))
    if not sightings:
        raise BenchmarkError(f"{command[0]} ended without writing to {directory}")
    return sightings[0] - start


def cost_of(command: Command) -> Cost:
    """Wall time, and the highest sampled sum of resident memory over the process tree."""
    samples = [0]
    start = time.monotonic()
    _watch(command, lambda pid: samples.append(_resident_bytes(pid)), MEMORY_SAMPLE_SECONDS)
    return Cost(time.monotonic() - start, max(samples))


def _watch(
    command: Command,
    observe: Callable[[int], None],
    interval: float,
    statuses: Collection[int] = (0,),
) -> None:
    """Call `observe` with the command's process ID until the command ends."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
            while process.poll() is None:
                observe(process.pid)
                time.sleep(interval)
        if process.returncode not in statuses:
            log.seek(0)
            raise failure(command, process.returncode, log.read())


def _resident_bytes(pid: int) -> int:
    total = 0
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += process.memory_info().rss
    return total
