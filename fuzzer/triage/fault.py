"""What went wrong in one run, and when two such things are the same bug."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import NamedTuple

from pyfuzz.passes.roles import Role
from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.target import Target
from pyfuzz.triage.symbolizer import Frame

TIMEOUT, OUT_OF_MEMORY, LEAK, STACK_OVERFLOW = "timeout", "out-of-memory", "leak", "stack-overflow"
OVERWRITES_INPUT, DOUBLE_FREE, ABORT, FPE = "overwrites-input", "double-free", "abort", "fpe"
EXIT = "exit"

# One bad access is reported in many words, depending on where it happens to land.
_NULL_USES = ("null-pointer-use", "nullptr-", "invalid-null-argument")
_BAD_ACCESSES = (
    *("segv", "unknown-crash", "wild-addr", "use-after", "buffer-overflow", "buffer-underflow"),
    *("container-overflow", "negative-size-param", "param-overlap", "out-of-bounds-index"),
    *("insufficient-object-size", "pointer-overflow", *_NULL_USES),
)
_BAD_FREES = (DOUBLE_FREE, "bad-free", "alloc-dealloc-mismatch", "new-delete-type-mismatch")
_NULL_BYTES = 1 << 16
"""Nothing is mapped below this address."""
_ADJACENT_BYTES = 8
_STACK_DEPTH = 8
"""How many frames tell two stacks apart."""


class Detector(IntEnum):
    """What noticed a fault. Of two reports of one bug, the higher detector's says more."""

    UNDEFINED_BEHAVIOUR = 0
    LEAK_CHECK = 1
    SYSTEM = 2
    SANITIZER = 3


class Severity(IntEnum):
    """The gravest sorts first."""

    WRITE = 0
    READ = 1
    NULL_POINTER = 2
    OTHER_MEMORY_ERROR = 3
    CRASH = 4
    LIMIT = 5
    UNDEFINED_BEHAVIOUR = 6
    LEAK = 7


class Landing(Enum):
    """Where a bad access went."""

    NULL = "through a null pointer"
    FREED = "into a freed block"
    ADJACENT = "just outside an object"
    WILD = "anywhere else"


class Access(NamedTuple):
    is_write: bool = False
    object_size: int | None = None
    offset: int | None = None
    """From the object's start. If no object is known, this is the address."""
    object: str = ""


