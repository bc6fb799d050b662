"""From the workers' failures to a campaign's findings."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial

from pyfuzz.corpus.cases import Case
from pyfuzz.executor.failure import FailingFeatures, Failure, stack_offsets
from pyfuzz.executor.outcome import Status
from pyfuzz.target import Target
from pyfuzz.triage.fault import TIMEOUT, Conditions, Fault, distinct
from pyfuzz.triage.finding import Finding, known_as
from pyfuzz.triage.finding_set import FindingSet
from pyfuzz.triage.finding_store import FindingStore
from pyfuzz.triage.jobs import Jobs, Priority
from pyfuzz.triage.known import KnownInputs
from pyfuzz.triage.minimization import Minimization
from pyfuzz.triage.reproducer import LIMITS, Reproducer, Verdict

_MINIMIZE_SECONDS = 3.0
"""Of work, for each finding."""
_SITE_FRAMES, _URGENT_PER_SITE = 2, 8
"""A bug that is reached along many paths has many signatures with the same innermost frames.
Only so many of them are urgent."""
_URGENT_LIMITS = 3
"""The very first suspected hang may turn out to be only slow."""
_LONG_HISTORY = 1000
"""More earlier inputs than this are cut down before they are written."""
_LOOP_SAMPLINGS = 3
"""One short run may miss a known loop, since its stacks are taken by the clock."""
_FALSE_ALARMS = 4
"""A check is muted after so many, unless it has been right."""
_PATIENCE, _HELPER_PATIENCE = 4, 100
"""How many further ways to a known site are examined in vain before the rest are left. A signature
ends at the check's caller, so it says little where that is a helper too."""
_EXAMINATION_SECONDS = 0.02


@dataclass
class CrashBucket:
    """The failures with one signature, and the findings that they turned out to be."""

    findings: list[Finding] = field(default_factory=list)
    uncounted: int = 0
    has_been_queued: bool = False
    other_ways: int = 0
    """How many failures have come by edges that no failure had taken, though the corpus has."""
    fruitless: int = 0
    """How many of those have been examined since one showed another bug."""

    @property
    def may_hide_a_bug(self) -> bool:
        is_in_helpers = any(each.fault.cause.culprit > 1 for each in self.findings)
        patience = _HELPER_PATIENCE if is_in_helpers else _PATIENCE
        return bool(self.findings) and self.fruitless < patience


