"""A further worker: a search of its own, that trades finds with the campaign a few times a second.

The same class serves as a local process and as an actor on Ray. It writes no file of the campaign.
"""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pyfuzz.executor.executor import Executor
from pyfuzz.executor.options import RunOptions
from pyfuzz.executor.outcome import Outcome
from pyfuzz.executor.server import Executable
from pyfuzz.passes.table import EdgeTable
from pyfuzz.search.options import SearchOptions
from pyfuzz.triage.suspects import Sighting, Suspects

SHIFT_SECONDS = 0.2
"""Between two exchanges."""

Launch = tuple[Executable, RunOptions]


@dataclass(frozen=True)
class Orders:
    """All that a worker needs to start."""

    fast: Executable
    comparing: Executable
    table: Path
    run: RunOptions
    search: SearchOptions


class Request(NamedTuple):
    entries: list[bytes]
    """The campaign's corpus, from where the last request ended."""
    mode: str
    runs: int | None
    checking: Launch | None
    """Fuzzing starts before this build is made."""


class Find(NamedTuple):
    data: bytes
    parent: bytes
    stage: str


class Failures(NamedTuple):
    sightings: list[Sighting]
    repeats: dict[object, int]
    """How often each kind of failure happened."""
    unsafe: list[bytes]
    """What tripped a sanitizer, each after the inputs that ran before it."""
    leaky: list[bytes]
    """These come in floods, so the campaign checks them as time allows."""
    checked: int


class Report(NamedTuple):
    executions: int
    finds: list[Find]
    failures: Failures


class Worker:
    def __init__(self, orders: Orders) -> None:
        # The campaign imports this file before numba.
        from pyfuzz.search.engine import Search
        from pyfuzz.triage.checker import Checker

        self._resources, self._timeout_ms = ExitStack(), orders.run.timeout_ms
        self._executor = self._resources.enter_context(Executor(orders.fast, orders.run))
        comparing = self._resources.enter_context(Executor(orders.comparing, orders.run))
        table = EdgeTable.load(orders.table)
        self._search = Search(self._executor, comparing, table, orders.search, self)
        self._finds: list[Find] = []
        self._suspects, self._tripped = Suspects(), Suspects()
        self._checker = Checker(self._tripped)
        self._checking: Executor | None = None
        self._has_leaked = False

    def close(self) -> None:
        self._resources.close()

    def work(self, request: Request) -> Report:
        search, runner = self._search, self._search.runner
        if request.checking and not self._checking:
            self._checking = self._resources.enter_context(Executor(*request.checking))
            self._checking.timeout_seconds = self._timeout_ms / 1000
        self._executor.mode, self._executor.interrupted = request.mode, lambda: False
        runner.runs = None
        search.take_in(request.entries)
        if not len(search.corpus):
            search.add_parent(b"")
        before, deadline = runner.executions, time.monotonic() + SHIFT_SECONDS
        runner.runs = None if request.runs is None else before + request.runs
        self._executor.interrupted = lambda: time.monotonic() > deadline + SHIFT_SECONDS
        while time.monotonic() < deadline and runner.affordable(1):
            self._step()
        finds, self._finds = self._finds, []
        return Report(runner.executions - before, finds, self._take_failures())

    def on_find(self, data: bytes, parent: int, stage: str) -> None:
        self._finds.append(Find(data, self._search.corpus[parent], stage))

    def on_failure(self, outcome: Outcome) -> None:
        self._suspects.notice(outcome, self._executor)

    def on_mutants(self, count: int) -> None:
        if self._checking:
            self._checker.offer(self._executor.channel, count)

    def _step(self) -> None:
        started = time.perf_counter()
        self._search.step()
        self._checker.earn(time.perf_counter() - started)
        while self._checking and self._checker.is_due:
            started = time.perf_counter()
            self._checker.check_some(self._checking)
            self._checker.spend(time.perf_counter() - started)

    def _take_failures(self) -> Failures:
        tripped = self._tripped.queue
        unsafe = [data for each in tripped if each.sighting for data in (*each.batch, each.data)]
        leaky = [each.data for each in tripped if not each.sighting]
        tripped.clear()
        if leaky and not self._has_leaked:
            unsafe, self._has_leaked = unsafe + leaky[:1], True
        checked, self._checker.executions = self._checker.executions, 0
        return Failures(*self._suspects.hand_over(), unsafe, leaky, checked)
