"""Sharing work among ways of searching, by what each has lately found for its cost."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MEMORY = 200
"""Older results fade once this many finds have been made since."""


class Bandit:
    def __init__(self, prior: ArrayLike, floor: float) -> None:
        """No arm gets less than `floor` times its prior share."""
        self._prior = np.asarray(prior, np.float64) / np.sum(prior)
        self._floor = floor
        self._rewards, self._costs = np.zeros((2, len(self._prior)))

    def charge(self, arms: ArrayLike, cost: ArrayLike) -> None:
        self._costs[np.asarray(arms)] += np.asarray(cost)

    def reward(self, arms: ArrayLike, amount: ArrayLike) -> None:
        self._rewards[np.asarray(arms)] += np.asarray(amount)
        if self._rewards.sum() > 2 * _MEMORY:
            self._rewards /= 2
            self._costs /= 2

    def shares(self) -> NDArray[np.float64]:
        # An arm that has had little to go on is taken to be average.
        usual_cost = (self._costs.sum() + 1) / (self._rewards.sum() + 1)
        yields = (self._rewards + 1) / (self._costs + usual_cost)
        shares = self._prior * yields
        shares = np.maximum(shares / shares.sum(), self._floor * self._prior)
        return np.array(shares / shares.sum())
