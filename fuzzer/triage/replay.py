"""Running inputs once each, and telling which bugs they show."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from pyfuzz.corpus.inputs import Input, in_chunks, read_inputs
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Reporting, Status
from pyfuzz.target import Target
from pyfuzz.triage.casebook import distinct, improves, investigate, known_as
from pyfuzz.triage.examiner import Examiner
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.suspects import Suspect

FEW_INPUTS = 100
"""Up to this many, each gets a process of its own. More are sifted in bulk first."""


class Replayed(NamedTuple):
    path: Path
    output: bytes
    failed: bool


class Replay:
    def __init__(self, target: Target) -> None:
        target.build_for_triage()
        self.findings: list[Finding] = []
        self.gone: list[Finding] = []
        self.inputs = 0
        self._target = target
        self._resources = ExitStack()
        self._examiner = self._resources.enter_context(closing(Examiner(target)))

    def close(self) -> None:
        self._resources.close()

    def retry(self, finding: Finding) -> Replayed:
        """Run a campaign's finding again, after the earlier inputs that it needs."""
        case = finding.case()
        examination = self._examiner.examine(case)
        self.inputs += 1
        faults = distinct(examination.faults)
        conditions = self._examiner.conditions
        is_fair = conditions.could_show(finding.fault, finding.conditions)
        if is_fair and not any(each.resembles(finding.fault) for each in faults):
            self.gone.append(finding)
        for fault in faults:
            if not known_as(fault, self.findings):
                self.findings.append(
                    Finding(
                        fault,
                        finding.input,
                        conditions,
                        1,
                        not case.earlier,
                        finding.earlier_inputs,
                    )
                )
        return Replayed(finding.input, examination.output, bool(faults))

    def run(self, paths: Sequence[Path]) -> Iterator[Replayed]:
        """Yields the inputs that were looked at singly."""
        target, progress = self._target, self._target.progress
        with target.fast_executor() as fast, target.checking_executor(thorough=False) as checking:
            target.warn_of_denials(fast, paths)
            executors = [fast, checking] if len(paths) > 1 else []
            for done, chunk in enumerate(in_chunks(read_inputs(paths, progress.note), FEW_INPUTS)):
                progress.stage("Replaying", done * FEW_INPUTS, len(paths))
                suspects = _sift(chunk, executors, everything=len(paths) <= FEW_INPUTS)
                self.inputs += len(chunk)
                for index, suspect in sorted(suspects.items()):
                    yield self._look_at(chunk[index].path, suspect)

    def _look_at(self, path: Path, suspect: Suspect) -> Replayed:
        verdict = investigate(suspect, self._examiner, list)
        reproducible = verdict.reproduced and not verdict.case.earlier
        for fault in distinct(verdict.faults):
            finding = known_as(fault, self.findings)
            if finding is None:
                self.findings.append(
                    Finding(fault, path, self._examiner.conditions, reproducible=reproducible)
                )
                continue
            finding.count += 1
            if improves(finding, fault, verdict):
                finding.fault, finding.input, finding.reproducible = fault, path, reproducible
        return Replayed(path, verdict.output, bool(verdict.faults))


def _sift(chunk: list[Input], executors: list[Executor], everything: bool) -> dict[int, Suspect]:
    inputs = [each.data for each in chunk]
    suspects = dict(enumerate(map(Suspect, inputs))) if everything else {}
    for executor in executors:
        for start, count in executor.batches(inputs):
            for outcome in executor.run_batch(count, Reporting.FAILURES):
                index = start + outcome.index
                before = inputs[max(0, index - outcome.earlier_inputs) : index]
                sighting = (outcome, executor) if outcome.status is Status.CRASH else None
                suspects[index] = Suspect(inputs[index], sighting, before)
            for offset, unfreed in enumerate(executor.channel.unfreed[: executor.completed]):
                if unfreed > 0:
                    suspects.setdefault(start + offset, Suspect(inputs[start + offset]))
    return suspects
