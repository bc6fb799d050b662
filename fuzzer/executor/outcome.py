"""What became of one input."""

import re
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.native import lib

BUCKET_FLOORS = (1, 2, 3, 4, 8, 16, 32, 128)
"""The smallest hit count of each of AFL's buckets."""

_BUCKET_BITS = ((1 << np.digitize(np.arange(256), BUCKET_FLOORS)) >> 1).astype(np.uint8)


class Status(IntEnum):
    OK = lib.STATUS_OK
    REJECTED = lib.STATUS_REJECTED
    NO_START = lib.STATUS_NO_START
    OVERSIZED = lib.STATUS_OVERSIZED
    CRASH = lib.STATUS_CRASH
    TIMEOUT = lib.STATUS_TIMEOUT
    OUT_OF_MEMORY = lib.STATUS_OUT_OF_MEMORY

    @property
    def words(self) -> str:
        return self.name.lower().replace("_", " ")


class Reporting(IntEnum):
    """Which inputs get an `Outcome`, besides those that fail."""

    FAILURES = lib.REPORT_FAILURES
    NOVEL = lib.REPORT_NOVEL
    ALL = lib.REPORT_ALL


@dataclass(frozen=True, slots=True, eq=False)
class Outcome:
    index: int
    """The input's place among those that were run together."""
    status: Status
    signal: int
    edges: NDArray[np.uint32]
    """The IDs that were hit, ascending. The search gets the counters' places in the map instead."""
    counts: NDArray[np.uint32]
    report: str
    """The stacks and sanitizer reports that the runtime recorded."""
    earlier_inputs: int
    """How many inputs the same process had run before."""
    allocated: int
    """Bytes, in large blocks."""

    @property
    def failed(self) -> bool:
        return self.status > Status.REJECTED

    @property
    def buckets(self) -> NDArray[np.uint8]:
        """For each edge, the bit of its hit count's bucket."""
        return _BUCKET_BITS.take(self.counts, mode="clip")

    def differs_from(self, other: "Outcome") -> NDArray[np.uint32]:
        """The edges that the two runs put in different buckets."""
        if self.edges.tobytes() == other.edges.tobytes():
            differing: NDArray[np.uint32] = self.edges[self.buckets != other.buckets]
            return differing
        ours, theirs = (each.edges.astype(np.int64) << 8 | each.buckets for each in (self, other))
        return np.unique(np.setxor1d(ours, theirs) >> 8).astype(np.uint32)


def loaded_libraries(outcome: Outcome) -> list[Path]:
    """Those that a watched run opened with dlopen, and that had no instrumented build."""
    return list(map(Path, re.findall(r"^==pyfuzz== loaded (.*)$", outcome.report, re.MULTILINE)))
