"""A campaign's findings: one for each bug, kept in step with its directory."""

import signal
import time
from collections.abc import Callable
from pathlib import Path

from pyfuzz.executor.failure import Failure
from pyfuzz.triage.fault import TIMEOUT, Fault, distinct
from pyfuzz.triage.finding import Finding, FindingStore, known_as
from pyfuzz.triage.reproducer import Case, Reproducer, Verdict

_MINIMIZE_SECONDS = 3.0
_RECHECKS, _RECHECK_SECONDS = 30, 1.0
_SIGNALS = {"segv": signal.SIGSEGV, "fpe": signal.SIGFPE}


class FindingSet:
    def __init__(
        self, store: FindingStore, reproducer: Reproducer, stamp: Callable[[], dict[str, int]]
    ) -> None:
        self._store, self._reproducer, self._stamp = store, reproducer, stamp
        self._findings = store.load()
        self._saved_counts = {finding: finding.count for finding in self._findings}
        self.is_reconciled = not (self._findings or store.unreported_inputs())

    @property
    def open(self) -> list[Finding]:
        return [finding for finding in self._findings if not finding.fixed]

    def reconcile(self) -> list[bytes]:
        """Check earlier runs' findings against today's target. Returns inputs that fail anew."""
        stored, self._findings = self._findings, []
        inputs = [data for finding in stored for data in self._recheck(finding)]
        for path in self._store.unreported_inputs():
            verdict = self._reproducer.reproduce(Failure(path.read_bytes()))
            for fault in distinct(verdict.faults)[:1]:
                if not known_as(fault, self._findings):
                    self._findings.append(Finding(fault, path, self._reproducer.conditions))
                    self._store.save(self._findings[-1])
        self.is_reconciled = True
        return inputs

    def record(
        self, fault: Fault, verdict: Verdict, meanwhile: Callable[[], object] | None
    ) -> Finding:
        """`meanwhile` is called often while the input is minimized. With none, it is left whole."""
        case, conditions = verdict.case, self._reproducer.conditions
        finding = known_as(fault, self.open) or known_as(fault, self._findings)
        if finding is None:
            finding = Finding(fault, self._add_input(fault, case), conditions, count=0)
            self._findings.append(finding)
        elif not finding.is_improved_by(fault, verdict):
            return finding
        finding.fault, finding.conditions, finding.fixed = fault, conditions, False
        finding.reproducible = verdict.is_standalone
        if not case.earlier:  # A long history is cut down before it is written.
            self._store.save(finding, case)
        if meanwhile and verdict.reproduced:
            deadline = time.monotonic() + _MINIMIZE_SECONDS

            def is_late() -> bool:
                meanwhile()
                return time.monotonic() > deadline

            finding.fault, case = self._reproducer.minimize(fault, case, give_up=is_late)
        self._store.save(finding, case)
        return finding

    def save_counts(self) -> None:
        for finding in self._findings:
            if self._saved_counts.get(finding) != finding.count:
                self._saved_counts[finding] = finding.count
                self._store.save(finding)

    def _recheck(self, finding: Finding) -> list[bytes]:
        faults: list[Fault] = []
        if self._reproducer.conditions.could_show(finding.fault, finding.conditions):
            faults, again = self._try_again(finding)
            is_gone = known_as(again, self.open) if again else finding.was_reproduced
            finding.fault, finding.fixed = again or finding.fault, bool(is_gone)
            self._store.save(finding)
        self._findings.append(finding)
        return [finding.case().data] if faults and finding.fixed else []

    def _try_again(self, finding: Finding) -> tuple[list[Fault], Fault | None]:
        """A bug that shows only now and then must not pass for fixed."""
        case, deadline = finding.case(), time.monotonic() + _RECHECK_SECONDS
        for _ in range(1 if finding.fixed else _RECHECKS):
            faults = distinct(self._reproducer.examine(case).faults)
            again = next((fault for fault in faults if fault.resembles(finding.fault)), None)
            if again or time.monotonic() > deadline:
                break
        return faults, again

    def _add_input(self, fault: Fault, case: Case) -> Path:
        number = _SIGNALS.get(fault.kind, signal.SIGABRT)
        cause = {} if fault.kind == TIMEOUT else {"sig": f"{number:02}"}
        return self._store.add_input(fault, case.data, **cause, **self._stamp(), op=fault.kind)
