"""Mutants that allocate so much that one run costs as much as a million others.

The runtime stops them at the allocation. This stage runs a few to their end, untrimmed.
"""

import statistics
from typing import NamedTuple

from pyfuzz.executor.failure import FailingFeatures
from pyfuzz.executor.outcome import Outcome, Status
from pyfuzz.jit import Integers
from pyfuzz.search import tuning
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.messages import Entry
from pyfuzz.search.stages.stage import Result, Stage
from pyfuzz.search.state import State

_MAX_WAITING = 64


class _Waiting(NamedTuple):
    is_known_path: bool
    cost: int
    data: bytes
    parent: int


class OversizedStage(Stage):
    name, share = "oversized", Share(tuning.OVERSIZED_SHARE, Pay.BY_WORK)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._waiting: list[_Waiting] = []
        self._features = FailingFeatures()
        self._seed_allocations: list[int] = []

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        if self.state.corpus.entries[index].parent is None:
            self._seed_allocations.append(outcome.allocated)

    def review(self) -> None:
        """What the usual seed or imported entry allocates is normal for the target."""
        runner = self.state.runner
        usual = tuning.ALLOCATION_MARGIN * statistics.median_low(self._seed_allocations or [0])
        budget = max(runner.limits.allocation_budget, usual, tuning.MIN_ALLOCATION_BUDGET)
        runner.limits = runner.limits._replace(allocation_budget=budget)

    def on_batch(self, parents: Integers, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.status is Status.OVERSIZED:
                is_new = self._features.add(outcome.status, outcome.features)
                # One that is over the user's limit is a finding, and must not wait.
                is_urgent = is_new and outcome.allocated > self.state.options.memory_mb << 20
                cost = 0 if is_urgent else outcome.allocated // tuning.BYTES_PER_UNIT
                data = self.state.runner.channel.input(outcome.index)
                self._waiting.append(_Waiting(not is_new, cost, data, int(parents[outcome.index])))
                self._waiting = sorted(self._waiting)[:_MAX_WAITING]

    def step(self) -> Result | None:
        state, runner, credit = self.state, self.state.runner, self.state.budget.credits[self.name]
        chosen = next((each for each in self._waiting if each.cost <= credit), None)
        if chosen is None:
            return None
        self._waiting.remove(chosen)
        data = state.checksums.repair(chosen.data) or chosen.data
        count = runner.affordable(runner.channel.load([data]))
        for outcome in runner.run_batch(count, runner.users_limits):
            if outcome.status is Status.OK and state.feedback.has_new_feature(outcome):
                state.evaluator.admit(Entry(data, self.name, state.corpus[chosen.parent]), outcome)
        return Result(chosen.cost)
