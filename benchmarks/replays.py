"""The time that fixed inputs take: on a plain build, which is the limit, and on pyfuzz's."""

import struct
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from benchmarks.binaries import build_binary, build_helper
from benchmarks.clang import find_clang
from benchmarks.recipes import Target
from benchmarks.tools import run
from pyfuzz import target as ours
from pyfuzz.executor.executor import BatchOptions, Executor
from pyfuzz.executor.outcome import Reporting

PLAIN_FLAGS = ("-O2", "-flto")
_MAIN = Path(__file__).with_name("limit.c")
_TURNS, _TURN_SECONDS = 5, 0.3


@dataclass(frozen=True)
class Replay:
    """Seconds for each input, as medians over turns that alternate."""

    inputs: int
    plain: float
    unscanned: float
    """pyfuzz's executor, with the counters left as they are."""
    scanned: float


def plain_binary(target: Target) -> Path:
    flags = [*PLAIN_FLAGS, "-fuse-ld=lld", "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION=1"]
    main = build_helper(_MAIN, ".o", ["-c"])
    return build_binary(target, "limit", find_clang().path, [*flags, str(main)])


def replay(sources: Target, target: ours.Target, inputs: Sequence[bytes]) -> Replay:
    """Uses as many of the inputs as suit one batch, and none that fails."""
    with (
        target.fast_executor() as scanned,
        Executor(replace(scanned.executable, scanned_features=0)) as unscanned,
        tempfile.NamedTemporaryFile() as packed,
    ):
        failed = {each.index for each in scanned.run_all(inputs)}
        inputs = [data for index, data in enumerate(inputs) if index not in failed]
        inputs = inputs[: scanned.channel.load(inputs)]
        packed.writelines(struct.pack("I", len(data)) + data for data in inputs)
        packed.flush()
        command = [str(plain_binary(sources)), packed.name, str(_TURN_SECONDS)]
        turns = [
            (float(run(command)), _round(unscanned, inputs), _round(scanned, inputs))
            for _ in range(_TURNS)
        ]
    return Replay(len(inputs), *(median(each) / len(inputs) for each in zip(*turns, strict=True)))


def _round(executor: Executor, inputs: Sequence[bytes]) -> float:
    executor.run_batch(executor.channel.load(inputs), BatchOptions(Reporting.NOVEL))
    rounds, start = 0, time.perf_counter()
    while time.perf_counter() - start < _TURN_SECONDS:
        executor.run_batch(len(inputs), BatchOptions(Reporting.NOVEL))
        rounds += 1
    return (time.perf_counter() - start) / rounds
