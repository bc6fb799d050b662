"""Time to the first execution, and to build. Nothing is pinned, as in real use."""

import secrets
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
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
    """Median seconds until `run --runs 1` exits."""

    case: str
    unsanitized_seconds: float
    sanitized_seconds: float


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
    firsts = dict(_measure_first_executions())
    results.save(waits=waits, cold_build=cold_build, first_executions=firsts)
    results.finish(_waits_table(waits), _cold_build_table(cold_build), _firsts_table(firsts))


def _measure_waits(directory: Path) -> Iterator[Wait]:
    # The cached cases come first, so that the new file is not charged for pyfuzz's first use.
    for name in _CACHED_TARGETS:
        arguments = pyfuzz.seeded_arguments(prepare(name))
        for sanitize in (False, True):
            pyfuzz.warm_up(arguments, sanitize=sanitize)
        yield _measure_wait(f"{name}, cached build", arguments.copy)
    yield _measure_wait(f"new {_NEW_FILE_LINES}-line file", lambda: [_write_new_file(directory)])


def _changed_sqlite() -> list[str]:
    """A limit that ends up in the code defeats a cache of bitcode as well as one of commands."""
    limit = 1_000_000_000 + secrets.randbelow(1_000_000_000)
    return [*prepare("sqlite").arguments, f"-DSQLITE_MAX_LENGTH={limit}"]


def _measure_first_executions() -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        cases = {
            "a new file, with an empty cache": (
                ["env", f"PYFUZZ_CACHE={scratch}/cache"],
                [_write_new_file(Path(scratch))],
            ),
            "SQLite, from source": ([], _changed_sqlite()),
        }
        for number, (case, (prefix, arguments)) in enumerate(cases.items()):
            announce(f"Timing the first execution: {case}")
            output = Path(scratch, str(number))
            command = [*prefix, *pyfuzz.run_command(arguments, output, sanitize=True)]
            yield case, stopwatch.seconds_to_first_file(command, output / "default" / "queue")


def _measure_cold_build(clang: Path) -> ColdBuild:
    arguments = _changed_sqlite()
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
        f"The whole of `pyfuzz run --runs 1`, median of {REPEATS}",
        labels=("case",),
        figures=("no sanitizers", "default sanitizers"),
    )
    for wait in waits:
        seconds = (wait.unsanitized_seconds, wait.sanitized_seconds)
        table.add_row(wait.case, *(f"{value:.2f} s" for value in seconds))
    return table


def _firsts_table(seconds: Mapping[str, float]) -> Table:
    table = new_table(
        "Until the first file is in the queue, with the default sanitizers, once",
        labels=("case",),
        figures=("time",),
    )
    for case, value in seconds.items():
        table.add_row(case, f"{value:.1f} s")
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
