"""Handing batches to a target and collecting what it reports."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import psutil
from numpy.typing import NDArray

from pyfuzz.errors import PyfuzzError
from pyfuzz.executor import syscalls
from pyfuzz.executor.channel import MAX_BATCH, Channel, Reports
from pyfuzz.executor.launch import Executable
from pyfuzz.executor.native import ffi, futex_set, futex_wait, lib
from pyfuzz.executor.outcome import Outcome, Reporting, Status
from pyfuzz.executor.server import MODE_NUMBERS, Server, resolve_mode
from pyfuzz.executor.watchdog import TICK_SECONDS, Watchdog

_BLOAT_CHECK_SECONDS = 0.1
_FUTILE_SHARE = 0.2
"""The share of inputs that reset mode may abandon. Each costs as much as several forks."""
_OBSTACLES = {
    lib.NO_SNAPSHOT: "starts with threads, pipes, shared memory or input read, or Linux is too old",
    lib.SIGNALS_BLOCKED: "starts threads or processes",  # libc blocks all signals for that.
}

SiteNumbers = Sequence[int] | NDArray[np.integer]
Serve = Callable[[NDArray[np.uint8], int], int]
"""Serves LLVMFuzzerMutate: given a buffer and its content's size, it returns the new size."""


class Mutation(NamedTuple):
    """A request that the harness's mutator change each input in place, instead of running it."""

    is_cross_over: bool
    limit: int
    """The room that each input has, in bytes."""
    seed: int
    mutator: Serve


class BatchOptions(NamedTuple):
    reporting: Reporting = Reporting.FAILURES
    mode: str | None = None
    """The default is the executor's own mode."""
    timeout_seconds: float = math.inf
    """The executable's own timeout applies if it is shorter."""
    stack_samples: int = 0
    """How many stacks to take of an input that hangs."""
    stop_on_failure: bool = False
    check_leaks: bool = False
    is_watched: bool = False
    """Makes the reports name denied system calls and opened libraries. Needs fork mode."""
    stops: bool = False
    """Ends an input cheaply when a check fires, a known crash recurs or its fuel runs out.

    Such inputs are counted by their site, and get an outcome only now and then.
    """
    fuel: int = 0
    """For each input, besides an amount for each of its bytes. 0 is no limit."""
    setup_fuel: int = 0
    """More of it for a process's first input, since many harnesses set up in their first call."""
    work_limit: int = 2**63 - 1
    """The batch ends early once its inputs have done this much work."""
    error_counter: int | None = None
    """The feature that counts an input's errors. One with fewer is then novel too."""
    muted: Sequence[int] = ()
    """The addresses of checks to ignore."""
    logged: SiteNumbers = ()
    """The comparisons whose operands are logged."""
    forced: SiteNumbers = ()
    """The comparisons that are forced to treat their operands as equal."""
    mutation: Mutation | None = None
    interrupted: Callable[[], bool] = bool
    """This is polled during long batches. If true, the batch ends after the current input."""
    longest_input: Callable[[], float] = float
    """This is polled too. Unless it gives 0, that is a further limit on the input's seconds."""


ONLY_FAILURES, EVERY_OUTCOME = BatchOptions(), BatchOptions(Reporting.ALL)


