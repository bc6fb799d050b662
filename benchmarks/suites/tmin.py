"""Minimizing a large crash, beside afl-tmin. Nothing is pinned, as in real use."""

import random
import string
import subprocess
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rich.table import Table

from benchmarks import stopwatch
from benchmarks.fuzzers import aflplusplus, pyfuzz
from benchmarks.fuzzers.aflplusplus import AflPlusPlus
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.recipes import Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import BenchmarkError, Command, announce, require, run

INPUT_BYTES = 100_000
REPEATS = 3
_FILLER = (string.ascii_lowercase + " \n").encode()  # Means nothing to any of the targets.


@dataclass(frozen=True)
class Case:
    target: str
    trigger: bytes  # Crashes the target wherever these bytes stand, if they keep their order.
    needs_asan: bool


@dataclass(frozen=True)
class Cut:
    seconds: float
    bytes_out: int
    still_crashes: bool


@dataclass(frozen=True)
class Comparison:
    target: str
    bytes_needed: int
    pyfuzz: Cut
    afl_tmin: Cut


_CASES = (
    Case("crash-harness", b"CRASH", needs_asan=False),
    Case("overflow-main", b"([(([", needs_asan=True),
)


def define(parser: ArgumentParser) -> None:
    pass


def measure(_options: Namespace) -> None:
    results = Results("tmin", [Pyfuzz(), AflPlusPlus()])
    comparisons = [_compare(case, results.directory / case.target) for case in _CASES]
    results.save(comparisons=comparisons)
    results.finish(_tmin_table(comparisons))


def _compare(case: Case, directory: Path) -> Comparison:
    target = prepare(case.target)
    binary = (aflplusplus.asan_binary if case.needs_asan else aflplusplus.plain_binary)(target)
    directory.mkdir()
    crash, ours, theirs = (directory / name for name in ("crash", "pyfuzz", "afl-tmin"))
    crash.write_bytes(_scatter(case.trigger))
    if not _crashes(target, binary, crash):
        raise BenchmarkError(f"{crash} does not crash {binary}")

    def cut(command: Command, output: Path) -> Cut:
        announce(f"Timing {output.name} on {target.name}")
        run(command)  # Warms the caches.
        seconds = []
        for _ in range(REPEATS):
            output.unlink()
            seconds.append(stopwatch.seconds_to_exit(command))
        return Cut(median(seconds), output.stat().st_size, _crashes(target, binary, output))

    return Comparison(
        target.name,
        len(case.trigger),
        cut(pyfuzz.target_command("tmin", target, "-i", crash, "-o", ours), ours),
        cut([require("afl-tmin", "afl++"), "-i", crash, "-o", theirs, "--", binary], theirs),
    )


def _scatter(trigger: bytes) -> bytes:
    rng = random.Random(0)
    data = bytearray(rng.choices(_FILLER, k=INPUT_BYTES))
    places = sorted(rng.sample(range(INPUT_BYTES), len(trigger)))
    for place, byte in zip(places, trigger, strict=True):
        data[place] = byte
    return bytes(data)


def _crashes(target: Target, afl_binary: Path, path: Path) -> bool:
    """The targets return 0 from every input that they survive."""
    command = [afl_binary] if target.has_main else [afl_binary, path]
    process = subprocess.run(command, input=path.read_bytes(), capture_output=True, cwd=path.parent)
    return process.returncode != 0


def _tmin_table(comparisons: Sequence[Comparison]) -> Table:
    table = new_table(
        f"Minimizing a crash of {INPUT_BYTES:,} bytes, median of {REPEATS}",
        labels=("target", "tool"),
        figures=("time", "speed-up", "bytes", "needed", "crashes"),
    )
    for comparison in comparisons:
        for tool, cut in (("pyfuzz", comparison.pyfuzz), ("afl-tmin", comparison.afl_tmin)):
            table.add_row(
                comparison.target,
                tool,
                f"{cut.seconds:.2f} s",
                f"{comparison.afl_tmin.seconds / cut.seconds:.2f}",
                f"{cut.bytes_out:,}",
                f"{comparison.bytes_needed}",
                "yes" if cut.still_crashes else "NO",
            )
        table.add_section()
    table.caption = "Crashes: the result, run on AFL++'s build."
    return table
