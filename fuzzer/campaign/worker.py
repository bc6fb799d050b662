"""A further worker: a search of its own, that trades finds with the campaign a few times a second.

The same class serves as a local process and as an actor on Ray. It writes no file of the campaign.
"""

import gc
import signal
import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.options import RunOptions
from pyfuzz.executor.outcome import Outcome
from pyfuzz.executor.server import Executable
from pyfuzz.passes.table import EdgeTable
from pyfuzz.search.options import SearchOptions
from pyfuzz.triage.suspects import Sighting, Suspects

SHIFT_SECONDS = 0.2
"""Between two exchanges."""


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


class Find(NamedTuple):
    data: bytes
    parent: bytes
    stage: str


@dataclass
class Report:
    executions: int = 0
    finds: list[Find] = field(default_factory=list)
    sightings: list[Sighting] = field(default_factory=list)
    repeats: dict[object, int] = field(default_factory=dict)
    """How often each kind of failure happened."""


class Worker:
    def __init__(self, orders: Orders) -> None:
        from pyfuzz.search.engine import Search  # The campaign imports this file before numba.

        self._resources = ExitStack()
        self._executor = self._resources.enter_context(Executor(orders.fast, orders.run))
        comparing = self._resources.enter_context(Executor(orders.comparing, orders.run))
        table = EdgeTable.load(orders.table)
        self._search = Search(self._executor, comparing, table, orders.search, self)
        self._suspects, self._report = Suspects(), Report()

    def close(self) -> None:
        self._resources.close()

    def work(self, request: Request) -> Report:
        search, runner = self._search, self._search.runner
        self._executor.mode, self._executor.interrupted = request.mode, lambda: False
        runner.runs = None
        search.take_in(request.entries)
        if not len(search.corpus):
            search.add_parent(b"")
        before, deadline = runner.executions, time.monotonic() + SHIFT_SECONDS
        runner.runs = None if request.runs is None else before + request.runs
        self._executor.interrupted = lambda: time.monotonic() > deadline + SHIFT_SECONDS
        while time.monotonic() < deadline and runner.affordable(1):
            search.step()
        report, self._report = self._report, Report()
        report.executions = runner.executions - before
        report.sightings, report.repeats = self._suspects.hand_over()
        return report

    def on_find(self, data: bytes, parent: int, stage: str) -> None:
        self._report.finds.append(Find(data, self._search.corpus[parent], stage))

    def on_failure(self, outcome: Outcome) -> None:
        self._suspects.notice(outcome, self._executor)

    def on_mutants(self, count: int) -> None:
        """The sanitizers run in the campaign's own process."""


def serve(connection: Connection) -> None:
    """Until the campaign closes the connection, or dies."""
    worker = None
    try:
        worker = Worker(connection.recv())
        while True:
            connection.send(worker.work(connection.recv()))
    except (EOFError, ConnectionError):
        pass
    except PyfuzzError as error:
        connection.send(error)
    finally:
        if worker:
            worker.close()


def main() -> None:
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    serve(Connection(int(sys.argv[1])))
