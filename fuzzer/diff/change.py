"""A change as each harness's program has it: where to aim, and in the end what was executed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyfuzz.diff.code_lines import CodeLines, Place
from pyfuzz.diff.git import Edits
from pyfuzz.passes.frontier import find_ways
from pyfuzz.passes.table import EdgeTable
from pyfuzz.project import Project
from pyfuzz.report.blockers import Blocker, Explainer, Taken, describe_edges
from pyfuzz.report.counts import count_corpus
from pyfuzz.report.text import plural
from pyfuzz.target import Target


@dataclass(frozen=True)
class ChangeCoverage:
    covered: list[Place]
    uncovered: dict[Place, Blocker | None]
    """Each with the nearest branch on the way to it. One that no harness can reach has none."""


class Change:
    def __init__(self, edits: Edits, project: Project) -> None:
        self._project, targets = project, project.targets.values()
        tables = [each.fast.table for each in targets]
        for target in targets:  # The link has dropped the functions that nothing calls.
            tables += target.builder.listings(lambda source: source.path in edits)
        sources = {n.path: n for each in targets for n in each.program.all_sources}
        self.lines = CodeLines(list(sources.values()), tables).touched_by(edits) if edits else set()
        self.goals = {name: self._reachable_blocks(each) for name, each in project.targets.items()}
        """For each harness, the blocks of the changed lines that it may reach."""
        project.progress.note(self._plan())

    @property
    def reaching(self) -> dict[str, Target]:
        return {name: each for name, each in self._project.targets.items() if self.goals[name]}

    def coverage(self, inputs: Mapping[str, Sequence[Path]]) -> ChangeCoverage:
        runs = [Taken.exactly(it, count_corpus(it, inputs[n])) for n, it in self.reaching.items()]
        covered = set[Place]()
        for run in runs:
            assert run.counts
            hits = run.counts.totals[len(run.table.edges) :]
            probes = _probes(run.table, self.lines)
            covered.update(place for place in probes if hits[probes[place]].any())
        missed, explainer = sorted(self.lines - covered), Explainer(runs, finds_options=True)
        nearest: dict[Place, tuple[int, Blocker]] = {}
        for run in runs:
            probes = _probes(run.table, missed)
            goals = (run.table.lines["block"][each] for each in probes.values())
            ways = zip(probes, find_ways(run.graph, run.covered, goals), strict=True)
            firsts = {place: (n.distances[0], n.edges[0]) for place, n in ways if len(n.edges)}
            blockers = describe_edges(run, sorted({edge for _, edge in firsts.values()}))
            explained = {each.edge: explainer.explain(run, each) for each in blockers}
            for place, (distance, edge) in firsts.items():
                if place not in nearest or distance < nearest[place][0]:
                    nearest[place] = distance, explained[edge]
        return ChangeCoverage(
            sorted(covered), {n: nearest[n][1] if n in nearest else None for n in missed}
        )

    def _reachable_blocks(self, target: Target) -> list[int]:
        table, reachable = target.fast.table, target.fast.features.graph.reachable()
        blocks = (
            n for rows in _probes(table, self.lines).values() for n in table.lines["block"][rows]
        )
        return sorted({int(block) for block in blocks if reachable[block]})

    def _plan(self) -> str:
        if not self.lines:
            return "Nothing executable has changed, so the run fuzzes as usual."
        lines = plural(len(self.lines), "changed line")
        if not self.reaching:
            return f"No harness can reach the {lines}, so the run fuzzes as usual."
        idle = ", ".join(name for name, goals in self.goals.items() if not goals)
        return (
            f"Aiming at {lines}."
            + f" These cannot get there, and are only replayed: {idle}." * bool(idle)
        )


def _probes(table: EdgeTable, places: Collection[Place]) -> dict[Place, NDArray[np.intp]]:
    """The rows of `table.lines` for each of the places that has any."""
    paths, lines, wanted = table.files.tolist(), table.lines, set(places)
    is_near = np.isin(table.files, [path for path, _ in wanted])[lines["file"]]
    rows: dict[Place, list[int]] = {}
    for row in np.flatnonzero(is_near).tolist():
        if (place := (paths[lines["file"][row]], int(lines["line"][row]))) in wanted:
            rows.setdefault(place, []).append(row)
    return {place: np.array(each) for place, each in rows.items()}
