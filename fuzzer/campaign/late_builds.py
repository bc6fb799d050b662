"""The builds that fuzzing does not wait for."""

import os
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait

from pyfuzz.compiler.builds import MEMORY, SANITIZED
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.launch import Executable
from pyfuzz.target import Target

_MEMORY_NICENESS = 5
"""On a busy core, MemorySanitizer's build then takes a quarter of the time and not half."""


class LateBuilds:
    def __init__(self, target: Target) -> None:
        self._target, self._thread = target, ThreadPoolExecutor(1)
        self._lock = threading.Lock()
        self._sanitized: Future[Executable] | None = None
        self._memory: Future[Executable | None] | None = None

    def start(self) -> None:
        """Any thread may call this, and more than once. A cached build is ready on return."""
        with self._lock:
            if self._sanitized is None:
                is_cached = self._target.builder.has(SANITIZED)
                self._sanitized = self._thread.submit(self._target.executable, SANITIZED)
                self._memory = self._thread.submit(self._build_memory)
                self._memory.add_done_callback(lambda _: self._target.progress.stage(""))
                wait([self._sanitized], None if is_cached else 0)

    @property
    def are_done(self) -> bool:
        return self._memory is None or self._memory.done()

    def wait(self, seconds: float) -> None:
        wait(filter(None, [self._memory]), seconds)

    def ready(self) -> dict[str, Executable]:
        """Those that have been made, by kind. A build's error is raised here."""
        if not (self._sanitized and self._sanitized.done()):
            return {}
        if error := self._sanitized.exception():
            advice = "\nTo fuzz without sanitizers, add --sanitize none."
            advice *= bool(self._target.spec.sanitizers)
            raise PyfuzzError(f"The build for checking findings failed. {error}{advice}") from error
        builds = {SANITIZED.name: self._sanitized.result()}
        if self._memory and self._memory.done() and (memory := self._memory.result()):
            builds[MEMORY.name] = memory
        return builds

    def close(self) -> None:
        with self._target.builder.commands.cancelling():
            self._thread.shutdown(cancel_futures=True)

    def _build_memory(self) -> Executable | None:
        self._target.builder.roles  # noqa: B018 - The first finding would otherwise wait for it.
        os.nice(_MEMORY_NICENESS)  # On Linux, this holds for the thread and what it starts.
        return self._target.executable(MEMORY) if self._target.checks_initialization() else None
