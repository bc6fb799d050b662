"""A campaign's findings: one for each bug, kept in step with its directory."""

import signal
import threading
from collections.abc import Callable
from pathlib import Path

from pyfuzz.corpus.cases import Case
from pyfuzz.executor.failure import Failure
from pyfuzz.triage.fault import FPE, TIMEOUT, Conditions, Fault, distinct
from pyfuzz.triage.finding import Finding, gravest_first, known_as, unused_id
from pyfuzz.triage.finding_store import FindingStore
from pyfuzz.triage.known import KnownInputs
from pyfuzz.triage.recheck import recheck, store_result
from pyfuzz.triage.reproducer import Reproducer, Verdict

_SIGNALS = {"segv": signal.SIGSEGV, FPE: signal.SIGFPE}


class FindingSet:
    """Any thread may use it."""

    def __init__(
        self,
        store: FindingStore,
        conditions: Conditions,
        known: KnownInputs,
        stamp: Callable[[], dict[str, int]],
    ) -> None:
        self._store, self._conditions, self._known, self._stamp = store, conditions, known, stamp
        self._lock = threading.Lock()
        self._findings = store.load()
        self._saved_counts = {finding: finding.count for finding in self._findings}
        self.is_reconciled = not (self._findings or known.paths or store.unreported_inputs())

    @property
    def open(self) -> list[Finding]:
        return gravest_first(finding for finding in self._findings if not finding.fixed)

    def reconcile(self, reproducer: Reproducer) -> list[bytes]:
        """Check earlier runs' findings and the known inputs against today's target.

        Returns the inputs that fail anew.
        """
        inputs = [data for each in self._findings for data in self._recheck(each, reproducer)]
        for path in self._store.unreported_inputs():
            verdict = reproducer.reproduce(Failure(path.read_bytes()))
            for fault in distinct(verdict.faults)[:1]:
                with self._lock:
                    if not known_as(fault, self._findings):
                        self._add(self._new(fault, path, self._stamp()), verdict.case)
        for _, verdict in self._known.run(reproducer):
            for fault in distinct(verdict.faults):
                self._mark_known(fault, verdict)
        self.is_reconciled = True
        return inputs

    def would_keep(self, fault: Fault, verdict: Verdict) -> bool:
        finding = self._known_as(fault)
        return finding is None or finding.is_improved_by(fault, verdict)

    def record(
        self, fault: Fault, verdict: Verdict, stamp: dict[str, int] | None = None
    ) -> Finding:
        """The fault's finding. It is on disk by now, with this report if that is its best.

        `stamp` tells when the input failed.
        """
        with self._lock:
            finding, case = self._known_as(fault), verdict.case
            if finding is None:
                stamp = stamp or self._stamp()
                finding = self._new(fault, self._add_input(fault, case, stamp), stamp)
                finding.reproducible = verdict.is_standalone
                self._add(finding, case)
            elif finding.is_improved_by(fault, verdict):
                finding.note_shown()
                former, finding.fault = finding.fault, fault
                if finding.reproducible and finding.has_room_for(former):
                    self._store.add_variant(finding, former, finding.input.read_bytes())
                finding.conditions, finding.fixed = self._conditions, False
                finding.reproducible, finding.is_minimized = verdict.is_standalone, False
                self._store.save(finding, case)
            elif verdict.is_standalone and finding.has_room_for(fault):
                self._store.add_variant(finding, fault, case.data)
                self._store.save(finding, is_news=False)
            return finding

    def simplify(
        self, finding: Finding, original: Fault, fault: Fault, case: Case, is_done: bool
    ) -> None:
        """Store a minimized case, unless a better report has replaced the original meanwhile."""
        with self._lock:
            if finding.fault is original:
                former = finding.input.read_bytes()
                finding.fault, finding.is_minimized = fault, is_done
                if finding.reproducible and finding.has_room_for(original):
                    self._store.add_variant(finding, original, former)
                self._store.save(finding, None if fault is original else case, is_news=False)

    def save_counts(self) -> None:
        with self._lock:
            for finding in self._findings:
                if self._saved_counts.get(finding) != finding.count:
                    self._saved_counts[finding] = finding.count
                    self._store.save(finding, is_news=False)

    def _known_as(self, fault: Fault) -> Finding | None:
        by_age = sorted(self._findings, key=lambda each: each.fixed)
        return known_as(fault, by_age)

    def _new(self, fault: Fault, path: Path, stamp: dict[str, int]) -> Finding:
        name, seconds = unused_id(fault, self._findings), stamp.get("time", 0) / 1000
        return Finding(fault, path, self._conditions, name, count=0, seconds=seconds)

    def _add(self, finding: Finding, case: Case) -> None:
        self._store.save(finding, case)  # Before anyone can hear of it.
        self._findings.append(finding)

    def _recheck(self, finding: Finding, reproducer: Reproducer) -> list[bytes]:
        could_show = reproducer.could_show(finding.fault, finding.conditions)
        result = recheck(finding, self._findings, reproducer) if could_show else None
        with self._lock:
            finding.known = False
            if result:
                store_result(finding, result, self._store)
                finding.fault = result.again.fault if result.again else finding.fault
            self._store.save(finding, is_news=False)
        return result.other_failures if result else []

    def _mark_known(self, fault: Fault, verdict: Verdict) -> None:
        recorded = self.record(fault, verdict)
        with self._lock:
            recorded.is_minimized = True  # An export then gives the user's own file again.
            for finding in self._findings:
                if finding is recorded or known_as(fault, [finding]):
                    finding.known = True
                    self._store.save(finding, is_news=False)

    def _add_input(self, fault: Fault, case: Case, stamp: dict[str, int]) -> Path:
        number = _SIGNALS.get(fault.kind, signal.SIGABRT)
        cause = {} if fault.kind == TIMEOUT else {"sig": f"{number:02}"}
        return self._store.add_input(fault, case.data, **cause, **stamp, op=fault.kind)
