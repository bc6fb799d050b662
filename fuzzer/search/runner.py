"""The search's use of the executor: within a budget, and with no failure going unnoticed."""

import time
from collections.abc import Callable, Sequence

from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Outcome, Reporting, Status

_MIN_TIMEOUT_SECONDS = 0.002
_TIMEOUT_MARGIN = 20
"""Times the slowest corpus entry."""


class Runner:
    def __init__(
        self, executor: Executor, runs: int | None, on_failure: Callable[[Outcome], None]
    ) -> None:
        self.executor = executor
        self.channel = executor.channel
        self._runs = runs
        self._on_failure = on_failure
        self._slowest = 0.0
        self._has_hung = False

    def affordable(self, count: int) -> int:
        if self._runs is None:
            return count
        return max(0, min(count, self._runs - self.executor.executions))

    def run_batch(self, count: int, reporting: Reporting) -> list[Outcome]:
        outcomes = self.executor.run_batch(count, reporting)
        for outcome in outcomes:
            if outcome.failed:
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
        if not any(outcome.failed for outcome in outcomes):
            self._slowest = max(self._slowest, (time.perf_counter() - started) / 2)
        return outcomes

    def adapt_timeout(self) -> None:
        """Where hangs are common, waiting each one out would stall the search.

        Triage runs what is cut short again, with the user's limit.
        """
        if self._has_hung:
            enough = max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_MARGIN * self._slowest)
            self.executor.timeout_seconds = min(enough, self.executor.options.timeout_ms / 1000)
