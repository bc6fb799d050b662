"""What went wrong in one run, and when two such things are the same bug."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import IntEnum

from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.target import Target
from pyfuzz.triage.symbolizer import Frame

TIMEOUT, OUT_OF_MEMORY, LEAK, STACK_OVERFLOW = "timeout", "out-of-memory", "leak", "stack-overflow"
OVERWRITES_INPUT = "overwrites-input"

# One bad access is reported in many words, depending on where it happens to land.
_BAD_ACCESSES = (
    *("segv", "unknown-crash", "wild-addr", "use-after", "buffer-overflow", "buffer-underflow"),
    *("container-overflow", "negative-size-param", "param-overlap", "null-pointer-use"),
    *("out-of-bounds-index", "insufficient-object-size", "pointer-overflow", "nullptr-"),
    "invalid-null-argument",
)

# A failure inside such a helper is blamed on its caller.
_ALLOCATORS = r"(?i:\w*(?:[mcz]alloc|realloc|strn?dup|memdup)\w*|x?alloc(?:ate)?|operator new)"
_DEALLOCATORS = re.compile(r"(?i:\w*(?:free|realloc|dealloc)\w*|operator delete\S*)")
_HELPERS = {
    "double-free": _DEALLOCATORS,
    "abort": re.compile(r"(?i:(?:\w*_)?(?:die|fatal(?:_?error)?|panic|(?:assert|check)_?fail\w*))"),
    LEAK: re.compile(_ALLOCATORS),
    OUT_OF_MEMORY: re.compile(_ALLOCATORS),
}


class Detector(IntEnum):
    """What noticed a fault. Of two reports of one bug, the higher detector's says more."""

    UNDEFINED_BEHAVIOUR = 0
    LEAK_CHECK = 1
    SYSTEM = 2
    SANITIZER = 3


@dataclass(frozen=True)
class Fault:
    kind: str
    message: str
    frames: tuple[Frame, ...]
    """The target's own, innermost first."""
    detector: Detector
    details: str = ""
    """The whole report, symbolized."""
    last_line: int = 0
    """Where a hang's loop ends. It starts at the innermost frame's line."""
    freed_by: tuple[Frame, ...] = ()
    """The stack that freed the block, if this process has seen the fault."""

    @property
    def is_fatal(self) -> bool:
        return self.detector >= Detector.SYSTEM

    @property
    def is_bad_access(self) -> bool:
        return any(word in self.kind for word in _BAD_ACCESSES)

    @property
    def is_memory_error(self) -> bool:
        others = "double-free", "bad-free", OVERWRITES_INPUT, OUT_OF_MEMORY
        return self.is_bad_access or self.kind in others

    def is_same_bug(self, other: "Fault") -> bool:
        frees = {_blame(each.freed_by, _DEALLOCATORS) for each in (self, other) if each.freed_by}
        is_alike = self._family() == other._family() and len(frees) <= 1
        return is_alike and not self._places().isdisjoint(other._places())

    def resembles(self, other: "Fault") -> bool:
        """Whether it can be the same bug, in a program whose lines have moved since."""
        functions = [[frame.function for frame in each.frames[:1]] for each in (self, other)]
        same_family = self._family() == other._family()
        return self.is_same_bug(other) or (same_family and functions[0] == functions[1])

    def _family(self) -> str:
        if self.is_bad_access:
            return "segv"
        return "fpe" if self.kind == "integer-divide-by-zero" else self.kind

    def _places(self) -> set[object]:
        """Callers are left out: a bug that is reached along many paths is still one bug."""
        if not self.frames:
            return {None}
        top = self.frames[0]
        if self.kind == STACK_OVERFLOW:
            depths = Counter(frame.function for frame in self.frames)
            return {top.function, *(function for function, depth in depths.items() if depth > 2)}
        if self.kind == TIMEOUT:
            return {(top.file, line) for line in range(top.line, max(top.line, self.last_line) + 1)}
        return {_blame(self.frames, _HELPERS.get(self.kind))}


def _blame(frames: tuple[Frame, ...], helper: re.Pattern[str] | None) -> tuple[str, int]:
    """The innermost line outside the functions with a helper's name."""
    names = ((frame, frame.function.partition("(")[0].split("::")[-1]) for frame in frames)
    others = (frame for frame, name in names if not (helper and helper.fullmatch(name)))
    culprit = next(others, frames[0])
    return culprit.file, culprit.line


def distinct(faults: list[Fault]) -> list[Fault]:
    """One run's faults, with only the best report of each bug."""
    kept: list[Fault] = []
    for fault in sorted(faults, key=lambda each: -each.detector):
        if not any(map(fault.is_same_bug, kept)):
            kept.append(fault)
    return kept


@dataclass(frozen=True)
class Conditions:
    """The settings that decide which faults a run can show."""

    sanitizers: tuple[str, ...]
    timeout_ms: int
    memory_mb: int

    @classmethod
    def of(cls, target: Target) -> "Conditions":
        return cls(target.spec.sanitizers, target.options.timeout_ms, target.options.memory_mb)

    def could_show(self, fault: Fault, found_under: "Conditions") -> bool:
        if fault.kind == TIMEOUT:
            return self.timeout_ms <= found_under.timeout_ms
        if fault.kind == OUT_OF_MEMORY and self.memory_mb > found_under.memory_mb:
            return False
        is_plain = fault.detector is Detector.SYSTEM
        needed = (
            {"memory"} if fault.kind == UNINITIALIZED else {*found_under.sanitizers} - {"memory"}
        )
        return is_plain or needed <= set(self.sanitizers)
