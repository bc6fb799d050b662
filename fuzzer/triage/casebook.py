"""Turning suspects into findings, one for each bug."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pyfuzz.executor.outcome import Status
from pyfuzz.triage.examiner import Case, Examiner
from pyfuzz.triage.fault import Fault
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.suspects import Suspect


class Verdict(NamedTuple):
    faults: list[Fault]
    case: Case
    reproduced: bool
    output: bytes


def investigate(
    suspect: Suspect, examiner: Examiner, corpus: Callable[[], Sequence[bytes]]
) -> Verdict:
    """Try the input alone, and then after what ran before it."""
    case = Case(suspect.data)
    alone = examiner.examine(case)
    sighting = suspect.sighting
    # A limit that is not reached again was the machine's doing, or that of earlier inputs' leaks.
    must_explain = sighting and sighting[0].status in (Status.CRASH, Status.OK)
    if not sighting or not must_explain or _explains(alone.faults, sighting[0].failed):
        return Verdict(alone.faults, case, True, alone.output)
    for earlier in suspect.histories(corpus):
        later = examiner.examine(Case(suspect.data, earlier))
        if _explains(later.faults, sighting[0].failed):
            return Verdict(later.faults, Case(suspect.data, earlier), True, later.output)
    return Verdict(examiner.read(*sighting), case, False, alone.output)


def _explains(faults: list[Fault], was_fatal: bool) -> bool:
    return any(fault.is_fatal or not was_fatal for fault in faults)


def distinct(faults: list[Fault]) -> list[Fault]:
    """One run's faults, with only the best account of each bug."""
    kept: list[Fault] = []
    for fault in sorted(faults, key=lambda each: -each.witness):
        if not any(map(fault.is_same_bug, kept)):
            kept.append(fault)
    return kept


def known_as(fault: Fault, findings: list[Finding]) -> Finding | None:
    return next((each for each in findings if each.fault.is_same_bug(fault)), None)


def improves(finding: Finding, fault: Fault, verdict: Verdict) -> bool:
    """Whether the verdict is a better account of a known bug than the one on file."""
    reproducible = verdict.reproduced and not verdict.case.earlier
    new = reproducible, verdict.reproduced, fault.witness
    return finding.fixed or new > (
        finding.reproducible,
        finding.was_reproduced,
        finding.fault.witness,
    )
