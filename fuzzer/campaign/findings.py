"""A campaign's triage: what it gets of the time, and what it keeps."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property

from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.channel import Channel
from pyfuzz.executor.executor import Executor
from pyfuzz.target import Target
from pyfuzz.triage.casebook import Verdict, distinct, improves, investigate, known_as
from pyfuzz.triage.checker import Checker
from pyfuzz.triage.examiner import Examiner
from pyfuzz.triage.fault import TIMEOUT, Fault
from pyfuzz.triage.finding import Finding, FindingStore
from pyfuzz.triage.suspects import Lead, Suspect, Suspects

CHECKING_SHARE = 0.2
"""Of a campaign's time, for the sanitizers."""
_MAX_CREDIT_SECONDS = 0.1
_MINIMIZE_SECONDS = 3.0
_SIGNALS = {"segv": 11, "fpe": 8}
_SIGABRT = 6


class Triage:
    def __init__(
        self,
        target: Target,
        store: FindingStore,
        corpus: Callable[[], Sequence[bytes]],
        stamp: Callable[[], dict[str, int]],
    ) -> None:
        """`stamp` gives the time and executions so far, for file names."""
        self.suspects = Suspects()
        self.checker = Checker(self.suspects)
        self._target, self._store, self._corpus, self._stamp = target, store, corpus, stamp
        self._findings = store.load()
        self._saved_counts = {finding: finding.count for finding in self._findings}
        self._resources = ExitStack()
        self._examiner = self._resources.enter_context(closing(Examiner(target)))
        self._sanitizing = bool(target.spec.sanitizers)
        self._unchecked = list(self._findings)
        self._unreported = store.unreported_inputs()
        self._credit = 0.0

    def close(self) -> None:
        self._target.builder.commands.cancel()
        self._resources.close()

    @property
    def findings(self) -> list[Finding]:
        return [finding for finding in self._findings if not finding.fixed]

    @property
    def has_confirmed_finding(self) -> bool:
        return not self._unchecked and any(not finding.fixed for finding in self._findings)

    def add_entry(self, data: bytes) -> None:
        if self._sanitizing:
            self.checker.entries.append(data)

    def add_mutants(self, channel: Channel, count: int) -> None:
        if self._sanitizing:
            self.checker.offer(channel, count, idle=self._credit > 0)

    def work(self, searched_seconds: float, stopping: Callable[[], bool]) -> None:
        """Look into failures, and spend the sanitizers' share of the time just searched."""
        if not (self._sanitizing or self._has_cases()) or not self._build.done():
            return
        self._raise_build_error()
        earned = searched_seconds * CHECKING_SHARE / (1 - CHECKING_SHARE)
        self._credit = min(self._credit + earned, _MAX_CREDIT_SECONDS)
        self._settle(stopping)
        while self._credit > 0 and self.checker.has_work and not stopping():
            started, known = time.perf_counter(), len(self._findings)
            self.checker.check_some(self._bulk)
            self._settle(stopping)
            if len(self._findings) == known:
                self._credit -= time.perf_counter() - started

    def finish(self, check_entries: bool) -> None:
        """Leave no failure unexplained, and no corpus entry unchecked if so asked."""
        entries, total = self.checker.entries, len(self.checker.entries)
        if self._has_cases() or (entries and check_entries):
            self._raise_build_error()
            self._settle(lambda: False)
        while entries and check_entries:
            self._target.progress.stage("Checking the corpus", total - len(entries), total)
            self.checker.check_some(self._bulk)
            self._settle(lambda: False)
        self.save_counts()

    def save_counts(self) -> None:
        for lead in self.suspects.leads.values():
            _count(lead)
        for finding in self._findings:
            if self._saved_counts.get(finding) != finding.count:
                self._saved_counts[finding] = finding.count
                self._store.save(finding)

    def rescue(self) -> None:
        """The run is ending badly: keep the crashes in hand, with what the fast build can tell."""
        self._examiner.has_checking_build = False
        for suspect in self.suspects.queue:
            if suspect.sighting and suspect.sighting[0].signal:
                verdict = investigate(suspect, self._examiner, list)
                for fault in verdict.faults:
                    self._record(fault, verdict, minimize=False)
        self.suspects.queue.clear()

    @cached_property
    def _build(self) -> Future[object]:
        """Fuzzing goes on while the checking build is made."""
        thread = self._resources.enter_context(ThreadPoolExecutor(1))
        build: Future[object] = thread.submit(lambda: self._target.checking)
        build.add_done_callback(lambda _: self._target.progress.stage(""))
        return build

    @cached_property
    def _bulk(self) -> Executor:
        executor = self._resources.enter_context(self._target.checking_executor(thorough=False))
        executor.timeout_seconds = self._target.options.timeout_ms / 1000
        return executor

    def _raise_build_error(self) -> None:
        if error := self._build.exception():
            advice = "\nTo fuzz without sanitizers, add --sanitize none." * self._sanitizing
            raise PyfuzzError(f"The build for checking findings failed. {error}{advice}") from error

    def _has_cases(self) -> bool:
        return bool(self.suspects.queue or self._unchecked or self._unreported)

    def _settle(self, stopping: Callable[[], bool]) -> None:
        while self._unchecked:
            self._recheck(self._unchecked.pop())
        while self._unreported:
            self._adopt()
        while self.suspects.queue and not stopping():
            self._look_into(self.suspects.queue[0])
            self.suspects.queue.popleft()

    def _recheck(self, finding: Finding) -> None:
        """An earlier run's finding may have moved or gone."""
        faults = distinct(self._examiner.examine(finding.case()).faults)
        again = next((fault for fault in faults if fault.resembles(finding.fault)), None)
        was_reproduced = finding.reproducible or finding.earlier_inputs is not None
        finding.fault, finding.fixed = again or finding.fault, was_reproduced and not again
        self._store.save(finding)
        if faults and not again:
            self.suspects.queue.append(Suspect(finding.case().data))

    def _adopt(self) -> None:
        """Write the missing report of a stored input."""
        path = self._unreported.pop()
        verdict = investigate(Suspect(path.read_bytes()), self._examiner, list)
        for fault in distinct(verdict.faults)[:1]:
            if not known_as(fault, self._findings):
                self._findings.append(Finding(fault, path))
                self._store.save(self._findings[-1])

    def _look_into(self, suspect: Suspect) -> None:
        verdict = investigate(suspect, self._examiner, self._corpus)
        lead = suspect.lead
        lead.pending -= 1
        findings = [self._record(fault, verdict) for fault in distinct(verdict.faults)]
        if findings:
            lead.findings = findings
            _count(lead)

    def _record(self, fault: Fault, verdict: Verdict, minimize: bool = True) -> Finding:
        finding = known_as(fault, self._findings)
        if finding is None:
            signal = (
                {"sig": f"{_SIGNALS.get(fault.kind, _SIGABRT):02}"} if fault.kind != TIMEOUT else {}
            )
            fields = signal | self._stamp() | {"op": fault.kind}
            finding = Finding(fault, self._store.add_input(fault, verdict.case.data, **fields), 0)
            self._findings.append(finding)
        elif not improves(finding, fault, verdict):
            return finding
        finding.fault, finding.fixed = fault, False
        finding.reproducible = verdict.reproduced and not verdict.case.earlier
        case = verdict.case
        if not case.earlier:  # A long history is cut down before it is written.
            self._store.save(finding, case)
        if minimize and verdict.reproduced:
            deadline = time.monotonic() + _MINIMIZE_SECONDS
            finding.fault, case = self._examiner.minimize(
                fault, case, give_up=lambda: time.monotonic() > deadline
            )
        self._store.save(finding, case)
        return finding


def _count(lead: Lead) -> None:
    if lead.findings:
        for finding in lead.findings:
            finding.count += lead.uncounted
        lead.uncounted = 0
