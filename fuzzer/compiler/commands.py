"""Running the toolchain's programs."""

import os
import shlex
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pyfuzz.cache import temporary_directory
from pyfuzz.errors import PyfuzzError
from pyfuzz.progress import SILENT, Progress

Command = Sequence[str | Path]


class BuildError(PyfuzzError):
    """A tool failed. The message includes the tool's error output."""


def usable_threads() -> int:
    return len(os.sched_getaffinity(0))


def environment() -> dict[str, str]:
    return os.environ | {"TMPDIR": str(temporary_directory()), "OPENBLAS_NUM_THREADS": "1"}


def start(command: Command, cwd: Path | None, stderr: int) -> subprocess.Popen[bytes]:
    """In a session of its own, so that it can be ended together with what it starts."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": stderr}
    return subprocess.Popen(command, cwd=cwd, env=environment(), start_new_session=True, **pipes)


class Commands:
    """Runs commands from any thread."""

    def __init__(self, progress: Progress = SILENT) -> None:
        self.progress = progress
        self._running: dict[int, subprocess.Popen[bytes]] = {}
        """The process that each thread is waiting for."""
        self._cancelled = threading.Event()

    def run(
        self, task: str, command: Command, cwd: Path | None = None, given: bytes = b""
    ) -> bytes:
        """Return the command's output. `task` completes the sentence "Could not ..."."""
        started, pipe = time.monotonic(), subprocess.PIPE
        with start(command, cwd, stderr=pipe) as process, self.watching(process):
            output, errors = process.communicate(given)
        self.conclude(task, command, started, process.returncode, errors)
        return output

    @contextmanager
    def watching(self, process: subprocess.Popen[bytes]) -> Iterator[None]:
        """The process is killed if the block fails, or if the build is cancelled meanwhile."""
        self._running[threading.get_ident()] = process
        try:
            if self._cancelled.is_set():
                raise PyfuzzError("The build was cancelled.")
            yield
        except BaseException:
            _kill(process)
            raise
        finally:
            del self._running[threading.get_ident()]

    def conclude(
        self, task: str, command: Command, started: float, status: int, errors: bytes
    ) -> None:
        seconds = time.monotonic() - started
        self.progress.detail(f"{task} ({seconds:.2f} s): {shlex.join(map(str, command))}")
        if status == -signal.SIGKILL:  # Not a BuildError, so no caller retries.
            raise PyfuzzError(f"Could not {task}: it was killed. Check that there is memory free.")
        if status != 0:
            words = errors.decode(errors="replace").rstrip() or f"exit status {status}"
            raise BuildError(f"Could not {task}:\n{words}")

    def each[Item, Result](
        self, stage: str, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        """Do `work` on all cores, and return its results in order."""
        threads: list[int] = []
        with ThreadPoolExecutor(
            usable_threads(), initializer=lambda: threads.append(threading.get_ident())
        ) as pool:
            futures = [pool.submit(work, item) for item in items]
            try:
                for done, future in enumerate(futures):
                    self.progress.stage(stage, done, len(futures))
                    future.result()
            except BaseException:
                for future in futures:
                    future.cancel()
                self._kill_running(threads)  # Another build may be going on beside this one.
                raise
        return [future.result() for future in futures]

    @contextmanager
    def cancelling(self) -> Iterator[None]:
        """Within this block every command fails at once, so that a building thread can end."""
        self._cancelled.set()
        self._kill_running(list(self._running))
        try:
            yield
        finally:
            self._cancelled.clear()

    def _kill_running(self, threads: list[int]) -> None:
        for process in filter(None, map(self._running.get, threads)):
            _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End clang together with the tools that it has started."""
    if process.returncode is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
