"""Each suite from start to finish: measure, save, print."""

import json
import os
import platform
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from rich.console import Console

from benchmarks import judge, speed, startup, tables
from benchmarks.cache import new_results_directory
from benchmarks.comparison import mean_over_libraries, speed_ratios
from benchmarks.fuzzers.interface import Fuzzer, Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.recipes import library_versions, prepare
from benchmarks.tools import announce

_RESULTS_FILE = "results.json"


def run_speed(target_names: Sequence[str], fuzzers: Sequence[Fuzzer], settings: Settings) -> None:
    versions = {fuzzer.name: fuzzer.version() for fuzzer in fuzzers} | {"judge": judge.version()}
    targets = [prepare(name) for name in target_names]
    for name in target_names:
        versions |= library_versions(name)

    directory = new_results_directory("speed")
    trials: list[speed.Trial] = []
    ratios, mean = speed_ratios(trials), None
    for trial in speed.run_trials(targets, fuzzers, settings, directory):
        trials.append(trial)
        ratios = speed_ratios(trials)
        mean = mean_over_libraries(ratios)
        # Saved after every trial, so that an interrupted suite keeps what it measured.
        _save(
            directory,
            settings=asdict(settings),
            versions=versions,
            trials=[asdict(trial) for trial in trials],
            ratios=[asdict(ratio) for ratio in ratios],
            geometric_mean=mean,
        )

    console = Console()
    console.print(tables.trials_table(trials, settings), "")
    if ratios:
        console.print(tables.ratios_table(ratios, mean))
    console.print(tables.versions_table(versions))
    announce(f"Results: {directory / _RESULTS_FILE}")


def run_startup() -> None:
    clang, clang_version = startup.clang_of_pyfuzz()
    versions = {Pyfuzz.name: Pyfuzz().version(), "clang": clang_version}
    directory = new_results_directory("startup")
    console = Console()

    waits = list(startup.measure_waits(directory))
    console.print(tables.waits_table(waits), "")
    cold_build = startup.measure_cold_build(clang)
    console.print(tables.cold_build_table(cold_build), "")
    console.print(tables.versions_table(versions))

    _save(
        directory,
        versions=versions,
        waits=[asdict(wait) for wait in waits],
        cold_build=asdict(cold_build),
    )
    announce(f"Results: {directory / _RESULTS_FILE}")


def _save(directory: Path, **results: object) -> None:
    text = json.dumps({"machine": _describe_machine(), **results}, indent=2, default=str)
    (directory / _RESULTS_FILE).write_text(text + "\n")


def _describe_machine() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "processor": next(models, platform.machine()),
        "cores": os.cpu_count(),
        "system": platform.platform(),
    }
