"""Seconds to each memory error, real or planted, beside the peers with ASan."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

from benchmarks.bugs import peers, tables, verdicts
from benchmarks.bugs.grouping import Grouping, grouping_table, judge_grouping
from benchmarks.bugs.ours import Variant
from benchmarks.bugs.peers import PEERS
from benchmarks.bugs.scores import OURS, Series
from benchmarks.bugs.subjects import PLANTED, SUBJECTS, prepare_subject
from benchmarks.bugs.trials import Trial
from benchmarks.bugs.verdicts import Judge
from benchmarks.fuzzers import pyfuzz
from benchmarks.fuzzers.interface import Settings
from benchmarks.options import add_core, add_pyfuzz_arguments, add_selection, add_time, at_least
from benchmarks.recipes import Target
from benchmarks.results import Results


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--targets", SUBJECTS)
    add_selection(parser, "--fuzzers", [OURS, *PEERS])
    add_time(parser, default=50)
    parser.add_argument(
        "--peer-time", type=at_least(2), default=50, metavar="SECONDS", help="for a peer's run"
    )
    parser.add_argument(
        "--repeats", type=at_least(1), default=3, metavar="N", help="trials, with seeds 1 to N"
    )
    add_core(parser)
    parser.add_argument(
        "--cached-peers",
        action="store_true",
        help="run no peer, and use each cached trial with seeds from 1, whatever --repeats says",
    )
    parser.add_argument(
        "--from-source",
        action="store_true",
        help="count building too: pyfuzz starts without a build, and the peers' is added",
    )
    parser.add_argument("--pyfuzz", type=Path, metavar="PATH", help="another pyfuzz executable")
    add_pyfuzz_arguments(parser)
    parser.add_argument(
        "--pyfuzz-env",
        type=_assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="for pyfuzz's environment; may be repeated",
    )


def measure(options: Namespace) -> None:
    executable = options.pyfuzz.absolute() if options.pyfuzz else pyfuzz.executable()
    variant = Variant(executable, options.pyfuzz_args, dict(options.pyfuzz_env))
    versions = {name: (PEERS.get(name) or variant).version() for name in options.fuzzers}
    libraries = [PLANTED.get(name, name) for name in options.targets]
    results = Results("bugs", [], libraries, **versions, judge=verdicts.version())
    all_series: list[Series] = []
    groupings: dict[str, Grouping] = {}
    for name in options.targets:
        subject = prepare_subject(name)
        judge = Judge(subject)
        for fuzzer in options.fuzzers:
            if fuzzer == OURS:
                trials = list(_our_trials(variant, subject.target, options, results.directory))
                groupings[name] = judge_grouping(trials, judge)
            else:
                trials = list(_peer_trials(PEERS[fuzzer], subject.target, options))
            if trials:
                all_series.append(_judged(name, fuzzer, trials, judge, options))
                results.save(series=all_series, groupings=groupings)
    title = "from source" if options.from_source else "with everything built"
    results.finish(
        tables.times(all_series, title),
        tables.counts(all_series),
        tables.rates(all_series),
        grouping_table(groupings),
        tables.summary(all_series, title),
    )


def _our_trials(variant: Variant, target: Target, options: Namespace, home: Path) -> Iterator[Path]:
    if not options.from_source:
        variant.build(target)
    for seed in range(1, options.repeats + 1):
        settings = Settings(options.time, options.core, seed, sanitize=True)
        directory = home / target.name / f"{OURS}-{seed}"
        if options.from_source:
            with variant.with_cold_cache() as cold:
                cold.hunt(target, settings, directory)
        else:
            variant.hunt(target, settings, directory)
        yield directory


def _peer_trials(peer: peers.Peer, target: Target, options: Namespace) -> Iterator[Path]:
    settings = Settings(options.peer_time, options.core, seed=1, sanitize=True)
    if options.cached_peers:
        while (directory := peers.trial_directory(peer, target, settings)).exists():
            yield directory
            settings = replace(settings, seed=settings.seed + 1)
    else:
        for seed in range(1, options.repeats + 1):
            yield peers.cached_trial(peer, target, replace(settings, seed=seed))


def _judged(
    target: str, fuzzer: str, directories: Sequence[Path], judge: Judge, options: Namespace
) -> Series:
    trials = [Trial.load(directory) for directory in directories]
    limit = options.time if fuzzer == OURS else options.peer_time
    found: list[dict[str, float]] = []
    for directory, trial in zip(directories, trials, strict=True):
        delay = trial.build_seconds if options.from_source else 0.0
        found.append({})
        for name, seconds in sorted(trial.crashes.items(), key=lambda pair: pair[1]):
            # What a fuzzer saves after its time is up does not count. Building comes on top.
            if (seconds <= limit or options.from_source) and (
                bug := judge.bug_of(directory / name)
            ):
                found[-1].setdefault(bug, seconds + delay)
    rates = [trial.checked_per_second for trial in trials if trial.checked_per_second is not None]
    build_seconds = median(trial.build_seconds for trial in trials)
    return Series(target, fuzzer, found, median(rates) if rates else None, build_seconds)


def _assignment(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError("must be NAME=VALUE")
    return name, value
