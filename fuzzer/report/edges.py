"""Edges as plain data: the whole table, those of one input, and those that block the fuzzer."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.compiler.builds import EXACT
from pyfuzz.compiler.toolchain import Toolchain, demangle
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Status
from pyfuzz.passes.frontier import find_gates
from pyfuzz.passes.table import EdgeKind, EdgeTable, Mask
from pyfuzz.target import Target
from pyfuzz.triage.finding import Finding

AFL_MAP_SIZE = 1 << 16


class Edge(NamedTuple):
    id: int
    function: str
    file: str
    line: int
    kind: str
    target_line: int
    """Where the edge leads."""


class EdgeMap(NamedTuple):
    status: Status
    counts: NDArray[np.uint32]
    """Indexed by edge ID."""


def list_edges(table: EdgeTable, ids: NDArray[np.intp], toolchain: Toolchain) -> list[Edge]:
    names, files, edges = demangle(table.symbols, toolchain), table.files.tolist(), table.edges[ids]
    columns = (edges[name].tolist() for name in ("function", "file", "line", "kind"))
    leads_to = table.blocks["line"][edges["target"]].tolist()
    rows = zip(ids.tolist(), leads_to, *columns, strict=True)
    return [
        Edge(number, names[function], files[file], line, EdgeKind(kind).name.lower(), target)
        for number, target, function, file, line, kind in rows
    ]


def expected_afl_collisions(edges: int) -> int:
    """How many edges would land on another's byte, were they hashed at random as AFL does."""
    occupied = AFL_MAP_SIZE * (1 - (1 - 1 / AFL_MAP_SIZE) ** edges)
    return round(edges - occupied)


def map_input(target: Target, data: bytes) -> EdgeMap:
    """Exact hit counts in a fresh process, start-up included."""
    with Executor(target.executable(EXACT, "fork")) as executor:
        outcome = executor.run(data)
        counts = executor.channel.startup.copy()
    counts[outcome.features] += outcome.hits
    return EdgeMap(outcome.status, counts[: len(target.build(EXACT).table.edges)])


@dataclass(frozen=True)
class Blocker:
    """A branch that was reached but never taken."""

    edge: int
    file: str
    line: int
    function: str
    target_line: int
    edges_behind: int
    """The uncovered edges that only this branch leads to, its own included."""
    inputs: int | None = None
    """The number of inputs that reached the branch."""
    nearest_input: Path | None = None
    """The smallest input that reached the branch."""


def find_blockers(table: EdgeTable, covered: Mask, toolchain: Toolchain) -> list[Blocker]:
    """The blockers that hide the most uncovered edges come first."""
    edges, (gates, behind, code) = table.edges, find_gates(table, covered)
    is_own = np.array([bool(f) and not toolchain.is_system_file(f) for f in table.files.tolist()])
    ranking = np.lexsort((-code, -behind))
    ranking = ranking[is_own[edges["file"][gates[ranking]]]]
    listed = list_edges(table, gates[ranking], toolchain)
    ranked = zip(listed, behind[ranking].tolist(), strict=True)
    return [Blocker(n.id, n.file, n.line, n.function, n.target_line, count) for n, count in ranked]


def without_doubtful(
    blockers: list[Blocker], table: EdgeTable, findings: list[Finding]
) -> list[Blocker]:
    """Drop implied edges in functions that fail, since a failing input may take one uncounted."""
    failing = {frame.function for finding in findings for frame in finding.fault.frames}
    implied = set(table.implied["edge"].tolist())
    return [each for each in blockers if each.edge not in implied or each.function not in failing]
