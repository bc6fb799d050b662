"""Sharing a run's time among its harnesses."""

import threading
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field

_EVEN_SHARE = 0.15
"""Of the time, split evenly, since a harness that gains no edges may still find a bug."""
_HOPE = 1.0
"""The edges that a harness is credited with anyway. Those that find nothing then share alike."""


@dataclass
class _Account:
    spent: float = 0.0
    finds: list[float] = field(default_factory=list)
    """What had been spent when each new edge came."""

    @property
    def promise(self) -> float:
        """New edges for their cost, in the latter half of its time."""
        return (len(self.finds) - bisect_left(self.finds, self.spent / 2) + _HOPE) / self.spent


class Turns:
    """The next turn goes to the harness that has lately gained most. Any thread may ask."""

    def __init__(self, names: Iterable[str]) -> None:
        self._accounts = {name: _Account() for name in names}
        self._lock = threading.Lock()

    def choose(self, advance: float = 0) -> str:
        """`advance` is charged at once, so that the workers do not all pile on to one harness."""
        with self._lock:
            accounts = self._accounts
            name = min(accounts, key=lambda each: accounts[each].spent)
            if self.share(name) > _EVEN_SHARE / len(accounts):
                name = max(accounts, key=lambda each: accounts[each].promise)
            accounts[name].spent += advance
            return name

    def record(self, name: str, cost: float = 0, edges: int = 0) -> None:
        with self._lock:
            if account := self._accounts.get(name):
                account.spent += cost
                account.finds += [account.spent] * edges

    def share(self, name: str) -> float:
        accounts = dict(self._accounts)
        spent = accounts[name].spent if name in accounts else 0
        return spent and spent / sum(each.spent for each in accounts.values())

    def drop(self, name: str, successors: Iterable[str]) -> None:
        """If it was the last to have turns, its successors get them."""
        with self._lock:
            self._accounts.pop(name, None)
            self._accounts = self._accounts or {each: _Account() for each in successors}
