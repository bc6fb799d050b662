"""One long run: whether memory, or the engine's share of the time, grows with the corpus."""

import subprocess
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.fuzzers import pyfuzz
from benchmarks.options import add_time
from benchmarks.recipes import HARNESSES, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce
from pyfuzz.campaign.stats import read_stats

_SAMPLES = 10


@dataclass(frozen=True)
class Sample:
    seconds: float
    corpus_count: int
    edges: int
    engine_cpu_seconds: float
    engine_bytes: int
    targets_bytes: int


def define(parser: ArgumentParser) -> None:
    add_time(parser, default=1800)
    parser.add_argument("--target", choices=HARNESSES, default="sqlite")


def measure(options: Namespace) -> None:
    results = Results("endurance", [pyfuzz.Pyfuzz()], [options.target])
    arguments, output = pyfuzz.seeded_arguments(prepare(options.target)), results.directory / "out"
    pyfuzz.warm_up(arguments, sanitize=True)
    table = new_table(
        f"{options.target}, one worker, default sanitizers and length limit",
        labels=(),
        figures=("time", "corpus", "edges", "engine's share", "engine", "targets"),
    )
    announce(f"Fuzzing {options.target} for {options.time} s")
    command = pyfuzz.run_command(arguments, output, sanitize=True)
    samples = [Sample(0, 0, 0, 0, 0, 0)]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as engine:
        try:
            for _ in range(_SAMPLES):
                with suppress(psutil.TimeoutExpired):
                    engine.wait(options.time / _SAMPLES)
                samples.append(_sample(engine, output))
                results.save(samples=samples[1:])
                table.add_row(*_row(*samples[-2:]))
        finally:
            engine.terminate()
    results.finish(table)


def _sample(engine: psutil.Process, output: Path) -> Sample:
    stats, times, targets = read_stats(output / "default"), engine.cpu_times(), 0
    for child in engine.children(recursive=True):
        with suppress(psutil.Error):
            targets += child.memory_info().rss
    return Sample(
        stats.seconds,
        stats.corpus_count,
        stats.edges_covered,
        times.user + times.system,
        engine.memory_info().rss,
        targets,
    )


def _row(before: Sample, now: Sample) -> list[str]:
    share = (now.engine_cpu_seconds - before.engine_cpu_seconds) / (now.seconds - before.seconds)
    return [
        f"{now.seconds:,.0f} s",
        *(f"{count:,}" for count in (now.corpus_count, now.edges)),
        f"{share:.0%}",
        *(f"{size / 1e6:,.0f} MB" for size in (now.engine_bytes, now.targets_bytes)),
    ]
