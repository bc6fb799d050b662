"""Each suite from start to finish: measure, save, print."""

import json
import os
import platform
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from rich.console import Console
from rich.table import Table

from benchmarks import (
    cmin,
    curves,
    judge,
    lines,
    plot,
    programs,
    project_trials,
    search,
    speed,
    startup,
    tables,
    tmin,
)
from benchmarks.cache import new_results_directory
from benchmarks.comparison import mean_over_libraries, speed_ratios
from benchmarks.fuzzers.aflplusplus import AflPlusPlus
from benchmarks.fuzzers.interface import Fuzzer, Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.projects import PROJECTS
from benchmarks.recipes import library_versions, prepare
from benchmarks.tools import BenchmarkError, announce

_RESULTS_FILE = "results.json"


def run_speed(target_names: Sequence[str], fuzzers: Sequence[Fuzzer], settings: Settings) -> None:
    versions = _versions(fuzzers, target_names) | {"judge": judge.version()}
    targets = [prepare(name) for name in target_names]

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

    _show(tables.trials_table(trials, settings))
    if ratios:
        _show(tables.ratios_table(ratios, mean))
    _finish(directory, versions)


def run_startup() -> None:
    clang, clang_version = startup.clang_of_pyfuzz()
    versions = {Pyfuzz.name: Pyfuzz().version(), "clang": clang_version}
    directory = new_results_directory("startup")

    waits = list(startup.measure_waits(directory))
    _show(tables.waits_table(waits))
    cold_build = startup.measure_cold_build(clang)
    _show(tables.cold_build_table(cold_build))

    _save(
        directory,
        versions=versions,
        waits=[asdict(wait) for wait in waits],
        cold_build=asdict(cold_build),
    )
    _finish(directory, versions)


def run_tmin() -> None:
    versions = _versions([Pyfuzz(), AflPlusPlus()], [])
    directory = new_results_directory("tmin")
    comparisons = list(tmin.compare_all(directory))
    _save(directory, versions=versions, comparisons=[asdict(each) for each in comparisons])
    _show(tables.tmin_table(comparisons))
    _finish(directory, versions)


def run_cmin(target_names: Sequence[str], fuzzers: Sequence[Fuzzer], min_files: int) -> None:
    versions = _versions(fuzzers, target_names) | {"judge": judge.version()}
    chosen = {fuzzer.name for fuzzer in fuzzers}
    minimizers = [minimizer for minimizer in cmin.MINIMIZERS if minimizer.fuzzer in chosen]
    directory = new_results_directory("cmin")
    reductions: list[cmin.Reduction] = []
    scaling: list[cmin.ScalingStep] = []
    for target in map(prepare, target_names):
        if target.name != cmin.SCALING_TARGET:
            reductions += cmin.compare(target, minimizers, min_files, directory)
        elif Pyfuzz.name in chosen:
            scaling += cmin.measure_scaling(target, directory)
        _save(
            directory,
            versions=versions,
            reductions=[asdict(reduction) for reduction in reductions],
            scaling=[asdict(step) for step in scaling],
        )
    if reductions:
        _show(tables.reductions_table(reductions))
    if scaling:
        _show(tables.scaling_table(scaling))
    _finish(directory, versions)


def run_lines(target_names: Sequence[str], min_files: int) -> None:
    versions = _versions([Pyfuzz()], target_names) | {"judge": judge.version()}
    directory = new_results_directory("lines")
    agreements: list[lines.Agreement] = []
    html = None
    for target in map(prepare, target_names):
        if target.name == lines.HTML_TARGET:
            html = lines.measure_html(target, min_files, directory)
        else:
            agreements.append(lines.compare(target, min_files, directory))
        _save(
            directory,
            versions=versions,
            agreements=[asdict(each) | {"share": each.share} for each in agreements],
            html=asdict(html) if html else None,
        )
    if agreements:
        _show(tables.agreements_table(agreements))
    if html:
        _show(tables.html_table(html))
    _finish(directory, versions)


def run_programs(target_names: Sequence[str], settings: Settings) -> None:
    versions = _versions([Pyfuzz(), AflPlusPlus()], target_names)
    targets = [prepare(name) for name in target_names]
    directory = new_results_directory("programs")
    rates: list[programs.Rate] = []
    for rate in programs.measure_rates(targets, settings, directory):
        rates.append(rate)
        _save(
            directory,
            settings=asdict(settings),
            versions=versions,
            rates=[asdict(each) | {"ratio": each.ratio} for each in rates],
            geometric_means=programs.mean_ratios(rates),
        )
    _show(tables.rates_table(rates, settings))
    _finish(directory, versions)


def run_projects(names: Sequence[str], settings: Settings, *, fresh: bool) -> None:
    clang, clang_version = startup.clang_of_pyfuzz()
    versions = _versions([Pyfuzz()], names) | {"clang": clang_version}
    plain = project_trials.plain_compilers(clang)
    directory = new_results_directory("projects")
    starts = project_trials.measure_starts(plain)
    trials: list[project_trials.Trial] = []
    for name in names:
        home = directory / name
        trials.append(project_trials.run_trial(PROJECTS[name], plain, settings, home, fresh=fresh))
        _save(
            directory,
            settings=asdict(settings),
            versions=versions,
            starts=[asdict(start) for start in starts],
            trials=[asdict(trial) | {"ratio": trial.ratio} for trial in trials],
        )
    _show(tables.starts_table(starts))
    _show(tables.projects_table(trials))
    _show(tables.growth_table(trials, settings))
    _finish(directory, versions)
    if failed := [trial.project for trial in trials if not trial.works]:
        raise BenchmarkError(f"config.h differs, or coverage did not grow: {', '.join(failed)}")


def run_search(target_names: Sequence[str], fuzzers: Sequence[Fuzzer], plan: search.Plan) -> None:
    versions = _versions(fuzzers, target_names) | {"judge": judge.version()}
    targets = [prepare(name) for name in target_names]
    directory = new_results_directory("search")
    all_series: list[curves.Series] = []
    speed_ups: list[curves.SpeedUp] = []
    for series in search.gather_series(targets, fuzzers, plan, directory):
        all_series.append(series)
        speed_ups = curves.speed_ups(all_series)
        _save(
            directory,
            plan=asdict(plan),
            versions=versions,
            series=[asdict(each) for each in all_series],
            speed_ups=[asdict(each) | {"value": each.value} for each in speed_ups],
            geometric_mean=curves.mean_speed_up(speed_ups),
        )
    plot.draw(all_series, speed_ups, directory)
    _show(tables.series_table(all_series, plan))
    if speed_ups:
        _show(tables.speed_ups_table(speed_ups))
    _finish(directory, versions)


def _versions(fuzzers: Sequence[Fuzzer], target_names: Sequence[str]) -> dict[str, str]:
    versions = {fuzzer.name: fuzzer.version() for fuzzer in fuzzers}
    for name in target_names:
        versions |= library_versions(name)
    return versions


def _show(table: Table) -> None:
    Console().print(table, "")


def _finish(directory: Path, versions: Mapping[str, str]) -> None:
    _show(tables.versions_table(versions))
    announce(f"Results: {directory / _RESULTS_FILE}")


def _save(directory: Path, **results: object) -> None:
    text = json.dumps(
        {"arguments": sys.argv[1:], "machine": _describe_machine(), **results},
        indent=2,
        default=str,
    )
    (directory / _RESULTS_FILE).write_text(text + "\n")


def _describe_machine() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "processor": next(models, platform.machine()),
        "cores": os.cpu_count(),
        "system": platform.platform(),
    }
