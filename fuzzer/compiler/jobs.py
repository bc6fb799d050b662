"""Handing jobs to the backend, which runs in processes of its own."""

import atexit
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pyfuzz.cache import cached, empty_entry, is_cached, temporary_directory
from pyfuzz.compiler.builds import BuildKind
from pyfuzz.compiler.commands import Commands, environment, start, usable_threads
from pyfuzz.compiler.program import Settings
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.passes.table import MapSymbols

TABLE = "table"
"""The name of the file with an edge table."""
_COMMAND = (sys.executable, "-Pm", "pyfuzz.compiler.backend")
_IDLE_SECONDS = 5
_MAX_BATCH_BYTES = 1 << 20
"""Of bitcode. A process frees nothing, but gets quicker once it has done one file."""


class Job(NamedTuple):
    """One module for the backend. It writes an edge table beside `output`."""

    kind: BuildKind
    bitcode: Path
    output: Path
    toolchain: Toolchain
    settings: Settings = Settings()
    symbols: MapSymbols = MapSymbols("", is_imported=False)
    emit: tuple[Path, Path] | None = None
    """Instead of code, write the module before and after the passes here."""


def run_job(job: Job, commands: Commands) -> None:
    _run([job], commands, job.output.parent)


def run_cached_jobs(jobs: Mapping[str, Job], stage: str, commands: Commands) -> list[Path]:
    """The keys are the cache's, and each `output` is a name within its entry. Returns those."""

    def run_batch(keys: list[str]) -> None:
        with tempfile.TemporaryDirectory(dir=temporary_directory()) as scratch:
            drafts = {key: Path(scratch, key) for key in keys if not is_cached(key)}
            for draft in drafts.values():
                draft.mkdir()
            placed = [jobs[key]._replace(output=drafts[key] / jobs[key].output) for key in drafts]
            if placed:
                _run(placed, commands, Path(scratch))
            for key, draft in drafts.items():
                cached(key, partial(shutil.copytree, draft, dirs_exist_ok=True))

    sizes = {key: job.bitcode.stat().st_size for key, job in jobs.items() if not is_cached(key)}
    commands.each(stage, run_batch, _batches(sizes))
    return [empty_entry(key) / job.output for key, job in jobs.items()]


def _batches(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """The largest come first, so that the cores finish together."""
    limit = min(_MAX_BATCH_BYTES, sum(sizes.values()) // usable_threads())
    batch, total = list[str](), 0
    for key in sorted(sizes, key=lambda each: -sizes[each]):
        if batch and total >= limit:
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += sizes[key]
    yield from [batch] * bool(batch)


def _run(jobs: list[Job], commands: Commands, directory: Path) -> None:
    started, backend = time.monotonic(), _backends.take()
    assert backend.stdin and backend.stdout
    try:
        with commands.watching(backend):
            pickle.dump((jobs, directory, environment()), backend.stdin)
            backend.stdin.flush()
            status, errors = pickle.load(backend.stdout)
    except EOFError, BrokenPipeError:
        status, errors = backend.wait() or 1, b""
    else:
        _backends.put_back(backend)
    commands.conclude(f"run the {jobs[0].kind.name} passes", _COMMAND, started, status, errors)


class _Backends:
    """Those that are idle. Loading one takes longer than a small job, so it forks for each."""

    def __init__(self) -> None:
        self._idle: dict[subprocess.Popen[bytes], tuple[object, threading.Timer]] = {}
        self._lock = threading.Lock()
        atexit.register(lambda: list(map(self._end, list(self._idle))))

    def take(self) -> subprocess.Popen[bytes]:
        with self._lock:
            for backend, (scheduling, timer) in self._idle.items():
                if scheduling == _scheduling() and backend.poll() is None:
                    timer.cancel()
                    del self._idle[backend]
                    return backend
        return start(_COMMAND, Path("/"), stderr=subprocess.DEVNULL)

    def put_back(self, backend: subprocess.Popen[bytes]) -> None:
        timer = threading.Timer(_IDLE_SECONDS, self._end, [backend])
        timer.daemon = True
        with self._lock:
            self._idle[backend] = _scheduling(), timer
        timer.start()

    def _end(self, backend: subprocess.Popen[bytes]) -> None:
        with self._lock:
            is_idle = self._idle.pop(backend, None)
        if is_idle:
            backend.kill()
            backend.communicate()


def _scheduling() -> object:
    """What a process inherits from the thread that starts it."""
    return os.nice(0), os.sched_getaffinity(0)


_backends = _Backends()
