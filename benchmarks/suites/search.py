"""Branches against time over repeated runs, beside the peers."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from rich.table import Table

from benchmarks import curve_cache, curves, judge, plot
from benchmarks.curves import Curve, Series, checkpoints
from benchmarks.fuzzers import SEARCHERS
from benchmarks.fuzzers.interface import Campaign, Fuzzer, Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.options import (
    add_pyfuzz_arguments,
    add_selection,
    add_time,
    at_least,
)
from benchmarks.pinning import usable_cores
from benchmarks.recipes import HELD_OUT, LIBRARIES, UNTUNED, Target, prepare, shipped_dictionary
from benchmarks.results import Results, new_table, run_warnings
from benchmarks.tools import announce

_QUICK_SEARCH = {"time": 10, "repeats": 3}


@dataclass(frozen=True)
class Plan:
    seconds: int
    repeats: int
    jobs: int
    fresh: bool  # Run the peers again even if their curves are cached.
    peer_seconds: int
    peer_repeats: int
    peer_dictionaries: bool


@dataclass(frozen=True)
class _Run:
    target: Target
    fuzzer: Fuzzer
    settings: Settings  # But for the core, which is chosen when it starts.
    cache: Path | None  # pyfuzz's curves are never cached.


def define(parser: ArgumentParser) -> None:
    add_time(parser, default=60)
    parser.add_argument(
        "--repeats", type=at_least(1), default=5, metavar="N", help="runs, with seeds 1 to N"
    )
    parser.add_argument("--peer-time", type=at_least(1), metavar="S", help="if not --time")
    parser.add_argument("--peer-repeats", type=at_least(1), metavar="N", help="if not --repeats")
    parser.add_argument(
        "--peer-dictionaries", action="store_true", help="give only the peers a library's own"
    )
    quick = " ".join(f"--{name} {value}" for name, value in _QUICK_SEARCH.items())
    parser.add_argument("--quick", action="store_true", help=f"short for {quick}")
    add_selection(parser, "--targets", [*LIBRARIES, *UNTUNED, *HELD_OUT], default=LIBRARIES)
    add_selection(parser, "--fuzzers", SEARCHERS)
    parser.add_argument(
        "--jobs",
        type=int,
        choices=range(1, len(usable_cores()) + 1),
        default=1,
        metavar="N",
        help="runs at once, each on a core of its own",
    )
    parser.add_argument("--fresh", action="store_true", help="redo the peers' cached runs")
    add_pyfuzz_arguments(parser)


def measure(options: Namespace) -> None:
    if options.quick:
        vars(options).update(_QUICK_SEARCH)
    known = SEARCHERS | {Pyfuzz.name: Pyfuzz(options.pyfuzz_args)}
    fuzzers = [known[name] for name in options.fuzzers]
    plan = Plan(
        options.time,
        options.repeats,
        options.jobs,
        options.fresh,
        options.peer_time or options.time,
        options.peer_repeats or options.repeats,
        options.peer_dictionaries,
    )
    results = Results("search", fuzzers, options.targets, judge=judge.version())
    targets = [prepare(name) for name in options.targets]
    all_series: list[Series] = []
    for series in _gather_series(targets, fuzzers, plan, results.directory):
        all_series.append(series)
        results.save(plan=plan, series=all_series, speed_ups=curves.speed_ups(all_series))
    speed_ups = curves.speed_ups(all_series)
    plot.draw(all_series, speed_ups, results.directory)
    results.finish(_series_table(all_series), _speed_ups_table(speed_ups))


def _gather_series(
    targets: Sequence[Target], fuzzers: Sequence[Fuzzer], plan: Plan, directory: Path
) -> Iterator[Series]:
    pairs = [(target, fuzzer) for target in targets for fuzzer in fuzzers]
    runs = [_plan_runs(target, fuzzer, plan) for target, fuzzer in pairs]
    # Build everything first: a compiler would disturb the run on the other core.
    for run in (run for group in runs for run in group[-1:]):
        judge.build(run.target)
        run.fuzzer.build(run.target, run.settings)

    free_cores = usable_cores()
    pool = ThreadPoolExecutor(
        plan.jobs, initializer=lambda: os.sched_setaffinity(0, [free_cores.pop()])
    )
    try:
        futures = [[pool.submit(_curve, run, plan, directory) for run in group] for group in runs]
        for (target, fuzzer), group, pending in zip(pairs, runs, futures, strict=True):
            curves = []
            for run, future in zip(group, pending, strict=True):
                curves.append(future.result())
                # Stored by the main thread, so never for a run that Ctrl-C cut short.
                if run.cache and not curves[-1].reused:
                    curve_cache.store(curves[-1], run.cache)
            yield Series(target.name, fuzzer.name, checkpoints(group[0].settings.seconds), curves)
    finally:
        pool.shutdown(cancel_futures=True)


def _plan_runs(target: Target, fuzzer: Fuzzer, plan: Plan) -> list[_Run]:
    is_peer, runs = fuzzer.name != Pyfuzz.name, []
    seconds = plan.peer_seconds if is_peer else plan.seconds
    common = Settings(seconds, usable_cores()[-1], 0, sanitize=False, keep_replaced_inputs=True)
    if is_peer and plan.peer_dictionaries:
        common = replace(common, dictionary=shipped_dictionary(target.name))
    for seed in range(1, (plan.peer_repeats if is_peer else plan.repeats) + 1):
        settings = replace(common, seed=seed)
        cache = curve_cache.path_for(fuzzer, target, settings) if is_peer else None
        runs.append(_Run(target, fuzzer, settings, cache))
    return runs


def _curve(run: _Run, plan: Plan, directory: Path) -> Curve:
    """Fuzz and judge on the one core of the calling thread."""
    seed, seconds = run.settings.seed, run.settings.seconds
    description = f"{run.target.name} with {run.fuzzer.name}, seed {seed}"
    if run.cache and run.cache.exists() and not plan.fresh:
        announce(f"Reusing the earlier run of {description}")
        return curve_cache.load(run.cache)
    announce(f"Fuzzing {description}, for {seconds} s")
    (core,) = os.sched_getaffinity(0)
    home = directory / run.target.name / f"{run.fuzzer.name}-{seed}"
    home.mkdir(parents=True)
    campaign = run.fuzzer.fuzz(run.target, replace(run.settings, core=core), home)
    return _judge_over_time(run.target, campaign, checkpoints(seconds))


def _judge_over_time(target: Target, campaign: Campaign, times: Sequence[float]) -> Curve:
    """Inputs found after the last of `times` do not count: a slow start is the fuzzer's loss."""
    waiting = dict(campaign.found_after)
    with judge.tally_of(target, inputs_in(target.seeds)) as tally:
        coverage = tally.coverage()
        branches = [coverage.branches_covered]
        for time in times[1:]:
            if due := [path for path, found_after in waiting.items() if found_after <= time]:
                waiting = {path: found for path, found in waiting.items() if found > time}
                tally.add(due)
                coverage = tally.coverage()
            branches.append(coverage.branches_covered)
    return Curve(branches, campaign.seconds, campaign.executions, coverage.inputs_failed)


