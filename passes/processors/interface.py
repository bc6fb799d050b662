"""All that the Python code needs to know about a processor."""

from typing import NamedTuple


class Reading(NamedTuple):
    """A call that gives a random number or a count of cycles."""

    callee: str
    """A pattern for the call's text, from its callee to the end of its arguments."""
    is_random: bool
    bits: int = 64
    second: str = ""
    """If the result is a pair, its second half as a typed constant."""


class Processor(NamedTuple):
    machine: str
    """As in `uname -m`, in clang's targets, and in the name of its file in runtime/processors."""
    kernel_name: str
    audit_arch: int
    """What seccomp calls it."""
    max_page_bytes: int
    """Shared variables are aligned to this, so that a build suits any kernel."""
    long_double: str
    traps_division: bool
    """Whether an integer division by zero, or one that overflows, raises SIGFPE."""
    splits_pairs: bool
    """Whether a structure that fills two registers is two parameters in IR, and not one array."""
    saturating_increment: str | None
    """Inline assembly, with its constraints, that adds 1 to a byte in memory if below `most`."""
    readings: tuple[Reading, ...]
    readings_in_source: bytes
    """This pattern matches C or C++ code that may make one of the readings."""
