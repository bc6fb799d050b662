"""One worker against one for each core: executions a second, and time to the same edges."""

import json
from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.fuzzers import pyfuzz
from benchmarks.fuzzers.interface import Settings
from benchmarks.options import add_selection, add_time, at_least
from benchmarks.pinning import usable_cores
from benchmarks.recipes import HARNESSES, Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce, run
from pyfuzz.campaign.stats import read_plot


@dataclass(frozen=True)
class Series:
    """Medians over the runs with one number of workers."""

    executions_per_second: float
    edges: list[float]
    """At each second."""


def define(parser: ArgumentParser) -> None:
    add_time(parser, default=20)
    add_selection(parser, "--targets", HARNESSES, default=("cjson", "pcre2", "sqlite"))
    parser.add_argument("--repeats", type=at_least(1), default=3, metavar="N", help="runs of each")


def measure(options: Namespace) -> None:
    results, cores = Results("workers", [pyfuzz.Pyfuzz()], options.targets), len(usable_cores())
    table = new_table(
        f"Default sanitizers, {options.time} s, median of {options.repeats}",
        labels=("target",),
        figures=("-j 1", f"-j {cores}", "ratio", "edges", "-j 1 there", f"-j {cores} there"),
    )
    for target in map(prepare, options.targets):
        pyfuzz.warm_up(pyfuzz.seeded_arguments(target), sanitize=True)
        one, all_ = (_series(target, jobs, options, results.directory) for jobs in (1, cores))
        results.save(**{target.name: {"one": one, "all": all_}})
        rates, goal = [each.executions_per_second for each in (one, all_)], one.edges[-1]
        table.add_row(
            target.name,
            *(f"{rate:,.0f}/s" for rate in rates),
            f"{rates[1] / rates[0]:.2f}",
            f"{goal:,.0f}",
            *(_time_to(goal, each) for each in (one, all_)),
        )
    results.finish(table)


def _series(target: Target, jobs: int, options: Namespace, directory: Path) -> Series:
    rates, curves = [], []
    for seed in range(1, options.repeats + 1):
        announce(f"Fuzzing {target.name} with -j {jobs}, seed {seed}")
        output = directory / f"{target.name}-j{jobs}-{seed}"
        command = pyfuzz.run_command(pyfuzz.seeded_arguments(target), output, sanitize=True)
        limits = f"-j {jobs} --time {options.time} --seed {seed} --max-len {Settings.max_length}"
        summary = run([*command, *limits.split(), "--json"], statuses=pyfuzz.RUN_STATUSES)
        rates.append(json.loads(summary)["execs_per_sec"])
        times, edges = zip(*read_plot(output / "default", "edges_found"), strict=True)
        curves.append(np.interp(range(options.time + 1), times, edges))
    return Series(median(rates), np.median(curves, axis=0).tolist())


def _time_to(goal: float, series: Series) -> str:
    return next((f"{at} s" for at, edges in enumerate(series.edges) if edges >= goal), "never")
