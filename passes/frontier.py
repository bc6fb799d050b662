"""The frontier: branches with only one side taken, and how much code the other side leads to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.graph import NO_EDGE, Adjacency, Graph, Nodes
from pyfuzz.passes.table import SOURCE_BRANCHES, EdgeKind, EdgeTable, Mask

_UNREACHABLE, _SHARED = -1, -2
_MAX_DETOUR = 6
"""A way with so many more decisions than the shortest is left out."""


class Gates(NamedTuple):
    edges: NDArray[np.intp]
    edges_behind: NDArray[np.intp]
    """For each gate, the number of uncovered edges that only it leads to, its own included."""
    instructions_behind: NDArray[np.float64]


class Ways(NamedTuple):
    edges: NDArray[np.int32]
    distances: NDArray[np.intp]
    """How many further decisions lie between each edge and the goal. The nearest come first."""


def frontier_edges(table: EdgeTable, covered: Mask) -> NDArray[np.intp]:
    """The edges that were never taken although their branch was reached."""
    edges = table.edges
    is_decided = np.zeros(len(edges), np.bool_)
    is_decided[edges["decision"][covered]] = True
    is_open = ~covered & table.coverable & np.isin(edges["kind"], SOURCE_BRANCHES)
    return np.flatnonzero(is_open & is_decided[edges["decision"]])


def find_gates(graph: Graph, covered: Mask) -> Gates:
    """A gate is a frontier edge, or several that lead to one block, as those of `a || b` do."""
    table, edges, reached = graph.table, graph.table.edges, graph.reached(covered)
    frontier = frontier_edges(table, covered)
    targets = edges["target"][frontier]
    keys = np.where(reached[targets], len(reached) + frontier, targets)
    _, first, gate_of = np.unique(keys, return_index=True, return_inverse=True)
    gates = frontier[first]
    owners = _sole_gates(graph, reached, edges["target"][gates])[: len(table.blocks)]

    counted = ~covered & table.coverable & (edges["source"] >= 0) & (edges["kind"] != EdgeKind.CALL)
    # The cases of a switch that share their code are one way into it.
    ways = edges["decision"].astype(np.int64) << 32 | edges["target"]
    inner = np.flatnonzero(counted)[np.unique(ways[counted], return_index=True)[1]]
    inner = np.union1d(inner, np.flatnonzero(counted & (edges["kind"] != EdgeKind.SWITCH)))
    own = gate_of[np.unique(ways[frontier], return_index=True)[1]]
    edge_owners = np.concatenate([own, owners[edges["source"][inner]]])
    behind = np.bincount(edge_owners[edge_owners >= 0], minlength=len(gates))
    owned = owners >= 0
    code = np.bincount(owners[owned], table.blocks["instructions"][owned], minlength=len(gates))
    return Gates(gates, behind, code.astype(np.float64))


def find_ways(graph: Graph, covered: Mask, goals: Iterable[Nodes]) -> Iterator[Ways]:
    """For each group of blocks, the nearest links that lead to it out of the code that has run."""
    reached = graph.reached(covered)
    links = graph.openings(reached)
    has_edge = links["edge"] != NO_EDGE
    decisions, others = (
        Adjacency(links[n], graph.size, backwards=True) for n in (has_edge, ~has_edge)
    )
    for nodes in goals:
        seen, found = reached.copy(), [links[:0]]
        distances: list[int] = []
        for distance in count():
            if not len(nodes) or (distances and distance > distances[0] + _MAX_DETOUR):
                break
            arriving = decisions.leaving(others.spread(seen, nodes))
            nodes = arriving["source"]
            found.append(arriving[reached[nodes]])
            distances += [distance] * len(found[-1])
        yield Ways(np.concatenate(found)["edge"], np.array(distances, np.intp))


def _sole_gates(graph: Graph, reached: Mask, gates: NDArray[np.int32]) -> NDArray[np.intp]:
    """For each node that was not reached, the one gate that leads to it."""
    links, successors = graph.openings(reached), defaultdict(list)
    is_inner = ~reached[links["source"]]
    for source, target, _ in links[is_inner].tolist():
        successors[source].append(target)

    owners = [_UNREACHABLE] * len(reached)
    pending = [(block, gate) for gate, block in enumerate(gates.tolist()) if not reached[block]]
    # A call that has run may go to these with another pointer, whichever way the branches go.
    entered = links[~is_inner]
    entered = entered[graph.table.edges["kind"][entered["edge"]] == EdgeKind.CALL]
    pending += ((block, _SHARED) for block in entered["target"].tolist())
    while pending:  # A block's owner changes at most twice: to one gate, and then to shared.
        block, gate = pending.pop()
        if owners[block] not in (gate, _SHARED):
            owners[block] = gate if owners[block] == _UNREACHABLE else _SHARED
            pending += ((successor, owners[block]) for successor in successors[block])
    return np.array(owners, np.intp)
