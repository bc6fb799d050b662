"""CollAFL's seed policies: what it is worth to the search that an input takes an edge."""

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.frontier import find_gates, frontier_edges
from pyfuzz.passes.table import EdgeTable, Mask

Worth = NDArray[np.float64]


class Policy:
    def __init__(self, name: str, table: EdgeTable) -> None:
        self._name, self._table = name, table
        self._ages = np.zeros(len(table.edges))

    def worth(self, covered: Mask) -> Worth:
        """By edge ID. A branch that resists is worth less each time that this is asked."""
        table, edges = self._table, self._table.edges
        if self._name == "memory":
            return np.array(table.blocks["memory_accesses"][edges["target"]], np.float64)
        if self._name == "descendants":
            untaken, behind, _ = find_gates(table, covered)
            prizes = np.sqrt(behind)
        else:
            untaken = frontier_edges(table, covered)
            prizes = np.ones(len(untaken))
        self._ages[untaken] += 1
        by_decision = np.bincount(
            edges["decision"][untaken], prizes / self._ages[untaken], len(edges)
        )
        return np.array(by_decision[edges["decision"]] * covered, np.float64)
