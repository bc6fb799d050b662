"""Running corpus entries again in fresh processes, to notice what the search cannot.

It looks for state that one input leaves for the next, for calls that confinement denies, and for
libraries that the target opens.
"""

import time
from collections import deque
from dataclasses import replace
from functools import cached_property

import numpy as np

from pyfuzz.executor.confinement import describe_denial
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Outcome, loaded_libraries
from pyfuzz.search import tuning
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.stages.stage import Result, Stage
from pyfuzz.search.state import State

_BACKLOG, _LATEST = 1000, 4
_LAST_SECONDS = 0.2
_MAX_COMPARED_BYTES = 1 << 20
_CONFIRMATIONS, _MAX_DENIALS = 8, 3


class AuditStage(Stage):
    name = "audit"

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._executor = state.runner.executor
        self.share = Share(
            tuning.AUDIT_SHARES[self._executor.mode], Pay.BY_CLOCK, tuning.FIRST_CREDIT
        )
        self._waiting: deque[bytes] = deque(maxlen=_BACKLOG)
        self._compares, self._next_comparison = state.options.mode in ("auto", "fork"), 0
        self._denials: set[str] = set()

    @classmethod
    def applies(cls, state: State) -> bool:
        return state.config.checks_corpus

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        self._waiting.append(self.state.corpus[index])

    def step(self) -> Result | None:
        if not self._waiting:
            return None
        report, data = self.state.outbox.report, self._waiting.pop()
        outcome = self._reference.run_watched(data)
        report.libraries += loaded_libraries(outcome)
        denial = describe_denial(outcome.report) if self.state.options.confined else None
        if denial and len(self._denials) < _MAX_DENIALS:
            self._denials.add(denial)
            report.notes.append(denial)
        if self._executor.uses_snapshot:
            self._compare(data)
        return Result()

    def review(self) -> None:
        """Compare in persistent mode. That may change the harness's state, so it is done at
        points of counted work, which are the same in each seeded run.
        """
        executions = self.state.runner.executions
        if self._executor.mode == "persistent" and executions >= self._next_comparison:
            self._next_comparison = 2 * executions
            for entry in self.state.corpus.entries[-_LATEST:]:
                self._compare(entry.data)

    def finish(self) -> int:
        deadline = time.monotonic() + _LAST_SECONDS
        while time.monotonic() < deadline and self.step():
            pass
        self._waiting.clear()
        self.review()
        return 0

    @cached_property
    def _reference(self) -> Executor:
        fast = self._executor.executable
        return self.state.start(replace(fast, options=replace(fast.options, mode="fork")))

    def _compare(self, data: bytes) -> None:
        """Tell of an edge on which the search's process always differs from a fresh one."""
        if not self._compares or len(data) > _MAX_COMPARED_BYTES:
            return
        # What a harness sets up in its first call is not state that an input has left.
        earlier = [data] if self._executor.mode == "persistent" else []
        ours, fresh = self._executor.run(data), self._reference.run_after(earlier, data)
        if ours.failed and not fresh.failed and self._executor.mode == "fork":
            self._executor.give_up_snapshots()
        features = ours.differs_from(fresh)
        for _ in range(_CONFIRMATIONS):  # Two fresh processes can differ too, as by their IDs.
            if ours.failed or fresh.failed or not len(features):
                return
            again = self._reference.run_after(earlier, data)
            features = np.setdiff1d(features, again.differs_from(fresh))
        for edge in self.state.feedback.features.edge_ids(features)[:1]:
            self._compares, place = False, self.state.table.place(edge)
            note = (
                f"The harness keeps state from one input to the next, as shows at {place}. "
                "--mode reset gives each input a clean one."
            )
            if self._executor.uses_snapshot:
                self._executor.give_up_snapshots()
                note = f"Using fork mode: a snapshot takes another path at {place}."
            self.state.outbox.report.notes.append(note)
