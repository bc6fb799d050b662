"""One list from the findings of several harnesses. A bug that two of them reach is one finding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyfuzz.corpus.inputs import numbered
from pyfuzz.runtime import HARNESS
from pyfuzz.triage.fault import Fault
from pyfuzz.triage.finding import Finding, gravest_first
from pyfuzz.triage.symbolizer import Frame


def merge_findings(by_harness: Mapping[str, Sequence[Finding]]) -> list[Finding]:
    """Copies, with their `targets`. The first of those is the one that the input is for."""
    groups: list[dict[str, Finding]] = []
    for name, findings in by_harness.items():
        for finding in findings:
            # Each harness has told its own findings apart already.
            others = (each for each in groups if name not in each)
            group = next((n for n in others if any(_are_one(finding, it) for it in n.values())), {})
            groups += [group] * (not group)
            group[name] = finding
    merged: dict[str, Finding] = {}
    for finding in map(_as_one, groups):
        finding.id = next(each for each in numbered(finding.id, "-") if each not in merged)
        merged[finding.id] = finding
    return gravest_first(merged.values())


def _as_one(group: dict[str, Finding]) -> Finding:
    def quality(name: str) -> tuple[object, ...]:
        each = group[name]
        return (
            each.reproducible,
            each.was_reproduced,
            each.fault.detector,
            -each.fault.severity,
            each.is_minimized,
        )

    best, findings = max(group, key=quality), group.values()
    return replace(
        group[best],
        targets=[best, *(name for name in group if name != best)],
        count=sum(max(each.count, 1) for each in findings),
        seconds=min(each.seconds for each in findings),
        known=any(each.known for each in findings),
    )


def _are_one(first: Finding, second: Finding) -> bool:
    pairs = ((ours, theirs) for ours in first.faults for theirs in second.faults)
    return any(
        ours.is_same_bug(theirs) or _differ_only_in_harness(ours, theirs) for ours, theirs in pairs
    )


def _differ_only_in_harness(first: Fault, second: Fault) -> bool:
    """Whether the shared code fails in just the same way, as on two harnesses' copies of an input.

    It is two bugs if each harness is blamed for it.
    """
    if first.kind != second.kind or all(
        n.culprit not in _shared(n.frames, n) for n in (first, second)
    ):
        return False
    ours, theirs = (
        [_shared(n, each) for n in (each.frames, each.allocated, each.freed)]
        for each in (first, second)
    )
    return ours == theirs and ours[0][:1] == list(first.frames[:1]) == list(second.frames[:1])


def _shared(stack: Sequence[Frame], fault: Fault) -> list[Frame]:
    own = {frame.file for frame in fault.frames if frame.function == HARNESS}
    return [frame for frame in stack if frame.file not in own]
