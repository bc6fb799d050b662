"""A campaign's triage: when it looks into failures, and how much time the sanitizers get."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cached_property

from pyfuzz.campaign.ledger import Ledger
from pyfuzz.campaign.worker import Failures, Launch
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.channel import Channel
from pyfuzz.executor.executor import Executor
from pyfuzz.target import Target
from pyfuzz.triage.casebook import distinct, investigate
from pyfuzz.triage.checker import Checker
from pyfuzz.triage.examiner import Examiner
from pyfuzz.triage.finding import FindingStore
from pyfuzz.triage.suspects import Lead, Suspect, Suspects


class Triage:
    def __init__(
        self,
        target: Target,
        store: FindingStore,
        corpus: Callable[[], Sequence[bytes]],
        stamp: Callable[[], dict[str, int]],
    ) -> None:
        self.suspects = Suspects()
        self.checker = Checker(self.suspects)
        self._target, self._corpus = target, corpus
        self._resources = ExitStack()
        self._examiner = self._resources.enter_context(closing(Examiner(target)))
        self._sanitizing = bool(target.spec.sanitizers)
        self.ledger = Ledger(store, self._examiner, stamp)
        self._store, self._held = store, {path.read_bytes() for path in store.held_inputs()}
        self.suspects.queue += map(Suspect, sorted(self._held))
        self.launch: Launch | None = None
        """Of the checking build, for further workers, once it is made."""

    def close(self) -> None:
        with self._target.builder.commands.cancelling():
            self._resources.close()

    def add_entry(self, data: bytes) -> None:
        if self._sanitizing:
            self.checker.entries.append(data)

    def add_mutants(self, channel: Channel, count: int) -> None:
        if self._sanitizing:
            self.checker.offer(channel, count)

    def take_over(self, failures: Failures, executor: Executor) -> None:
        """What a further worker has seen. `executor` runs the fast build here."""
        self.suspects.take_over(failures.sightings, failures.repeats, executor)
        self.checker.entries.extendleft(reversed(failures.unsafe))
        self.checker.check_next(failures.leaky)
        self.checker.executions += failures.checked
        self._hold_suspects()

    def work(self, searched_seconds: float, stopping: Callable[[], bool]) -> None:
        """Look into failures, and spend the sanitizers' share of the time just searched."""
        self._hold_suspects()
        if not (self._sanitizing or self._has_cases()) or not self._build.done():
            return
        self._raise_build_error()
        self.checker.earn(searched_seconds)
        self._settle(stopping)
        while self.checker.is_due and not stopping():
            started, known = time.perf_counter(), len(self.ledger.findings)
            self.checker.check_some(self._bulk)
            self._settle(stopping)
            if len(self.ledger.findings) == known:
                self.checker.spend(time.perf_counter() - started)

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
        self.ledger.save_counts()

    def rescue(self) -> None:
        """The run is ending badly: keep the crashes in hand, with what the fast build can tell."""
        self._hold_suspects()
        self._examiner.has_checking_build = False
        for suspect in self.suspects.queue:
            if suspect.sighting and suspect.sighting[0].signal:
                verdict = investigate(suspect, self._examiner, list)
                for fault in verdict.faults:
                    self.ledger.record(fault, verdict, meanwhile=None)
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
        self.launch = executor.executable, executor.options
        return executor

    def _raise_build_error(self) -> None:
        if error := self._build.exception():
            advice = "\nTo fuzz without sanitizers, add --sanitize none." * self._sanitizing
            raise PyfuzzError(f"The build for checking findings failed. {error}{advice}") from error

    def _hold_suspects(self) -> None:
        for suspect in self.suspects.queue:
            if suspect.sighting and suspect.data not in self._held:
                self._held.add(suspect.data)
                self._store.hold(suspect.data)

    def _has_cases(self) -> bool:
        return bool(self.suspects.queue) or not self.ledger.is_reconciled

    def _settle(self, stopping: Callable[[], bool]) -> None:
        if not self.ledger.is_reconciled:
            self.suspects.queue += self.ledger.reconcile()
        while self.suspects.queue and not stopping():
            self._look_into(self.suspects.queue[0], stopping)
            if (data := self.suspects.queue.popleft().data) in self._held:
                self._held.remove(data)
                self._store.release(data)

    def _blames_reset(self, suspect: Suspect) -> bool:
        """Then the failure was the mode's doing, and not the target's."""
        if not suspect.sighting or not suspect.was_reset or self._target.options.mode != "auto":
            return False
        if (executor := suspect.sighting[1]).mode == "reset":
            executor.mode = "fork"
            self._target.progress.note("Using fork mode: a crash after a reset did not repeat.")
        return True

    def _look_into(self, suspect: Suspect, meanwhile: Callable[[], object]) -> None:
        verdict = investigate(suspect, self._examiner, self._corpus)
        lead = suspect.lead
        lead.pending -= 1
        if not verdict.reproduced and self._blames_reset(suspect):
            return
        findings = [
            self.ledger.record(fault, verdict, meanwhile) for fault in distinct(verdict.faults)
        ]
        if findings:
            lead.findings = findings
            _count(lead)
        for finding in findings:
            finding.count = max(finding.count, 1)


def _count(lead: Lead) -> None:
    if lead.findings:
        for finding in lead.findings:
            finding.count += lead.uncounted
        lead.uncounted = 0
