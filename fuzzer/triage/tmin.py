"""Minimizing one input: a failing one keeps its bug, any other its edges."""

from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from pyfuzz.compiler.builds import FAST
from pyfuzz.corpus.cases import Case
from pyfuzz.corpus.shrink import shrink
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Status
from pyfuzz.target import Target
from pyfuzz.triage.fault import Fault, distinct
from pyfuzz.triage.minimization import Minimization
from pyfuzz.triage.reproducer import Reproducer


class Shrunk(NamedTuple):
    data: bytes
    fault: Fault | None


def minimize_input(target: Target, case: Case, seconds: float | None = None) -> Shrunk:
    target.sanitized_builds()
    with closing(Reproducer(target)) as reproducer:
        faults = distinct(reproducer.examine(case).faults)
        target.progress.stage("Minimizing")
        if not faults:
            return Shrunk(_keep_edges(target, case.data), None)
        minimization = Minimization(faults[0], case)
        while not (minimization.is_done or (seconds and minimization.seconds > seconds)):
            minimization.step(reproducer)
        fault, case = minimization.result(reproducer)
        return Shrunk(case.data, fault)


def _keep_edges(target: Target, data: bytes) -> bytes:
    """Tries the quick way first, which a harness that keeps state between inputs can defeat."""
    with target.fast_executor("fork") as reference:
        edges = reference.run(data).edges.tolist()
        for mode in (None, "fork"):
            smaller = _shrink_on_path(target, data, mode)
            if reference.run(smaller).edges.tolist() == edges:
                return smaller
    raise PyfuzzError(
        "The target takes different edges each time that it runs this input, so there is nothing "
        "to keep. Look for threads, or for state outside the process."
    )


def _shrink_on_path(target: Target, data: bytes, mode: str | None) -> bytes:
    def judge(candidates: list[bytes]) -> int | None:
        failures = executor.run_batch(channel.load(candidates))
        same = channel.paths[: executor.completed] == path
        same[[each.index for each in failures if each.status is not Status.OK]] = False
        return int(same.argmax()) if same.any() else None

    edges_only = replace(
        target.executable(FAST, mode), scanned_features=target.fast.features.edge_features
    )
    with Executor(edges_only) as executor:
        channel = executor.channel
        executor.run(data)  # A harness may set itself up in its first call.
        executor.run(data)
        path = channel.paths[0]
        return shrink(data, judge)
