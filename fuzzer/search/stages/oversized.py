"""Mutants that loop or allocate so much that one run costs as much as thousands of others.

The runtime stops them when their fuel runs out. This stage sets that limit, and runs a few of them
further. One that still does not end goes to triage as a possible hang, and comes back if it
ends there.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pyfuzz.executor.failure import FailingFeatures, telling_features
from pyfuzz.executor.outcome import Outcome, Reporting, Status
from pyfuzz.search import tuning
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.jit import Integers
from pyfuzz.search.messages import OVERSIZED, Entry
from pyfuzz.search.stages.stage import Result, Stage
from pyfuzz.search.state import State

_MAX_WAITING = 64


class _Waiting(NamedTuple):
    """Sorts the most promising first."""

    is_covered: bool
    is_known_loop: bool
    size: int
    data: bytes
    parent: int


class OversizedStage(Stage):
    name, share = OVERSIZED, Share(tuning.OVERSIZED_SHARE, Pay.BY_WORK, tuning.FIRST_CREDIT)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._waiting: list[_Waiting] = []
        self._loops, self._sites = FailingFeatures(), set[int]()

    def on_batch(self, parents: Integers, outcomes: list[Outcome]) -> None:
        state, channel = self.state, self.state.runner.channel
        self._adapt_fuel(len(parents))
        for outcome in outcomes:
            if outcome.status is Status.OVERSIZED:
                is_new_loop = self._loops.add(outcome.status, telling_features(outcome))
                is_known = outcome.site in self._sites and not is_new_loop
                self._sites.add(outcome.site)
                is_covered = not state.feedback.has_new_feature(outcome)
                data, parent = channel.input(outcome.index), int(parents[outcome.index])
                self._waiting.append(_Waiting(is_covered, is_known, len(data), data, parent))
                self._waiting = sorted(self._waiting)[:_MAX_WAITING]

    def step(self) -> Result | None:
        state, runner = self.state, self.state.runner
        if not self._waiting or not runner.affordable(1):
            return None
        chosen = self._waiting.pop(0)
        data = state.checksums.repair(chosen.data) or chosen.data
        usual = int(np.median(state.corpus.records["fuel"]))
        fuel = max(tuning.HANG_FUEL, tuning.HANG_FUEL_MARGIN * usual)
        options = runner.limits._replace(
            reporting=Reporting.ALL, fuel=fuel, timeout_seconds=math.inf
        )
        outcome = runner.run_batch(runner.channel.load([data]), options)[-1]
        reading, is_new = runner.channel.readings[0], state.feedback.has_new_feature(outcome)
        cost = int(reading["work"])
        # An input that is stopped with fuel to spare has asked for one vast copy, which is no hang.
        may_fail = outcome.fuel > fuel // 2 or reading["allocated"] > state.options.memory_mb << 20
        is_modest = reading["allocated"] <= tuning.MAX_SEARCHED_ALLOCATION
        if outcome.status is Status.OVERSIZED and (may_fail or (is_new and is_modest)):
            state.feedback.note_reached(outcome.features)
            suspect = replace(outcome, status=Status.TIMEOUT)
            state.outbox.add_failure(suspect, runner.executor)
        elif outcome.status is Status.OK and is_new:
            state.evaluator.admit(Entry(data, self.name, state.corpus[chosen.parent]), outcome)
        return Result(tuning.SOLVER_STEP_COST + cost)

    def _adapt_fuel(self, count: int) -> None:
        """Tighten the limit while stopped inputs take much of the work, and otherwise relax it."""
        runner = self.state.runner
        readings = runner.channel.readings[:count]
        wasted = readings["fuel"][readings["status"] == Status.OVERSIZED].sum()
        # The cost of a frequent bug must not make the stopped loops look cheap.
        searched = readings["work"][readings["status"] <= Status.OVERSIZED].sum()
        is_tight = wasted > tuning.STOPPED_SHARE * searched
        fuel = runner.usual_fuel * (tuning.FUEL_DECREASE if is_tight else tuning.FUEL_INCREASE)
        runner.usual_fuel = int(min(max(fuel, tuning.MIN_FUEL), tuning.MAX_FUEL))
