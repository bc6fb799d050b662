"""Running an input in a fresh process, to learn what is really wrong with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

from pyfuzz.compiler.builds import FAST, KINDS, SANITIZED
from pyfuzz.corpus.shrink import cut, shrink
from pyfuzz.executor.confinement import describe_denial
from pyfuzz.executor.executor import BatchOptions, Executor
from pyfuzz.executor.failure import Failure
from pyfuzz.executor.outcome import Outcome, Status
from pyfuzz.target import Target
from pyfuzz.triage.fault import LEAK, TIMEOUT, Conditions, Detector, Fault
from pyfuzz.triage.reports import ReportReader
from pyfuzz.triage.symbolizer import Symbolizer

_SAMPLING = BatchOptions(stack_samples=12)
_MAX_HISTORY, _MAX_HISTORY_BYTES = 1 << 20, 256 << 20
_SHRINKING_TIMEOUT_SECONDS = 0.01
_KNOWN_HANG_SECONDS = 0.05
"""What the sanitized build gets for an input that has hung on the fast one."""
_LIMITS = (Status.TIMEOUT, Status.OUT_OF_MEMORY)


@dataclass(frozen=True)
class Case:
    """An input, and those that must have run before it in the same process."""

    data: bytes
    earlier: list[bytes] = field(default_factory=list)


@dataclass(frozen=True)
class Verdict:
    faults: list[Fault]
    case: Case
    output: bytes
    reproduced: bool = True
    """If not, the faults are those of the original failure."""

    @property
    def is_standalone(self) -> bool:
        return self.reproduced and not self.case.earlier


class Reproducer:
    def __init__(self, target: Target) -> None:
        self.target, self._resources = target, ExitStack()
        self.uses_sanitized_build = True
        run = target.options
        self.conditions = Conditions(target.spec.sanitizers, run.timeout_ms, run.memory_mb)

    def close(self) -> None:
        self._resources.close()

    def reproduce(self, failure: Failure, corpus: Sequence[bytes] = ()) -> Verdict:
        """Try the input alone, and then after inputs that may have run before it."""
        alone = self.examine(Case(failure.data))
        # A limit that is not reached again was due to the machine, or to earlier inputs' leaks.
        if not failure.build or failure.status not in (Status.CRASH, Status.OK):
            return alone
        later = (self.examine(Case(failure.data, each)) for each in _histories(failure, corpus))
        for verdict in chain([alone], later):
            if any(fault.is_fatal or not failure.failed for fault in verdict.faults):
                return verdict
        return replace(alone, faults=self.read(failure, failure.build), reproduced=False)

    def examine(self, case: Case) -> Verdict:
        """The sanitized build tells what happened. The fast one decides on time and memory."""
        self._fast.server.take_output()
        fast = self._fast.run_after(case.earlier, case.data, _SAMPLING)
        output = self._fast.server.take_output()
        fast_faults = self.read(fast, FAST.name, output) if fast.failed else []
        if not self.uses_sanitized_build:
            return Verdict(fast_faults, case, output)

        options = _SAMPLING._replace(check_leaks=True)
        if fast.status is Status.TIMEOUT:
            options = options._replace(timeout_seconds=_KNOWN_HANG_SECONDS)
        checked = self._sanitized.run_after(case.earlier, case.data, options)
        output = self._sanitized.server.take_output()
        faults = self.read(checked, SANITIZED.name, output)
        # Its lines are more exact, but it may have been stopped before it got to the loop.
        if checked.status in _LIMITS and not any(map(faults[-1].resembles, fast_faults)):
            faults.pop()
        if not any(fault.is_fatal for fault in faults):
            faults += fast_faults
        if faults and faults[-1].is_fatal and faults[-1].kind != TIMEOUT:
            faults[-1] = self._with_denial(faults[-1], case)
        return Verdict(faults, case, output)

    def read(self, run: Outcome | Failure, build: str, output: bytes = b"") -> list[Fault]:
        binary = self.target.builder.build(KINDS[build]).binary
        return ReportReader(self._symbolizer, binary).faults(run, output)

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
        if not self.target.options.confined:
            return fault
        denial = describe_denial(self._fast.run_watched(case.data).report)
        self._fast.server.take_output()
        return (
            replace(fault, message=f"{fault.message}. Before that, {denial}") if denial else fault
        )

    def _shrink(self, fault: Fault, case: Case, give_up: Callable[[], bool]) -> Case:
        def matches(outcome: Outcome) -> bool:
            executor.server.take_output()
            faults = self.read(outcome, executor.executable.kind)
            return any(each.kind == fault.kind and each.is_same_bug(fault) for each in faults)

        def shows(earlier: list[bytes], data: bytes) -> bool:
            return not give_up() and matches(executor.run_after(earlier, data, options))

        def judge_histories(candidates: list[list[bytes]]) -> int | None:
            return next((n for n, each in enumerate(candidates) if shows(each, case.data)), None)

        def judge_inputs(candidates: list[bytes]) -> int | None:
            if earlier:
                return next((n for n, each in enumerate(candidates) if shows(earlier, each)), None)
            return next(
                (n.index for n in executor.run_all(candidates, options) if matches(n)), None
            )

        options = _SAMPLING._replace(
            stop_on_failure=True, check_leaks=fault.kind == LEAK, interrupted=give_up
        )
        executor = self._fast  # Ten times quicker, if it shows the same bug.
        if self.uses_sanitized_build and not (
            fault.detector is Detector.SYSTEM and shows(case.earlier, case.data)
        ):
            executor = self._sanitized
        earlier = cut(case.earlier, judge_histories)
        return Case(shrink(case.data, judge_inputs), earlier)

    def _shrink_hang(self, case: Case, give_up: Callable[[], bool]) -> Case:
        """Each candidate that still hangs costs the whole limit, so the limit is short here."""

        def judge(candidates: list[bytes]) -> int | None:
            failures = self._fast.run_all(candidates, options)
            return next((each.index for each in failures if each.status is Status.TIMEOUT), None)

        options = BatchOptions(timeout_seconds=_SHRINKING_TIMEOUT_SECONDS, interrupted=give_up)
        return case if case.earlier else Case(shrink(case.data, judge))

    @cached_property
    def _symbolizer(self) -> Symbolizer:
        return self._resources.enter_context(closing(Symbolizer(self.target.toolchain)))

    @cached_property
    def _fast(self) -> Executor:
        return self._resources.enter_context(self.target.fast_executor("fork", keep_output=True))

    @cached_property
    def _sanitized(self) -> Executor:
        executable = self.target.executable(SANITIZED, "fork", thorough=True)
        return self._resources.enter_context(Executor(executable, keep_output=True))


def _histories(failure: Failure, corpus: Sequence[bytes]) -> Iterator[list[bytes]]:
    """Ever larger guesses at the earlier inputs that a failure needs."""
    if failure.preceding:
        yield list(failure.preceding)
    if failure.earlier_inputs > len(failure.preceding):
        # An input that changes the target's state tends to have had new coverage.
        history = [*corpus, *failure.preceding] or [failure.data]
        yield history
        affordable = _MAX_HISTORY_BYTES // (1 + sum(map(len, history)))
        repeats = min(min(failure.earlier_inputs, _MAX_HISTORY) // len(history) + 1, affordable)
        if repeats > 1:
            yield (history * repeats)[-failure.earlier_inputs :]
