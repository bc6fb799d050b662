"""The frontier: branches with only one side taken, and how much code the other side leads to."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.passes.table import SOURCE_BRANCHES, EdgeKind, EdgeTable, Mask

_UNREACHABLE, _SHARED = -1, -2


class Gates(NamedTuple):
    edges: NDArray[np.intp]
    edges_behind: NDArray[np.intp]
    """For each gate, the number of uncovered edges that only it leads to, its own included."""
    instructions_behind: NDArray[np.float64]


def frontier_edges(table: EdgeTable, covered: Mask) -> NDArray[np.intp]:
    """The edges that were never taken although their branch was reached."""
    edges = table.edges
    is_decided = np.zeros(len(edges), np.bool_)
    is_decided[edges["decision"][covered]] = True
    is_open = ~covered & table.coverable & np.isin(edges["kind"], SOURCE_BRANCHES)
    return np.flatnonzero(is_open & is_decided[edges["decision"]])


def find_gates(table: EdgeTable, covered: Mask) -> Gates:
    """A gate is a frontier edge, or several that lead to one block, as those of `a || b` do."""
    edges, reached = table.edges, table.reached_blocks(covered)
    frontier = frontier_edges(table, covered)
    targets = edges["target"][frontier]
    keys = np.where(reached[targets], len(reached) + frontier, targets)
    _, first, widths = np.unique(keys, return_index=True, return_counts=True)
    gates = frontier[first]
    owners = _sole_gates(table, reached, edges["target"][gates])

    counted = ~covered & table.coverable & (edges["source"] >= 0) & (edges["kind"] != EdgeKind.CALL)
    edge_owners = owners[edges["source"][counted]]
    behind = widths + np.bincount(edge_owners[edge_owners >= 0], minlength=len(gates))
    owned = owners >= 0
    code = np.bincount(owners[owned], table.blocks["instructions"][owned], minlength=len(gates))
    return Gates(gates, behind, code.astype(np.float64))


def _sole_gates(table: EdgeTable, reached: Mask, gates: NDArray[np.int32]) -> NDArray[np.intp]:
    """For each block that was not reached, the one gate that leads to it, across calls."""
    edges = table.edges[table.coverable & (table.edges["source"] >= 0)]
    successors: dict[int, list[int]] = defaultdict(list)
    for links in (edges, table.flows, table.calls):
        links = links[~reached[links["source"]] & ~reached[links["target"]]]
        for source, target in zip(links["source"].tolist(), links["target"].tolist(), strict=True):
            successors[source].append(target)

    owners = [_UNREACHABLE] * len(reached)
    pending = [(block, gate) for gate, block in enumerate(gates.tolist()) if not reached[block]]
    while pending:  # A block's owner changes at most twice: to one gate, and then to shared.
        block, gate = pending.pop()
        if owners[block] not in (gate, _SHARED):
            owners[block] = gate if owners[block] == _UNREACHABLE else _SHARED
            pending += ((successor, owners[block]) for successor in successors[block])
    return np.array(owners, np.intp)
