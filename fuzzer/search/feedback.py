"""Which features a corpus is known to have, and in which hit-count buckets."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyfuzz.executor.outcome import MAX_ERRORS, Outcome
from pyfuzz.passes.features import FeatureMap, Numbers
from pyfuzz.passes.table import Mask
from pyfuzz.search import tuning

_ALL_BUCKETS, _TOP_BUCKET = 0xFF, 0x80


class Novelty(NamedTuple):
    """Features, each with the bit of a bucket that is new for it."""

    features: Numbers
    buckets: NDArray[np.uint8]


class Feedback:
    def __init__(self, features: FeatureMap, seen: NDArray[np.uint8] | None = None) -> None:
        """`seen` is the runtime's copy, which also holds what inputs that were not kept had."""
        self.features = features
        self._known = np.zeros(len(features), np.uint8)
        self._seen = self._known if seen is None else seen
        self._ignored = np.uint8(0 if seen is None else _ALL_BUCKETS)
        """The buckets that do not count as new for a known feature."""
        self._reached, self._unstable, self._decoded = np.zeros((3, len(features)), np.bool_)
        self._fewest_errors = np.full(len(features), MAX_ERRORS, np.uint8)
        self._forgotten = np.zeros(len(features), np.int32)
        self._covered = np.zeros(len(features.table.edges), np.bool_)

    @property
    def covered(self) -> Mask:
        """By edge ID."""
        hit = (self._known != 0) | self._reached
        fresh, self._decoded = np.flatnonzero(hit & ~self._decoded), hit
        self._covered = self._covered | self.features.edges_taken(fresh)
        return self._covered

    @property
    def only_reached(self) -> NDArray[np.intp]:
        """The features that were reached, but not by a corpus entry."""
        return np.flatnonzero(self._reached & (self._known == 0))

    @property
    def unstable(self) -> NDArray[np.intp]:
        """The features on which two runs of one input have disagreed."""
        return np.flatnonzero(self._unstable)

    @property
    def looping(self) -> NDArray[np.intp]:
        """The features that some input has hit often enough for the top bucket."""
        return np.flatnonzero((self._known >= _TOP_BUCKET) & ~self._unstable)

    def novel(self, run: Outcome | Novelty) -> Novelty:
        """What no entry has."""
        buckets = run.buckets
        is_novel = (buckets & ~self._known[run.features]) != 0
        return Novelty(run.features[is_novel], buckets[is_novel])

    def sought(self, outcome: Outcome) -> Novelty:
        """What makes the input a find, as the search now stands."""
        buckets = outcome.buckets
        is_sought = (buckets & ~self._old(outcome.features)) != 0
        if outcome.errors < MAX_ERRORS:
            is_sought |= self._fewest_errors[outcome.features] > outcome.errors
        return Novelty(outcome.features[is_sought], buckets[is_sought])

    def heed_counts(self) -> None:
        """From now on, a known feature is new in another bucket."""
        if self._ignored:
            self._ignored = np.uint8(0)
            features = np.flatnonzero(self._known)
            self._seen[features] = self._known[features]

    def _old(self, features: Numbers) -> NDArray[np.uint8]:
        known = self._known[features]
        return known | (known != 0) * self._ignored if self._ignored else known

    def has_new_feature(self, outcome: Outcome) -> bool:
        return not (self._reached[outcome.features] | (self._known[outcome.features] != 0)).all()

    def count_new_edges(self, novelty: Novelty) -> int:
        edges = novelty.features[novelty.features < self.features.edge_features]
        return int((self._known[edges] == 0).sum())

    def is_beyond_corpus(self, outcome: Outcome) -> bool:
        return not self._known[outcome.features].all()

    def learn(self, novelty: Novelty) -> bool:
        """Tells whether a feature is new to the corpus, and not just one of its buckets."""
        known = self._known[novelty.features]
        self._known[novelty.features] = known | novelty.buckets
        self._seen[novelty.features] |= novelty.buckets | self._ignored
        return not known.all()

    def is_cleaner(self, outcome: Outcome) -> bool:
        return bool((self._fewest_errors[outcome.features] > outcome.errors).any())

    def learn_errors(self, outcome: Outcome) -> bool:
        """Tells whether one of its features had come only with more errors."""
        cleaner = outcome.features[self._fewest_errors[outcome.features] > outcome.errors]
        self._fewest_errors[cleaner] = outcome.errors
        return bool(len(cleaner))

    def forget(self, novelty: Novelty) -> None:
        """Let the runtime report these features again, a limited number of times."""
        self._forgotten[novelty.features] += 1
        features = novelty.features[self._forgotten[novelty.features] <= tuning.MAX_SECOND_CHANCES]
        self._seen[features] = self._old(features)

    def note_reached(self, features: ArrayLike) -> None:
        """Count the features of a run that leaves no corpus entry, such as a crash."""
        self._reached[np.asarray(features, np.intp)] = True

    def note_unstable(self, features: ArrayLike) -> None:
        """No input is kept for these features any more."""
        places = np.asarray(features, np.intp)
        self._unstable[places], self._fewest_errors[places] = True, 0
        self._known[places] = self._seen[places] = _ALL_BUCKETS

    @contextmanager
    def only_novel(self, novelty: Novelty) -> Iterator[None]:
        """Inside the block, `Channel.novelty` counts how many of these features each input has."""
        saved = self._seen.copy()
        self._seen[:] = _ALL_BUCKETS
        self._seen[novelty.features] = ~novelty.buckets
        try:
            yield
        finally:
            self._seen[:] = saved
