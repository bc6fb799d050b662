"""Blockers: branches that inputs reach, with a side that no harness has taken."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyfuzz.compiler.builds import EXACT
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.compiler.toolchain import demangle
from pyfuzz.passes.conditions import Wanted
from pyfuzz.passes.frontier import find_gates
from pyfuzz.passes.graph import Graph
from pyfuzz.passes.options import Options
from pyfuzz.passes.table import EdgeKind, EdgeTable, Mask, unpack_texts
from pyfuzz.report.counts import NO_INPUT, Counts
from pyfuzz.report.edges import list_edges
from pyfuzz.report.text import short_path
from pyfuzz.target import Target
from pyfuzz.triage.finding import Finding

_MAX_EXPLAINED, _MAX_SETTERS, _MAX_LABEL_DISTANCE = 200, 3, 12
_LABEL = re.compile(r"\bcase\s+((?:::|[^:])+):")
_RELATIONS = {"==": "", ">=": "at least ", "<=": "at most ", "bits": "a bit of ", "case": "case "}
_SMALL = 1 << 16


@dataclass(frozen=True)
class Blocker:
    edge: int
    file: str
    line: int
    function: str
    target_line: int
    edges_behind: int = 0
    """The uncovered edges that only this branch leads to, its own included."""
    wanted: Wanted | None = None
    label: str = ""
    """A missing case, as the source spells it."""
    setters: tuple[str, ...] = ()
    """The functions that could set the option on which it depends. No harness calls them."""
    fixed_at: tuple[str, int] | None = None
    """Where the harness gives that option its only value."""
    inputs: int | None = None
    """The number of inputs that reached the branch."""
    nearest_input: Path | None = None
    """The smallest input that reached the branch."""

    @property
    def advice(self) -> str:
        """In whole sentences, if there is any."""
        parts = [f"It wants {_spelt(self.wanted, self.label)}."] if self.wanted else []
        if self.setters:
            parts.append(
                f"It depends on an option that no harness sets: call {' or '.join(self.setters)}."
            )
        elif self.fixed_at:
            place = f"{short_path(self.fixed_at[0])}:{self.fixed_at[1]}"
            parts.append(
                f"It depends on an option that the harness never sets otherwise than at {place}."
            )
        return " ".join(parts)

    def as_json(self) -> dict[str, Any]:
        plain = "edge", "file", "line", "function", "target_line", "edges_behind", "inputs"
        fixed_at = self.fixed_at and dict(zip(("file", "line"), self.fixed_at, strict=True))
        option = {"setters": list(self.setters), "fixed_at": fixed_at}
        return {name: getattr(self, name) for name in plain} | {
            "nearest_input": self.nearest_input and str(self.nearest_input),
            "wanted": self.wanted and self.wanted.value,
            "option": option if self.setters or fixed_at else None,
            "advice": self.advice,
        }


def _spelt(wanted: Wanted, label: str) -> str:
    relation, value = wanted
    if isinstance(value, str):
        return repr(value.encode("latin-1"))[1:]
    number = f"{value:#x}" if value >= _SMALL or relation == "bits" else str(value)
    if label and label != number:
        return f"case {label} ({number})"
    is_character = relation == "==" and ord("!") <= value <= ord("~")
    return _RELATIONS[relation] + number + (f" ({chr(value)!r})" if is_character else "")


@dataclass(frozen=True, eq=False)
class Taken:
    """The edges that one harness's inputs take."""

    target: Target
    graph: Graph
    covered: Mask
    counts: Counts | None = None

    @classmethod
    def exactly(cls, target: Target, counts: Counts) -> Taken:
        graph = target.build(EXACT).features.graph
        return cls(target, graph, counts.totals[: len(graph.table.edges)] > 0, counts)

    @property
    def table(self) -> EdgeTable:
        return self.graph.table

    @cached_property
    def reachable(self) -> Mask:
        return self.graph.reachable(self.covered)

    @cached_property
    def keys(self) -> NDArray[np.int64]:
        """By edge ID: a number that a decision's edge has in every harness's program, or 0."""
        table, edges, files = self.table, self.table.edges, self.table.files.tolist()
        starts = zip(table.functions.tolist(), table.symbols, strict=True)
        functions = np.array(
            [hash((files[n[0]], n[1], name.partition(".")[0])) for n, name in starts]
        )
        ids = np.flatnonzero(~np.isin(edges["kind"], (EdgeKind.ENTRY, EdgeKind.CALL)))
        owners, firsts = edges["function"][ids], np.full(len(functions), len(edges))
        np.minimum.at(firsts, owners, ids)
        keys = np.zeros(len(edges), np.int64)
        keys[ids] = functions[owners] ^ ids - firsts[owners]
        return keys


