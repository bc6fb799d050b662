"""Running an input in a fresh process, to learn what is really wrong with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from pyfuzz.compiler.builds import FAST, KINDS, MEMORY, SANITIZED, BuildKind
from pyfuzz.corpus.cases import Case
from pyfuzz.executor.confinement import describe_denial
from pyfuzz.executor.executor import BatchOptions, Executor
from pyfuzz.executor.failure import Failure
from pyfuzz.executor.outcome import Outcome, Status
from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.target import Target
from pyfuzz.triage.blame import Blame
from pyfuzz.triage.fault import OUT_OF_MEMORY, TIMEOUT, Conditions, Detector, Fault
from pyfuzz.triage.reports import ReportReader, own_output
from pyfuzz.triage.symbolizer import Symbolizer

_SAMPLING = BatchOptions(stack_samples=12)
_MAX_HISTORY, _MAX_HISTORY_BYTES = 1 << 20, 256 << 20
_FEWEST_ROUNDS = 4
_KNOWN_HANG_SECONDS = 0.05
"""What an input that has hung before gets, to show its loop."""
_SHORT_SECONDS = 0.25
"""For a run under the sanitizers that may be slow, and that other runs can stand in for."""
_DEEPEST_FRAME = "\n#63 "
"""The runtime records no more of a stack."""
LIMITS = (Status.TIMEOUT, Status.OUT_OF_MEMORY)


@dataclass(frozen=True)
class Verdict:
    faults: list[Fault]
    case: Case
    output: bytes
    reproduced: bool = True
    """If not, the faults are those of the original failure."""
    loop: Fault | None = None
    """A hang, as the fast build shows it."""

    @property
    def is_standalone(self) -> bool:
        return self.reproduced and not self.case.earlier


class Reproducer:
    def __init__(self, target: Target, poll: Callable[[], bool] = bool) -> None:
        """`poll` is called during long runs. It may raise, and only `close` is safe after that."""
        self.target, self.poll, self._resources = target, poll, ExitStack()
        self.uses_sanitized_build = True
        self.conditions, self._blame = Conditions.of(target), Blame(target)
        self._executors: dict[BuildKind, Executor] = {}

    def close(self) -> None:
        self._resources.close()

    def reproduce(self, failure: Failure, corpus: Sequence[bytes] = ()) -> Verdict:
        """Try the input alone, and then after inputs that may have run before it."""
        if failure.status is Status.TRIPPED and (
            verdict := self._confirm_alarm(Case(failure.data))
        ):
            return verdict
        with_memory = failure.build == MEMORY.name or failure.signature is None
        alone = self.examine(Case(failure.data), with_memory)
        if failure.status is Status.TRIPPED and not any(each.is_fatal for each in alone.faults):
            case = self._first_to_fail(failure) if failure.mode == "persistent" else None
            return self.examine(case, with_memory) if case else alone
        # A limit that is not reached again was due to the machine, or to earlier inputs' leaks.
        if not failure.build or failure.status not in (Status.CRASH, Status.OK):
            return alone
        cases = (Case(failure.data, each) for each in _histories(failure, corpus))
        later = (self.examine(case, with_memory) for case in cases)
        for verdict in chain([alone], later):
            if any(fault.is_fatal or not failure.failed for fault in verdict.faults):
                return verdict
        return replace(alone, faults=self.read(failure, failure.build), reproduced=False)

    def could_show(self, fault: Fault, found_under: Conditions) -> bool:
        is_checked = fault.kind != UNINITIALIZED or self.target.checks_initialization()
        return is_checked and self.conditions.could_show(fault, found_under)

    def examine_for(self, fault: Fault, case: Case) -> Verdict:
        """This waits for MemorySanitizer's build only if the fault needs it."""
        return self.examine(case, with_memory=fault.kind == UNINITIALIZED)

    def examine(self, case: Case, with_memory: bool = True) -> Verdict:
        """The sanitized build tells what happened. The fast one decides on time and memory."""
        fast, fast_faults, output = self._observe(FAST, case, _SAMPLING)
        if fast.status not in (Status.CRASH, Status.NO_START, *LIMITS):
            fast_faults = []
        if not self.uses_sanitized_build:
            return Verdict(fast_faults, case, output)

        options = _SAMPLING._replace(check_leaks=True)
        if fast.status is Status.TIMEOUT:
            options = options._replace(timeout_seconds=_KNOWN_HANG_SECONDS)
        elif fast.status is Status.OUT_OF_MEMORY:
            options = options._replace(timeout_seconds=_SHORT_SECONDS)
        checked, faults, output = self._observe(SANITIZED, case, options)
        if fast.status is checked.status is Status.TIMEOUT and _DEEPEST_FRAME in checked.report:
            # The optimiser turns some endless recursions into loops. Here they use up the stack.
            options = options._replace(timeout_seconds=self.conditions.timeout_ms / 1000 + 1)
            checked, faults, output = self._observe(SANITIZED, case, options)
        # Its lines are more exact, but it may have been stopped before it got to the loop, or
        # sampled only in the sanitizers' own code, which has no line.
        if checked.status in LIMITS:
            has_line = all(frame.line for frame in faults[-1].frames[:1])
            if not (has_line and any(map(faults[-1].resembles, fast_faults))):
                faults.pop()
        if not any(fault.is_fatal for fault in faults):
            faults += fast_faults
        if faults and faults[-1].is_fatal and faults[-1].kind not in (TIMEOUT, OUT_OF_MEMORY):
            faults[-1] = self._with_denial(faults[-1], case)
        # To MemorySanitizer, a freed block or a neighbour's padding is uninitialised too.
        is_moot = fast.status in LIMITS or any(n.is_fatal and n.is_bad_access for n in faults)
        if with_memory and not is_moot and self.target.checks_initialization():
            reads = self._observe(MEMORY, case, BatchOptions())[1]
            faults = [each for each in reads if each.kind == UNINITIALIZED] + faults
        loop = fast_faults[-1] if fast.status is Status.TIMEOUT else None
        return Verdict(faults, case, output, loop=loop)

    def sample_loop(self, data: bytes) -> Fault | None:
        """Where the input is after a short while, unless it has ended by then."""
        options = _SAMPLING._replace(timeout_seconds=_KNOWN_HANG_SECONDS)
        outcome, faults, _ = self._observe(FAST, Case(data), options)
        return faults[-1] if outcome.status is Status.TIMEOUT else None

    def run(self, build: BuildKind, case: Case, options: BatchOptions) -> Outcome:
        self.poll()
        options = options._replace(interrupted=self.poll)
        return self.executor(build).run_after(case.earlier, case.data, options)

    def read(self, run: Outcome | Failure, build: str, output: bytes = b"") -> list[Fault]:
        binary = self.target.builder.build(KINDS[build]).binary
        faults = ReportReader(self._symbolizer, binary).faults(run, output)
        return list(map(self._blame.assign, faults))

    def build_for(self, fault: Fault) -> BuildKind:
        """The build that reports such a fault best."""
        return MEMORY if fault.kind == UNINITIALIZED else SANITIZED

    def executor(self, build: BuildKind) -> Executor:
        if build not in self._executors:
            executable = self.target.executable(build, "fork", thorough=True)
            executor = Executor(executable, keep_output=True)
            self._executors[build] = self._resources.enter_context(executor)
        return self._executors[build]

    def _confirm_alarm(self, case: Case) -> Verdict | None:
        """One short run mostly does. The fast build might go on past the error for long."""
        options = BatchOptions(timeout_seconds=_SHORT_SECONDS)
        outcome, faults, output = self._observe(SANITIZED, case, options)
        is_clear = outcome.status is Status.CRASH and faults[-1].detector is Detector.SANITIZER
        return Verdict(faults, case, output) if is_clear else None

    def _first_to_fail(self, failure: Failure) -> Case | None:
        """Run its batch over and over, since an alarm may depend on how many inputs came before."""
        batch, executor = [*failure.preceding, failure.data], self.executor(SANITIZED)
        affordable = min(
            _MAX_HISTORY // len(batch), _MAX_HISTORY_BYTES // (1 + sum(map(len, batch)))
        )
        inputs = batch * min(2 * failure.earlier_inputs // len(batch) + _FEWEST_ROUNDS, affordable)
        options = BatchOptions(mode="persistent", stop_on_failure=True, interrupted=self.poll)
        failed = (each.index for each in executor.run_all(inputs, options) if each.failed)
        first = next(failed, None)
        executor.restart_child()
        return None if first is None else Case(inputs[first], inputs[:first])

    def _observe(
        self, build: BuildKind, case: Case, options: BatchOptions
    ) -> tuple[Outcome, list[Fault], bytes]:
        self.executor(build).server.take_output()
        outcome = self.run(build, case, options)
        output = own_output(self.executor(build).server.take_output(), outcome.report)
        return outcome, self.read(outcome, build.name, output), output

    def _with_denial(self, fault: Fault, case: Case) -> Fault:
        """A target that does not expect to be refused may crash for that reason alone."""
        if not self.target.options.confined:
            return fault
        watching = BatchOptions(is_watched=True)
        denial = describe_denial(self.run(FAST, Case(case.data), watching).report)
        return (
            replace(fault, message=f"{fault.message}. Before that, {denial}") if denial else fault
        )

    @cached_property
    def _symbolizer(self) -> Symbolizer:
        return self._resources.enter_context(closing(Symbolizer(self.target.toolchain)))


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
