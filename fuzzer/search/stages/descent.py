"""The stage that descends on the comparisons that substitution has left."""

import numpy as np

from pyfuzz.search import tuning
from pyfuzz.search.budget import Share
from pyfuzz.search.descent import Descent, Rounds
from pyfuzz.search.rng import draw
from pyfuzz.search.stages.cmplog import CmpLogStage
from pyfuzz.search.stages.stage import Result, SolvingStage
from pyfuzz.search.state import State


class DescentStage(SolvingStage):
    name, share = "descend", Share(tuning.DESCENT_SHARE)
    follows = CmpLogStage.name

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._random = np.random.default_rng(draw(state.rng))
        self._attempts = np.zeros(len(state.cmplog.sites), np.int64)
        self._rounds: Rounds | None = None
        self._parent = self._effort = 0

    def step(self) -> Result:
        cmplog = self.state.cmplog
        before, hangs = cmplog.executions, cmplog.hangs
        self._take_unsolved()
        if not self._rounds:
            return Result(tuning.SOLVER_STEP_COST)
        inputs = next(self._rounds, None)
        if inputs is None or cmplog.hangs > hangs:
            self._rounds = None
        count = self.state.runner.channel.load(inputs or [])
        cost, reward = self.evaluate(count, self._parent, cmplog.executions - before)
        return Result(cost + tuning.LOGGED_HANG_COST * (cmplog.hangs - hangs), reward)

    def _take_unsolved(self) -> None:
        """A long attempt gives way to the first one at another comparison."""
        if self._rounds and not self._effort:
            return
        if unsolved := self.state.cmplog.unsolved.pop(self.follows, None):
            site = int(unsolved.sites[self._attempts[unsolved.sites].argmin()])
            if not (self._rounds and self._attempts[site]):
                self._parent, self._effort = unsolved.parent, int(self._attempts[site])
                self._attempts[site] += 1
                descent = Descent(self.state, self._random, unsolved.data, site, self._effort)
                self._rounds = descent.rounds()
