"""Coverage in the source's terms: lines, branches and functions, also as an lcov tracefile."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyfuzz.compiler.builds import EXACT
from pyfuzz.compiler.toolchain import Toolchain, demangle
from pyfuzz.executor.outcome import Status
from pyfuzz.passes.table import SOURCE_BRANCHES, EdgeTable, Mask
from pyfuzz.report.blockers import Blocker, Taken, find_blockers
from pyfuzz.report.counts import NO_INPUT, Counts, count_corpus
from pyfuzz.target import Target

_GENERATED = ("__cxx_global", "_GLOBAL__", "__clang_", "__tls_init", "__dtor_")
_CLASH_NUMBER = re.compile(r"(\.\d+| \(\.\d+\))$")  # The linker numbers statics that share a name.
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)")
_LAMBDA = re.compile(r"\$_(\d+)(?=::)|'lambda(\d*)'")
_Outcomes = Counter[tuple[int, int]]


class Ratio(NamedTuple):
    covered: int
    total: int

    @classmethod
    def of(cls, counts: Iterable[int]) -> Ratio:
        hit = [count > 0 for count in counts]
        return cls(sum(hit), len(hit))

    @classmethod
    def sum(cls, ratios: Iterable[Ratio]) -> Ratio:
        return cls(*map(sum, zip((0, 0), *ratios, strict=True)))

    @property
    def percent(self) -> float:
        return 100 * self.covered / self.total if self.total else 100.0


@dataclass
class Function:
    name: str
    file: str
    line: int
    count: int = 0
    is_reachable: bool = False
    lines: set[int] = field(default_factory=set)


@dataclass
class FileCoverage:
    """Each instance of a template or inline function adds to the same entries."""

    path: str
    lines: Counter[int] = field(default_factory=Counter)
    branches: dict[int, _Outcomes] = field(default_factory=lambda: defaultdict(Counter))
    """Hit counts by line, and then by column and the outcome's index at that column."""
    functions: dict[tuple[int, str], Function] = field(default_factory=dict)
    examples: dict[int, Path] = field(default_factory=dict)
    unstable: set[int] = field(default_factory=set)

    def ratios(self) -> dict[str, Ratio]:
        return {
            "lines": Ratio.of(self.lines.values()),
            "branches": Ratio.of(n for line in self.branches.values() for n in line.values()),
            "functions": Ratio.of(function.count for function in self.functions.values()),
        }


@dataclass(frozen=True)
class Coverage:
    files: list[FileCoverage]
    blockers: list[Blocker]
    inputs: list[Path]
    failed: dict[Path, Status]

    def ratios(self) -> dict[str, Ratio]:
        per_file = [file.ratios() for file in self.files]
        return {key: Ratio.sum(each[key] for each in per_file) for key in FileCoverage("").ratios()}

    @property
    def root(self) -> str:
        """The directory that holds all the files."""
        return os.path.commonpath([Path(file.path).parent for file in self.files] or [Path("/")])

    def unstable_lines(self) -> list[tuple[str, int]]:
        return [(file.path, line) for file in self.files for line in sorted(file.unstable)]

    def unreachable_functions(self) -> list[Function]:
        """The functions that no input could ever run, largest first."""
        functions = (each for file in self.files for each in file.functions.values())
        unreachable = (each for each in functions if not each.is_reachable)
        return sorted(unreachable, key=lambda each: -len(each.lines))


def measure_coverage(corpora: Mapping[Target, Sequence[Path]], system_headers: bool) -> Coverage:
    """Of all the harnesses together."""
    first = next(iter(corpora))
    tally, runs, listed = _Tally(first.toolchain, system_headers), [], set[str]()
    for target, paths in corpora.items():
        with target.meanwhile(partial(target.build, EXACT)):
            listings = target.builder.listings(lambda source: source.path not in listed)
        listed.update(source.path for source in target.program.all_sources)
        counts = count_corpus(target, paths)
        runs.append(run := Taken.exactly(target, counts))
        target.progress.stage("Adding up")
        tally.add(run.table, counts.totals, run.reachable)
        tally.annotate(run.table, counts)
        for listing in listings:  # These add the code that the linker dropped, with counts of zero.
            nothing = np.zeros(len(listing.edges) + len(listing.lines), np.int64)
            tally.add(listing, nothing, np.zeros(len(listing.blocks), np.bool_))
    files = [file for _, file in sorted(tally.files.items()) if file.lines]
    counted = [each.counts for each in runs if each.counts]
    inputs = list(dict.fromkeys(path for each in counted for path in each.paths))
    failed = {path: status for each in counted for path, status in each.failed.items()}
    return Coverage(files, find_blockers(runs, finds_options=True), inputs, failed)


