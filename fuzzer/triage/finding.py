"""One bug, with the inputs that show it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pyfuzz.corpus.cases import Case
from pyfuzz.corpus.inputs import numbered
from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.triage.fault import STACK_OVERFLOW, TIMEOUT, Conditions, Fault
from pyfuzz.triage.reproducer import Verdict

MAX_STACKS = 8
"""A finding keeps an input for so many distinct stacks."""


class Variant(NamedTuple):
    """An input that shows a finding's bug with another stack."""

    fault: Fault
    input: Path


@dataclass(eq=False)
class Finding:
    fault: Fault
    input: Path
    conditions: Conditions
    id: str
    count: int = 1
    reproducible: bool = True
    """Whether the input shows the bug by itself, in a fresh process."""
    earlier_inputs: Path | None = None
    """A directory of the inputs that must run before it."""
    fixed: bool = False
    known: bool = False
    """Whether an input that `--known` names shows it."""
    seconds: float = 0.0
    """From the start of the campaign's fuzzing to its first failure."""
    is_minimized: bool = False
    variants: list[Variant] = field(default_factory=list)
    digests: dict[str, str] = field(default_factory=dict)
    """Of its saved inputs, by their names. A file that differs is damaged."""
    machines: list[str] = field(default_factory=lambda: [PROCESSOR.machine])
    """The processors on which it has shown. A bug may rest on the sign of `char`, say."""
    targets: list[str] = field(default_factory=list)
    """The harnesses that reach it. `merge_findings` fills this in."""

    @property
    def was_reproduced(self) -> bool:
        return self.reproducible or self.earlier_inputs is not None

    @property
    def has_shown_here(self) -> bool:
        return PROCESSOR.machine in self.machines

    @property
    def faults(self) -> list[Fault]:
        return [self.fault, *(each.fault for each in self.variants)]

    def note_shown(self) -> None:
        self.machines = sorted({*self.machines, PROCESSOR.machine})

    def is_improved_by(self, fault: Fault, verdict: Verdict) -> bool:
        """Whether the verdict is a better report of this bug than the one on file."""
        new = verdict.is_standalone, verdict.reproduced, fault.detector, -fault.severity
        old = self.reproducible, self.was_reproduced, self.fault.detector, -self.fault.severity
        return self.fixed or new > old

    def has_room_for(self, fault: Fault) -> bool:
        """Whether its stack is worth an input. Those of hangs and recursions differ by chance."""
        is_new = all(fault.stack != each.stack for each in self.faults)
        is_telling = fault.kind not in (TIMEOUT, STACK_OVERFLOW)
        return is_new and is_telling and len(self.faults) < MAX_STACKS

    def as_json(self) -> dict[str, Any]:
        fault = self.fault
        stacks = {"frames": fault.frames, "allocated": fault.allocated, "freed": fault.freed}
        return {
            "id": self.id,
            "kind": fault.kind,
            "message": fault.message,
            "input": str(self.input),
            **{key: [frame._asdict() for frame in frames] for key, frames in stacks.items()},
            "output": fault.output,
            "count": max(self.count, 1),
            "seconds": self.seconds,
            "known": self.known,
            "targets": self.targets,
            "reproducible": self.reproducible,
            "earlier_inputs": self.earlier_inputs and str(self.earlier_inputs),
            "other_inputs": [str(each.input) for each in self.variants],
        }

    def earlier_paths(self) -> list[Path]:
        return sorted(self.earlier_inputs.glob("*")) if self.earlier_inputs else []

    def case(self) -> Case:
        return Case(self.input.read_bytes(), [path.read_bytes() for path in self.earlier_paths()])


def known_as(fault: Fault, findings: Iterable[Finding]) -> Finding | None:
    return next((each for each in findings if any(map(fault.is_same_bug, each.faults))), None)


def unused_id(fault: Fault, findings: Sequence[Finding]) -> str:
    names = numbered(fault.cause.name, "-")
    return next(name for name in names if all(name != each.id for each in findings))


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda each: (each.fault.severity, each.known))
