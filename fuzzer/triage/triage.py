"""From the workers' failures to a campaign's findings."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pyfuzz.executor.failure import FailingFeatures, Failure
from pyfuzz.triage.fault import distinct
from pyfuzz.triage.finding import Finding, FindingStore
from pyfuzz.triage.finding_set import FindingSet
from pyfuzz.triage.reproducer import Reproducer

_MAX_ATTEMPTS = 5
"""At reproducing the failures of one bucket."""


@dataclass
class CrashBucket:
    """The failures with one signature, and the findings that they turned out to be."""

    findings: list[Finding] = field(default_factory=list)
    uncounted: int = 0
    attempts: int = 0


class Triage:
    def __init__(
        self,
        reproducer: Reproducer,
        store: FindingStore,
        corpus: Sequence[bytes],
        stamp: Callable[[], dict[str, int]],
    ) -> None:
        """`corpus` may go on growing. `stamp` gives the time and executions, for file names."""
        self.findings = FindingSet(store, reproducer, stamp)
        self.blames_reset = False
        """Set once a crash in reset mode has not happened again in a fresh process."""
        self._reproducer, self._store, self._corpus = reproducer, store, corpus
        self._buckets: dict[Hashable, CrashBucket] = defaultdict(CrashBucket)
        self._features = FailingFeatures()
        self._held = {path.read_bytes() for path in store.held_inputs()}
        self._queue = deque((Failure(data), True) for data in sorted(self._held))
        """Each failure, and whether it may be a new bug even if its bucket has a finding."""

    @property
    def has_work(self) -> bool:
        return bool(self._queue) or not self.findings.is_reconciled

    def add(self, failures: Iterable[Failure], counts: Mapping[Hashable, int]) -> None:
        """Those that look new are queued, and saved in case the run is killed before their turn."""
        for signature, count in counts.items():
            self._buckets[signature].uncounted += count
        for failure in failures:
            bucket = self._buckets[failure.signature]
            is_distinct = self._features.add(failure.status, failure.features)
            if is_distinct or (not bucket.findings and bucket.attempts < _MAX_ATTEMPTS):
                bucket.attempts += 1
                self._queue.append((failure, is_distinct))
                self._held.add(failure.data)
                self._store.hold(failure.data)

    def work(self, stopping: Callable[[], bool]) -> None:
        """`stopping` is also called often while an input is minimized."""
        if not self.findings.is_reconciled:
            self._queue += ((Failure(data), True) for data in self.findings.reconcile())
        while self._queue and not stopping():
            failure, is_distinct = self._queue[0]
            if is_distinct or not self._buckets[failure.signature].findings:
                self._examine(failure, stopping)
            self._queue.popleft()
            if failure.data in self._held:
                self._held.remove(failure.data)
                self._store.release(failure.data)

    def save_counts(self) -> None:
        for bucket in self._buckets.values():
            if bucket.findings:
                for finding in bucket.findings:
                    finding.count += bucket.uncounted
                bucket.uncounted = 0
        self.findings.save_counts()

    def rescue(self) -> None:
        """When a run ends in an error, record the queued crashes as the fast build shows them."""
        self._reproducer.uses_sanitized_build = False
        for failure, _ in self._queue:
            if failure.signal:
                verdict = self._reproducer.reproduce(failure)
                for fault in verdict.faults:
                    self.findings.record(fault, verdict, meanwhile=None)

    def _examine(self, failure: Failure, meanwhile: Callable[[], object]) -> None:
        verdict = self._reproducer.reproduce(failure, self._corpus)
        was_reset = failure.mode == "reset" and self._reproducer.target.options.mode == "auto"
        if was_reset and not verdict.reproduced:
            self.blames_reset = True
        elif faults := distinct(verdict.faults):
            findings = [self.findings.record(fault, verdict, meanwhile) for fault in faults]
            if failure.signature is not None:
                self._buckets[failure.signature].findings = findings
