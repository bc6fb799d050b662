"""The record of a failing input, and telling a new failure from a repeat without symbolizing."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import BUCKET_FLOORS, Outcome, Status
from pyfuzz.passes.features import Numbers

STACK = re.compile(r"(?:^#\d+ .*\n)+", re.MULTILINE)
_OWN_OFFSET = re.compile(r"^#\d+ (?!/lib|/usr/lib).*\+(\w+)$", re.MULTILINE)
_SIGNATURE_FRAMES = 6
_LIMITS = (Status.OVERSIZED, Status.TIMEOUT, Status.OUT_OF_MEMORY)


@dataclass(frozen=True, eq=False)
class Failure:
    """A failing input. With only `data` set, it is an input that is suspected of failing."""

    data: bytes
    signature: Hashable = None
    status: Status = Status.OK
    """It stays `OK` for an error that the program survives, such as undefined behaviour."""
    signal: int = 0
    report: str = ""
    build: str = ""
    """The kind of build that it failed on."""
    mode: str = ""
    earlier_inputs: int = 0
    """How many inputs its process had run before."""
    preceding: Sequence[bytes] = ()
    """The earlier inputs that were in the same batch."""
    features: Numbers = field(default_factory=lambda: np.zeros(0, np.uint32))
    check: int = 0
    """The address of the fast build's check that fired. It may be a false alarm."""
    is_other_way: bool = False
    """It came to a known site by edges that the corpus has too, but that no failure had taken."""
    used_snapshot: bool = False
    stamp: dict[str, int] = field(default_factory=dict)
    """The campaign's time and executions when it heard of it."""

    @classmethod
    def of(cls, outcome: Outcome, executor: Executor, is_other_way: bool = False) -> Failure:
        """The outcome's batch must still be in the executor's channel."""
        index, read = outcome.index, executor.channel.input
        earlier = 0 if is_other_way else outcome.earlier_inputs
        return cls(
            read(index),
            signature(outcome, executor),
            outcome.status,
            outcome.signal,
            outcome.report,
            executor.executable.kind,
            executor.mode,
            earlier,
            list(map(read, range(max(0, index - earlier), index))),
            telling_features(outcome),
            outcome.check,
            is_other_way,
            executor.uses_snapshot,
        )

    @property
    def failed(self) -> bool:
        return self.status > Status.REJECTED


def stack_offsets(report: str) -> list[tuple[str, ...]]:
    """For each stack in the report, the addresses of its innermost frames in the target."""
    return [tuple(_OWN_OFFSET.findall(each)[:_SIGNATURE_FRAMES]) for each in STACK.findall(report)]


def signature(outcome: Outcome, executor: Executor) -> Hashable:
    """Return a key that is equal for failures that are very likely the same bug."""
    stacks = stack_offsets(outcome.report)
    return outcome.site or (executor.executable.kind, outcome.status, outcome.signal, *stacks)


def telling_features(outcome: Outcome) -> Numbers:
    """Return all features of a crash, but only those in loops for an input that hit a limit."""
    looping = outcome.hits >= BUCKET_FLOORS[-1]
    is_limit = outcome.status in _LIMITS and looping.any()
    return outcome.features[looping] if is_limit else outcome.features


class FailingFeatures:
    """A signature cannot tell all bugs apart: two may share an address, and a hang has none."""

    def __init__(self) -> None:
        self._known: dict[Status, set[int]] = defaultdict(set)

    def add(self, status: Status, features: Numbers) -> bool:
        """Tells whether any feature is new among the failures with this status."""
        known = self._known[status]
        before = len(known)
        known.update(features.tolist())
        return len(known) > before
