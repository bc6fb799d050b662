"""The speed suite: each fuzzer on each target, one after another, on the same core."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks import judge
from benchmarks.fuzzers.interface import Fuzzer, Settings
from benchmarks.inputs import inputs_in
from benchmarks.recipes import Target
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


def run_trials(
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
