"""Running inputs once each, and telling which bugs they show."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pyfuzz.compiler.builds import FAST, MEMORY
from pyfuzz.corpus.cases import case_paths, read_case
from pyfuzz.corpus.inputs import Input, in_chunks, read_inputs
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.failure import Failure
from pyfuzz.executor.outcome import Status
from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.target import Target
from pyfuzz.triage.fault import Fault, distinct
from pyfuzz.triage.finding import Finding, Variant, known_as, unused_id
from pyfuzz.triage.known import KnownInputs
from pyfuzz.triage.recheck import Recheck, recheck
from pyfuzz.triage.reproducer import Reproducer, Verdict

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
        self.rechecks: dict[Finding, Recheck] = {}
        self.inputs = 0
        self._target = target
        self._reproducer = Reproducer(target)

    def close(self) -> None:
        self._reproducer.close()

    def retry(self, chosen: Sequence[Finding], stored: Sequence[Finding]) -> Iterator[Replayed]:
        """Run some of a campaign's findings again, each with all of its inputs."""
        for done, finding in enumerate(chosen):
            self._target.progress.stage("Replaying the findings", done, len(chosen))
            self.rechecks[finding] = result = recheck(finding, stored, self._reproducer)
            if result.again:
                earlier = finding.earlier_inputs if result.again.input == finding.input else None
                fault, path = result.again
                now = replace(finding, fault=fault, input=path, earlier_inputs=earlier)
                self.findings.append(replace(now, count=0, known=False, variants=[]))
        # Only now, so that a bug which another finding's input runs into keeps its own id.
        for finding, result in self.rechecks.items():
            for path, verdict in result.runs:
                self.inputs += 1
                yield self._note(path, verdict, finding.earlier_inputs)

    def run_known(self, known: KnownInputs) -> None:
        self.inputs += len(known.paths)
        for path, verdict in known.run(self._reproducer):
            self._note(path, verdict)
            for finding in self.findings:
                finding.known |= any(known_as(fault, [finding]) for fault in verdict.faults)

    def run(self, files: Sequence[Path]) -> Iterator[Replayed]:
        """Yields the inputs that were looked at singly."""
        paths = []
        for path in case_paths(files):
            if path.is_dir():
                self.inputs += 1
                yield self._note(path, self._reproducer.examine(read_case(path)))
            else:
                paths.append(path)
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
                    yield self._note(chunk[index].path, self._reproducer.reproduce(failure))

    def _note(self, path: Path, verdict: Verdict, earlier: Path | None = None) -> Replayed:
        for fault in distinct(verdict.faults):
            self._count(fault, path, verdict, earlier if verdict.case.earlier else None)
        return Replayed(path, verdict.output, bool(verdict.faults))

    def _count(self, fault: Fault, path: Path, verdict: Verdict, earlier: Path | None) -> None:
        finding = known_as(fault, self.findings)
        if finding is None:
            name = unused_id(fault, self.findings)
            finding = Finding(fault, path, self._reproducer.conditions, name, 0, False, earlier)
            self.findings.append(finding)
        finding.count += 1
        shown = Variant(fault, path)
        if finding.is_improved_by(fault, verdict):
            shown, finding.fault, finding.input = Variant(finding.fault, finding.input), fault, path
            finding.reproducible, finding.earlier_inputs = verdict.is_standalone, earlier
            finding.fixed = False
        if finding.has_room_for(shown.fault):
            finding.variants.append(shown)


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
