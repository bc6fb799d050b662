"""Where the fuzzer is stuck: branches that were reached but never taken."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.passes.table import SOURCE_BRANCHES, EdgeKind, EdgeTable, Mask
from pyfuzz.report.edges import list_edges

_UNREACHABLE, _SHARED = -1, -2


@dataclass(frozen=True)
class Blocker:
    edge: int
    file: str
    line: int
    function: str
    target_line: int
    edges_behind: int
    """The uncovered edges that only this branch leads to, its own included."""
    inputs: int | None = None
    """How many got as far as the branch."""
    nearest_input: Path | None = None
    """The smallest of those."""


def find_blockers(table: EdgeTable, covered: Mask, toolchain: Toolchain) -> list[Blocker]:
    """Best first."""
    edges, reached = table.edges, table.reached_blocks(covered)
    uncovered = ~covered & table.coverable
    is_decided = np.zeros(len(edges), np.bool_)
    is_decided[edges["decision"][covered]] = True
    is_own = np.array([bool(f) and not toolchain.is_system_file(f) for f in table.files.tolist()])
    frontier = np.flatnonzero(
        uncovered & is_decided[edges["decision"]] & np.isin(edges["kind"], SOURCE_BRANCHES)
    )

    # Several edges into one block, as those of `a || b`, are one blocker.
    targets = edges["target"][frontier]
    keys = np.where(reached[targets], len(reached) + frontier, targets)
    _, first, widths = np.unique(keys, return_index=True, return_counts=True)
    gates = frontier[first]
    owners = _sole_gates(table, reached, edges["target"][gates])

    has_source = uncovered & (edges["source"] >= 0) & (edges["kind"] != EdgeKind.CALL)
    edge_owners = owners[edges["source"][has_source]]
    behind = widths + np.bincount(edge_owners[edge_owners >= 0], minlength=len(gates))
    owned = owners >= 0
    code = np.bincount(owners[owned], table.blocks["instructions"][owned], minlength=len(gates))

    ranking = np.lexsort((-code, -behind))
    ranking = ranking[is_own[edges["file"][gates[ranking]]]]
    return [
        Blocker(edge.id, edge.file, edge.line, edge.function, edge.target_line, count)
        for edge, count in zip(
            list_edges(table, gates[ranking], toolchain), behind[ranking].tolist(), strict=True
        )
    ]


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
    while pending:  # A block changes twice at most: to one gate's, and then to shared.
        block, gate = pending.pop()
        if owners[block] not in (gate, _SHARED):
            owners[block] = gate if owners[block] == _UNREACHABLE else _SHARED
            pending += ((successor, owners[block]) for successor in successors[block])
    return np.array(owners, np.intp)