class Executor:
    """One target process and its shared memory. Close it, or use it in a `with` block."""

    def __init__(self, executable: Executable, *, keep_output: bool = False) -> None:
        self.executable, features = executable, executable.features
        counter_bytes = 1 if features is None else features.counter_bytes
        flag_count = 0 if features is None else len(features.table.comparisons)
        self.channel = Channel(executable.scanned_features, counter_bytes, flag_count)
        self.mode = resolve_mode(executable.options, executable.interface)
        self._header = self.channel.header
        self._turn = int(ffi.cast("long", ffi.addressof(self._header, "turn")))
        self._keep_output = keep_output
        self._next_bloat_check = 0.0
        self._start_server()

    def __enter__(self) -> Executor:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.server.stop()
        self.channel.close()

    @property
    def completed(self) -> int:
        """How many inputs of the last batch were run."""
        return int(self._header.cursor)

    def run_batch(self, count: int, options: BatchOptions = ONLY_FAILURES) -> list[Outcome]:
        """Run the inputs that are loaded in the channel. A hang ends the batch early."""
        outcomes = []
        for _ in self._turns(count, options):
            outcomes += self.channel.take_outcomes(self.executable.features)
        if self._header.has_recovered and outcomes and outcomes[-1].status is Status.TIMEOUT:
            self._header.never_recovers = True  # A stopped input may well have left a lock held.
        return outcomes

    def run_in_bulk(self, count: int, options: BatchOptions) -> Iterator[Reports]:
        """The same, without the cost of an `Outcome` for each input."""
        return (self.channel.take_reports() for _ in self._turns(count, options))

    def _turns(self, count: int, options: BatchOptions) -> Iterator[None]:
        """Yields whenever the channel has reports, which the caller must take."""
        header, mode = self._header, MODE_NUMBERS[options.mode or self.mode]
        if header.mode != mode:
            self.restart_child()
        header.cursor, header.count, header.verdict, header.mode = 0, count, 0, mode
        header.reporting, header.stop_on_failure = options.reporting, options.stop_on_failure
        header.check_leaks, header.is_watched = options.check_leaks, options.is_watched
        header.stops, header.fuel, header.mutation = options.stops, options.fuel, lib.MUTATION_NONE
        header.work_left, header.setup_fuel = options.work_limit, options.setup_fuel
        header.has_recovered, header.counts_errors = False, options.error_counter is not None
        header.error_counter = options.error_counter or 0
        header.muted_count = muted = min(len(options.muted), lib.MAX_MUTED)
        header.muted[0:muted] = options.muted[:muted]
        if change := options.mutation:
            kind = lib.MUTATION_CROSS_OVER if change.is_cross_over else lib.MUTATION_CUSTOM
            header.mutation, header.mutant_limit = kind, change.limit
            header.mutation_seed = change.seed
        self.channel.flag_comparisons(options.logged, options.forced)
        while header.cursor < header.count:
            self._hand_over(options)
            if header.report_count:
                yield

    def batches(
        self, inputs: Sequence[bytes], interrupted: Callable[[], bool] = bool
    ) -> Iterator[tuple[int, int]]:
        """Load the inputs in batches for the caller to run, yielding each one's start and count."""
        start = 0
        while start < len(inputs) and not interrupted():
            yield start, self.channel.load(inputs[start : start + MAX_BATCH])
            start += self.completed

    def run_all(
        self, inputs: Sequence[bytes], options: BatchOptions = ONLY_FAILURES
    ) -> Iterator[Outcome]:
        """Run the inputs lazily: a batch starts only when the caller asks for its outcomes."""
        for start, count in self.batches(inputs, options.interrupted):
            for outcome in self.run_batch(count, options):
                yield replace(outcome, index=start + outcome.index) if start else outcome

    def run(self, data: bytes, options: BatchOptions = EVERY_OUTCOME) -> Outcome:
        options = options._replace(reporting=Reporting.ALL)
        return self.run_batch(self.channel.load([data]), options)[-1]

    def run_after(
        self, earlier: Sequence[bytes], data: bytes, options: BatchOptions = ONLY_FAILURES
    ) -> Outcome:
        """Run an input in a process that has run only the `earlier` ones. This needs fork mode."""
        if not earlier:
            return self.run(data, options)
        options = options._replace(mode="persistent", check_leaks=False)
        try:
            for _ in self.run_all(earlier, options):
                self.server.take_output()
            return self.run(data, options)
        finally:
            self.restart_child()

    def run_watched(self, data: bytes, timeout_seconds: float = math.inf) -> Outcome:
        """Run an input in a fresh process, so that its report names denials and libraries."""
        return self.run(data, BatchOptions(Reporting.ALL, "fork", timeout_seconds, is_watched=True))

    def warm_up_harness(self, is_wanted: bool) -> None:
        """Whether each new process calls it with an empty input first, before any snapshot."""
        self._header.warms_up = is_wanted
        self.restart_child()

    def allow_late_forks(self, is_allowed: bool = True) -> None:
        """Let fork mode fork a `main()` where it first reads its input, and not before."""
        self._header.may_fork_late = is_allowed

    @property
    def uses_snapshot(self) -> bool:
        """If so, an input may behave otherwise than in a fresh process."""
        return self.mode == "reset" or bool(self._header.late_server)

    def use_fork_mode(self) -> None:
        self.mode = "fork"

    def give_up_snapshots(self) -> None:
        self.use_fork_mode()
        self._header.forbids_late_snapshot = True

    def leave_reset_if_futile(self) -> str | None:
        """Switch to fork mode if many inputs need a process of their own, and give the reason."""
        header = self._header
        if header.mode != lib.MODE_RESET or header.abandoned <= 2 + _FUTILE_SHARE * header.executed:
            return None
        header.abandoned = 0
        self.use_fork_mode()
        call = syscalls.name_of(header.obstacle)
        reason = _OBSTACLES.get(header.obstacle) or syscalls.OBSTACLES.get(call, f"calls {call}")
        return f"Using fork mode: the target {reason}."

    def restart_child(self) -> None:
        """Let the next input run in a fresh process."""
        if child := self._watchdog.child():
            with suppress(psutil.Error):
                child.kill()
            # Within a batch the server forks another at once, so this waits only for the old one.
            while self._header.child == child.pid and self.server.exit_status is None:
                time.sleep(TICK_SECONDS / 100)

    def recycle_if_bloated(self) -> None:
        """Restart a child that has piled up memory, descriptors, processes or files."""
        if (now := time.monotonic()) > self._next_bloat_check:
            self._next_bloat_check = now + _BLOAT_CHECK_SECONDS
            if self._watchdog.is_bloated():
                self.restart_child()

    def _start_server(self) -> None:
        self._header.phase, self._header.child, self._header.late_server = lib.PHASE_IDLE, 0, 0
        self.server = Server(self.executable, self.channel, self._keep_output)
        self._watchdog = Watchdog(self._header, self.server, self.executable.options.memory_mb)

    def _hand_over(self, options: BatchOptions) -> None:
        header = self._header
        timeout = min(options.timeout_seconds, self.executable.options.timeout_ms / 1000)
        tick, next_look = min(TICK_SECONDS, timeout / 2), 0.0
        futex_set(self._turn, lib.TARGET_TURN)
        while True:
            turn = header.turn if futex_wait(self._turn, lib.TARGET_TURN, tick) else lib.TARGET_TURN
            if turn == lib.MUTATOR_TURN:
                self._serve_mutation(options.mutation)
                if (now := time.monotonic()) < next_look:
                    continue
                next_look = now + tick
            elif turn != lib.TARGET_TURN:
                return
            if self.server.exit_status is not None:
                self._replace_server()
            self._watchdog.tick(
                min(timeout, options.longest_input() or timeout), options.stack_samples
            )
            self.server.cap_output()
            if options.interrupted():
                header.count = min(header.count, header.cursor + 1)

    def _serve_mutation(self, mutation: Mutation | None) -> None:
        header = self._header
        buffer = self.channel.mutation[: header.mutation_limit]
        if mutation:
            header.mutation_size = mutation.mutator(buffer, min(header.mutation_size, len(buffer)))
        futex_set(self._turn, lib.TARGET_TURN)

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
