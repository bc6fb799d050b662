"""Running a fuzzer on one core."""

import os
import subprocess
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, time

from benchmarks.tools import Command, failure, require


@dataclass(frozen=True)
class Transcript:
    stdout: str
    stderr: str
    started_at: float  # Unix time, comparable with the times of files.
    seconds: float


def run_pinned(
    command: Command,
    core: int,
    directory: Path,
    *,
    env: Mapping[str, str] | None = None,
    statuses: Collection[int] = (0,),
) -> Transcript:
    """Run `command` and all its descendants on `core`, in `directory`, which keeps the output."""
    pinned: Command = [require("taskset", "util-linux"), "--cpu-list", str(core), *command]
    stdout_log, stderr_log = directory / "stdout.log", directory / "stderr.log"
    # Files, not pipes: reading a pipe would be work for the fuzzer done on another core.
    with stdout_log.open("wb") as stdout, stderr_log.open("wb") as stderr:
        started_at, start = time(), monotonic()
        status = subprocess.call(
            pinned,
            cwd=directory,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            stderr=stderr,
        )
        seconds = monotonic() - start
    transcript = Transcript(
        stdout_log.read_text(errors="replace"),
        stderr_log.read_text(errors="replace"),
        started_at,
        seconds,
    )
    if status not in statuses:
        raise failure(pinned, status, transcript.stdout + transcript.stderr)
    return transcript


@contextmanager
def pinned(core: int) -> Iterator[None]:
    usual = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [core])
    try:
        yield
    finally:
        os.sched_setaffinity(0, usual)


def processor_seconds_of_children() -> float:
    """Of those that have ended."""
    times = os.times()
    return times.children_user + times.children_system


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0))
