"""Noticing early that a target cannot be fuzzed as it is, or not well."""

import os
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from pyfuzz.campaign.stats import Stats
from pyfuzz.compiler.builds import FAST
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.confinement import describe_denial
from pyfuzz.executor.executor import BatchOptions, Executor
from pyfuzz.executor.failure import Failure
from pyfuzz.executor.options import ARGUMENT, FILE, SOCKET, VARIABLE
from pyfuzz.executor.outcome import Status
from pyfuzz.passes.frontier import find_gates
from pyfuzz.report.text import preview
from pyfuzz.runtime import AFL_LENGTH, HARNESS
from pyfuzz.search.feedback import Feedback
from pyfuzz.target import Target
from pyfuzz.triage.reproducer import Reproducer

_PROBE, _PROBE_SECONDS = b"probe\n", 0.2
_LAST_OUTPUT_BYTES = 2000
_SAME_PATH_EXECUTIONS = 200_000
_SETTLING_SECONDS, _SLOW_RATE, _UNSTABLE_SHARE = 3, 200, 0.1
_SHALLOW_SHARE, _SMALLEST_PROGRAM, _IDLE_SECONDS = 0.03, 100, 2


def check_target(target: Target) -> None:
    """Raise if the target dies before its first input, or never reads it."""
    target.find_plugins([_PROBE])
    with target.fast_executor("fork", keep_output=True) as executor:
        outcome = executor.run_watched(_PROBE, _PROBE_SECONDS)
        said = executor.server.take_output()[-_LAST_OUTPUT_BYTES:].decode(errors="replace").rstrip()
        said = f"\nIt printed:\n{said}" if said else ""
        if denial := describe_denial(outcome.report):
            said += f"\n{denial}"
        if outcome.status is Status.NO_START:
            with closing(Reproducer(target)) as reproducer:
                frames = reproducer.read(outcome, FAST.name)[-1].frames
            where = (
                f", in {frames[0].function} at {frames[0].file}:{frames[0].line}" if frames else ""
            )
            raise PyfuzzError(
                f"The target ends before it takes an input{where}. Look at its constructors and "
                f"LLVMFuzzerInitialize.{said}"
            )
        via, _, name = target.run_options.input_via.partition(":")
        has_file = via not in (ARGUMENT, VARIABLE)
        is_main = target.fast.interface.isdisjoint({HARNESS, AFL_LENGTH})
        if has_file and is_main and not outcome.failed and _ignores_input(executor):
            if via == SOCKET:
                advice = "from a peer. Check that its arguments make it listen"
            elif via == FILE and name:
                advice = f"the file {name}. Check the name, which starts at the working directory"
            elif target.options.has_placeholder:
                advice = (
                    "the file named by @@. Check its arguments, give the file an ending as in "
                    "@@.png, or leave @@ out for standard input"
                )
            else:
                advice = (
                    "standard input. If it takes a file's name, end the command with: -- @@\n"
                    "--input-via has other ways"
                )
            raise PyfuzzError(f"The target never reads its input: it did not read {advice}{said}")


def _ignores_input(executor: Executor) -> bool:
    """Every way of reading a file, mmap included, moves its access time."""
    path = executor.server.input_path
    try:
        os.utime(path, (0, 0))
        path.read_bytes()
        if not path.stat().st_atime:  # This file system does not keep it.
            return False
        os.utime(path, (0, 0))
        executor.run(_PROBE, BatchOptions(timeout_seconds=_PROBE_SECONDS))
        return not path.stat().st_atime
    except OSError:  # The target has removed it.
        return False


def mutator_error(function: str, failure: Failure, reproducer: Reproducer) -> PyfuzzError:
    fault = reproducer.read(failure, failure.build)[-1]
    stack = "".join(f"\n  in {each.function} at {each.file}:{each.line}" for each in fault.frames)
    return PyfuzzError(
        f"{function} failed ({fault.kind}: {fault.message}) while it changed "
        f"{preview(failure.data)}. Fix the mutator, and the same command goes on.{stack}"
    )


class Warnings:
    """Says, once each, what holds a running campaign back."""

    def __init__(self, feedback: Feedback) -> None:
        self._table, self._feedback = feedback.features.table, feedback
        self._told: set[str] = set()

    def due(self, stats: Stats, seconds: float, executions: int) -> list[str]:
        """`seconds` and `executions` are the harness's own, in this run."""
        has_settled = seconds >= _SETTLING_SECONDS
        is_stuck = has_settled and stats.seconds - stats.last_find > _IDLE_SECONDS
        is_shallow = stats.edges_covered < _SHALLOW_SHARE * stats.edges_total
        conditions = {
            self._one_path: stats.corpus_count == 1
            and not stats.crashes
            and executions > _SAME_PATH_EXECUTIONS,
            self._slow: has_settled and executions < _SLOW_RATE * seconds and not stats.hangs,
            self._unstable: stats.edges_unstable > _UNSTABLE_SHARE * stats.edges_covered,
            self._rejecting: is_stuck and is_shallow and stats.edges_total >= _SMALLEST_PROGRAM,
            self._muted: stats.muted_checks > 0,
        }
        due = [
            warn for warn, holds in conditions.items() if holds and warn.__name__ not in self._told
        ]
        self._told.update(warn.__name__ for warn in due)
        return [warn() for warn in due]

    def _one_path(self) -> str:
        return (
            "Every input so far has taken the same path. Does the target read its input, and are "
            "the sources of the code that it calls part of the target?"
        )

    def _slow(self) -> str:
        loops = self._places(self._feedback.looping)
        return (
            f"The target is slow: under {_SLOW_RATE} executions a second. Move set-up out of the "
            f"harness, remove sleeps, or lower --max-len.{f' It loops at {loops}.' * bool(loops)}"
        )

    def _unstable(self) -> str:
        return (
            f"The target is unstable: one input takes different paths at "
            f"{self._places(self._feedback.unstable)}. Look for threads or leftover state; "
            "--mode reset clears the latter."
        )

    def _rejecting(self) -> str:
        gates = find_gates(self._feedback.features.graph, self._feedback.covered)
        best = gates.edges[np.argsort(-gates.edges_behind)[:1]]
        where = "".join(f" Most of its code lies behind {self._table.place(n)}." for n in best)
        return f"The target rejects nearly every input.{where} Give it valid seeds with -i."

    def _muted(self) -> str:
        return (
            "A memory check of the fast build is muted, since the sanitizers never confirmed its "
            "alarms. They still check that place, in their share of the inputs."
        )

    def _places(self, features: NDArray[np.intp]) -> str:
        ids = self._feedback.features.edge_ids(features)[:20]
        return ", ".join(list(dict.fromkeys(map(self._table.place, ids)))[:3])
