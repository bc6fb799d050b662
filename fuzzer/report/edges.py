"""Edges as plain data: the whole table, and those of one input."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.compiler.builds import EXACT
from pyfuzz.compiler.toolchain import Toolchain, demangle
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.outcome import Status
from pyfuzz.passes.table import EdgeKind, EdgeTable
from pyfuzz.target import Target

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
