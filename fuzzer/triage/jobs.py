"""Doing triage's jobs beside the search, by priority and within a share of the time.

There are two threads, whose work is mostly in other processes. One is kept free for new
signatures, so that neither a hang nor a backlog delays them. The other does all the rest,
and helps out when the first is busy.
"""

import heapq
import math
import threading
import time
from collections.abc import Callable
from contextlib import closing
from enum import IntEnum
from itertools import count

from pyfuzz.target import Target
from pyfuzz.triage.reproducer import Reproducer

Job = Callable[[Reproducer], None]

_SHARE = 0.1
"""Of the time, for the jobs that are not urgent, of all harnesses together."""
_SAVED_SECONDS = 0.2
"""The most work that they may save up."""
_PATIENCE_SECONDS = 1.0
"""An urgent job holds up the next for so long, which mostly keeps findings in their order."""


class Priority(IntEnum):
    NEW_SIGNATURE = 0
    FIRST_LIMIT = 1
    """One of the first hangs, or of the first inputs over the memory limit. Those below
    share the budget.
    """
    VARIANT = 2
    """It may well be new: an input that an earlier run held, or new callers of a known place."""
    REPEAT = 3
    FURTHER_LIMIT = 4
    MINIMIZING = 5


class _AbandonedError(Exception):
    """Ends a job in the middle of a run."""


class Jobs:
    def __init__(self, target: Target) -> None:
        self._target, self._share = target, _SHARE / target.harnesses
        self._waiting: dict[Priority, list[tuple[float, int, Job]]] = {n: [] for n in Priority}
        self._running: list[Priority] = []
        self._serial, self._changed = count(), threading.Condition()
        self._threads: list[threading.Thread] = []
        self._paid_until = self._express_start = -math.inf
        self._is_hurried = self._is_closed = False
        self._dropped: set[Priority] = set()
        self._error: Exception | None = None

    @property
    def are_done(self) -> bool:
        with self._changed:
            wanted = (jobs for each, jobs in self._waiting.items() if each not in self._dropped)
            return not (self._running or any(wanted))

    def add(self, priority: Priority, job: Job, rank: float = 0) -> None:
        """Within a priority, the lowest rank goes first, and then the oldest job."""
        with self._changed:
            heapq.heappush(self._waiting[priority], (rank, next(self._serial), job))
            self._changed.notify_all()

    def run(self) -> None:
        """Start the threads, if they have not started yet. A job's error is raised here."""
        if self._error:
            raise self._error
        if not self._threads:
            for is_express in (True, False):
                thread = threading.Thread(target=self._serve, args=[is_express], daemon=True)
                self._threads.append(thread)
                thread.start()

    def hurry(self) -> None:
        """The search has ended, so the budget no longer applies."""
        with self._changed:
            self._is_hurried = True
            self._changed.notify_all()

    def drop(self, *priorities: Priority) -> None:
        """Start no more jobs with these priorities."""
        with self._changed:
            self._dropped.update(priorities)

    def wait(self, seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.are_done, seconds)

    def close(self) -> None:
        """Abandon the jobs in progress."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
        with self._target.builder.commands.cancelling():  # A job may be waiting for a build.
            for thread in self._threads:
                thread.join()

    def _serve(self, is_express: bool) -> None:
        try:
            with closing(Reproducer(self._target, self._abandon_if_closed)) as reproducer:
                while taken := self._take(is_express):
                    (priority, job), started = taken, time.monotonic()
                    job(reproducer)
                    self._finish(priority, started)
        except _AbandonedError:
            pass
        except Exception as error:  # The campaign's thread decides what comes of it.
            self._error = error

    def _abandon_if_closed(self) -> bool:
        if self._is_closed:
            raise _AbandonedError
        return False

    def _take(self, is_express: bool) -> tuple[Priority, Job] | None:
        with self._changed:
            while not self._is_closed:
                for priority in self._allowed(is_express):
                    if self._waiting[priority] and priority not in self._dropped:
                        self._running.append(priority)
                        if is_express:
                            self._express_start = time.monotonic()
                        return priority, heapq.heappop(self._waiting[priority])[-1]
                debt = self._paid_until - time.monotonic()
                self._changed.wait(None if is_express else max(debt, _SAVED_SECONDS / 2))
        return None

    def _allowed(self, is_express: bool) -> list[Priority]:
        urgent = Priority.NEW_SIGNATURE
        if is_express:  # In the end it minimizes, so that a backlog cannot crowd that out.
            return [urgent, Priority.MINIMIZING] if self._is_hurried else [urgent]
        is_affordable = self._is_hurried or time.monotonic() >= self._paid_until
        if urgent in self._running and time.monotonic() > self._express_start + _PATIENCE_SECONDS:
            return [urgent, Priority.FIRST_LIMIT]
        if self._waiting[urgent] or urgent in self._running or not is_affordable:
            return [Priority.FIRST_LIMIT]
        return [each for each in Priority if each != urgent]

    def _finish(self, priority: Priority, started: float) -> None:
        with self._changed:
            self._running.remove(priority)
            if priority > Priority.FIRST_LIMIT:
                paid = max(self._paid_until, started - _SAVED_SECONDS / self._share)
                self._paid_until = paid + (time.monotonic() - started) / self._share
            self._changed.notify_all()
