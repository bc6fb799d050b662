"""Running a share of the search's inputs under the sanitizers.

Every corpus entry is checked. That alone misses bugs that depend on a value, so the remaining
time goes to mutants on rare paths, and then to plain ones.
"""

import time
from collections import deque
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pyfuzz.compiler.builds import SANITIZED
from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.executor import BatchOptions, Executor
from pyfuzz.executor.failure import Failure, stack_offsets
from pyfuzz.executor.outcome import Outcome, Status
from pyfuzz.jit import Integers, kernel
from pyfuzz.search import tuning
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.stages.stage import Result, Stage
from pyfuzz.search.state import State

_BACKLOG = 2048
_BATCH_SECONDS = 0.005
_TABLE_SIZE, _SCATTER = 1 << 18, 0x9E3779B1


class SanitizedStage(Stage):
    name, share = "sanitized", Share(tuning.SANITIZED_SHARE, Pay.BY_CLOCK)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._entries: deque[bytes] = deque()
        self._mutants: list[bytes] = []
        self._rare, self._batch_size = RarePaths(), 8
        self._options = BatchOptions(timeout_seconds=state.options.timeout_ms / 1000)
        self._known_leaks: set[tuple[str, ...]] = set()

    @classmethod
    def applies(cls, state: State) -> bool:
        return state.config.sanitizes

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        if self.state.config.checks_corpus:
            self._entries.append(self.state.corpus[index])

    def on_batch(self, parents: Integers, outcomes: list[Outcome]) -> None:
        """Take the mutants on rare paths, and others too if there is time to spare."""
        room, count, budget = _BACKLOG - len(self._mutants), len(parents), self.state.budget
        if room < _BACKLOG // 2:
            return
        started, channel = time.perf_counter(), self.state.runner.channel
        chosen = self._rare.find(channel.paths[:count], channel.sizes)[:room].tolist()
        if budget.credits[self.name] > 0 and len(self._mutants) + len(chosen) < self._batch_size:
            chosen += range(0, count, max(1, count // self._batch_size))
        self._mutants += map(channel.input, chosen)
        budget.charge(self.name, 0, seconds=time.perf_counter() - started)

    def step(self) -> Result | None:
        if SANITIZED.name not in self.state.builds or not (self._entries or self._mutants):
            return None
        if are_entries := bool(self._entries):
            count = min(self._batch_size, len(self._entries))
            inputs = [self._entries.popleft() for _ in range(count)]
        else:
            inputs = self._mutants[-self._batch_size :]
            del self._mutants[-self._batch_size :]
        executor, outbox, started = self._executor, self.state.outbox, time.perf_counter()
        for outcome in executor.run_batch(executor.channel.load(inputs), self._options):
            # Only the fast build decides on time and memory.
            if outcome.status not in (Status.TIMEOUT, Status.OUT_OF_MEMORY):
                outbox.add_failure(outcome, executor)
        done, seconds = executor.completed, time.perf_counter() - started
        self._batch_size = int(np.clip(done * _BATCH_SECONDS / seconds, 1, _BACKLOG // 2))
        outbox.report.sanitized += done
        if are_entries:
            self._entries.extendleft(reversed(inputs[done:]))

        suspects = [inputs[index] for index in np.flatnonzero(executor.channel.unfreed[:done] > 0)]
        if executor.mode == "persistent":
            self._find_new_leaks(suspects)
        else:  # Each input has a process, and so a leak check, of its own.
            for data in suspects if are_entries else suspects[:1]:
                self._find_new_leaks([data])
        executor.channel.unfreed[:] = 0
        executor.recycle_if_bloated()
        return Result()

    def finish(self) -> int:
        if self._entries:
            self.step()
        return len(self._entries)

    @cached_property
    def _executor(self) -> Executor:
        return self.state.start(self.state.builds[SANITIZED.name])

    def _find_new_leaks(self, inputs: list[bytes]) -> None:
        """A leak check takes milliseconds, so one covers many inputs. Halving finds the culprit."""
        if not inputs:
            return
        executor = self._executor
        for _ in executor.run_all(inputs[:-1], self._options):
            pass
        checked = executor.run(inputs[-1], self._options._replace(check_leaks=True))
        leaks = set(stack_offsets(checked.report.partition("detected memory leaks")[2]))
        if leaks:
            executor.restart_child()  # The next check would report the same blocks again.
        report, fresh = self.state.outbox.report, leaks - self._known_leaks
        saw_all = checked.earlier_inputs >= len(inputs) - 1 and not checked.failed
        if len(inputs) > 1 and (fresh or not saw_all):
            self._find_new_leaks(inputs[: len(inputs) // 2])
            self._find_new_leaks(inputs[len(inputs) // 2 :])
        elif fresh and checked.earlier_inputs:  # Those may be the ones that leaked.
            self._find_new_leaks(inputs)
        else:
            self._known_leaks |= fresh
            report.failures += [Failure(inputs[0], stack) for stack in sorted(fresh)[:1]]
            report.failure_counts.update(leaks)


class RarePaths:
    """Picks the 1st, 2nd, 4th, 8th... input on each path, counting sizes of each scale apart."""

    def __init__(self) -> None:
        self._visits, self._rare = (
            np.zeros(_TABLE_SIZE, np.uint16),
            np.zeros(MAX_BATCH + 1, np.int64),
        )

    def find(self, paths: NDArray[np.uint64], sizes: NDArray[np.uint32]) -> Integers:
        return self._rare[: _find_rare(paths, sizes, self._visits, self._rare)]


@kernel
def _find_rare(
    paths: NDArray[np.uint64], sizes: NDArray[np.uint32], visits: NDArray[np.uint16], rare: Integers
) -> int:
    found = 0
    for index, path in enumerate(paths):
        scale = np.float32(sizes[index]).view(np.int32) >> 22  # Half powers of two.
        slot = (np.int64(path) + scale * _SCATTER) & (_TABLE_SIZE - 1)
        visits[slot] += 1
        rare[found] = index
        found += visits[slot] & (visits[slot] - 1) == 0
    return found
