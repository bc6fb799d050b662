"""The whole program as one graph, across calls, function pointers and modules.

Its nodes are the table's blocks, followed by its globals. A function that is called through a
pointer hangs on the code that takes its address. Only once that has run does it hang on the calls
of its signature, which say much less.
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pyfuzz.passes.table import EdgeKind, EdgeTable, Mask, Records, unpack_texts

NO_EDGE = -1
_LINK = np.dtype([("source", np.int32), ("target", np.int32), ("edge", np.int32)])

Nodes = NDArray[np.integer]


def _links(sources: Nodes, targets: Nodes, edges: ArrayLike = NO_EDGE) -> Records:
    links = np.empty(len(sources), _LINK)
    links["source"], links["target"], links["edge"] = sources, targets, edges
    return links


class Adjacency:
    """Links, sorted by one of their ends."""

    def __init__(self, links: Records, size: int, backwards: bool = False) -> None:
        near, self.far = ("target", "source") if backwards else ("source", "target")
        self._links = links[np.argsort(links[near], kind="stable")]
        self._starts = np.searchsorted(self._links[near], np.arange(size + 1))

    def leaving(self, nodes: Nodes) -> Records:
        starts = self._starts[nodes]
        counts = self._starts[nodes + 1] - starts
        firsts = np.repeat(starts - counts.cumsum() + counts, counts)
        return np.asarray(self._links[firsts + np.arange(len(firsts))])

    def spread(self, marked: Mask, nodes: Nodes) -> Nodes:
        """Mark the nodes and all that they lead to, and return those that were not marked yet."""
        found: list[Nodes] = [np.zeros(0, np.intp)]
        while len(nodes := np.unique(nodes[~marked[nodes]])):
            marked[nodes] = True
            found.append(nodes)
            nodes = self.leaving(nodes)[self.far]
        return np.concatenate(found)

    def closure(self, nodes: Nodes) -> Mask:
        self.spread(marked := np.zeros(len(self._starts) - 1, np.bool_), nodes)
        return marked


class Graph:
    def __init__(self, table: EdgeTable) -> None:
        self.table, self.size = table, len(table.blocks) + len(table.globals)
        first: dict[object, int] = {}
        names = enumerate(unpack_texts(table.global_names), len(table.blocks))
        nodes = np.array([first.setdefault(name or node, node) for node, name in names], np.intp)
        mentions, entries = table.mentions, table.globals["entry"]
        self._roots = nodes[table.globals["is_root"] != 0]
        self._entries = _links(nodes[entries >= 0], entries[entries >= 0])
        named = _links(mentions["block"], nodes[mentions["global"]])
        calls, addresses = (named[mentions["is_call"] == each] for each in (1, 0))
        members = _links(nodes[table.members["holder"]], nodes[table.members["global"]])
        self._addresses = np.concatenate([addresses, members])
        is_pair = table.edges["kind"] == EdgeKind.CALL
        self._pairs = self._of_edges(is_pair)
        self._decisions = self._of_edges(~is_pair & (table.edges["source"] >= 0))
        own = np.concatenate([table.flows, table.calls])
        self._unconditional = np.concatenate([_links(own["source"], own["target"]), calls])

    def reachable(self, covered: Mask | None = None) -> Mask:
        """The blocks that some input might run.

        What has been covered counts too, since `dlsym` finds functions that nothing names.
        """
        known = self._roots[:0] if covered is None else self.table.edges["target"][covered]
        links = [self._decisions, self._unconditional, self._addresses, self._entries]
        starts = np.concatenate([self._roots, known]).astype(np.intp)
        return Adjacency(np.concatenate(links), self.size).closure(starts)[: len(self.table.blocks)]

    def reached(self, covered: Mask) -> Mask:
        """By node. A global counts once code that has run knows its address."""
        blocks = np.flatnonzero(self.table.reached_blocks(covered))
        return self._by_address.closure(np.concatenate([blocks, self._roots]))

    def openings(self, reached: Mask) -> Records:
        """The links by which the nodes that were not reached could be."""
        is_known = np.zeros(self.size, np.bool_)
        known = self._entries[reached[self._entries["source"]]]
        is_known[known["target"]] = True
        pairs = self._pairs[is_known[self._pairs["target"]]]
        # A call by name needs no address, so it does not go by way of a global that has one.
        direct = self._unconditional[~reached[self._unconditional["source"]]]
        callees = Adjacency(known, self.size)
        callers = np.repeat(
            direct["source"], np.bincount(known["source"], None, self.size)[direct["target"]]
        )
        by_name = _links(callers, callees.leaving(direct["target"])["target"])
        unknown = self._entries[~reached[self._entries["source"]]]
        links = np.concatenate([self._decisions, direct, by_name, self._addresses, unknown, pairs])
        return links.compress(~reached[links["target"]])

    def arrivals(self, blocks: Iterable[int]) -> NDArray[np.intp]:
        """The edges after which one of these blocks runs, with no further decision."""
        before = self._predecessors.closure(np.fromiter(blocks, np.intp))
        return np.flatnonzero(before[self.table.edges["target"]])

    @cached_property
    def _by_address(self) -> Adjacency:
        return Adjacency(self._addresses, self.size)

    @cached_property
    def _predecessors(self) -> Adjacency:
        return Adjacency(self._unconditional, self.size, backwards=True)

    def _of_edges(self, chosen: Mask) -> Records:
        ids = np.flatnonzero(chosen & self.table.coverable)
        return _links(self.table.edges["source"][ids], self.table.edges["target"][ids], ids)
