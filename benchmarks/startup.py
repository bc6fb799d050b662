"""The startup suite: how long a user waits for pyfuzz. Nothing is pinned, as in real use."""

import json
import secrets
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import stopwatch
from benchmarks.fuzzers import pyfuzz
from benchmarks.judge import REPLAY_MAIN
from benchmarks.recipes import prepare
from benchmarks.tools import announce, run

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


def clang_of_pyfuzz() -> tuple[Path, str]:
    """The path and version of the clang that pyfuzz picks."""
    report = json.loads(run([pyfuzz.executable(), "doctor", "--json"]))
    return Path(report["clang"]), str(report["version"])


def measure_waits(directory: Path) -> Iterator[Wait]:
    # The cached cases come first, so that the new file is not charged for pyfuzz's first use.
    for name in _CACHED_TARGETS:
        arguments = pyfuzz.seeded_arguments(prepare(name))
        for sanitize in (False, True):
            pyfuzz.warm_up(arguments, sanitize=sanitize)
        yield _measure_wait(f"{name}, cached build", arguments.copy)
    yield _measure_wait(f"new {_NEW_FILE_LINES}-line file", lambda: [_write_new_file(directory)])


def measure_cold_build(clang: Path) -> ColdBuild:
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