class _Tally:
    def __init__(self, toolchain: Toolchain, system_headers: bool) -> None:
        self.files: dict[str, FileCoverage] = {}
        self._toolchain, self._system_headers = toolchain, system_headers

    def add(self, table: EdgeTable, totals: NDArray[np.int64], reachable: Mask) -> None:
        files = self._files_of(table)
        owners = table.blocks["function"][table.lines["block"]]
        probe_counts = totals[len(table.edges) :]
        _, entry_probes = np.unique(owners, return_index=True)
        # A deleting destructor only calls the ordinary one, and shares its lines.
        is_twin = np.array([symbol.endswith("D0Ev") for symbol in table.symbols], np.bool_)
        entries = probe_counts[entry_probes] * ~is_twin
        functions = self._add_functions(table, files, entries, reachable)

        # A line's count is that of its busiest part.
        busiest: dict[tuple[int, int, int], int] = {}
        places = zip(owners.tolist(), *_columns(table.lines, "file", "line"), strict=True)
        for place, count in zip(places, probe_counts.tolist(), strict=True):
            if files[place[1]] and place[2] and not is_twin[place[0]]:
                busiest[place] = max(count, busiest.get(place, 0))
        for (owner, file, line), count in busiest.items():
            self.files[files[file]].lines[line] += count
            if function := functions[owner]:
                function.lines.add(line)

        is_branch = np.isin(table.edges["kind"], SOURCE_BRANCHES) & (table.edges["line"] > 0)
        seen: Counter[tuple[int, ...]] = Counter()
        ids = np.flatnonzero(is_branch)
        spots = zip(*_columns(table.edges[ids], "function", "file", "line", "column"), strict=True)
        for spot, count in zip(spots, totals[ids].tolist(), strict=True):
            _, file, line, column = spot
            if files[file]:
                self.files[files[file]].branches[line][column, seen[spot]] += count
                seen[spot] += 1

    def annotate(self, table: EdgeTable, counts: Counts) -> None:
        """Note an input for each covered line, and the lines with unstable edges."""
        files, examples = self._files_of(table), counts.examples[len(table.edges) :]
        hit = examples != NO_INPUT
        columns = _columns(table.lines[hit], "file", "line")
        for file, line, example in zip(*columns, examples[hit].tolist(), strict=True):
            if files[file]:
                self.files[files[file]].examples.setdefault(line, counts.paths[example])
        unstable = table.edges[counts.unstable[: len(table.edges)]]
        for file, line in zip(*_columns(unstable, "file", "line"), strict=True):
            if files[file]:
                self.files[files[file]].unstable.add(line)

    def _files_of(self, table: EdgeTable) -> list[str]:
        """The table's paths, with an empty one for each that is left out."""
        paths: list[str] = table.files.tolist()
        if not self._system_headers:
            paths = ["" if self._toolchain.is_system_file(path) else path for path in paths]
        for path in filter(None, paths):
            self.files.setdefault(path, FileCoverage(path))
        return paths

    def _add_functions(
        self, table: EdgeTable, files: list[str], entries: NDArray[np.int64], reachable: Mask
    ) -> list[Function | None]:
        added: list[Function | None] = []
        names = demangle(table.symbols, self._toolchain)
        rows = zip(names, entries.tolist(), table.functions.tolist(), strict=True)
        for name, count, (file, line, entry) in rows:
            if not (files[file] and line) or name.startswith(_GENERATED):
                added.append(None)
                continue
            known = self.files[files[file]].functions
            name = _CLASH_NUMBER.sub("", name)
            function = known.setdefault((line, _bare(name)), Function(name, files[file], line))
            function.count += count
            function.is_reachable |= bool(reachable[entry])
            added.append(function)
        return added


def _columns(records: NDArray[np.void], *names: str) -> list[list[int]]:
    return [records[name].tolist() for name in names]


def _bare(name: str) -> str:
    """A function's name without its types, which all instances of a template share."""
    if "<" not in name.partition("(")[0]:
        return name
    replaced = 1
    while replaced:
        name, replaced = _INNERMOST_BRACKETS.subn("", name)
    return name.removesuffix(" const").rpartition(" ")[2]


def to_lcov(coverage: Coverage) -> bytes:
    return os.fsencode("".join(f"{n}\n" for file in coverage.files for n in _lcov_record(file)))


def _lcov_name(name: str) -> str:
    """lcov knows a lambda by GCC's spelling. It takes any other function to run up to the next one,
    and refuses a tracefile in which an uncalled function has lines that ran.
    """
    name = _LAMBDA.sub(lambda match: f"{{lambda()#{match[1] or match[2] or ''}}}", name)
    return name.replace(",", ";")  # Commas separate fields.


def _lcov_record(file: FileCoverage) -> Iterator[str]:
    ratios = file.ratios()
    yield "SF:" + file.path.replace("\n", "?")
    functions = sorted(file.functions.values(), key=lambda function: function.line)
    names = [_lcov_name(function.name) for function in functions]
    yield from (f"FN:{each.line},{name}" for each, name in zip(functions, names, strict=True))
    yield from (f"FNDA:{each.count},{name}" for each, name in zip(functions, names, strict=True))
    yield f"FNF:{ratios['functions'].total}\nFNH:{ratios['functions'].covered}"
    for line, outcomes in sorted(file.branches.items()):
        for number, (_, count) in enumerate(sorted(outcomes.items())):
            yield f"BRDA:{line},0,{number},{count if file.lines[line] else '-'}"
    yield f"BRF:{ratios['branches'].total}\nBRH:{ratios['branches'].covered}"
    yield from (f"DA:{line},{count}" for line, count in sorted(file.lines.items()))
    yield f"LF:{ratios['lines'].total}\nLH:{ratios['lines'].covered}"
    yield "end_of_record"
