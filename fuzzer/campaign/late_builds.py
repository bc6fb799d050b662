"""The builds that fuzzing does not wait for."""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from pyfuzz.compiler.builds import EXACT, MEMORY, SANITIZED
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.launch import Executable
from pyfuzz.project import cancelling
from pyfuzz.target import Target

_MEMORY_NICENESS = 5
"""On a busy core, MemorySanitizer's build then takes a quarter of the time and not half."""


class LateBuilds:
    """One thread makes them for all harnesses, so that the first builds what the others share."""

    def __init__(self) -> None:
        self._thread, self._lock = ThreadPoolExecutor(1), threading.Lock()
        self._sanitized: dict[Target, Future[Executable]] = {}
        self._memory: dict[Target, Future[Executable | None]] = {}
        self._exact: list[Target] = []

    def start(self, *targets: Target) -> None:
        """Any thread may call this, and more than once. Cached builds are ready on return."""
        with self._lock:
            if not (fresh := [each for each in targets if each not in self._sanitized]):
                return
            are_cached = self.are_done and all(each.builder.has(SANITIZED) for each in fresh)
            futures = {each: self._thread.submit(each.executable, SANITIZED) for each in fresh}
            self._sanitized |= futures
            for target in fresh:
                self._thread.submit(_read_roles, target)
            for target in fresh:
                self._memory[target] = self._thread.submit(_build_memory, target)
            wait(futures.values(), None if are_cached else 0)

    def start_exact(self, targets: Sequence[Target]) -> None:
        """For a report at the end of the run, which then need not wait for them."""
        self._exact += targets
        for target in targets:
            self._thread.submit(target.build, EXACT)

    @property
    def are_done(self) -> bool:
        return all(each.done() for each in list(self._memory.values()))

    def wait(self, seconds: float) -> None:
        wait(list(self._memory.values()), seconds)

    def ready(self, target: Target) -> dict[str, Executable]:
        """Those that have been made, by kind. A build's error is raised here."""
        sanitized, memory = self._sanitized[target], self._memory[target]
        if not sanitized.done():
            return {}
        if error := sanitized.exception():
            advice = "\nTo fuzz without sanitizers, add --sanitize none."
            advice *= bool(target.spec.sanitizers)
            raise PyfuzzError(f"The build for checking findings failed. {error}{advice}") from error
        builds = {SANITIZED.name: sanitized.result()}
        if memory.done() and (executable := memory.result()):
            builds[MEMORY.name] = executable
        return builds

    def close(self) -> None:
        with cancelling({*self._sanitized, *self._exact}):
            self._thread.shutdown(cancel_futures=True)


def _read_roles(target: Target) -> None:
    target.builder.roles  # noqa: B018 - The first finding would otherwise wait for it.


def _build_memory(target: Target) -> Executable | None:
    if "memory" in target.spec.sanitizers and os.nice(0) < _MEMORY_NICENESS:
        os.nice(_MEMORY_NICENESS)  # On Linux, this holds for the thread and what it starts.
    try:
        return target.executable(MEMORY) if target.checks_initialization() else None
    finally:
        target.progress.stage("")
