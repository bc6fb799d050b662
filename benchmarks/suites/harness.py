"""Lines that generated harnesses reach, against those that the benchmark's own harness reaches."""

import json
import math
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import lcov
from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.fuzzers.pyfuzz import RUN_STATUSES, Pyfuzz, executable, parse_summary
from benchmarks.options import add_core, add_selection, add_time
from benchmarks.pinning import run_pinned
from benchmarks.recipes import BUGGY, FOR_GENERATION, LIBRARIES, UNTUNED, Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce, run

_LEAST_SECONDS = 2


@dataclass(frozen=True)
class Row:
    target: str
    files: int
    generation_seconds: float
    repeats: bool
    """Whether a second generation chose the same functions."""
    own_lines: int
    lines: int
    common_lines: int
    findings: list[str]
    own_findings: list[str]


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--targets", [*LIBRARIES, *UNTUNED, *BUGGY, *FOR_GENERATION])
    add_time(parser, default=60)
    add_core(parser)


def measure(options: Namespace) -> None:
    results = Results("harness", [Pyfuzz()], options.targets)
    figures = "files", "made in", "own lines", "lines", "ratio", "of the own", "findings (own)"
    table = new_table(f"In {options.time} s", labels=["target"], figures=figures)
    rows = []
    run([executable(), "doctor"])  # The first run on a machine compiles the mutators.
    for name in options.targets:
        row = _compare(prepare(name), options, results.directory / name)
        rows.append(row)
        results.save(rows=rows)
        table.add_row(
            name + " (differs)" * (not row.repeats),
            *(str(row.files), f"{row.generation_seconds:.1f} s"),
            *(f"{row.own_lines:,}", f"{row.lines:,}"),
            *(f"{each / row.own_lines:.0%}" for each in (row.lines, row.common_lines)),
            f"{len(row.findings)} ({len(row.own_findings)})",
        )
    results.finish(table)


def _compare(target: Target, options: Namespace, directory: Path) -> Row:
    own = own_run(target, options)
    directory.mkdir()
    announce(f"Generating harnesses for {target.name}")
    # This puts the library's own objects into the cache, so that they are not timed.
    run([executable(), "build", *target.arguments, "-o", directory / "built"])
    words = [*target.library_arguments, "-i", str(target.seeds), "-o", "written", "--json"]
    log = run_pinned([executable(), "harness", *words], options.core, directory, statuses=(0, 2))
    written = parse_summary(log.stdout, log.stderr).get("harnesses", [])
    lines: set[lcov.Line] = set()
    summary: Any = {"findings": [], "harnesses": []}
    if written:
        seconds = max(_LEAST_SECONDS, math.floor(options.time - log.seconds))
        _fuzz(target, target.library_arguments, seconds, options.core, directory)
        lines, summary = _read(target, directory)
    own_lines, own_summary = _read(target, own)
    return Row(
        *(target.name, len(written), log.seconds),
        [n["functions"] for n in written] == [n["functions"] for n in summary["harnesses"]],
        *(len(own_lines), len(lines), len(lines & own_lines)),
        *([each["id"] for each in it["findings"]] for it in (summary, own_summary)),
    )


def own_run(target: Target, options: Namespace) -> Path:
    """It is cached. Delete benchmarks/cache/own-harness to run it again."""
    key = f"{target.name}-{digest(target.fingerprint, str(options.time))}"
    return cached_directory(
        CACHE / "own-harness" / key,
        lambda draft: _fuzz(target, target.arguments, options.time, options.core, draft),
    )


def _fuzz(target: Target, words: list[str], seconds: int, core: int, directory: Path) -> None:
    announce(f"Fuzzing {target.name} for {seconds} s")
    settings = "-i", str(target.seeds), "--time", str(seconds), "--seed", "1", "-o", "out", "--json"
    run_pinned([executable(), "run", *words, *settings], core, directory, statuses=RUN_STATUSES)
    coverage = [str(executable()), "cov", "out", "--lcov", "lines.info"]
    run(["taskset", "--cpu-list", str(core), *coverage], cwd=directory)


def _read(target: Target, directory: Path) -> tuple[set[lcov.Line], Any]:
    """The library's covered lines, and the run's summary."""
    covered = lcov.parse((directory / "lines.info").read_text())
    library = target.library.resolve()
    lines = {line for line, is_hit in covered.items() if is_hit and library in line.file.parents}
    return lines, json.loads((directory / "stdout.log").read_text())
