"""Handing batches to a target and collecting what it reports."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from enum import IntEnum

import numpy as np
import psutil
from numpy.typing import NDArray

from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.channel import MAX_BATCH, Channel
from pyfuzz.executor.confinement import describe_denial
from pyfuzz.executor.native import ffi, futex_wait, futex_wake, lib
from pyfuzz.executor.options import RunOptions
from pyfuzz.executor.outcome import Outcome, Reporting
from pyfuzz.executor.server import MODE_NUMBERS, Executable, Server, resolve_mode
from pyfuzz.executor.watchdog import TICK_SECONDS, Watchdog
from pyfuzz.passes.processor import OBSTACLES

_BLOAT_CHECK_SECONDS = 0.1
_FUTILE_SHARE = 0.2
"""An abandoned input costs several forks."""
_OBSTACLES = OBSTACLES | {
    lib.NO_SNAPSHOT: "has threads, pipes or shared memory from the start, or Linux is too old",
    lib.SIGNALS_BLOCKED: "starts threads or processes",  # libc blocks all signals for that.
}


class Mutation(IntEnum):
    CUSTOM = lib.MUTATION_CUSTOM
    CROSS_OVER = lib.MUTATION_CROSS_OVER


class Executor:
    """One target process and its shared memory. Close it, or use it in a `with` block."""

    def __init__(
        self, executable: Executable, options: RunOptions, *, keep_output: bool = False
    ) -> None:
        self.executable = executable
        self.options = options
        self.mode = resolve_mode(options, executable.interface)
        self.timeout_seconds: float = options.timeout_ms / 1000
        self.check_leaks = False
        self.stack_samples = 0
        """How many stacks to take of an input that hangs."""
        self.interrupted: Callable[[], bool] = lambda: False
        """Asked during long batches. If it holds, the batch ends after the input in progress."""
        self.mutator: Callable[[NDArray[np.uint8], int], int] = lambda _buffer, size: size
        """Serves LLVMFuzzerMutate."""
        self.channel = Channel(
            executable.counter_count, executable.counter_bytes, executable.flag_count
        )
        self._header = self.channel.header
        self._turn = int(ffi.cast("long", ffi.addressof(self._header, "turn")))
        self._uncounted = 0
        self._keep_output = keep_output
        self._next_bloat_check = 0.0
        self._start_server()

    def __enter__(self) -> "Executor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.server.stop()
        self.channel.close()

    @property
    def executions(self) -> int:
        return int(self._header.executed) - self._uncounted

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """For runs that are timed by the clock, and must not shift a budget of executions."""
        before = self.executions
        try:
            yield
        finally:
            self._uncounted += self.executions - before

    @property
    def completed(self) -> int:
        """How many inputs of the last batch were run."""
        return int(self._header.cursor)

    def run_batch(
        self,
        count: int,
        reporting: Reporting,
        *,
        stop_on_failure: bool = False,
        allocation_budget: int = 0,
    ) -> list[Outcome]:
        """Run the inputs that stand in the channel. A hang ends the batch early."""
        header = self._header
        if header.mode != MODE_NUMBERS[self.mode]:
            self.restart_child()
        header.cursor, header.count = 0, count
        header.reporting, header.stop_on_failure = reporting, stop_on_failure
        header.mode, header.check_leaks = MODE_NUMBERS[self.mode], self.check_leaks
        header.verdict, header.allocation_budget = 0, allocation_budget
        outcomes = []
        while header.cursor < header.count:
            self._hand_over()
            if header.report_count:
                outcomes += self.channel.take_outcomes(self.executable.decoder)
        header.mutation = lib.MUTATION_NONE
        return outcomes

    def mutate_next_batch(self, mutation: Mutation, limit: int, seed: int) -> None:
        """Have the harness change each input first, in a place that has room for `limit` bytes."""
        header = self._header
        header.mutation, header.mutant_limit, header.mutation_seed = mutation, limit, seed

    def batches(self, inputs: Sequence[bytes]) -> Iterator[tuple[int, int]]:
        """Load any number of inputs, for the caller to run. Gives each batch's start and count."""
        start = 0
        while start < len(inputs) and not self.interrupted():
            yield start, self.channel.load(inputs[start : start + MAX_BATCH])
            start += self.completed

    def run_all(self, inputs: Sequence[bytes], reporting: Reporting) -> Iterator[Outcome]:
        for start, count in self.batches(inputs):
            for outcome in self.run_batch(count, reporting):
                yield replace(outcome, index=start + outcome.index) if start else outcome

    def run(self, data: bytes) -> Outcome:
        return self.run_batch(self.channel.load([data]), Reporting.ALL)[-1]

    def run_after(self, earlier: Sequence[bytes], data: bytes) -> Outcome:
        """Run an input in a process that has run exactly these others. For fork mode."""
        if not earlier:
            return self.run(data)
        usual = self.mode, self.check_leaks
        self.mode, self.check_leaks = "persistent", False
        try:
            for _ in self.run_all(earlier, Reporting.FAILURES):
                self.server.take_output()
            return self.run(data)
        finally:
            self.restart_child()
            self.mode, self.check_leaks = usual

    def run_watched(self, data: bytes) -> Outcome:
        """Run an input in a fresh process, so that its report names denials and plug-ins."""
        mode, self.mode, self._header.is_watched = self.mode, "fork", True
        try:
            return self.run(data)
        finally:
            self.mode, self._header.is_watched = mode, False

    def first_denial(self, inputs: Iterable[bytes]) -> str | None:
        """What confinement kept one of the inputs from doing."""
        sample = inputs if self.options.confined else ()
        return next(
            filter(None, (describe_denial(self.run_watched(n).report) for n in sample)), None
        )

    def leave_reset_if_futile(self) -> str | None:
        """Go over to fork mode if many inputs need a process of their own, and give the reason."""
        header = self._header
        if self.mode != "reset" or header.abandoned <= 2 + _FUTILE_SHARE * header.executed:
            return None
        self.mode = "fork"
        reason = _OBSTACLES.get(header.obstacle, f"makes system call {header.obstacle}")
        return f"Using fork mode: the target {reason}."

    def restart_child(self) -> None:
        """Let the next input run in a fresh process."""
        if child := self._watchdog.child():
            with suppress(psutil.Error):
                child.kill()
            while self._header.child and self.server.exit_status is None:
                time.sleep(TICK_SECONDS / 100)

    def recycle_if_bloated(self) -> None:
        if (now := time.monotonic()) > self._next_bloat_check:
            self._next_bloat_check = now + _BLOAT_CHECK_SECONDS
            if self._watchdog.is_bloated():
                self.restart_child()

    def _start_server(self) -> None:
        self._header.phase, self._header.child = lib.PHASE_IDLE, 0
        self.server = Server(self.executable, self.options, self.channel, self._keep_output)
        self._watchdog = Watchdog(self._header, self.server, self.options.memory_mb << 20)

    def _hand_over(self) -> None:
        header = self._header
        tick, next_look = min(TICK_SECONDS, self.timeout_seconds / 2), 0.0
        header.turn = lib.TARGET_TURN
        futex_wake(self._turn)
        while True:
            futex_wait(self._turn, lib.TARGET_TURN, tick)
            if header.turn == lib.MUTATOR_TURN:
                self._serve_mutation()
                if (now := time.monotonic()) < next_look:
                    continue
                next_look = now + tick
            elif header.turn != lib.TARGET_TURN:
                return
            if self.server.exit_status is not None:
                self._replace_server()
            self._watchdog.tick(self.timeout_seconds, self.stack_samples)
            self.server.cap_output()
            if self.interrupted():
                header.count = min(header.count, header.cursor + 1)

    def _serve_mutation(self) -> None:
        header = self._header
        buffer = self.channel.mutation[: header.mutation_limit]
        header.mutation_size = self.mutator(buffer, min(header.mutation_size, len(buffer)))
        header.turn = lib.TARGET_TURN
        futex_wake(self._turn)

    def _replace_server(self) -> None:
        """The target has killed its parent, and died with it. That input ends with no coverage."""
        header, status = self._header, self.server.exit_status
        assert status is not None
        if header.phase != lib.PHASE_RUNNING and (status > 0 or not header.executed):
            words = self.server.take_output().decode(errors="replace")
            words += self.channel.text(header.text_start, header.text_end)
            raise PyfuzzError(
                f"The target could not start (exit status {status}). `pyfuzz doctor` checks "
                f"whether targets can run here.\n{words}".rstrip()
            )
        self.server.stop()
        if header.phase != lib.PHASE_IDLE:
            self.channel.skip_input()
        self._start_server()
