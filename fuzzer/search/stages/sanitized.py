"""Running a share of the search's inputs under the sanitizers.

Every corpus entry is checked. That alone misses bugs that depend on a value, so the remaining
time goes to mutants on rare paths, and then to plain ones. MemorySanitizer has a build of its own,
which gets the same inputs.
"""

import time
from functools import cached_property
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from pyfuzz.compiler.builds import CMPLOG, MEMORY, SANITIZED
from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.executor.executor import BatchOptions, Executor
from pyfuzz.executor.failure import Failure, stack_offsets
from pyfuzz.executor.outcome import Outcome, Status
from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.search import tuning
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.cmplog import CmpLog
from pyfuzz.search.jit import Integers, kernel
from pyfuzz.search.runner import Runner
from pyfuzz.search.stages.stage import Result, Stage
from pyfuzz.search.state import State

_BACKLOG, _LARGE_BYTES = 2048, 1 << 20
_BATCH_SECONDS, _MAX_BATCH_SECONDS, _MAX_LEAD_SECONDS = 0.005, 0.02, 0.1
_KEEPS_BLOCKS, _KEEPS_UNUSUAL_BLOCKS = 1, 2
"""What runtime/sanitizers.c says of an input that may have leaked."""
_TABLE_SIZE, _SCATTER = 1 << 18, 0x9E3779B1