def find_blockers(runs: Sequence[Taken], finds_options: bool) -> list[Blocker]:
    """Those that hide the most uncovered edges come first."""
    known = np.concatenate([each.keys[each.covered] for each in runs])
    found: dict[int, tuple[tuple[int, float], Taken, Blocker]] = {}
    for run in runs:
        table, toolchain = run.table, run.target.toolchain
        elsewhere = np.isin(run.keys, known) & (run.keys != 0) if runs[1:] else run.covered
        gates, behind, code = find_gates(run.graph, run.covered | elsewhere)
        is_own = np.array(
            [bool(n) and not toolchain.is_system_file(n) for n in table.files.tolist()]
        )
        edges = table.edges[gates]
        is_met = np.isin(edges["decision"], table.edges["decision"][run.covered])
        chosen = np.flatnonzero(is_own[edges["file"]] & is_met)
        for place, blocker in zip(chosen, describe_edges(run, gates[chosen].tolist()), strict=True):
            size, key = (int(behind[place]), float(code[place])), int(run.keys[blocker.edge])
            if key not in found or size > found[key][0]:
                found[key] = size, run, replace(blocker, edges_behind=size[0])
    ranked = sorted(found.values(), key=lambda each: each[0], reverse=True)
    explainer = Explainer(runs, finds_options)
    explained = [explainer.explain(run, blocker) for _, run, blocker in ranked[:_MAX_EXPLAINED]]
    return explained + [blocker for _, _, blocker in ranked[_MAX_EXPLAINED:]]


def describe_edges(run: Taken, ids: Sequence[int]) -> list[Blocker]:
    table, counts, wanted, blockers = run.table, run.counts, unpack_texts(run.table.wanted), []
    for edge in list_edges(table, np.array(ids, np.intp), run.target.toolchain):
        place = edge.id, edge.file, edge.line, edge.function, edge.target_line
        blocker = Blocker(*place, wanted=Wanted.decode(wanted[edge.id]))
        decision = table.edges["decision"][edge.id]
        if counts and counts.nearest[decision] != NO_INPUT:
            nearest = counts.paths[counts.nearest[decision]]
            blocker = replace(blocker, inputs=int(counts.arrivals[decision]), nearest_input=nearest)
        blockers.append(blocker)
    return blockers


class Explainer:
    """Adds what takes longer to find out. Finding options needs a pass over every source."""

    def __init__(self, runs: Sequence[Taken], finds_options: bool) -> None:
        self._runs, self._finds_options = runs, finds_options
        self._sources = {each: SourceTexts(each.target.program.files) for each in runs}

    def explain(self, run: Taken, blocker: Blocker) -> Blocker:
        table, edge = run.table, run.table.edges[blocker.edge]
        if edge["kind"] == EdgeKind.SWITCH:
            blocker = replace(blocker, label=self._label(run, blocker))
        if not self._finds_options or edge["kind"] not in (EdgeKind.BRANCH, EdgeKind.SWITCH):
            return blocker
        file, line, entry = table.functions[edge["function"]].tolist()
        place = (str(table.files[file]), line), int(edge["source"]) - entry
        if not (option := self._options.behind(*place, blocker.edge - int(edge["decision"]))):
            return blocker
        names = demangle(option.setters[:_MAX_SETTERS], run.target.toolchain)
        setters = tuple(dict.fromkeys(each.partition("(")[0] for each in names))
        return replace(blocker, setters=setters, fixed_at=option.fixed_at and option.fixed_at[:2])

    def _label(self, run: Taken, blocker: Blocker) -> str:
        """It is the last one above the case's code, unless that has several."""
        edges, edge = run.table.edges, run.table.edges[blocker.edge]
        siblings = (edges["decision"] == edge["decision"]) & (edges["target"] == edge["target"])
        start = max(blocker.line, blocker.target_line - _MAX_LABEL_DISTANCE)
        above = self._sources[run].lines(blocker.file)[start : blocker.target_line]
        labels = next(filter(None, map(_LABEL.findall, reversed(above))), [])
        return str(labels[0]).strip() if len(labels) == siblings.sum() == 1 else ""

    @cached_property
    def _options(self) -> Options:
        reachable = set()
        for run in self._runs:
            files, functions = run.table.files.tolist(), run.table.functions
            live = functions[run.reachable[functions["entry"]]]
            reachable |= {(files[file], line) for file, line, _ in live.tolist()}
        return Options(
            (n for each in self._runs for n in each.target.builder.settings()), reachable
        )


def without_doubtful(run: Taken, findings: Sequence[Finding]) -> Taken:
    """Take the implied edges of failing functions as covered, since a failure may hide one."""
    failing = {frame.function for finding in findings for frame in finding.fault.frames}
    covered, implied = run.covered.copy(), run.table.implied["edge"]
    edges = (
        list_edges(run.table, implied[~covered[implied]], run.target.toolchain) if failing else []
    )
    covered[[each.id for each in edges if each.function in failing]] = True
    return replace(run, covered=covered)
