"""Running an input in a fresh process, to learn what is really wrong with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property

from pyfuzz.corpus.shrink import cut, shrink
from pyfuzz.executor.confinement import describe_denial
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Outcome, Reporting, Status
from pyfuzz.target import Target
from pyfuzz.triage.fault import LEAK, TIMEOUT, Conditions, Fault, Witness
from pyfuzz.triage.reports import ReportReader
from pyfuzz.triage.symbolizer import Symbolizer

_HANG_SAMPLES = 12
_SHRINKING_TIMEOUT_SECONDS = 0.01
_GLANCE_SECONDS = 0.05
_LIMITS = (Status.TIMEOUT, Status.OUT_OF_MEMORY)


@dataclass(frozen=True)
class Case:
    """An input, and those that must have run before it in the same process."""

    data: bytes
    earlier: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class Examination:
    faults: list[Fault]
    output: bytes

    def shows(self, fault: Fault) -> bool:
        return any(fault.is_same_bug(each) for each in self.faults)


class Examiner:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._resources = ExitStack()
        self.has_checking_build = True
        run = target.options
        self.conditions = Conditions(target.spec.sanitizers, run.timeout_ms, run.memory_mb)

    def close(self) -> None:
        self._resources.close()

    def examine(self, case: Case) -> Examination:
        """The checking build tells what happened. The fast one decides on time and memory."""
        fast = self._fast.run_after(case.earlier, case.data)
        output = self._fast.server.take_output()
        fast_faults = self.read(fast, self._fast, output) if fast.failed else []
        if not self.has_checking_build:
            return Examination(fast_faults, output)

        hung = fast.status is Status.TIMEOUT
        patience = self._checking.options.timeout_ms / 1000
        self._checking.timeout_seconds = _GLANCE_SECONDS if hung else patience
        self._checking.check_leaks = True
        checked = self._checking.run_after(case.earlier, case.data)
        output = self._checking.server.take_output()
        faults = self.read(checked, self._checking, output)
        # Its lines are the more exact, but in a glance it may not have come as far as the loop.
        if checked.status in _LIMITS and not any(map(faults[-1].resembles, fast_faults)):
            faults.pop()
        if not any(fault.is_fatal for fault in faults):
            faults += fast_faults
        if faults and faults[-1].is_fatal and faults[-1].kind != TIMEOUT:
            faults[-1] = self._with_denial(faults[-1], case)
        return Examination(faults, output)

    def read(self, outcome: Outcome, executor: Executor, output: bytes = b"") -> list[Fault]:
        return ReportReader(self._symbolizer, executor.executable.path).faults(outcome, output)

    def minimize(self, fault: Fault, case: Case, give_up: Callable[[], bool]) -> tuple[Fault, Case]:
        """The simplest case found that is still the same bug, and its fault."""
        if fault.kind == TIMEOUT:
            smaller = self._shrink_hang(case, give_up)
        else:
            smaller = self._shrink(fault, case, give_up)
        if smaller != case:
            for again in reversed(self.examine(smaller).faults):
                if again.is_same_bug(fault) and again.kind == fault.kind:
                    return again, smaller
        return fault, case

    def _with_denial(self, fault: Fault, case: Case) -> Fault:
        """A target that does not expect to be refused may crash for that reason alone."""
        if not self._target.options.confined:
            return fault
        denial = describe_denial(self._fast.run_watched(case.data).report)
        self._fast.server.take_output()
        return (
            replace(fault, message=f"{fault.message}. Before that, {denial}") if denial else fault
        )

    def _shrink(self, fault: Fault, case: Case, give_up: Callable[[], bool]) -> Case:
        def matches(outcome: Outcome) -> bool:
            executor.server.take_output()
            faults = self.read(outcome, executor)
            return any(each.kind == fault.kind and each.is_same_bug(fault) for each in faults)

        def shows(earlier: list[bytes], data: bytes) -> bool:
            return not give_up() and matches(executor.run_after(earlier, data))

        def judge_histories(candidates: list[list[bytes]]) -> int | None:
            return next((n for n, each in enumerate(candidates) if shows(each, case.data)), None)

        def judge_inputs(candidates: list[bytes]) -> int | None:
            if earlier:
                return next((n for n, each in enumerate(candidates) if shows(earlier, each)), None)
            failures = _failures(executor, candidates, give_up)
            return next((index for index, outcome in failures if matches(outcome)), None)

        executor = self._fast  # Ten times quicker, if it shows the same bug.
        if self.has_checking_build and not (
            fault.witness is Witness.SYSTEM and shows(case.earlier, case.data)
        ):
            executor = self._checking
            executor.check_leaks = fault.kind == LEAK
        earlier = cut(case.earlier, judge_histories)
        return Case(shrink(case.data, judge_inputs), earlier)

    def _shrink_hang(self, case: Case, give_up: Callable[[], bool]) -> Case:
        """Each candidate that still hangs costs the whole limit, so the limit is short here."""

        def judge(candidates: list[bytes]) -> int | None:
            failures = _failures(executor, candidates, give_up)
            return next((n for n, outcome in failures if outcome.status is Status.TIMEOUT), None)

        with self._target.fast_executor("fork") as executor:
            executor.timeout_seconds = min(executor.timeout_seconds, _SHRINKING_TIMEOUT_SECONDS)
            return case if case.earlier else Case(shrink(case.data, judge))

    @cached_property
    def _symbolizer(self) -> Symbolizer:
        return self._resources.enter_context(closing(Symbolizer(self._target.toolchain)))

    @cached_property
    def _fast(self) -> Executor:
        return self._adopt(self._target.fast_executor("fork", keep_output=True))

    @cached_property
    def _checking(self) -> Executor:
        return self._adopt(self._target.checking_executor("fork", keep_output=True))

    def _adopt(self, executor: Executor) -> Executor:
        executor.stack_samples = _HANG_SAMPLES
        return self._resources.enter_context(executor)


def _failures(
    executor: Executor, inputs: Sequence[bytes], give_up: Callable[[], bool]
) -> Iterator[tuple[int, Outcome]]:
    """Runs no further than the caller reads."""
    for start, count in executor.batches(inputs):
        if give_up():
            return
        for outcome in executor.run_batch(count, Reporting.FAILURES, stop_on_failure=True):
            yield start + outcome.index, outcome
