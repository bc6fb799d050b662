"""Finding the edge that the target takes once for each error in its input.

A parser often goes on after an error, but leaves out the work behind it. The first input to reach
a construct mostly has errors, so the search also keeps those that reach it with fewer.
"""

import numpy as np

from pyfuzz.executor.outcome import Reporting
from pyfuzz.search.state import State

_PARENTS, _MUTANTS, _MAX_PARENT_BYTES = 8, 96, 1 << 14
_MIN_SHARE, _NEAR_TIE, _CORPUS_GROWTH = 0.3, 0.9, 8


class ErrorFinder:
    def __init__(self, state: State) -> None:
        self._state, self._next_size = state, 0

    def review(self) -> None:
        """Until it is found, look again whenever the corpus has grown much."""
        state, corpus = self._state, self._state.corpus
        is_due = state.runner.error_counter is None and len(corpus) >= self._next_size
        if is_due and not state.is_structured:
            self._next_size = _CORPUS_GROWTH * len(corpus)
            usable = [each for each in corpus.entries if 0 < len(each.data) <= _MAX_PARENT_BYTES]
            seeds = [each for each in usable if each.parent is None]
            parents = [each.data for each in seeds or usable]
            state.runner.error_counter = self._find(parents[:: len(parents) // _PARENTS + 1])

    def _find(self, parents: list[bytes]) -> int | None:
        """Mutation breaks inputs, so it is among the edges that mutants gain most often.

        Of those that some mutant takes just once, the one that is taken most counts the errors.
        """
        state, edges = self._state, self._state.feedback.features.edge_features
        gained, total, is_single = np.zeros((3, len(state.feedback.features)), np.int64)
        for parent in parents:
            limit = state.corpus.length_limit.for_parent(len(parent), growth=0)
            mutants = state.havoc.mutants(parent, _MUTANTS // len(parents), limit)
            outcomes = state.runner.run([parent[:limit], *mutants], Reporting.ALL)
            is_gain = np.arange(len(gained)) < edges
            for outcome in outcomes:
                is_gain[outcome.features] &= outcome.index > 0
                if not outcome.failed:
                    chosen = is_gain[outcome.features]
                    features, hits = outcome.features[chosen], outcome.hits[chosen]
                    gained[features] += 1
                    total[features] += hits
                    is_single[features] |= hits == 1
        gained *= is_single
        if gained.max(initial=0) < _MIN_SHARE * _MUTANTS:
            return None
        return int(np.argmax(total * (gained >= _NEAR_TIE * gained.max())))
