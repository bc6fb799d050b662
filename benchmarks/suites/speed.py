"""Executions a second and coverage, beside the peers: one after another, on the same core."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from statistics import fmean, geometric_mean

from rich.table import Table

from benchmarks import judge
from benchmarks.fuzzers import FUZZERS
from benchmarks.fuzzers.interface import Fuzzer, Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.options import (
    add_pinned_run_options,
    add_selection,
    pinned_settings,
)
from benchmarks.recipes import EMPTY_TARGET, HARNESSES, UNTUNED, Target, prepare
from benchmarks.results import Results, new_table, run_warnings
from benchmarks.tools import announce


@dataclass(frozen=True)
class Trial:
    """One fuzzer's run on one target."""

    target: str
    fuzzer: str
    started_at: float  # Unix time, comparable with the times of the corpus's files.
    seconds: float
    executions: int
    executions_per_second: float
    corpus: Path
    corpus_count: int
    corpus_mean_length: float
    coverage: judge.Coverage


@dataclass(frozen=True)
class Ratio:
    """pyfuzz's executions a second over those of the faster peer."""

    target: str
    faster_peer: str
    value: float


def define(parser: ArgumentParser) -> None:
    add_pinned_run_options(parser)
    add_selection(parser, "--targets", [*HARNESSES, *UNTUNED], default=HARNESSES)
    add_selection(parser, "--fuzzers", FUZZERS)
    parser.add_argument(
        "--sanitize",
        action="store_true",
        help="ASan and UBSan for the peers, and its default sanitizers for pyfuzz; "
        "only checked executions count",
    )


def measure(options: Namespace) -> None:
    settings, fuzzers = pinned_settings(options), [FUZZERS[name] for name in options.fuzzers]
    results = Results("speed", fuzzers, options.targets, judge=judge.version())
    targets = [prepare(name) for name in options.targets]
    trials: list[Trial] = []
    for trial in _run_trials(targets, fuzzers, settings, results.directory):
        trials.append(trial)
        results.save(settings=settings, trials=trials, ratios=_speed_ratios(trials))
    ratios = _speed_ratios(trials)
    results.finish(
        _trials_table(trials, settings), _ratios_table(ratios, _mean_over_libraries(ratios))
    )


def _run_trials(
    targets: Sequence[Target], fuzzers: Sequence[Fuzzer], settings: Settings, directory: Path
) -> Iterator[Trial]:
    # Build everything first: a broken build should not show up after minutes of fuzzing.
    for target in targets:
        judge.build(target)
        for fuzzer in fuzzers:
            fuzzer.build(target, settings)
    for target in targets:
        for fuzzer in fuzzers:
            yield _run_trial(target, fuzzer, settings, directory / target.name / fuzzer.name)


def _run_trial(target: Target, fuzzer: Fuzzer, settings: Settings, directory: Path) -> Trial:
    announce(f"Fuzzing {target.name} with {fuzzer.name} for {settings.seconds} s")
    directory.mkdir(parents=True)
    started_at = time.time()
    campaign = fuzzer.fuzz(target, settings, directory)
    if settings.sanitize and campaign.checked_executions is not None:
        campaign = replace(campaign, executions=campaign.checked_executions)
    inputs = inputs_in(campaign.corpus)
    return Trial(
        target=target.name,
        fuzzer=fuzzer.name,
        started_at=started_at,
        seconds=campaign.seconds,
        executions=campaign.executions,
        executions_per_second=campaign.executions_per_second,
        corpus=campaign.corpus,
        corpus_count=len(inputs),
        corpus_mean_length=fmean(path.stat().st_size for path in inputs) if inputs else 0.0,
        coverage=judge.measure(target, inputs),
    )


def _speed_ratios(trials: Sequence[Trial]) -> list[Ratio]:
    """A ratio for each target on which both pyfuzz and a peer ran."""
    peers = [trial for trial in trials if trial.fuzzer != Pyfuzz.name and trial.executions]
    ratios = []
    for ours in (trial for trial in trials if trial.fuzzer == Pyfuzz.name and trial.executions):
        if rivals := [trial for trial in peers if trial.target == ours.target]:
            faster = max(rivals, key=lambda trial: trial.executions_per_second)
            value = ours.executions_per_second / faster.executions_per_second
            ratios.append(Ratio(ours.target, faster.fuzzer, value))
    return ratios


def _mean_over_libraries(ratios: Sequence[Ratio]) -> float | None:
    """The geometric mean without the empty target, which only measures a fuzzer's overhead."""
    values = [ratio.value for ratio in ratios if ratio.target != EMPTY_TARGET]
    return geometric_mean(values) if values else None


def _trials_table(trials: Sequence[Trial], settings: Settings) -> Table:
    table = new_table(
        f"One {settings.seconds} s run each on core {settings.core}, {settings.sanitizers}, "
        f"inputs up to {settings.max_length:,} bytes",
        labels=("target", "fuzzer"),
        figures=(
            "checked/s" if settings.sanitize else "executions/s",
            "corpus",
            "mean length",
            "branches",
        ),
    )
    for _, group in groupby(trials, key=lambda trial: trial.target):
        for trial in group:
            table.add_row(
                trial.target,
                trial.fuzzer,
                f"{trial.executions_per_second:,.0f}",
                f"{trial.corpus_count:,}",
                f"{trial.corpus_mean_length:,.1f}",
                f"{trial.coverage.branches_covered:,}",
            )
        table.add_section()
    table.caption = "\n".join(
        [
            "Mean length: bytes per file of the final corpus, not per execution.",
            "Branches: covered by the final corpus, replayed on an llvm-cov build.",
            *(warning for trial in trials for warning in _trial_warnings(trial, settings)),
        ]
    )
    return table


def _ratios_table(ratios: Sequence[Ratio], mean: float | None) -> Table:
    table = new_table(
        "pyfuzz's executions/s over the faster peer's",
        labels=("target", "faster peer"),
        figures=("ratio",),
    )
    for ratio in ratios:
        table.add_row(ratio.target, ratio.faster_peer, f"{ratio.value:.2f}")
    if mean is not None:
        table.add_section()
        table.add_row("geometric mean of the libraries", "", f"{mean:.2f}", style="bold")
    return table


def _trial_warnings(trial: Trial, settings: Settings) -> list[str]:
    run = f"{trial.fuzzer} on {trial.target}"
    return run_warnings(run, trial.seconds, settings.seconds, trial.coverage.inputs_failed)
