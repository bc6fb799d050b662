"""Aiming the search at some blocks, such as those that a change has touched."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.frontier import find_ways
from pyfuzz.passes.graph import Graph
from pyfuzz.passes.table import Mask
from pyfuzz.search import tuning


class Aim:
    """Each function with goals has the same worth, so an easy one does not crowd out the others."""

    def __init__(self, graph: Graph, goals: Sequence[int]) -> None:
        self._graph, table, blocks = graph, graph.table, np.array(goals, np.intp)
        owners = table.blocks["function"][blocks]
        self._goals = [blocks[owners == each] for each in np.unique(owners)]
        self._is_near = np.isin(table.blocks["function"], owners)
        self._ages = np.zeros(len(table.edges))
        self.sites: Mask = self._is_near[table.comparisons["block"]]
        """The comparisons in the goals' functions, and those on the way to them."""

    def review(self, covered: Mask) -> NDArray[np.float64]:
        """By edge ID: how much it is worth that an input takes it."""
        graph, table = self._graph, self._graph.table
        reached, worth = graph.reached(covered), np.zeros(len(table.edges))
        is_near = self._is_near.copy()

        def reward(blocks: Sequence[int] | NDArray[np.intp], prize: float) -> None:
            edges = graph.arrivals(blocks)
            worth[edges[covered[edges]]] += prize / max(int(covered[edges].sum()), 1)

        unreached = (each[~reached[each]] for each in self._goals)
        for goals, ways in zip(self._goals, find_ways(graph, covered, unreached), strict=True):
            reward(goals[reached[goals]], 1)
            # A way that stays shut may be one that no input can take.
            self._ages[ways.edges] += 1
            prizes = tuning.DETOUR_DISCOUNT**ways.distances / self._ages[ways.edges]
            best = np.argsort(-prizes, kind="stable")[: tuning.MAX_WAYS]
            sources = table.edges["source"][ways.edges[best]]
            is_near[sources] = True
            for source, prize in zip(sources, prizes[best] / prizes[best].sum(), strict=True):
                reward([source], prize)
        self.sites = is_near[table.comparisons["block"]]
        return worth
