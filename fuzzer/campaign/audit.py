"""Running corpus entries again in fresh processes, to notice what the search cannot.

That is: a mode that gives no clean state, confinement that stands in the way, and plug-ins.
"""

import time
from collections import deque
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from pyfuzz.compiler.sections import is_instrumented
from pyfuzz.executor.confinement import describe_denial
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.modes import disagreement
from pyfuzz.executor.outcome import loaded_libraries
from pyfuzz.progress import Progress
from pyfuzz.target import Target

_SHARES = {"persistent": 0.01, "reset": 0.05, "fork": 0.02}
"""Of the campaign's time."""
_FIRST_SECONDS = 0.02
_BACKLOG, _LATEST = 1000, 4
_MAX_COMPARED_BYTES = 1 << 20
_MAX_DENIALS_TOLD = 3


class Auditor:
    def __init__(self, target: Target, executor: Executor, progress: Progress) -> None:
        self._target, self._executor, self._progress = target, executor, progress
        self._resources = ExitStack()
        self._entries: deque[bytes] = deque(maxlen=_BACKLOG)
        self._latest: deque[bytes] = deque(maxlen=_LATEST)
        self._next_comparison = 0
        self._credit = _FIRST_SECONDS
        self._compares = target.options.mode == "auto"
        self.plugins: list[Path] = []
        """Newly seen. The run ends for them, to start again with a larger map."""
        self._loaded: set[Path] = set()
        self._denials: set[str] = set()

    def close(self) -> None:
        self._resources.close()

    def add_entry(self, data: bytes) -> None:
        self._entries.append(data)
        if len(data) <= _MAX_COMPARED_BYTES:
            self._latest.append(data)

    def work(self, searched_seconds: float) -> None:
        self._credit += searched_seconds * _SHARES[self._executor.mode]
        if reason := self._executor.leave_reset_if_futile():
            self._progress.note(reason)
        while self._credit > 0 and self._entries:
            started, data = time.perf_counter(), self._entries.pop()
            self._watch(data)
            if self._executor.mode == "reset":
                self._compare(data)
            self._credit -= time.perf_counter() - started
        # These runs may change the harness's state, so the clock must not decide on them.
        executions = self._executor.executions
        if self._executor.mode == "persistent" and executions >= self._next_comparison:
            self._next_comparison = 2 * executions
            for data in self._latest:
                self._compare(data)

    def finish(self) -> None:
        self._credit = 10 * _FIRST_SECONDS
        self.work(0)

    @cached_property
    def _reference(self) -> Executor:
        return self._resources.enter_context(self._target.search_executor("fork"))

    def _watch(self, data: bytes) -> None:
        outcome = self._reference.run_watched(data)
        loaded = set(loaded_libraries(outcome)) - self._loaded
        self._loaded |= loaded
        self.plugins += filter(is_instrumented, sorted(loaded))
        denial = describe_denial(outcome.report) if self._target.options.confined else None
        if denial and denial not in self._denials and len(self._denials) < _MAX_DENIALS_TOLD:
            self._denials.add(denial)
            self._progress.note(denial)

    def _compare(self, data: bytes) -> None:
        if not self._compares:
            return
        with self._executor.uncounted():
            counters = disagreement(data, self._executor, self._reference)
        build = self._target.fast
        if not len(counters) or counters[0] >= len(build.decoder):
            return
        self._compares = False
        place = build.table.place(build.decoder.edges[counters[0]])
        if self._executor.mode == "reset":
            self._executor.mode = "fork"
            self._progress.note(f"Using fork mode: reset mode takes another path at {place}.")
        else:
            self._progress.note(
                f"The harness keeps state from one input to the next, as shows at {place}. "
                "--mode reset gives each input a clean one."
            )
