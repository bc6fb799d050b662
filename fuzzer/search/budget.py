"""Sharing a worker's work among its stages."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyfuzz.search import tuning

_UNITS_PER_SECOND = 1e9


class Bandit:
    """Gives each arm a share by what it has lately found for its cost."""

    def __init__(self, prior: ArrayLike, floor: float) -> None:
        """No arm gets much less than `floor` times its prior share."""
        self._prior = np.array(prior, np.float64)
        self._prior /= self._prior.sum()
        self._floor = floor
        self._rewards, self._costs = np.zeros((2, len(self._prior)))

    def record(self, arms: int | slice, cost: ArrayLike, reward: ArrayLike) -> None:
        self._costs[arms] += np.asarray(cost)
        self._rewards[arms] += np.asarray(reward)
        if self._rewards.sum() > 2 * tuning.BANDIT_MEMORY:
            self._rewards /= 2
            self._costs /= 2

    def shares(self) -> NDArray[np.float64]:
        # An arm that has hardly been tried is taken to be average.
        usual_cost = (self._costs.sum() + 1) / (self._rewards.sum() + 1)
        shares = self._prior * (self._rewards + 1) / (self._costs + usual_cost)
        shares = np.maximum(shares / shares.sum(), self._floor * self._prior)
        return np.array(shares / shares.sum())


class Pay(Enum):
    BY_RESULTS = "a share that grows with the stage's finds"
    BY_WORK = "a fixed share of the counted work"
    BY_CLOCK = "a fixed share of the time, for a stage that does not steer the search"


class Share(NamedTuple):
    fraction: float
    pay: Pay = Pay.BY_RESULTS
    advance: float = 0
    """The work that a stage with a fixed share may do before it has earned any."""


class Budget:
    """Only the work of the stages that are paid by results earns credit for the others.

    What the others do thus never changes the order of the search, and a seeded run repeats.
    """

    def __init__(self, shares: Mapping[str, Share]) -> None:
        self.spent = 0.0
        self._searching = [name for name in shares if shares[name].pay is Pay.BY_RESULTS]
        self._fixed = {name: shares[name] for name in shares if name not in self._searching}
        prior = [shares[name].fraction for name in self._searching]
        self._bandit, self._owed = Bandit(prior, tuning.STAGE_FLOOR), np.zeros(len(prior))
        self._shares = self._bandit.shares() if prior else self._owed
        self.credits = {name: share.advance for name, share in self._fixed.items()}
        """The work that each stage with a fixed share may still do."""

    def next_stage(self) -> str:
        """Of those paid by results, the one that is furthest behind its share."""
        return self._searching[(self._owed / self._shares).argmax()]

    def charge(self, stage: str, cost: float, reward: float = 0, seconds: float = 0) -> None:
        timed = seconds * _UNITS_PER_SECOND
        if share := self._fixed.get(stage):
            self.credits[stage] -= timed if share.pay is Pay.BY_CLOCK else cost
            return
        arm = self._searching.index(stage)
        self._bandit.record(arm, cost, reward)
        self._shares = self._bandit.shares()
        self._owed += cost * self._shares
        self._owed[arm] -= cost
        self.spent += cost
        for name, (fraction, pay, _) in self._fixed.items():
            if pay is Pay.BY_WORK:
                self.credits[name] += cost * fraction
            elif self.credits[name] < tuning.MAX_TIMED_CREDIT:
                self.credits[name] += min(
                    timed * fraction / (1 - fraction), tuning.MAX_TIMED_CREDIT
                )
