"""Running batches on the fast build: within the budget, and with every failure reported."""

import statistics
import time
from collections import Counter, deque
from collections.abc import Hashable, Sequence

import numpy as np

from pyfuzz.executor.executor import EVERY_OUTCOME, BatchOptions, Executor
from pyfuzz.executor.failure import FailingFeatures, Failure, signature, telling_features
from pyfuzz.executor.outcome import Outcome, Reporting, Status
from pyfuzz.search import tuning
from pyfuzz.search.feedback import Feedback
from pyfuzz.search.messages import Report

_SENT_OCCURRENCES = {3, *(2**n for n in range(32))}
"""A failure is sent several times, in case the first does not reproduce or is a false alarm."""


class Outbox:
    """Gathers the worker's next report."""

    def __init__(self) -> None:
        self.report, self.executions_reported = Report(), 0
        self._occurrences: Counter[Hashable] = Counter()
        self._failing = FailingFeatures()

    def add_failure(self, outcome: Outcome, executor: Executor, is_new_code: bool = True) -> None:
        """Send it if it looks new. Its batch must still be in the channel."""
        key = signature(outcome, executor)
        self._occurrences[key] += 1
        self.report.failure_counts[key] += not outcome.site  # The runtime counts the others.
        is_new = self._failing.add(outcome.status, telling_features(outcome))
        is_due = self._occurrences[key] in _SENT_OCCURRENCES
        if is_new or is_due:
            is_other_way = bool(outcome.site) and not (is_new_code or is_due)
            self.report.failures.append(Failure.of(outcome, executor, is_other_way))


class Runner:
    def __init__(self, executor: Executor, feedback: Feedback, outbox: Outbox) -> None:
        self.executor, self.channel = executor, executor.channel
        self.executions = self.checked = 0
        self.usual_fuel = tuning.MAX_FUEL
        self.error_counter: int | None = None
        self.last_execution: int | None = None
        """Where the budget of executions ends."""
        self.limits = BatchOptions(
            stops=True, fuel=self.usual_fuel, work_limit=tuning.MAX_BATCH_COST
        )
        """The search's own limits on a mutant, which are tighter than the user's."""
        self._feedback, self._outbox = feedback, outbox
        self._forced_failures: list[bytes] = []
        self._failing_when_forced = FailingFeatures()
        self._recent_seconds: deque[float] = deque(maxlen=100)
        self._has_hung = False
        self._site_counts = np.zeros(len(self.channel.failure_sites), np.uint64)

    @property
    def base_cost(self) -> int:
        return tuning.EXECUTION_COSTS[self.executor.mode]

    @property
    def users_limits(self) -> BatchOptions:
        return BatchOptions(Reporting.ALL, interrupted=self.limits.interrupted)

    def affordable(self, count: int) -> int:
        if self.last_execution is None:
            return count
        return max(0, min(count, self.last_execution - self.executions))

    def run_batch(self, count: int, options: BatchOptions) -> list[Outcome]:
        options = options._replace(
            longest_input=self.limits.longest_input, error_counter=self.error_counter
        )
        outcomes = self.executor.run_batch(count, options)
        self.executions += self.executor.completed
        self.checked += self.executor.completed * (
            options.stops and self.executor.executable.checks_accesses
        )
        for outcome in outcomes:
            if not (outcome.failed or outcome.check) or outcome.status is Status.OVERSIZED:
                continue
            self._has_hung |= outcome.status is Status.TIMEOUT
            if options.forced:
                # A frequent crash must not crowd out a new one.
                is_new = self._failing_when_forced.add(outcome.status, outcome.features)
                place = 0 if is_new else len(self._forced_failures)
                self._forced_failures.insert(place, self.channel.input(outcome.index))
            else:
                is_new_code = self._feedback.has_new_feature(outcome)
                if outcome.failed:
                    self._feedback.note_reached(outcome.features)
                self._outbox.add_failure(outcome, self.executor, is_new_code)
        return outcomes

    def run(
        self, inputs: Sequence[bytes], reporting: Reporting, forced: Sequence[int] = ()
    ) -> list[Outcome]:
        """Run as many of the inputs as the budget and one batch allow."""
        options = self.limits._replace(reporting=reporting, forced=forced)
        return self.run_batch(self.affordable(self.channel.load(inputs)), options)

    def run_twice(self, data: bytes) -> list[Outcome]:
        started = time.perf_counter()
        options = self.limits._replace(reporting=Reporting.ALL, work_limit=EVERY_OUTCOME.work_limit)
        outcomes = self.run_batch(self.affordable(self.channel.load([data, data])), options)
        if len(outcomes) == 2 and not any(outcome.failed for outcome in outcomes):
            self._recent_seconds.append((time.perf_counter() - started) / 2)
        return outcomes

    def count_failures(self) -> None:
        """Report how often each site has failed, since most such inputs get no outcome."""
        keys, counts = self.channel.failure_sites["key"], self.channel.failure_sites["count"]
        for place in np.flatnonzero(counts != self._site_counts):
            fresh = int(counts[place] - self._site_counts[place])
            self._outbox.report.failure_counts[int(keys[place])] += fresh
        self._site_counts = counts.copy()

    def take_forced_failures(self) -> list[bytes]:
        """Inputs that failed with checksums forced. They count only if they fail with true ones."""
        failures, self._forced_failures = self._forced_failures, []
        return failures[: tuning.MAX_REPAIRED_FAILURES]

    def adapt_timeout(self) -> None:
        """Waiting out each hang would stall the search. Triage applies the user's whole limit."""
        if self._has_hung:
            usual = statistics.median_low(self._recent_seconds or [0])
            enough = max(tuning.MIN_TIMEOUT_SECONDS, tuning.TIMEOUT_MARGIN * usual)
            self.limits = self.limits._replace(timeout_seconds=enough)
