"""Trying each comparison as soon as an entry has reached it.

A keyword that is tested byte by byte takes a find for each byte. Among the thousands of a run's
first seconds, one of these would wait too long for the full solver.
"""

import numpy as np

from pyfuzz.executor.outcome import Outcome
from pyfuzz.search import tuning
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.stages.stage import Result, SolvingStage
from pyfuzz.search.state import State

_ENTRIES, _MAX_TRIES, _MAX_EDITS, _MAX_GROWTH = 64, 2, 128, 64
_MAX_INPUT_BYTES = 4096


class FrontierStage(SolvingStage):
    name, share = "frontier", Share(tuning.FRONTIER_SHARE, Pay.BY_WORK, tuning.FIRST_CREDIT)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._waiting: list[int] = []
        self._tries = np.zeros(len(state.table.comparisons), np.int64)

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        entry = self.state.corpus.entries[index]
        if has_new_feature and entry.stage and len(entry.data) <= _MAX_INPUT_BYTES:
            self._waiting.append(index)

    def step(self) -> Result | None:
        if not self._waiting:
            return None
        state, corpus = self.state, self.state.corpus
        entries, self._waiting = self._waiting[-_ENTRIES:], self._waiting[:-_ENTRIES]
        is_wanted = state.substitution.review(state.feedback.covered) & (self._tries < _MAX_TRIES)
        log = state.cmplog.log_with_strings([corpus[n] for n in entries], np.flatnonzero(is_wanted))
        # A loop's last comparison is the one that ended it.
        _, places = np.unique(log.entries["site"][::-1], return_index=True)
        log = log.where(len(log.entries) - 1 - places)
        self._tries[log.entries["site"]] += 1
        inputs, parents = list[bytes](), list[int]()
        for place in np.unique(log.entries["input"]).tolist():
            data, own = corpus[entries[place]], log.where(log.entries["input"] == place)
            limit = corpus.length_limit.for_parent(len(data), _MAX_GROWTH)
            inputs += state.substitution.edits(data, own, limit, _MAX_EDITS)
            parents += [entries[place]] * (len(inputs) - len(parents))
        cost = tuning.SOLVER_STEP_COST + sum(map(self.logging_cost, entries))
        if count := state.runner.affordable(state.runner.channel.load(inputs)):
            cost += state.evaluator.evaluate(np.array(parents[:count]), self).cost
        return Result(cost)
