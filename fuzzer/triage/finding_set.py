"""A campaign's findings: one for each bug, kept in step with its directory."""

import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path

from pyfuzz.executor.failure import Failure
from pyfuzz.triage.fault import TIMEOUT, Conditions, Fault, distinct
from pyfuzz.triage.finding import Finding, FindingStore, known_as
from pyfuzz.triage.reproducer import Case, Reproducer, Verdict

_RECHECKS, _RECHECK_SECONDS = 30, 1.0
_SIGNALS = {"segv": signal.SIGSEGV, "fpe": signal.SIGFPE}


class FindingSet:
    """Any thread may use it."""

    def __init__(
        self, store: FindingStore, conditions: Conditions, stamp: Callable[[], dict[str, int]]
    ) -> None:
        self._store, self._conditions, self._stamp = store, conditions, stamp
        self._lock = threading.Lock()
        self._findings = store.load()
        self._saved_counts = {finding: finding.count for finding in self._findings}
        self.is_reconciled = not (self._findings or store.unreported_inputs())

    @property
    def open(self) -> list[Finding]:
        return [finding for finding in self._findings if not finding.fixed]

    def reconcile(self, reproducer: Reproducer) -> list[bytes]:
        """Check earlier runs' findings against today's target. Returns inputs that fail anew."""
        inputs = [data for n in range(len(self._findings)) for data in self._recheck(n, reproducer)]
        for path in self._store.unreported_inputs():
            verdict = reproducer.reproduce(Failure(path.read_bytes()))
            for fault in distinct(verdict.faults)[:1]:
                if not known_as(fault, self._findings):
                    with self._lock:
                        self._findings.append(Finding(fault, path, self._conditions))
                        self._store.save(self._findings[-1])
        self.is_reconciled = True
        return inputs

    def would_keep(self, fault: Fault, verdict: Verdict) -> bool:
        finding = self._known_as(fault)
        return finding is None or finding.is_improved_by(fault, verdict)

    def record(self, fault: Fault, verdict: Verdict) -> Finding:
        """The fault's finding. It is on disk by now, with this report if that is its best."""
        with self._lock:
            known, case = self._known_as(fault), verdict.case
            if known and not known.is_improved_by(fault, verdict):
                return known
            finding = known or Finding(fault, self._add_input(fault, case), self._conditions, 0)
            finding.fault, finding.conditions, finding.fixed = fault, self._conditions, False
            finding.reproducible = verdict.is_standalone
            self._store.save(finding, case)
            if not known:
                self._findings.append(finding)
            return finding

    def simplify(self, finding: Finding, original: Fault, fault: Fault, case: Case) -> None:
        """Store a minimized case, unless a better report has replaced the original meanwhile."""
        with self._lock:
            if finding.fault is original and fault is not original:
                finding.fault = fault
                self._store.save(finding, case)

    def save_counts(self) -> None:
        with self._lock:
            for finding in self._findings:
                if self._saved_counts.get(finding) != finding.count:
                    self._saved_counts[finding] = finding.count
                    self._store.save(finding)

    def _known_as(self, fault: Fault) -> Finding | None:
        return known_as(fault, self.open) or known_as(fault, self._findings)

    def _recheck(self, index: int, reproducer: Reproducer) -> list[bytes]:
        finding = self._findings[index]
        if not reproducer.could_show(finding.fault, finding.conditions):
            return []
        faults, again = _try_again(finding, reproducer)
        checked = [each for each in self._findings[:index] if not each.fixed]
        is_gone = known_as(again, checked) if again else finding.was_reproduced
        with self._lock:
            finding.fault, finding.fixed = again or finding.fault, bool(is_gone)
            self._store.save(finding)
        return [finding.case().data] if faults and finding.fixed else []

    def _add_input(self, fault: Fault, case: Case) -> Path:
        number = _SIGNALS.get(fault.kind, signal.SIGABRT)
        cause = {} if fault.kind == TIMEOUT else {"sig": f"{number:02}"}
        return self._store.add_input(fault, case.data, **cause, **self._stamp(), op=fault.kind)


def _try_again(finding: Finding, reproducer: Reproducer) -> tuple[list[Fault], Fault | None]:
    """A bug that shows only now and then must not pass for fixed."""
    case, deadline = finding.case(), time.monotonic() + _RECHECK_SECONDS
    for _ in range(1 if finding.fixed else _RECHECKS):
        faults = distinct(reproducer.examine_for(finding.fault, case).faults)
        again = next((fault for fault in faults if fault.resembles(finding.fault)), None)
        if again or time.monotonic() > deadline:
            break
    return faults, again
