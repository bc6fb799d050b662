"""Running a share of the search's inputs under the sanitizers.

Every corpus entry is checked. That alone misses bugs that depend on a value, so the remaining
time goes to mutants on rare paths, and then to plain ones. Nothing here steers the search.
"""

import time
from collections import deque

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.channel import MAX_BATCH, Channel
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Reporting, Status
from pyfuzz.jit import Integers, kernel
from pyfuzz.triage.suspects import Suspect, Suspects

_SHARE = 0.15
"""Of a worker's time."""
_MAX_CREDIT_SECONDS = 0.1
_TABLE_SIZE = 1 << 18
_BACKLOG = 2048
_BATCH_SECONDS = 0.005
_SCATTER = 0x9E3779B1


@kernel
def _find_rare(
    paths: NDArray[np.uint64], sizes: NDArray[np.uint32], visits: NDArray[np.uint16], rare: Integers
) -> int:
    """List the inputs that make a 1st, 2nd, 4th, 8th... visit to their path at their scale."""
    found = 0
    for index, path in enumerate(paths):
        scale = np.float32(sizes[index]).view(np.int32) >> 22  # Half powers of two.
        slot = (np.int64(path) + scale * _SCATTER) & (_TABLE_SIZE - 1)
        visits[slot] += 1
        rare[found] = index
        found += visits[slot] & (visits[slot] - 1) == 0
    return found


def load_kernels() -> None:
    _find_rare(
        np.zeros(0, np.uint64),
        np.zeros(0, np.uint32),
        np.zeros(0, np.uint16),
        np.zeros(0, np.int64),
    )


class Checker:
    def __init__(self, suspects: Suspects) -> None:
        self.entries: deque[bytes] = deque()
        self.executions = 0
        self._suspects = suspects
        self._mutants: list[bytes] = []
        self._visits = np.zeros(_TABLE_SIZE, np.uint16)
        self._rare = np.zeros(MAX_BATCH + 1, np.int64)
        self._batch_size = 8
        self._credit = 0.0

    def earn(self, searched_seconds: float) -> None:
        earned = searched_seconds * _SHARE / (1 - _SHARE)
        self._credit = min(self._credit + earned, _MAX_CREDIT_SECONDS)

    def spend(self, seconds: float) -> None:
        self._credit -= seconds

    @property
    def is_due(self) -> bool:
        return self._credit > 0 and bool(self.entries or self._mutants)

    def offer(self, channel: Channel, count: int) -> None:
        """Take mutants from the search's batch: the rare ones, or any if there is nothing to do."""
        room = _BACKLOG - len(self._mutants)
        if room < _BACKLOG // 2:
            return
        started = time.perf_counter()
        found = _find_rare(channel.paths[:count], channel.sizes, self._visits, self._rare)
        chosen = self._rare[: min(found, room)].tolist()
        if self._credit > 0 and len(self._mutants) + found < self._batch_size:
            chosen += range(0, count, max(1, count // self._batch_size))
        self._mutants += map(channel.input, chosen)
        self.spend(time.perf_counter() - started)

    def check_next(self, mutants: list[bytes]) -> None:
        """They may push the oldest of the waiting mutants out."""
        self._mutants += mutants
        del self._mutants[:-_BACKLOG]

    def check_some(self, executor: Executor) -> None:
        """Run one short batch."""
        are_entries = bool(self.entries)
        if are_entries:
            inputs = [
                self.entries.popleft() for _ in range(min(self._batch_size, len(self.entries)))
            ]
        else:
            inputs = self._mutants[-self._batch_size :]
            del self._mutants[-self._batch_size :]
        started = time.perf_counter()
        outcomes = executor.run_batch(executor.channel.load(inputs), Reporting.FAILURES)
        done, seconds = executor.completed, time.perf_counter() - started
        self._batch_size = int(np.clip(done * _BATCH_SECONDS / seconds, 1, _BACKLOG // 2))
        self.executions += done
        if are_entries:
            self.entries.extendleft(reversed(inputs[done:]))

        for outcome in outcomes:
            # Limits are judged on the fast build.
            if outcome.status not in (Status.TIMEOUT, Status.OUT_OF_MEMORY):
                self._suspects.notice(outcome, executor)
        self._suspect_leaks(executor, inputs[:done], are_entries)
        executor.recycle_if_bloated()

    def _suspect_leaks(self, executor: Executor, inputs: list[bytes], are_entries: bool) -> None:
        """A real check takes milliseconds, so one clears a whole batch, as it usually does."""
        unfreed = executor.channel.unfreed[: len(inputs)]
        leaky = np.flatnonzero(unfreed > 0)
        unfreed[:] = 0
        if not len(leaky):
            return
        executor.check_leaks = True
        checked = executor.run(inputs[leaky[0]])
        executor.check_leaks = False
        if checked.report or checked.earlier_inputs < len(inputs):  # Or a process saw only some.
            executor.restart_child()  # Or the same leaks would be reported again.
            suspected = leaky if are_entries else leaky[:1]
            self._suspects.queue.extend(Suspect(inputs[index]) for index in suspected)
