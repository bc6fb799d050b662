"""What the corpus is known to cover."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.channel import Channel
from pyfuzz.executor.outcome import Outcome
from pyfuzz.jit import Bytes

_ALL_BUCKETS, _TOP_BUCKET = 0xFF, 0x80
_MAX_SECOND_CHANCES = 4


class Features(NamedTuple):
    edges: NDArray[np.uint32]
    buckets: Bytes


class Coverage:
    """The runtime's `seen` map runs ahead of this within a batch, and holds flukes too."""

    def __init__(self, channel: Channel, edge_count: int) -> None:
        """The map goes on past the edges, with the features of constant tables."""
        self._channel, self._edge_count = channel, edge_count
        self._known = np.zeros_like(channel.seen)
        self._elsewhere = np.zeros(len(self._known), np.bool_)
        self._forgotten = np.zeros(len(self._known), np.int32)
        self.unstable = np.zeros(len(self._known), np.bool_)

    @property
    def covered(self) -> NDArray[np.bool_]:
        return np.array(self._known | self._channel.startup | self._elsewhere, np.bool_)[
            : self._edge_count
        ]

    @property
    def looping(self) -> NDArray[np.bool_]:
        """The edges that some input has taken more often than any bucket tells apart."""
        return np.array(self._known >= _TOP_BUCKET) & ~self.unstable

    def novel(self, outcome: Outcome) -> Features:
        buckets = outcome.buckets
        is_novel = (buckets & ~self._known[outcome.edges]) != 0
        return Features(outcome.edges[is_novel], buckets[is_novel])

    def has_new_edge(self, outcome: Outcome) -> bool:
        return not (self._elsewhere[outcome.edges] | (self._known[outcome.edges] != 0)).all()

    def learn(self, outcome: Outcome) -> bool:
        """Tells whether an edge is new to the corpus."""
        edges, buckets = outcome.edges, outcome.buckets
        known = self._known[edges]
        self._known[edges] = known | buckets
        self._channel.seen[edges] |= buckets
        return not known.all()

    def forget(self, features: Features) -> None:
        """Let the runtime report these again, a few times."""
        self._forgotten[features.edges] += 1
        edges = features.edges[self._forgotten[features.edges] <= _MAX_SECOND_CHANCES]
        self._channel.seen[edges] = self._known[edges]

    def note_reached(self, outcome: Outcome) -> None:
        """Count the edges of a run that left no corpus entry, such as a crash."""
        self._elsewhere[outcome.edges] = True

    def compare(self, first: Outcome, second: Outcome) -> None:
        """Stop chasing the edges on which two runs of one input disagree."""
        edges = first.differs_from(second)
        if len(edges):
            self.unstable[edges] = True
            self._known[edges] = self._channel.seen[edges] = _ALL_BUCKETS

    @contextmanager
    def only_novel(self, features: Features) -> Iterator[None]:
        """Meanwhile, an input's `novelty` is how many of these features it has."""
        seen = self._channel.seen
        saved = seen.copy()
        seen[:] = _ALL_BUCKETS
        seen[features.edges] = ~features.buckets
        try:
            yield
        finally:
            seen[:] = saved
