"""Making a failing case simpler while it stays the same bug, a few milliseconds at a time."""

import time

from pyfuzz.compiler.builds import FAST, BuildKind
from pyfuzz.corpus.cases import Case
from pyfuzz.corpus.shrink import Shrinker, cut, simplify
from pyfuzz.executor.executor import BatchOptions
from pyfuzz.executor.outcome import Outcome, Reporting, Status
from pyfuzz.triage.fault import LEAK, OUT_OF_MEMORY, TIMEOUT, Detector, Fault
from pyfuzz.triage.reproducer import Reproducer

_STEP_SECONDS = 0.02
_HANG_SECONDS = 0.01
"""Each candidate that still hangs would cost the whole limit, so this stands in for it."""
_MIN_TIMEOUT_SECONDS, _TIMEOUT_MARGIN = 0.05, 10
"""Any other candidate may take this long, or so many times as long as the original."""
_UNTIL_FAILURE = BatchOptions(stop_on_failure=True)
_CHECKING = BatchOptions(Reporting.ALL, stops=True)


class Minimization:
    """It holds no process between two steps, so any reproducer may take the next."""

    def __init__(self, fault: Fault, case: Case) -> None:
        self.fault, self._case = fault, case
        self.seconds = 0.0
        """What its steps have taken so far."""
        self._history, self._input = Shrinker(case.earlier, cut), Shrinker(case.data, simplify)
        self._build: BuildKind | None = None
        self._alarm = 0
        """The fast build's check that stands in for the sanitizer's report, while one does."""
        self._options = _UNTIL_FAILURE._replace(check_leaks=fault.kind == LEAK)
        if fault.kind == TIMEOUT:
            self._build, self._options = FAST, BatchOptions(timeout_seconds=_HANG_SECONDS)
        elif fault.kind == OUT_OF_MEMORY:
            self._options = self._options._replace(stack_samples=1)

    @property
    def is_done(self) -> bool:
        if self.fault.kind == TIMEOUT and self._case.earlier:
            return True
        return not (self._history.candidates or self._input.candidates or self._alarm)

    def step(self, reproducer: Reproducer) -> None:
        started, history, inputs = time.monotonic(), self._history, self._input
        if self._build is None:
            self._listen_for_alarm(reproducer)
            self._choose_build(reproducer)
        elif self._alarm and not inputs.candidates:
            self._confirm(reproducer)
        elif history.candidates:
            if self._shows(reproducer, self._build, Case(inputs.best, history.candidates[0])):
                history.accept(0)
            else:
                history.reject(1)
        elif not history.best:
            self._run_batch(reproducer, self._build, started + _STEP_SECONDS)
        elif self._shows(reproducer, self._build, Case(inputs.candidates[0], history.best)):
            inputs.accept(0)
        else:
            inputs.reject(1)
        self.seconds += time.monotonic() - started

    def result(self, reproducer: Reproducer) -> tuple[Fault, Case]:
        """The simplest case so far and its fault, if a whole examination bears it out."""
        smaller = Case(self._input.best, self._history.best)
        if smaller != self._case:
            for again in reversed(reproducer.examine_for(self.fault, smaller).faults):
                if self._is_same(again):
                    return again, smaller
        return self.fault, self._case

    def _listen_for_alarm(self, reproducer: Reproducer) -> None:
        is_checked = self.fault.is_bad_access and self.fault.detector is Detector.SANITIZER
        if is_checked and not self._case.earlier:
            self._alarm = reproducer.run(FAST, self._case, _CHECKING).check
        if self._alarm:
            self._options = _CHECKING

    def _confirm(self, reproducer: Reproducer) -> None:
        """One check may serve two bugs, so the sanitizer has the last word."""
        self._alarm, self._options = 0, _UNTIL_FAILURE
        if not self._shows(reproducer, reproducer.build_for(self.fault), Case(self._input.best)):
            self._input = Shrinker(self._case.data, simplify)
            self._choose_build(reproducer)

    def _choose_build(self, reproducer: Reproducer) -> None:
        """The fast build is ten times quicker, if it shows the same bug."""
        builds = [FAST] * (self.fault.detector is Detector.SYSTEM or bool(self._alarm))
        for build in [*builds, reproducer.build_for(self.fault)]:
            self._build, started = build, time.monotonic()
            if self._shows(reproducer, build, self._case):
                enough = max(_MIN_TIMEOUT_SECONDS, _TIMEOUT_MARGIN * (time.monotonic() - started))
                self._options = self._options._replace(timeout_seconds=enough)
                return

    def _run_batch(self, reproducer: Reproducer, build: BuildKind, until: float) -> None:
        def is_over() -> bool:
            return reproducer.poll() or time.monotonic() > until

        executor = reproducer.executor(build)
        count = executor.channel.load(self._input.candidates)
        for outcome in executor.run_batch(count, self._options._replace(interrupted=is_over)):
            if self._matches(reproducer, build, outcome):
                self._input.accept(outcome.index)
                return
        self._input.reject(executor.completed)

    def _shows(self, reproducer: Reproducer, build: BuildKind, case: Case) -> bool:
        return self._matches(reproducer, build, reproducer.run(build, case, self._options))

    def _matches(self, reproducer: Reproducer, build: BuildKind, outcome: Outcome) -> bool:
        reproducer.executor(build).server.take_output()
        if self._alarm:
            return outcome.check == self._alarm
        if self.fault.kind == TIMEOUT:
            return outcome.status is Status.TIMEOUT
        return any(map(self._is_same, reproducer.read(outcome, build.name)))

    def _is_same(self, fault: Fault) -> bool:
        return fault.kind == self.fault.kind and fault.is_same_bug(self.fault)
