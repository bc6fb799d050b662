"""One list from the findings of several harnesses. A bug that two of them reach is one finding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pyfuzz.corpus.inputs import numbered
from pyfuzz.passes.roles import Role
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
    return any(_is_same_bug(ours, theirs) for ours in first.faults for theirs in second.faults)


def _is_same_bug(first: Fault, second: Fault) -> bool:
    """Each harness's program has blamed a line without knowing of the other's calls."""
    if _is_in_helper_of_harness(first) and _is_in_helper_of_harness(second):
        return first.stack == second.stack
    return first.is_same_bug(second) or _differ_only_in_harness(first, second)


def _is_in_helper_of_harness(fault: Fault) -> bool:
    """Whether it writes past the harness's own object, just as the harness has told it to."""
    roles, size = Role(fault.cause.roles), fault.access.object_size
    is_handed = Role.USES_ARGUMENTS in roles and len(_shared(fault.frames, fault)) == 1
    is_own = size is not None and not _shared(fault.allocated[:1], fault)
    return is_handed and is_own and fault.access.is_write


def _differ_only_in_harness(first: Fault, second: Fault) -> bool:
    """Whether the shared code fails in just the same way, as on two harnesses' copies of an input.

    It is two bugs if each harness is blamed for it.
    """
    faults = first, second
    if first.kind != second.kind or all(n.culprit not in _shared(n.frames, n) for n in faults):
        return False
    ours, theirs = ([_shared(n, it) for n in (it.frames, it.allocated, it.freed)] for it in faults)
    return ours == theirs and ours[0][:1] == list(first.frames[:1]) == list(second.frames[:1])


def _shared(stack: Sequence[Frame], fault: Fault) -> list[Frame]:
    own = {frame.file for frame in fault.frames if frame.function == HARNESS}
    return [frame for frame in stack if frame.file not in own]
