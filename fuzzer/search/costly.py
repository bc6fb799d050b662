"""Rationing the mutants that allocate vast amounts, each of which takes as long as a million."""

from typing import NamedTuple

from pyfuzz.executor.outcome import Outcome

_MIN_BUDGET_BYTES = 8 << 20
_SHARE = 0.02
"""Of all work."""
_FIRST_CREDIT = 20_000_000
_BYTES_PER_UNIT = 2
_MAX_WAITING = 64


class _Waiting(NamedTuple):
    is_known_path: bool
    cost: int
    data: bytes
    parent: int


class CostlyInputs:
    """The runtime stops them at the allocation. A few are then run to their end."""

    def __init__(self, memory_limit: int) -> None:
        self.budget = _MIN_BUDGET_BYTES
        self._memory_limit = memory_limit
        self._waiting: list[_Waiting] = []
        self._edges: set[int] = set()
        self._spent = -_FIRST_CREDIT

    def allow(self, allocated: int) -> None:
        """What the usual seed needs is normal for the target."""
        self.budget = max(self.budget, 4 * allocated)

    def add(self, data: bytes, outcome: Outcome, parent: int) -> None:
        edges = set(outcome.edges.tolist())
        is_known = edges <= self._edges
        self._edges |= edges
        # One that is over the limit is a finding, and must not wait.
        is_urgent = not is_known and outcome.allocated > self._memory_limit
        cost = 0 if is_urgent else outcome.allocated // _BYTES_PER_UNIT
        self._waiting = sorted([*self._waiting, _Waiting(is_known, cost, data, parent)])
        del self._waiting[_MAX_WAITING:]

    def take(self, all_work: float) -> tuple[bytes, int] | None:
        """An input and its parent, if their share can pay for one. New paths come first."""
        for each in self._waiting:
            if self._spent + each.cost <= _SHARE * all_work:
                self._waiting.remove(each)
                self._spent += each.cost
                return each.data, each.parent
        return None
