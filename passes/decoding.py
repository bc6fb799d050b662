"""Between the fast build's counters and the edges' IDs.

An edge that others imply has no counter, and takes no room in the map. The search works on the
counters as they are; whatever names an edge translates here.
"""

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.table import EdgeTable, Mask

MAX_IMPLIED_CHAIN = 7
"""So that one counter stands for a bounded number of edges."""
MAX_COUNT = 254
"""Where a one-byte counter stops."""

Numbers = NDArray[np.uint32]


class Decoder:
    def __init__(self, table: EdgeTable) -> None:
        self._nothing = len(table.edges)
        self.edges = np.delete(np.arange(self._nothing), table.implied["edge"])
        """Each counter's own edge."""
        way_to = np.full(self._nothing + 1, self._nothing)
        way_to[table.implied["decision"]] = table.implied["edge"]
        earlier = np.append(way_to[table.edges["decision"]], self._nothing)
        chains = [self.edges]
        while (earlier[chains[-1]] != self._nothing).any():
            chains.append(earlier[chains[-1]])
        self._chains = np.stack(chains, axis=1)
        """For each counter, a row of all the edges that it counts towards."""

    def __len__(self) -> int:
        return len(self.edges)

    def edges_taken(self, counters: NDArray[np.intp]) -> Mask:
        taken = np.zeros(self._nothing + 1, np.bool_)
        taken[self._chains[counters]] = True
        return taken[:-1]

    def edge_counts(self, counters: Numbers, counts: Numbers) -> tuple[Numbers, Numbers]:
        """The IDs that were hit, ascending, and how often."""
        chains = self._chains.take(counters, axis=0)
        totals = np.bincount(chains.ravel(), counts.repeat(chains.shape[1]))[: self._nothing]
        edges = (totals > 0).nonzero()[0]
        return edges.astype(np.uint32), np.minimum(totals[edges], MAX_COUNT).astype(np.uint32)

    def by_counter(self, by_edge: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each counter, the sum over the edges that it stands for."""
        sums: NDArray[np.float64] = np.append(by_edge, 0)[self._chains].sum(axis=1)
        return sums