class Triage:
    """The campaign's thread calls the public methods, and the jobs' threads the others."""

    def __init__(
        self,
        target: Target,
        store: FindingStore,
        corpus: Sequence[bytes],
        stamp: Callable[[], dict[str, int]],
        known: KnownInputs,
    ) -> None:
        """`corpus` may go on growing. `stamp` gives the time and executions, for file names."""
        self.findings = FindingSet(store, Conditions.of(target), known, stamp)
        self.jobs, self._stamp = Jobs(target), stamp
        self.blames_snapshot = False
        """Set once a crash in reset mode has not happened again in a fresh process."""
        self.slow_inputs: deque[bytes] = deque()
        """Suspected hangs that ended well, for the campaign to take."""
        self._target, self._store, self._corpus = target, store, corpus
        self._buckets: dict[Hashable, CrashBucket] = defaultdict(CrashBucket)
        self._features, self._sites = FailingFeatures(), Counter[Hashable]()
        self._loops: list[tuple[Fault, Finding]] = []
        """The confirmed hangs, as the fast build shows them."""
        self._false_alarms, self._true_checks = Counter[int](), set[int]()
        self._is_wrapping_up = False
        self._lock = threading.Lock()
        self._unexamined: dict[bytes, list[Failure]] = {}
        self._early: list[tuple[Priority, Failure]] | None = None
        """Holds the failures back until the stored findings have been checked."""
        if not self.findings.is_reconciled:
            self._early = []
            self.jobs.add(Priority.NEW_SIGNATURE, self._reconcile)
        for path in store.held_inputs():
            self._queue(Priority.VARIANT, Failure(path.read_bytes()))

    @property
    def unexamined(self) -> int:
        """How many inputs are held on disk."""
        return len(self._unexamined)

    @property
    def muted(self) -> list[int]:
        """The checks that only keep the search from the code behind them."""
        with self._lock:
            wrong = [check for check, count in self._false_alarms.items() if count >= _FALSE_ALARMS]
        return [check for check in wrong if check not in self._true_checks]

    def add(self, failures: Iterable[Failure], counts: Mapping[Hashable, int]) -> None:
        """Those that look new are queued, and saved in case the run ends before their turn."""
        for signature, count in counts.items():
            self._buckets[signature].uncounted += count
        for failure in failures:
            bucket = self._buckets[failure.signature]
            is_distinct = self._features.add(failure.status, failure.features)
            features = failure.features if is_distinct else failure.features[:0]
            queued = replace(failure, features=features, stamp=self._stamp())
            if failure.is_other_way:
                bucket.other_ways += 1
                job = partial(self._examine_other_way, queued)
                self.jobs.add(Priority.MINIMIZING, job, bucket.other_ways * _EXAMINATION_SECONDS)
            elif not self._is_repeat(queued):
                self._queue(self._priority(failure, bucket), queued)
                bucket.has_been_queued = True

    def wrap_up(self) -> None:
        """Keep what minimizing has reached, and start only the jobs that are likely new bugs."""
        self._is_wrapping_up = True
        self.jobs.drop(Priority.REPEAT, Priority.FURTHER_LIMIT)

    def close(self) -> None:
        """Failures that have turned out to be repeats in the meantime need not stay held."""
        self.jobs.close()
        for failure in self._waiting():
            if self._is_repeat(failure):
                self._release(failure)

    def save_counts(self) -> None:
        for bucket in list(self._buckets.values()):
            if findings := bucket.findings:
                for finding in findings:
                    finding.count += bucket.uncounted
                bucket.uncounted = 0
        self.findings.save_counts()

    def rescue(self) -> None:
        """When a run ends in an error, record the queued crashes as the fast build shows them."""
        self.jobs.close()
        with closing(Reproducer(self._target)) as reproducer:
            reproducer.uses_sanitized_build = False
            for failure in {each.signature: each for each in self._waiting()}.values():
                if failure.signal:
                    verdict = reproducer.reproduce(failure)
                    for fault in verdict.faults:
                        self.findings.record(fault, verdict)

    def _priority(self, failure: Failure, bucket: CrashBucket) -> Priority:
        if failure.status in LIMITS:
            self._sites[failure.status] += 1
            is_first = self._sites[failure.status] <= _URGENT_LIMITS
            return Priority.FIRST_LIMIT if is_first else Priority.FURTHER_LIMIT
        if bucket.has_been_queued:
            return Priority.REPEAT
        stacks = (stack[:_SITE_FRAMES] for stack in stack_offsets(failure.report))
        site = tuple(stacks) or failure.signature
        self._sites[site] += 1
        return Priority.NEW_SIGNATURE if self._sites[site] <= _URGENT_PER_SITE else Priority.VARIANT

    def _queue(self, priority: Priority, failure: Failure) -> None:
        with self._lock:
            if failure.data not in self._unexamined:
                self._store.hold(failure.data)
            self._unexamined.setdefault(failure.data, []).append(failure)
            if self._early is not None:
                self._early.append((priority, failure))
                return
        self.jobs.add(priority, partial(self._examine, failure))

    def _waiting(self) -> list[Failure]:
        return [failure for failures in self._unexamined.values() for failure in failures]

    def _release(self, failure: Failure) -> None:
        with self._lock:
            self._unexamined[failure.data].remove(failure)
            if not self._unexamined[failure.data]:
                del self._unexamined[failure.data]
                self._store.release(failure.data)

    def _is_repeat(self, failure: Failure) -> bool:
        """A queued failure has features only if some were new. It may then be another bug."""
        return not len(failure.features) and bool(self._buckets[failure.signature].findings)

    def _reconcile(self, reproducer: Reproducer) -> None:
        for data in self.findings.reconcile(reproducer):
            self._queue(Priority.NEW_SIGNATURE, Failure(data))
        for finding in self.findings.open:
            if finding.was_reproduced and not finding.is_minimized:
                self._start_minimizing(finding, finding.case())
        with self._lock:
            early, self._early = self._early or [], None
        for priority, failure in early:
            self.jobs.add(priority, partial(self._examine, failure))

    def _examine(self, failure: Failure, reproducer: Reproducer) -> None:
        if not self._is_repeat(failure):
            findings = self._known_hang(failure, reproducer) or self._confirm(failure, reproducer)
            if failure.check and not any(each.fault.is_memory_error for each in findings):
                with self._lock:
                    self._false_alarms[failure.check] += 1
            elif findings and failure.signature is not None:
                self._true_checks.add(failure.check)
                self._buckets[failure.signature].findings = findings
        self._release(failure)

    def _examine_other_way(self, failure: Failure, reproducer: Reproducer) -> None:
        """It is most likely a repeat, so it is neither held on disk nor waited for."""
        bucket = self._buckets[failure.signature]
        if bucket.may_hide_a_bug and not self._is_wrapping_up:
            verdict, before = reproducer.examine(Case(failure.data), False), len(self.findings.open)
            for fault in distinct(verdict.faults):
                self._record(fault, verdict, reproducer, failure.stamp)
            bucket.fruitless = 0 if len(self.findings.open) > before else bucket.fruitless + 1

    def _known_hang(self, failure: Failure, reproducer: Reproducer) -> list[Finding]:
        """A short run shows the loop, so a known hang does not cost the whole limit again."""
        hangs = [each for each in self.findings.open if each.fault.kind == TIMEOUT]
        may_hang = failure.status is Status.TIMEOUT or not failure.build
        for _ in range(_LOOP_SAMPLINGS if hangs and may_hang else 0):
            if not (loop := reproducer.sample_loop(failure.data)):
                break
            same = (finding for known, finding in self._loops if known.is_same_bug(loop))
            if finding := next(same, None) or known_as(loop, hangs):
                return [finding]
        return []

    def _confirm(self, failure: Failure, reproducer: Reproducer) -> list[Finding]:
        if failure.check and self._false_alarms[failure.check] != _FALSE_ALARMS - 1:
            # A long history is slow to replay, so only a check's last chance gets one.
            failure = replace(failure, earlier_inputs=len(failure.preceding))
        verdict = reproducer.reproduce(failure, self._corpus)
        may_blame_snapshot = failure.used_snapshot and self._target.options.mode != "reset"
        if may_blame_snapshot and not verdict.reproduced:
            self.blames_snapshot = True
            return []
        if failure.status is Status.TIMEOUT and not any(n.is_fatal for n in verdict.faults):
            if failure.used_snapshot and failure.mode == "fork":
                self.blames_snapshot = True  # A lock that is held across a fork can hang the child.
            else:
                self.slow_inputs.append(failure.data)
        faults = distinct(verdict.faults)
        return [self._record(fault, verdict, reproducer, failure.stamp) for fault in faults]

    def _record(
        self, fault: Fault, verdict: Verdict, reproducer: Reproducer, stamp: dict[str, int]
    ) -> Finding:
        is_long = len(verdict.case.earlier) > _LONG_HISTORY
        if is_long and self.findings.would_keep(fault, verdict):
            minimization = Minimization(fault, verdict.case)
            while not self._is_over(minimization):
                minimization.step(reproducer)
            fault, case = minimization.result(reproducer)
            verdict = replace(verdict, case=case)
        finding = self.findings.record(fault, verdict, stamp)
        if fault.kind == TIMEOUT and verdict.loop:
            self._loops.append((verdict.loop, finding))
        if finding.fault is fault and verdict.reproduced and not is_long:
            self._start_minimizing(finding, verdict.case)
        return finding

    def _start_minimizing(self, finding: Finding, case: Case) -> None:
        job = partial(self._minimize, finding, Minimization(finding.fault, case))
        self.jobs.add(Priority.MINIMIZING, job)

    def _minimize(self, finding: Finding, work: Minimization, reproducer: Reproducer) -> None:
        """Findings take turns by the time that they have had, so a large one delays no other."""
        if finding.fault is not work.fault:  # A better report has taken its place.
            return
        if self._is_over(work):
            is_done = work.is_done or work.seconds > _MINIMIZE_SECONDS
            self.findings.simplify(finding, work.fault, *work.result(reproducer), is_done)
        else:
            work.step(reproducer)
            job = partial(self._minimize, finding, work)
            self.jobs.add(Priority.MINIMIZING, job, rank=0 if work.is_done else work.seconds)

    def _is_over(self, work: Minimization) -> bool:
        return work.is_done or work.seconds > _MINIMIZE_SECONDS or self._is_wrapping_up
