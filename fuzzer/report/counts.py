"""Running a corpus on the exact build, and adding up its counters."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyfuzz.compiler.builds import EXACT
from pyfuzz.corpus.inputs import Input, in_chunks, read_inputs
from pyfuzz.executor.executor import EVERY_OUTCOME, Executor
from pyfuzz.executor.outcome import Outcome, Status
from pyfuzz.passes.table import EdgeTable, Mask
from pyfuzz.target import Target

NO_INPUT = -1


@dataclass
class Counts:
    """Arrays are indexed by the exact build's IDs: edges, and then line probes."""

    totals: NDArray[np.int64]
    examples: NDArray[np.int64]
    """The smallest input that hits each, as an index into `paths`."""
    arrivals: NDArray[np.int64]
    """At a decision's first ID: how many inputs reached it."""
    nearest: NDArray[np.int64]
    """At a decision's first ID: the smallest input that reached it."""
    unstable: Mask
    paths: list[Path] = field(default_factory=list)
    failed: dict[Path, Status] = field(default_factory=dict)


def count_corpus(target: Target, paths: Sequence[Path]) -> Counts:
    table = target.build(EXACT).table
    size = len(table.edges) + len(table.lines)
    totals, arrivals = np.zeros((2, size), np.int64)
    examples, nearest = np.full((2, size), NO_INPUT)
    counts = Counts(totals, examples, arrivals, nearest, np.zeros(size, np.bool_))
    sizes = np.full(len(paths) + 1, np.inf)  # The last is NO_INPUT's.
    with Executor(target.executable(EXACT)) as executor:
        for chunk in in_chunks(read_inputs(paths, target.progress.note), 256):
            target.progress.stage("Running the inputs", len(counts.paths), len(paths))
            outcomes = list(executor.run_all([each.data for each in chunk], EVERY_OUTCOME))
            for each, outcome in zip(chunk, outcomes, strict=True):
                sizes[len(counts.paths)] = len(each.data)
                _add(counts, table, sizes, each.path, outcome)
            _find_unstable(counts, chunk, outcomes, executor)
            executor.recycle_if_bloated()
            executor.leave_reset_if_futile()
        totals += executor.channel.startup
        target.warn_of_denials(executor, [n for n in counts.paths if n not in counts.failed])
    if counts.paths:  # Any input reaches what runs at start-up.
        examples[(totals > 0) & (examples == NO_INPUT)] = 0
    return counts


def _add(
    counts: Counts, table: EdgeTable, sizes: NDArray[np.float64], path: Path, outcome: Outcome
) -> None:
    number, hits = len(counts.paths), outcome.features
    decisions = table.edges["decision"][hits[: hits.searchsorted(len(table.edges))]]
    counts.paths.append(path)
    counts.totals[hits] += outcome.hits
    counts.arrivals[decisions] += 1  # A repeated index counts once.
    for smallest, ids in ((counts.examples, hits), (counts.nearest, decisions)):
        smallest[ids[sizes[smallest[ids]] > sizes[number]]] = number
    if outcome.failed:
        counts.failed[path] = outcome.status


def _find_unstable(
    counts: Counts, chunk: list[Input], outcomes: list[Outcome], executor: Executor
) -> None:
    """A harness may set itself up in its first call, so a difference has to show twice."""
    pairs = [(each.data, n) for each, n in zip(chunk, outcomes, strict=True) if not n.failed]
    for _ in range(2):
        reruns = executor.run_all([data for data, _ in pairs], EVERY_OUTCOME)
        compared = [(*pair, again) for pair, again in zip(pairs, reruns, strict=True)]
        differing = [(data, new, old.differs_from(new)) for data, old, new in compared]
        pairs = [(data, new) for data, new, edges in differing if len(edges)]
    for _, _, edges in differing:
        counts.unstable[edges] = True
