"""Telling whether a stored finding is still there, in the target as it is now."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pyfuzz.cache import digest
from pyfuzz.corpus.cases import Case
from pyfuzz.platforms import PROCESSOR_NAMES
from pyfuzz.triage.fault import Fault, distinct
from pyfuzz.triage.finding import Finding, Variant
from pyfuzz.triage.finding_store import FindingStore
from pyfuzz.triage.reproducer import Reproducer, Verdict

_TRIES, _RETRY_SECONDS = 30, 1.0
"""A bug that shows only now and then must not pass for fixed."""


class Recheck(NamedTuple):
    runs: list[tuple[Path, Verdict]]
    """The last run of each input that was tried."""
    again: Variant | None
    """The bug as it shows now, and the input that shows it."""
    is_gone: bool
    """If it neither shows nor is gone, nothing can be said."""

    @property
    def other_failures(self) -> list[bytes]:
        """The inputs that now show only another bug."""
        passed = self.runs[:-1] if self.again else self.runs
        return [verdict.case.data for _, verdict in passed if verdict.faults]

    def changes(self, finding: Finding) -> bool:
        """Whether the finding is no longer as it is stored."""
        if self.again:
            return finding.fixed or not finding.has_shown_here or self.again.input != finding.input
        return self.is_gone and not finding.fixed

    def new_failures(self, results: Mapping[Finding, Recheck]) -> list[bytes]:
        """The inputs that now show a bug which is none of these findings."""
        shown = [each.again.fault for each in results.values() if each.again]
        return [
            verdict.case.data
            for _, verdict in self.runs
            if any(not any(map(fault.is_same_bug, shown)) for fault in verdict.faults)
        ]


def recheck(finding: Finding, others: Sequence[Finding], reproducer: Reproducer) -> Recheck:
    runs = []
    for stored, case, tries in _trials(finding):
        deadline = time.monotonic() + _RETRY_SECONDS
        for _ in range(tries):
            verdict = reproducer.examine_for(stored.fault, case)
            faults = sorted(distinct(verdict.faults), key=lambda n: not n.is_same_bug(stored.fault))
            again = next((n for n in faults if _is_still(n, stored.fault, finding, others)), None)
            if again or time.monotonic() > deadline:
                break
        runs.append((stored.input, verdict))
        if again:
            return Recheck(runs, Variant(again, stored.input), False)
    is_fair = finding.was_reproduced and reproducer.could_show(finding.fault, finding.conditions)
    if is_fair and not finding.fixed and (doubt := _doubt(finding)):
        reproducer.target.progress.note(
            f"{doubt}, or drop the finding by deleting {finding.input}."
        )
        is_fair = False
    return Recheck(runs, None, is_fair)


def _doubt(finding: Finding) -> str:
    """Why a finding that no longer shows may still be there, and what to do."""
    verdict = f"so {finding.id} cannot count as fixed"
    if damaged := damaged_input(finding):
        return f"{damaged} is missing, empty or not as it was saved, {verdict}. Restore it"
    if not finding.has_shown_here:
        theirs = PROCESSOR_NAMES[finding.machines[0]]
        return f"This processor is not {theirs}, {verdict}. Check it on one"
    return ""


def store_result(finding: Finding, result: Recheck, store: FindingStore) -> None:
    """If only another stack's input still fails, that becomes the finding's own."""
    finding.fixed = not result.again and (result.is_gone or finding.fixed)
    case = None
    if result.again:
        finding.note_shown()
    if result.again and result.again.input != finding.input:
        (shown,) = (each for each in finding.variants if each.input == result.again.input)
        finding.variants = [each for each in finding.variants if each is not shown]
        store.add_variant(finding, finding.fault, finding.input.read_bytes())
        case, finding.fault = Case(shown.input.read_bytes()), shown.fault
        finding.reproducible, finding.is_minimized = True, False
    elif result.again:
        case = finding.case()  # The files have proved themselves, whatever their digests say.
    is_changed = case and (damaged_input(finding) or finding.input.name not in finding.digests)
    store.save(finding, case if is_changed or len(result.runs) > 1 else None, is_news=False)


def damaged_input(finding: Finding) -> Path | None:
    """Format 1 has no digests, so there only an empty file is in doubt."""
    contents = {path: [path] for path in (finding.input, *(n.input for n in finding.variants))}
    if finding.earlier_inputs:
        contents[finding.earlier_inputs] = finding.earlier_paths()
    for path, files in contents.items():
        data = [each.read_bytes() for each in files if each.exists()]
        expected = finding.digests.get(path.name)
        if digest(*data) != expected if expected else data in ([], [b""]):
            return path
    return None


def _trials(finding: Finding) -> Iterator[tuple[Variant, Case, int]]:
    yield Variant(finding.fault, finding.input), finding.case(), 1 if finding.fixed else _TRIES
    for variant in (each for each in finding.variants if each.input.exists()):
        yield variant, Case(variant.input.read_bytes()), 1


def _is_still(fault: Fault, stored: Fault, finding: Finding, others: Sequence[Finding]) -> bool:
    """After a fix, the input may run on into another finding's bug in the same function."""
    if fault.is_same_bug(stored):
        return True
    theirs = (n for each in others if each is not finding and not each.fixed for n in each.faults)
    return fault.resembles(stored) and not any(
        n.cause.site and fault.is_same_bug(n) for n in theirs
    )
