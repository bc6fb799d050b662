"""Features: one numbering for all that a build counts, and the way back to edge IDs."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.graph import Graph
from pyfuzz.passes.table import COVERAGE_DOMAINS, Domain, EdgeTable, Mask

MAX_IMPLIED_CHAIN = 7
"""Bounds how many edges one counter stands for."""
MAX_COUNT = 254
"""Where a one-byte counter stops."""
_SCAN_BYTES = 64

Numbers = NDArray[np.uint32]


def domain_alignment(counter_bytes: int) -> int:
    """In counters. The runtime scans one-byte counters in chunks, and can stop after a domain."""
    return _SCAN_BYTES if counter_bytes == 1 else 1


class FeatureMap:
    """A feature is a counter's place in the map. Each domain is a range of them, edges first.

    An edge that others imply has no counter, so a feature of that domain is not an edge ID.
    """

    def __init__(self, table: EdgeTable, counter_bytes: int = 1) -> None:
        self.table, self.counter_bytes = table, counter_bytes
        self.domains: dict[Domain, range] = {}
        end, alignment = 0, domain_alignment(counter_bytes)
        for domain, size in zip(Domain, table.domain_sizes.tolist(), strict=True):
            start = end + -end % alignment if size else end
            end = start + size
            self.domains[domain] = range(start, end)
        self._size = end

    def __len__(self) -> int:
        return self._size

    @cached_property
    def graph(self) -> Graph:
        return Graph(self.table)

    @property
    def edge_features(self) -> int:
        return len(self.domains[Domain.EDGES])

    def coverage_mask(self, edges_only: bool = False) -> Mask:
        """The features that stand for code or data reached, unlike those that only steer."""
        mask = np.zeros(len(self), np.bool_)
        for domain in [Domain.EDGES] if edges_only else COVERAGE_DOMAINS:
            mask[self.domains[domain]] = True
        return mask

    def edge_ids(self, features: NDArray[np.integer]) -> NDArray[np.intp]:
        """The edge that each feature counts. Features of other domains are left out."""
        return self._chains[:, 0].take(features[features < self.edge_features])

    def edges_taken(self, features: NDArray[np.integer]) -> Mask:
        """By edge ID, with the edges that these features imply."""
        taken = np.zeros(len(self.table.edges) + 1, np.bool_)
        taken[self._chains[features[features < self.edge_features]]] = True
        return taken[:-1]

    def edge_counts(self, features: Numbers, hits: Numbers) -> tuple[Numbers, Numbers]:
        """The IDs of the edges that were taken, ascending, and how often each was."""
        end = features.searchsorted(self.edge_features)
        chains = self._chains.take(features[:end], axis=0)
        totals = np.bincount(chains.ravel(), hits[:end].repeat(chains.shape[1]))
        edges = totals[: len(self.table.edges)].nonzero()[0]
        counts = np.minimum(totals[edges], MAX_COUNT) if self.counter_bytes == 1 else totals[edges]
        return edges.astype(np.uint32), counts.astype(np.uint32)

    def by_feature(self, by_edge: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each feature, the sum over the edges that it stands for."""
        sums = np.zeros(len(self))
        sums[: self.edge_features] = np.append(by_edge, 0)[self._chains].sum(axis=1)
        return sums

    @cached_property
    def _chains(self) -> NDArray[np.intp]:
        """A row for each edge counter: its own edge, then those it implies, then filler."""
        table, filler = self.table, len(self.table.edges)
        way_to = np.full(filler + 1, filler)
        way_to[table.implied["decision"]] = table.implied["edge"]
        earlier = np.append(way_to[table.edges["decision"]], filler)
        chains = [np.delete(np.arange(filler), table.implied["edge"])]
        while (earlier[chains[-1]] != filler).any():
            chains.append(earlier[chains[-1]])
        return np.stack(chains, axis=1)
