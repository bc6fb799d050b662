"""Starting from many seeds, and from a large one. Nothing is pinned, as in real use."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from rich.table import Table

from benchmarks import stopwatch
from benchmarks.corpora import CAMPAIGN_FILES, campaign_corpus, padded_corpus
from benchmarks.fuzzers import pyfuzz
from benchmarks.recipes import Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce, run

_TARGET = "expat"
_COUNTS, _MEGABYTES = (10_000, 100_000), (6.4, 64)
_ELEMENT = b"<item kind='repeated'>some text &amp; an entity</item>\n"
_SECONDS = 2
_PATIENCE = ("--timeout", "10s")  # On a slow machine, the largest seed would pass for a hang.
_BESIDE_MEGABYTES, _RATE_SECONDS = 50, 15


def define(parser: ArgumentParser) -> None:
    pass


def measure(_options: Namespace) -> None:
    results, target = Results("seeds", [pyfuzz.Pyfuzz()], [_TARGET]), prepare(_TARGET)
    pyfuzz.warm_up(pyfuzz.seeded_arguments(target), sanitize=True)
    entries = campaign_corpus(target, CAMPAIGN_FILES)
    cases = {"1 file": target.seeds}
    cases |= {f"{count:,} files": padded_corpus(entries, count) for count in _COUNTS}
    table = new_table(
        f"The whole of `pyfuzz run --time {_SECONDS} -j 1` on {_TARGET}, default sanitizers",
        labels=("seeds",),
        figures=("time", "peak memory"),
    )
    with tempfile.TemporaryDirectory() as scratch:
        for size in _MEGABYTES:
            cases[f"{size} MB"] = path = Path(scratch, str(size))
            _write_document(path, size)
        for name, seeds in cases.items():
            announce(f"Starting from {name}")
            cost = _cost(target, seeds)
            results.save(**{name: cost})
            table.add_row(name, f"{cost.seconds:.1f} s", cost.peak_memory)
    table.caption = stopwatch.MEMORY_CAPTION
    results.finish(table, _rates_table(target, results))


def _write_document(path: Path, megabytes: float) -> None:
    path.write_bytes(b"<list>" + _ELEMENT * int(megabytes * 1e6 / len(_ELEMENT)))


def _rates_table(target: Target, results: Results) -> Table:
    table = new_table(
        f"Executions/s in {_RATE_SECONDS} s, default sanitizers",
        labels=("seeds",),
        figures=("rate",),
    )
    with tempfile.TemporaryDirectory() as scratch:
        _write_document(large := Path(scratch, "large"), _BESIDE_MEGABYTES)
        cases = {"small": [], f"small, and {_BESIDE_MEGABYTES} MB": ["-i", str(large)]}
        for number, (name, more) in enumerate(cases.items()):
            arguments = [*pyfuzz.seeded_arguments(target), *more]
            command = pyfuzz.run_command(arguments, Path(scratch, str(number)), sanitize=True)
            command += "--time", str(_RATE_SECONDS), *_PATIENCE, "--json"
            summary = pyfuzz.parse_summary(run(command, statuses=pyfuzz.RUN_STATUSES))
            results.save(**{name: summary})
            table.add_row(name, f"{summary['execs'] / summary['seconds']:,.0f}")
    return table


def _cost(target: Target, seeds: Path) -> stopwatch.Cost:
    arguments = [*target.arguments, "-i", str(seeds)]
    with tempfile.TemporaryDirectory() as scratch:
        command = pyfuzz.run_command(arguments, Path(scratch, "out"), sanitize=True)
        return stopwatch.cost_of([*command, "--time", str(_SECONDS), *_PATIENCE])
