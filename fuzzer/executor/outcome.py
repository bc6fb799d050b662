"""The result of running one input."""

import re
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.native import lib
from pyfuzz.passes.features import FeatureMap, Numbers

BUCKET_FLOORS = (1, 2, 3, 4, 8, 16, 32, 128)
"""The smallest hit count of each of AFL's buckets."""

MAX_ERRORS: int = lib.MAX_ERRORS

_BUCKET_BITS = ((1 << np.digitize(np.arange(256), BUCKET_FLOORS)) >> 1).astype(np.uint8)


class Status(IntEnum):
    OK = lib.STATUS_OK
    REJECTED = lib.STATUS_REJECTED
    NO_START = lib.STATUS_NO_START
    OVERSIZED = lib.STATUS_OVERSIZED
    TRIPPED = lib.STATUS_TRIPPED
    REPEATED = lib.STATUS_REPEATED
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
    features: Numbers
    """The features that were hit, in ascending order."""
    hits: Numbers
    """The hit count of each of those features."""
    feature_map: FeatureMap | None
    report: str
    """The stacks and sanitizer reports that the runtime recorded."""
    earlier_inputs: int
    """How many inputs the same process had run before."""
    fuel: int
    """What it used: a unit for each loop iteration, and more for large copies and allocations."""
    site: int
    """A hash of where it failed or was stopped, or 0. After a bad index the input goes on."""
    check: int
    """The address of the check that fired, or 0."""
    errors: int = MAX_ERRORS
    """How many the target found in the input. `MAX_ERRORS` is that or more, or unknown."""

    @property
    def failed(self) -> bool:
        return self.status > Status.REJECTED

    @property
    def edges(self) -> Numbers:
        """The IDs of the edges that were taken, ascending."""
        return self._edge_counts()[0]

    @property
    def counts(self) -> Numbers:
        """How often each of the `edges` was taken."""
        return self._edge_counts()[1]

    @property
    def buckets(self) -> NDArray[np.uint8]:
        """For each feature, the bit of its hit count's bucket."""
        return _BUCKET_BITS.take(self.hits, mode="clip")

    def differs_from(self, other: Outcome) -> Numbers:
        """The features that the two runs put in different buckets."""
        if self.features.tobytes() == other.features.tobytes():
            differing: Numbers = self.features[self.buckets != other.buckets]
            return differing
        ours, theirs = (n.features.astype(np.int64) << 8 | n.buckets for n in (self, other))
        return np.unique(np.setxor1d(ours, theirs) >> 8).astype(np.uint32)

    def _edge_counts(self) -> tuple[Numbers, Numbers]:
        assert self.feature_map is not None, "this build has no counters"
        return self.feature_map.edge_counts(self.features, self.hits)


def loaded_libraries(outcome: Outcome) -> list[Path]:
    """The libraries without an instrumented build that a watched run opened with dlopen."""
    return list(map(Path, re.findall(r"^==pyfuzz== loaded (.*)$", outcome.report, re.MULTILINE)))