def _series_table(all_series: Sequence[curves.Series]) -> Table:
    table = new_table(
        "Branches at the end, by the time since the process started",
        labels=("target", "fuzzer"),
        figures=("seconds", "seeds", "median", "lowest", "highest", "reused"),
    )
    for _, group in groupby(all_series, key=lambda series: series.target):
        for series in group:
            finals = series.by_checkpoint[-1]
            counts = (
                series.times[-1],
                series.medians[0],
                series.medians[-1],
                min(finals),
                max(finals),
            )
            table.add_row(
                series.target,
                series.fuzzer,
                *(f"{count:,.0f}" for count in counts),
                f"{sum(curve.reused for curve in series.curves)}",
            )
        table.add_section()
    table.caption = "\n".join(
        [
            "Reused runs come from the cache; --fresh redoes them.",
            "The curves are in search.png and search.svg, beside the results.",
            *(warning for series in all_series for warning in _series_warnings(series)),
        ]
    )
    return table


def _speed_ups_table(results: Sequence[curves.SpeedUp]) -> Table:
    table = new_table(
        f"The medians' time to {curves.GOAL_SHARE:.0%} of the better peer's gain",
        labels=("target", "peer"),
        figures=("peer", "pyfuzz", "speed-up", "misses", "branches"),
    )
    for result in results:
        table.add_row(
            result.target,
            result.better_peer,
            f"{result.peer_seconds:.2f} s",
            _or_miss(result.pyfuzz_seconds, " s"),
            _or_miss(result.value),
            f"{result.runs_missed}",
            f"{result.final_branches_ratio - 1:+.1%}",
        )
    table.add_section()
    mean = _or_miss(curves.mean_speed_up(results))
    table.add_row("geometric mean", "", "", "", mean, style="bold")
    table.caption = (
        "Misses: pyfuzz's runs that never got there.\n"
        "Branches: pyfuzz's final median against the peer's."
    )
    return table


def _series_warnings(series: curves.Series) -> list[str]:
    warnings = []
    for seed, curve in enumerate(series.curves, start=1):
        run = f"{series.fuzzer} on {series.target}, seed {seed}"
        warnings += run_warnings(
            run, curve.fuzzing_seconds, round(series.times[-1]), curve.inputs_failed
        )
    return warnings


def _or_miss(value: float | None, unit: str = "") -> str:
    return "miss" if value is None else f"{value:.2f}{unit}"
