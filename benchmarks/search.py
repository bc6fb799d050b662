"""The search suite: repeated runs, each judged by the times of its corpus's files."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from benchmarks import curve_cache, judge
from benchmarks.curves import Curve, Series, checkpoints
from benchmarks.fuzzers.interface import Campaign, Fuzzer, Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.pinning import usable_cores
from benchmarks.recipes import Target
from benchmarks.tools import announce


@dataclass(frozen=True)
class Plan:
    seconds: int
    repeats: int
    jobs: int
    fresh: bool  # Run the peers again even if their curves are cached.

    def settings(self, seed: int, core: int) -> Settings:
        return Settings(self.seconds, core, seed, sanitize=False, keep_replaced_inputs=True)


@dataclass(frozen=True)
class _Run:
    target: Target
    fuzzer: Fuzzer
    seed: int
    cache: Path | None  # pyfuzz's curves are never cached.


def gather_series(
    targets: Sequence[Target], fuzzers: Sequence[Fuzzer], plan: Plan, directory: Path
) -> Iterator[Series]:
    pairs = [(target, fuzzer) for target in targets for fuzzer in fuzzers]
    runs = [_plan_runs(target, fuzzer, plan) for target, fuzzer in pairs]
    # Build everything first: a compiler would disturb the run on the other core.
    for target, fuzzer in pairs:
        judge.build(target)
        fuzzer.build(target, plan.settings(seed=1, core=usable_cores()[-1]))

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
                if run.cache:
                    curve_cache.store(curves[-1], run.cache)
            yield Series(target.name, fuzzer.name, checkpoints(plan.seconds), curves)
    finally:
        pool.shutdown(cancel_futures=True)


def _plan_runs(target: Target, fuzzer: Fuzzer, plan: Plan) -> list[_Run]:
    runs = []
    for seed in range(1, plan.repeats + 1):
        is_peer = fuzzer.name != Pyfuzz.name
        cache = curve_cache.path_for(fuzzer, target, seed, plan.seconds) if is_peer else None
        runs.append(_Run(target, fuzzer, seed, cache))
    return runs


def _curve(run: _Run, plan: Plan, directory: Path) -> Curve:
    """Fuzz and judge on the one core of the calling thread."""
    description = f"{run.target.name} with {run.fuzzer.name}, seed {run.seed}"
    if run.cache and run.cache.exists() and not plan.fresh:
        announce(f"Reusing the earlier run of {description}")
        return curve_cache.load(run.cache)
    announce(f"Fuzzing {description}, for {plan.seconds} s")
    (core,) = os.sched_getaffinity(0)
    home = directory / run.target.name / f"{run.fuzzer.name}-{run.seed}"
    home.mkdir(parents=True)
    campaign = run.fuzzer.fuzz(run.target, plan.settings(run.seed, core), home)
    return _judge_over_time(run.target, campaign, checkpoints(plan.seconds))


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
