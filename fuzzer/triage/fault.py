"""What went wrong in one run, and when two such things are the same bug."""

from collections import Counter
from dataclasses import dataclass
from enum import IntEnum

from pyfuzz.triage.symbolizer import Frame

TIMEOUT, OUT_OF_MEMORY, LEAK, STACK_OVERFLOW = "timeout", "out-of-memory", "leak", "stack-overflow"

# One bad access is reported in many words, depending on where it happens to land.
_BAD_ACCESSES = (
    *("segv", "unknown-crash", "wild-addr", "use-after", "buffer-overflow", "buffer-underflow"),
    *("container-overflow", "negative-size-param", "param-overlap", "null-pointer-use"),
    *("out-of-bounds-index", "insufficient-object-size", "pointer-overflow", "nullptr-"),
    "invalid-null-argument",
)


class Witness(IntEnum):
    """Who saw the fault. Of two accounts of one bug, the higher says more."""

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
    witness: Witness
    details: str = ""
    """The whole report, symbolized."""

    @property
    def is_fatal(self) -> bool:
        return self.witness >= Witness.SYSTEM

    def is_same_bug(self, other: "Fault") -> bool:
        return self._family() == other._family() and not self._places().isdisjoint(other._places())

    def resembles(self, other: "Fault") -> bool:
        """Whether it can be the same bug, in a program whose lines have moved since."""
        functions = [[frame.function for frame in each.frames[:1]] for each in (self, other)]
        same_family = self._family() == other._family()
        return self.is_same_bug(other) or (same_family and functions[0] == functions[1])

    def _family(self) -> str:
        if any(word in self.kind for word in _BAD_ACCESSES):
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
        # A loop is caught on any of its lines.
        return {(top.file, top.function if self.kind == TIMEOUT else top.line)}
