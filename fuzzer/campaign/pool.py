"""A run's workers in other processes. A thread talks to each, and replaces it if it dies."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Protocol

from pyfuzz.errors import PyfuzzError
from pyfuzz.search.messages import Report, Request

EXCHANGE_SECONDS = 0.2
_MAX_UNREAD_PER_WORKER = 10
"""Reports. Past that, workers wait for the campaign, so that its memory stays bounded."""
_MAX_FAILED_STARTS, _RETRY_SECONDS = 3, 30
STOP_SECONDS = 5


class WorkerLostError(Exception):
    """Its message, if it has one, is the cause."""


@dataclass
class Cursor:
    """How many of the campaign's entries and late builds a worker has been sent."""

    entries: int = 0
    builds: int = 0


Cursors = dict[str, Cursor]
"""Of one process, for each harness that it has worked on."""
Answer = tuple[str, Report | PyfuzzError]
"""With the harness that it is about."""


class Link(Protocol):
    def work(self, request: Request) -> Report:
        """Raises `WorkerLostError` if the worker has died."""

    def close(self) -> None:
        """May be called twice, and while another thread is in `work`."""


class Launcher(Protocol):
    """Starts workers, on this machine or on a cluster."""

    def capacity(self) -> int: ...
    def launch(self) -> Link: ...
    def close(self) -> None: ...


class WorkerPool:
    def __init__(
        self,
        launcher: Launcher,
        next_request: Callable[[Cursors], Request],
        note: Callable[[str], None],
    ) -> None:
        self._launcher = launcher
        self._next_request, self._note = next_request, note
        self._reports: SimpleQueue[Answer | Exception] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._links: dict[Link, bool] = {}
        """Whether each has answered yet."""
        self._stopping, self._last_size = threading.Event(), 0

    @property
    def size(self) -> int:
        """The workers that have answered. After `stop`, the number just before it."""
        return self._last_size if self._stopping.is_set() else sum(list(self._links.values()))

    def grow(self) -> None:
        for _ in range(len(self._threads), self._launcher.capacity()):
            self._threads.append(threading.Thread(target=self._supervise, daemon=True))
            self._threads[-1].start()

    def reports(self) -> Iterator[Answer]:
        """Those that have come in. A thread's error is raised here."""
        for _ in range(self._reports.qsize()):
            if isinstance(report := self._reports.get(), Exception):
                raise report
            yield report

    def stop(self, is_urgent: bool, timeout_ms: int) -> None:
        """Wait for the requests in progress, so that their finds are kept."""
        self._last_size = self.size
        self._stopping.set()
        for link, has_answered in list(self._links.items()):
            if not has_answered:
                link.close()
        patience = 4 * EXCHANGE_SECONDS if is_urgent else timeout_ms / 1000 + STOP_SECONDS
        deadline = time.monotonic() + patience
        for thread in self._threads:
            thread.join(deadline - time.monotonic())
        for link in list(self._links):
            link.close()
        self._launcher.close()

    def _supervise(self) -> None:
        failed_starts = 0
        try:
            while not self._stopping.is_set():
                has_answered, cause = self._run_one()
                failed_starts = 0 if has_answered else failed_starts + 1
                if self._stopping.is_set():
                    return
                if failed_starts < _MAX_FAILED_STARTS:
                    self._note(f"A worker has died, and is replaced. {cause}".strip())
                    continue
                if failed_starts == _MAX_FAILED_STARTS:
                    self._note("A worker dies whenever it starts. The run goes on without it.")
                self._stopping.wait(_RETRY_SECONDS)  # A better node may join.
        except Exception as error:  # The campaign's thread decides what comes of it.
            self._reports.put(error)

    def _run_one(self) -> tuple[bool, str]:
        """Until the worker dies or the run ends. Tells whether it answered, and why it died."""
        with closing(self._launcher.launch()) as link:
            self._links[link], cause = False, ""
            try:
                self._exchange(link)
            except WorkerLostError as error:
                cause = str(error)
            return self._links.pop(link), cause

    def _exchange(self, link: Link) -> None:
        cursors = Cursors()
        while not self._stopping.is_set():
            if self._reports.qsize() > _MAX_UNREAD_PER_WORKER * len(self._threads):
                self._stopping.wait(EXCHANGE_SECONDS)
                continue
            request = self._next_request(cursors)
            try:
                self._reports.put((request.harness, report := link.work(request)))
            except PyfuzzError as error:
                self._reports.put((request.harness, error))
                cursors.pop(request.harness)
                report = Report()
            self._links[link] = True
            if not (report.executions or request.inputs):  # The budget is spent.
                self._stopping.wait(EXCHANGE_SECONDS)
