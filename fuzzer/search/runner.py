"""The search's use of the executor: within a budget, and with no failure going unnoticed."""

import statistics
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Protocol

from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Outcome, Reporting, Status

_MIN_TIMEOUT_SECONDS = 0.001
_TIMEOUT_MARGIN = 20
"""Times the usual duration of a find."""


class Counted(Protocol):
    @property
    def executions(self) -> int: ...


class Runner:
    def __init__(
        self, executor: Executor, runs: int | None, on_failure: Callable[[Outcome], None]
    ) -> None:
        self.executor = executor
        self.channel = executor.channel
        self.runs = runs
        self._counted: list[Counted] = [executor]
        self._on_failure = on_failure
        self.allocation_budget = 0
        self._recent_seconds: deque[float] = deque(maxlen=100)
        self._has_hung = False

    @property
    def executions(self) -> int:
        return sum([each.executions for each in self._counted])

    def also_count(self, other: Counted) -> None:
        self._counted.append(other)

    def affordable(self, count: int) -> int:
        if self.runs is None:
            return count
        return max(0, min(count, self.runs - self.executions))

    def run_batch(self, count: int, reporting: Reporting) -> list[Outcome]:
        budget = self.allocation_budget
        outcomes = self.executor.run_batch(count, reporting, allocation_budget=budget)
        for outcome in outcomes:
            if outcome.failed and outcome.status is not Status.OVERSIZED:
                self._has_hung |= outcome.status is Status.TIMEOUT
                self._on_failure(outcome)
        return outcomes

    def run(self, inputs: Sequence[bytes], reporting: Reporting) -> list[Outcome]:
        """Run as many of the inputs as the budget and one batch allow."""
        count = self.affordable(self.channel.load(inputs))
        return self.run_batch(count, reporting)

    def run_twice(self, data: bytes) -> list[Outcome]:
        started = time.perf_counter()
        outcomes = self.run([data, data], Reporting.ALL)
        seconds = (time.perf_counter() - started) / 2
        if len(outcomes) == 2 and not any(outcome.failed for outcome in outcomes):
            self._recent_seconds.append(seconds)
        return outcomes

    def allow_everything(self) -> None:
        """Until the next step, only the user's limits hold."""
        self.allocation_budget = 0
        self.executor.timeout_seconds = self.executor.options.timeout_ms / 1000

    def adapt_timeout(self) -> None:
        """Where hangs are common, waiting each one out would stall the search.

        Triage runs what is cut short again, with the user's limit.
        """
        if self._has_hung:
            usual = statistics.median_low(self._recent_seconds or [0])
            enough = max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_MARGIN * usual)
            self.executor.timeout_seconds = min(enough, self.executor.options.timeout_ms / 1000)
