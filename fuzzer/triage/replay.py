"""Running inputs once each, and telling which bugs they show."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pyfuzz.compiler.builds import FAST, MEMORY
from pyfuzz.corpus.inputs import Input, in_chunks, read_inputs
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.failure import Failure
from pyfuzz.executor.outcome import Status
from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.target import Target
from pyfuzz.triage.fault import distinct
from pyfuzz.triage.finding import Finding, known_as
from pyfuzz.triage.reproducer import Reproducer

FEW_INPUTS = 100
"""Up to this many, each gets a process of its own. More are first run in bulk."""


class Replayed(NamedTuple):
    path: Path
    output: bytes
    failed: bool


class Replay:
    def __init__(self, target: Target) -> None:
        self._builds = [FAST, *target.sanitized_builds()]
        self.findings: list[Finding] = []
        self.gone: list[Finding] = []
        self.inputs = 0
        self._target = target
        self._reproducer = Reproducer(target)

    def close(self) -> None:
        self._reproducer.close()

    def retry(self, finding: Finding) -> Replayed:
        """Run a campaign's finding again, after the earlier inputs that it needs."""
        verdict, conditions = self._reproducer.examine(finding.case()), self._reproducer.conditions
        self.inputs += 1
        faults = distinct(verdict.faults)
        is_fair = self._reproducer.could_show(finding.fault, finding.conditions)
        if is_fair and not any(each.resembles(finding.fault) for each in faults):
            self.gone.append(finding)
        for fault in faults:
            if not known_as(fault, self.findings):
                inputs = verdict.is_standalone, finding.earlier_inputs
                self.findings.append(Finding(fault, finding.input, conditions, 1, *inputs))
        return Replayed(finding.input, verdict.output, bool(faults))

    def run(self, paths: Sequence[Path]) -> Iterator[Replayed]:
        """Yields the inputs that were looked at singly."""
        target, progress = self._target, self._target.progress
        with ExitStack() as resources:
            kinds = self._builds if len(paths) > 1 else [FAST]
            executors = [resources.enter_context(Executor(target.executable(n))) for n in kinds]
            target.warn_of_denials(executors[0], paths)
            executors = executors if len(paths) > 1 else []
            for done, chunk in enumerate(in_chunks(read_inputs(paths, progress.note), FEW_INPUTS)):
                progress.stage("Replaying", done * FEW_INPUTS, len(paths))
                failures = _sift(chunk, executors, everything=len(paths) <= FEW_INPUTS)
                self.inputs += len(chunk)
                for index, failure in sorted(failures.items()):
                    yield self._look_at(chunk[index].path, failure)

    def _look_at(self, path: Path, failure: Failure) -> Replayed:
        verdict = self._reproducer.reproduce(failure)
        reproducible = verdict.is_standalone
        for fault in distinct(verdict.faults):
            finding = known_as(fault, self.findings)
            if finding is None:
                self.findings.append(
                    Finding(fault, path, self._reproducer.conditions, reproducible=reproducible)
                )
                continue
            finding.count += 1
            if finding.is_improved_by(fault, verdict):
                finding.fault, finding.input, finding.reproducible = fault, path, reproducible
        return Replayed(path, verdict.output, bool(verdict.faults))


def _sift(chunk: list[Input], executors: list[Executor], everything: bool) -> dict[int, Failure]:
    """The inputs that fail or may leak, by their places in the chunk."""
    inputs = [each.data for each in chunk]
    failures = dict(enumerate(map(Failure, inputs))) if everything else {}
    for executor in executors:
        for start, count in executor.batches(inputs):
            for outcome in executor.run_batch(count):
                if executor.executable.kind == MEMORY.name and UNINITIALIZED not in outcome.report:
                    continue
                failure, index = Failure.of(outcome, executor), start + outcome.index
                preceding = inputs[max(0, index - outcome.earlier_inputs) : index]
                is_crash = outcome.status is Status.CRASH
                failures[index] = (
                    replace(failure, preceding=preceding) if is_crash else Failure(failure.data)
                )
            for index, unfreed in enumerate(executor.channel.unfreed[: executor.completed], start):
                if unfreed > 0:
                    failures.setdefault(index, Failure(inputs[index]))
    return failures
