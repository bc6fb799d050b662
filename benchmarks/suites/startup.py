"""Time to the first execution, and to build. Nothing is pinned, as in real use."""

import secrets
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rich.table import Table

from benchmarks import stopwatch
from benchmarks.fuzzers import pyfuzz
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.judge import REPLAY_MAIN
from benchmarks.recipes import prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce

REPEATS = 3
_CACHED_TARGETS = ("cjson", "pcre2")
_NEW_FILE_LINES = 100


@dataclass(frozen=True)
class Wait:
    """Median seconds from the command to the first execution."""

    case: str
    unsanitized_seconds: float  # Until `--runs 1 --sanitize none` exits.
    sanitized_seconds: float  # Until the queue's first file, with the default sanitizers.


@dataclass(frozen=True)
class ColdBuild:
    """The cost of building SQLite from nothing."""

    pyfuzz: stopwatch.Cost
    plain: stopwatch.Cost


def define(parser: ArgumentParser) -> None:
    pass


def measure(_options: Namespace) -> None:
    clang, version = pyfuzz.clang()
    results = Results("startup", [Pyfuzz()], clang=version)
    waits, cold_build = list(_measure_waits(results.directory)), _measure_cold_build(clang)
    results.save(waits=waits, cold_build=cold_build)
    results.finish(_waits_table(waits), _cold_build_table(cold_build))


def _measure_waits(directory: Path) -> Iterator[Wait]:
    # The cached cases come first, so that the new file is not charged for pyfuzz's first use.
    for name in _CACHED_TARGETS:
        arguments = pyfuzz.seeded_arguments(prepare(name))
        for sanitize in (False, True):
            pyfuzz.warm_up(arguments, sanitize=sanitize)
        yield _measure_wait(f"{name}, cached build", arguments.copy)
    yield _measure_wait(f"new {_NEW_FILE_LINES}-line file", lambda: [_write_new_file(directory)])


def _measure_cold_build(clang: Path) -> ColdBuild:
    # A limit that ends up in the code defeats a cache of bitcode as well as a cache of commands.
    unique_flag = f"-DSQLITE_MAX_LENGTH={1_000_000_000 + secrets.randbelow(1_000_000_000)}"
    arguments = [*prepare("sqlite").arguments, unique_flag]
    with tempfile.TemporaryDirectory() as scratch:
        announce("Building sqlite with pyfuzz")
        ours = stopwatch.cost_of([pyfuzz.executable(), "build", *arguments, "-o", f"{scratch}/a"])
        announce("Building sqlite with plain clang")
        flags = ["-O2", "-g", "-flto", "-fuse-ld=lld"]
        plain = stopwatch.cost_of([clang, *flags, REPLAY_MAIN, *arguments, "-o", f"{scratch}/b"])
    return ColdBuild(ours, plain)


def _measure_wait(case: str, next_arguments: Callable[[], Sequence[str]]) -> Wait:
    announce(f"Timing the start: {case}")
    unsanitized = median(_time_start(next_arguments(), sanitize=False) for _ in range(REPEATS))
    sanitized = median(_time_start(next_arguments(), sanitize=True) for _ in range(REPEATS))
    return Wait(case, unsanitized, sanitized)


def _time_start(arguments: Sequence[str], *, sanitize: bool) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "out"
        command = [*pyfuzz.run_command(arguments, output, sanitize=sanitize), "--runs", "1"]
        if sanitize:
            queue = output / "default" / "queue"
            return stopwatch.seconds_to_first_file(command, queue, pyfuzz.RUN_STATUSES)
        return stopwatch.seconds_to_exit(command)


def _write_new_file(directory: Path) -> str:
    """A harness whose random constants no cache has seen."""
    head = [
        "#include <stddef.h>",
        "#include <stdint.h>",
        "static volatile uint32_t sink;",
        "int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {",
    ]
    tail = ["  return 0;", "}"]
    body = [
        f"  if (size > {at} && data[{at}] == {secrets.randbits(8)}) sink ^= {secrets.randbits(31)};"
        for at in range(_NEW_FILE_LINES - len(head) - len(tail))
    ]
    path = directory / f"new-{secrets.token_hex(4)}.c"
    path.write_text("\n".join([*head, *body, *tail, ""]))
    return str(path)


def _waits_table(waits: Sequence[Wait]) -> Table:
    table = new_table(
        f"From the command to the first execution, median of {REPEATS}",
        labels=("case",),
        figures=("no sanitizers", "default sanitizers"),
    )
    for wait in waits:
        seconds = (wait.unsanitized_seconds, wait.sanitized_seconds)
        table.add_row(wait.case, *(f"{value:.2f} s" for value in seconds))
    table.caption = (
        "No sanitizers: until `pyfuzz run --runs 1` exits.\n"
        "Default sanitizers: until the first file is in the queue."
    )
    return table


def _cold_build_table(build: ColdBuild) -> Table:
    table = new_table(
        "Building SQLite with a cold cache, once",
        labels=("command",),
        figures=("time", "ratio", "peak memory"),
    )
    costs = {"pyfuzz build": build.pyfuzz, "clang -O2 -g -flto -fuse-ld=lld": build.plain}
    for command, cost in costs.items():
        table.add_row(
            command,
            f"{cost.seconds:.1f} s",
            f"{cost.seconds / build.plain.seconds:.2f}",
            cost.peak_memory,
        )
    table.caption = stopwatch.MEMORY_CAPTION
    return table
