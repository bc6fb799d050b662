"""What the corpus is known to cover."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.executor.channel import Channel
from pyfuzz.executor.outcome import Outcome
from pyfuzz.jit import Bytes, Integers
from pyfuzz.passes.decoding import Decoder
from pyfuzz.passes.table import Mask

_ALL_BUCKETS, _TOP_BUCKET = 0xFF, 0x80
_MAX_SECOND_CHANCES = 4


class Features(NamedTuple):
    edges: NDArray[np.uint32]
    buckets: Bytes


class Feedback:
    """The runtime's `seen` map runs ahead of this within a batch, and holds flukes too."""

    def __init__(self, channel: Channel, decoder: Decoder) -> None:
        """An outcome's `edges` are the map's counters, which go on with the tables' features."""
        self._channel, self._decoder = channel, decoder
        self._known = np.zeros_like(channel.seen)
        self._elsewhere, self._unstable = np.zeros((2, len(self._known)), np.bool_)
        self._forgotten = np.zeros(len(self._known), np.int32)
        self._translated = np.zeros(len(decoder), np.bool_)
        self._covered = decoder.edges_taken(np.zeros(0, np.intp))

    @property
    def covered(self) -> Mask:
        """By edge ID."""
        hit = (self._known | self._channel.startup | self._elsewhere)[: len(self._decoder)] != 0
        self._covered = self._covered | self._decoder.edges_taken(
            np.flatnonzero(hit & ~self._translated)
        )
        self._translated = hit
        return self._covered

    @property
    def unstable(self) -> Integers:
        """The IDs of the edges on which two runs of one input have disagreed."""
        return self._ids(self._unstable)

    @property
    def looping(self) -> Integers:
        """The IDs of those that some input has taken more often than any bucket tells apart."""
        return self._ids((self._known >= _TOP_BUCKET) & ~self._unstable)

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
            self._unstable[edges] = True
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

    def _ids(self, counters: Mask) -> Integers:
        return self._decoder.edges[counters[: len(self._decoder)]]