class Cause(NamedTuple):
    """The code that chose the bad value. Its places are keys that stay the same when lines move."""

    culprit: int = 0
    """The index of the first frame outside the helpers."""
    site: str = ""
    """Empty in a report of format 1, which is grouped by its innermost line."""
    run: str = ""
    """The same for lines that have the same indexes and no decision between them."""
    allocation: str = ""
    release: str = ""
    roles: int = 0
    """What the site and its helpers do, as `Role`s."""
    name: str = ""
    """A finding's id, which is the same on any machine."""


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
    allocated: tuple[Frame, ...] = ()
    freed: tuple[Frame, ...] = ()
    output: str = ""
    """The last lines that the target printed."""
    access: Access = field(default_factory=Access)
    cause: Cause = field(default_factory=Cause)

    @property
    def is_fatal(self) -> bool:
        return self.detector >= Detector.SYSTEM

    @property
    def is_bad_access(self) -> bool:
        return any(word in self.kind for word in _BAD_ACCESSES)

    @property
    def is_memory_error(self) -> bool:
        return self.is_bad_access or self.kind in (*_BAD_FREES, OVERWRITES_INPUT, OUT_OF_MEMORY)

    @property
    def culprit(self) -> Frame | None:
        """The frame in which the fix most likely belongs."""
        return self.frames[self.cause.culprit] if self.frames else None

    @property
    def family(self) -> str:
        """The kinds that one bug can show as have one family."""
        if self.is_bad_access or self.kind == DOUBLE_FREE:
            return "segv"
        return FPE if self.kind == "integer-divide-by-zero" else self.kind

    @property
    def stack(self) -> tuple[Frame, ...]:
        """The way to the fault, however deep it recursed."""
        return tuple(dict.fromkeys(self.frames))[:_STACK_DEPTH]

    @property
    def recursion(self) -> set[str]:
        depths = Counter(frame.function for frame in self.frames)
        return {function for function, depth in depths.items() if depth > 2}

    @property
    def severity(self) -> Severity:
        if not self.is_fatal:
            return Severity.LEAK if self.kind == LEAK else Severity.UNDEFINED_BEHAVIOUR
        if self.kind in (TIMEOUT, OUT_OF_MEMORY):
            return Severity.LIMIT
        if self.kind in _BAD_FREES:
            return Severity.WRITE
        if self.is_bad_access:
            if self._landing is Landing.NULL:
                return Severity.NULL_POINTER
            return Severity.WRITE if self.access.is_write else Severity.READ
        is_memory = self.kind in (UNINITIALIZED, OVERWRITES_INPUT, "data-race")
        return Severity.OTHER_MEMORY_ERROR if is_memory else Severity.CRASH

    def is_same_bug(self, other: Fault) -> bool:
        """Whether the same code chose the bad value. In doubt it is not."""
        ours, theirs = self.cause, other.cause
        if self.family != other.family:
            return False
        if self.kind in (TIMEOUT, STACK_OVERFLOW) or not (ours.site and theirs.site):
            return not self._places().isdisjoint(other._places())
        if ours.release and theirs.release:
            # Of two stray frees after one right one, each needs a fix.
            are_strays = self.kind == other.kind == DOUBLE_FREE and ours.site != theirs.site
            return ours.release == theirs.release and not are_strays
        landings = {self._landing, other._landing}
        is_overrun = landings == {Landing.ADJACENT}
        if ours.site != theirs.site:
            return (
                is_overrun and ours.allocation == theirs.allocation and self._overruns_like(other)
            )
        if (
            self.family != "segv"
            or ours.roles & Role.INDEXES_BY_CONTENT
            or Landing.WILD in landings
        ):
            return True
        if is_overrun and self._is_on_heap and other._is_on_heap:
            return ours.allocation == theirs.allocation  # Either may be the one that is too short.
        return len(landings) == 1 or bool(ours.roles & Role.INDEXES)

    def resembles(self, earlier: Fault) -> bool:
        """Whether it can be the same bug, in a program that has been edited since."""
        ours = {frame.function for frame in self.frames[: self.cause.culprit + 1]}
        is_there = earlier.culprit.function in ours if earlier.culprit else not ours
        # An edit elsewhere can change which of its functions count as helpers.
        depth = earlier.cause.culprit + 1
        ways = {tuple(frame.function for frame in each.frames[:depth]) for each in (self, earlier)}
        is_there |= len(ways) == 1
        return self.is_same_bug(earlier) or (self.family == earlier.family and is_there)

    def _overruns_like(self, other: Fault) -> bool:
        """Whether one bad value takes two lines over the end of their object.

        If a write fails although it checks its position, the block is shorter than its limit says.
        """
        bounded = [
            each._is_on_heap and each.access.is_write and each.cause.roles & Role.IS_BOUNDED
            for each in (self, other)
        ]
        is_short = all(bounded) or (any(bounded) and self.access == other.access)
        return is_short or self.cause.run == other.cause.run

    @property
    def _is_on_heap(self) -> bool:
        return bool(self.allocated) and self.kind.startswith("heap")

    @property
    def _landing(self) -> Landing:
        size, offset = self.access.object_size, self.access.offset
        if self.freed:
            return Landing.FREED
        if any(word in self.kind for word in _NULL_USES):
            return Landing.NULL
        if offset is None:
            return Landing.WILD
        if size is None:
            return Landing.NULL if 0 < offset + 1 <= _NULL_BYTES else Landing.WILD
        is_adjacent = -_ADJACENT_BYTES <= offset < size + _ADJACENT_BYTES
        return Landing.ADJACENT if is_adjacent else Landing.WILD

    def _places(self) -> set[object]:
        if not self.frames:
            return {None}
        top = self.frames[0]
        if self.kind == STACK_OVERFLOW:
            return {top.function, *self.recursion}
        return {(top.file, line) for line in range(top.line, max(top.line, self.last_line) + 1)}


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
    def of(cls, target: Target) -> Conditions:
        return cls(target.spec.sanitizers, target.options.timeout_ms, target.options.memory_mb)

    def could_show(self, fault: Fault, found_under: Conditions) -> bool:
        if fault.kind == TIMEOUT:
            return self.timeout_ms <= found_under.timeout_ms
        if fault.kind == OUT_OF_MEMORY and self.memory_mb > found_under.memory_mb:
            return False
        is_plain = fault.detector is Detector.SYSTEM
        needed = (
            {"memory"} if fault.kind == UNINITIALIZED else {*found_under.sanitizers} - {"memory"}
        )
        return is_plain or needed <= set(self.sanitizers)
