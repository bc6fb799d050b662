"""Where the fuzzer is stuck: branches that were reached but never taken."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.passes.frontier import find_gates
from pyfuzz.passes.table import EdgeTable, Mask
from pyfuzz.report.edges import list_edges
from pyfuzz.triage.finding import Finding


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
    """The number of inputs that reached the branch."""
    nearest_input: Path | None = None
    """The smallest input that reached the branch."""


def find_blockers(table: EdgeTable, covered: Mask, toolchain: Toolchain) -> list[Blocker]:
    """The blockers that hide the most uncovered edges come first."""
    edges, (gates, behind, code) = table.edges, find_gates(table, covered)
    is_own = np.array([bool(f) and not toolchain.is_system_file(f) for f in table.files.tolist()])
    ranking = np.lexsort((-code, -behind))
    ranking = ranking[is_own[edges["file"][gates[ranking]]]]
    return [
        Blocker(edge.id, edge.file, edge.line, edge.function, edge.target_line, count)
        for edge, count in zip(
            list_edges(table, gates[ranking], toolchain), behind[ranking].tolist(), strict=True
        )
    ]


def without_doubtful(
    blockers: list[Blocker], table: EdgeTable, findings: list[Finding]
) -> list[Blocker]:
    """Drop implied edges in functions that fail, since a failing input may take one uncounted."""
    failing = {frame.function for finding in findings for frame in finding.fault.frames}
    implied = set(table.implied["edge"].tolist())
    return [each for each in blockers if each.edge not in implied or each.function not in failing]