class SanitizedStage(Stage):
    name, share = "sanitized", Share(tuning.SANITIZED_SHARE, Pay.BY_CLOCK)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._entries: list[int] = []
        self._large: list[int] = []
        """These wait until the other entries are checked, since one can use up many seconds."""
        self._checked = {SANITIZED.name: 0, MEMORY.name: 0}
        """How many of the entries each build has run."""
        self._seconds = dict.fromkeys(self._checked, 0.0)
        """How much more time each build has spent on mutants than the other."""
        self._executors: dict[str, Executor] = {}
        self._mutants: list[bytes] = []
        self._rare, self._batch_size = RarePaths(), 8
        self._options = BatchOptions(timeout_seconds=state.options.timeout_ms / 1000)
        self._repairs = cycle(range(tuning.UNFORCED_EVERY))
        self._known_leaks: set[tuple[str, ...]] = set()

    @classmethod
    def applies(cls, state: State) -> bool:
        return state.config.sanitizes

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        if self.state.config.checks_corpus:
            is_large = len(self.state.corpus[index]) > _LARGE_BYTES
            (self._large if is_large else self._entries).append(index)

    def on_batch(self, parents: Integers, outcomes: list[Outcome]) -> None:
        """Take the mutants on rare paths, and others too if there is time to spare."""
        room, count, budget = _BACKLOG - len(self._mutants), len(parents), self.state.budget
        if room < _BACKLOG // 2:
            return
        started, channel = time.perf_counter(), self.state.runner.channel
        chosen = self._rare.find(channel.paths[:count], channel.sizes)[:room].tolist()
        if budget.credits[self.name] > 0 and len(self._mutants) + len(chosen) < self._batch_size:
            chosen += range(0, count, max(1, count // self._batch_size))
        ended_well = channel.readings["status"] <= Status.REJECTED  # Others go to triage anyway.
        self._mutants += (channel.input(index) for index in chosen if ended_well[index])
        budget.charge(self.name, 0, seconds=time.perf_counter() - started)

    def step(self) -> Result | None:
        started, builds = time.perf_counter(), self._builds
        if self._large and builds and self._backlog == len(self._large):
            self._entries.append(self._large.pop())
        if behind := [each for each in builds if self._checked[each] < len(self._entries)]:
            build, start = behind[0], self._checked[behind[0]]
            indexes = self._entries[start : start + self._batch_size]
            done = self._check(build, [self.state.corpus[n] for n in indexes], _KEEPS_BLOCKS)
            self._checked[build] += done
        elif builds and self._mutants:
            inputs = self._repaired(self._mutants[-self._batch_size :])
            del self._mutants[-self._batch_size :]
            done = self._check_mutants(builds, inputs)
        else:
            return None
        fitting = done * _BATCH_SECONDS / (time.perf_counter() - started)
        # One leak check is slow for any batch, and must not shrink the following ones to nothing.
        self._batch_size = int(np.clip(fitting, max(1, done // 2), _BACKLOG // 2))
        return Result()

    def finish(self) -> int:
        if self._backlog:
            self.step()
        return self._backlog

    @property
    def _builds(self) -> list[str]:
        return [each for each in self._checked if each in self.state.builds]

    @property
    def _backlog(self) -> int:
        total = len(self._entries) + len(self._large)
        return max((total - self._checked[each] for each in self._builds), default=0)

    def _executor(self, build: str) -> Executor:
        if build not in self._executors:
            self._executors[build] = self.state.start(self.state.builds[build])
        return self._executors[build]

    def _repaired(self, mutants: list[bytes]) -> list[bytes]:
        """These builds cannot force checksums. A few stay wrong, for the code that rejects them."""
        if not self.state.checksums.sites:
            return mutants
        repaired = self.state.checksums.using(self._cmplog).repair_all(mutants)
        pairs = zip(mutants, repaired, self._repairs, strict=False)
        return [new if new and is_wanted else old for old, new, is_wanted in pairs]

    @cached_property
    def _cmplog(self) -> CmpLog:
        """It has a process and a count of its own, since the clock must not steer the search."""
        state = self.state
        runner = Runner(state.runner.executor, state.feedback, state.outbox)
        return CmpLog(state.start(state.builds[CMPLOG.name]), runner, state.table.comparisons)

    def _check_mutants(self, builds: list[str], inputs: list[bytes]) -> int:
        """A build that keeps meeting a known bug is slow. It skips some, to spare the other."""
        done, least = 0, min(self._seconds[each] for each in builds)
        for build in builds:
            self._seconds[build] = min(self._seconds[build] - least, _MAX_LEAD_SECONDS)
            if self._seconds[build] < _BATCH_SECONDS:
                started = time.perf_counter()
                done = max(done, self._check(build, inputs, _KEEPS_UNUSUAL_BLOCKS))
                self._seconds[build] += time.perf_counter() - started
        return done

    def _check(self, build: str, inputs: list[bytes], suspicious: int) -> int:
        """Returns how many of the inputs have run."""
        executor, outbox = self._executor(build), self.state.outbox
        deadline = time.monotonic() + _MAX_BATCH_SECONDS
        options = self._options._replace(interrupted=lambda: time.monotonic() > deadline)
        if suspicious == _KEEPS_UNUSUAL_BLOCKS:  # A mutant must not hold up the end of the run.
            options = options._replace(longest_input=self.state.runner.limits.longest_input)
        for outcome in executor.run_batch(executor.channel.load(inputs), options):
            if build == MEMORY.name and UNINITIALIZED not in outcome.report:
                continue
            # Only the fast build decides on time and memory.
            if outcome.status not in (Status.TIMEOUT, Status.OUT_OF_MEMORY):
                outbox.add_failure(outcome, executor)
        done, unfreed = executor.completed, executor.channel.unfreed
        outbox.report.sanitized += done * (build == self._builds[0])
        suspects = [inputs[index] for index in np.flatnonzero(unfreed[:done] >= suspicious)]
        if executor.mode == "persistent":
            self._find_new_leaks(executor, suspects)
        else:  # Each input has a process, and so a leak check, of its own.
            for data in suspects:
                self._find_new_leaks(executor, [data])
        unfreed[:] = 0
        executor.recycle_if_bloated()
        return done

    def _find_new_leaks(self, executor: Executor, inputs: list[bytes]) -> None:
        """A leak check takes milliseconds, so one covers many inputs. Halving finds the culprit."""
        if not inputs:
            return
        executor.restart_child()  # The check would go through all that earlier inputs have left.
        for _ in executor.run_all(inputs[:-1], self._options):
            pass
        checked = executor.run(inputs[-1], self._options._replace(check_leaks=True))
        leaks = set(stack_offsets(checked.report.partition("detected memory leaks")[2]))
        report, fresh = self.state.outbox.report, leaks - self._known_leaks
        saw_all = checked.earlier_inputs >= len(inputs) - 1 and not checked.failed
        if len(inputs) > 1 and (fresh or not saw_all):
            self._find_new_leaks(executor, inputs[: len(inputs) // 2])
            self._find_new_leaks(executor, inputs[len(inputs) // 2 :])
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
