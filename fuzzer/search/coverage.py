"""What the corpus is known to cover."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.channel import Channel
from pyfuzz.executor.outcome import Outcome
from pyfuzz.jit import Bytes

_ALL_BUCKETS = 0xFF


class Features(NamedTuple):
    edges: NDArray[np.uint32]
    buckets: Bytes


class Coverage:
    """The runtime's `seen` map runs ahead of this within a batch, and holds flukes too."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._known = np.zeros_like(channel.seen)
        self._elsewhere = np.zeros(len(self._known), np.bool_)
        self.unstable = np.zeros(len(self._known), np.bool_)

    @property
    def covered(self) -> NDArray[np.bool_]:
        return np.array(self._known | self._channel.startup | self._elsewhere, np.bool_)

    def novel(self, outcome: Outcome) -> Features:
        buckets = outcome.buckets
        is_novel = (buckets & ~self._known[outcome.edges]) != 0
        return Features(outcome.edges[is_novel], buckets[is_novel])

    def has_new_edge(self, outcome: Outcome) -> bool:
        return not (self._elsewhere[outcome.edges] | (self._known[outcome.edges] != 0)).all()

    def learn(self, outcome: Outcome) -> None:
        buckets = outcome.buckets
        self._known[outcome.edges] |= buckets
        self._channel.seen[outcome.edges] |= buckets

    def note_reached(self, outcome: Outcome) -> None:
        """Count the edges of a run that left no corpus entry, such as a crash."""
        self._elsewhere[outcome.edges] = True

    def compare(self, first: Outcome, second: Outcome) -> None:
        """Stop chasing the edges on which two runs of one input disagree."""
        edges = first.differs_from(second)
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
