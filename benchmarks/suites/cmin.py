"""Minimizing large corpora, beside afl-cmin and libFuzzer's merge. Nothing is pinned."""

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, product
from pathlib import Path

from rich.table import Table

from benchmarks import judge, lcov, stopwatch
from benchmarks.corpora import CAMPAIGN_TARGETS, campaign_corpus, padded_corpus
from benchmarks.fuzzers import FUZZERS, aflplusplus, libfuzzer, pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.options import (
    add_corpus_size,
    add_selection,
)
from benchmarks.recipes import Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import Command, announce, require, run

SCALING_TARGET = "sqlite"
SCALING_FILES = (10_000, 100_000)
_SCALING_CAMPAIGN_FILES = 5_000


@dataclass(frozen=True)
class Minimizer:
    name: str
    fuzzer: str
    # Takes the target, the corpus, an empty output directory, and the options below.
    command: Callable[[Target, Path, Path, Sequence[str]], Command]
    options: tuple[str, ...] = ()


@dataclass(frozen=True)
class Reduction:
    """One minimizer's run on one corpus."""

    target: str
    minimizer: str
    files_in: int
    files_out: int
    bytes_out: int
    seconds: float
    lines_lost: int


@dataclass(frozen=True)
class ScalingStep:
    minimizer: str
    files_in: int
    files_out: int
    cost: stopwatch.Cost


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--targets", (*CAMPAIGN_TARGETS, SCALING_TARGET))
    add_selection(parser, "--fuzzers", FUZZERS)
    add_corpus_size(parser)


def measure(options: Namespace) -> None:
    fuzzers = [FUZZERS[name] for name in options.fuzzers]
    results = Results("cmin", fuzzers, options.targets, judge=judge.version())
    minimizers = [each for each in MINIMIZERS if each.fuzzer in options.fuzzers]
    reductions: list[Reduction] = []
    scaling: list[ScalingStep] = []
    for target in map(prepare, options.targets):
        if target.name != SCALING_TARGET:
            reductions += _compare(target, minimizers, options.files, results.directory)
        else:
            scaling += _measure_scaling(target, minimizers, results.directory)
        results.save(reductions=reductions, scaling=scaling)
    results.finish(_reductions_table(reductions), _scaling_table(scaling))


def _pyfuzz_cmin(target: Target, corpus: Path, output: Path, options: Sequence[str]) -> Command:
    return pyfuzz.target_command("cmin", target, "-i", corpus, "-o", output, *options)


def _afl_cmin(target: Target, corpus: Path, output: Path, options: Sequence[str]) -> Command:
    binary = aflplusplus.plain_binary(target)
    return [require("afl-cmin", "afl++"), *options, "-i", corpus, "-o", output, "--", binary]


def _libfuzzer_merge(target: Target, corpus: Path, output: Path, options: Sequence[str]) -> Command:
    binary = libfuzzer.binary(target, sanitize=False)
    # Or it would leave crashing inputs in the working directory.
    return [binary, "-merge=1", f"-artifact_prefix={output.parent}/", *options, output, corpus]


_PYFUZZ_CMIN = Minimizer("pyfuzz cmin", pyfuzz.Pyfuzz.name, _pyfuzz_cmin)
_MERGE = Minimizer("libFuzzer -merge=1", libfuzzer.LibFuzzer.name, _libfuzzer_merge)
MINIMIZERS = (
    _PYFUZZ_CMIN,
    Minimizer("pyfuzz cmin --edges-only", pyfuzz.Pyfuzz.name, _pyfuzz_cmin, ("--edges-only",)),
    Minimizer("afl-cmin", aflplusplus.AflPlusPlus.name, _afl_cmin),
    Minimizer("afl-cmin -e", aflplusplus.AflPlusPlus.name, _afl_cmin, ("-e",)),
    _MERGE,
)


def _compare(
    target: Target, minimizers: Sequence[Minimizer], min_files: int, directory: Path
) -> Iterator[Reduction]:
    corpus = campaign_corpus(target, min_files)
    inputs = inputs_in(corpus)
    lines_before = _covered_lines(target, inputs)
    for minimizer in minimizers:
        output = _new_output(directory, target)
        seconds = stopwatch.seconds_to_exit(_warm_command(minimizer, target, corpus, output))
        kept = inputs_in(output)
        yield Reduction(
            target=target.name,
            minimizer=minimizer.name,
            files_in=len(inputs),
            files_out=len(kept),
            bytes_out=sum(path.stat().st_size for path in kept),
            seconds=seconds,
            lines_lost=len(lines_before - _covered_lines(target, kept)),
        )


def _measure_scaling(
    target: Target, minimizers: Sequence[Minimizer], directory: Path
) -> Iterator[ScalingStep]:
    entries = campaign_corpus(target, _SCALING_CAMPAIGN_FILES)
    chosen = [each for each in minimizers if each in (_PYFUZZ_CMIN, _MERGE)]
    for files, minimizer in product(SCALING_FILES, chosen):
        corpus, output = padded_corpus(entries, files), _new_output(directory, target)
        cost = stopwatch.cost_of(_warm_command(minimizer, target, corpus, output))
        yield ScalingStep(minimizer.name, files, len(inputs_in(output)), cost)


def _warm_command(minimizer: Minimizer, target: Target, corpus: Path, output: Path) -> Command:
    """The command to time, after a run on the seeds has built all that it needs."""
    announce(f"Minimizing {corpus.name} with {minimizer.name}")
    with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
        run(minimizer.command(target, target.seeds, Path(scratch), minimizer.options))
    return minimizer.command(target, corpus, output, minimizer.options)


def _new_output(directory: Path, target: Target) -> Path:
    return Path(tempfile.mkdtemp(prefix=f"{target.name}-", dir=directory))


def _covered_lines(target: Target, inputs: Sequence[Path]) -> set[lcov.Line]:
    return {line for line, covered in judge.measure_lines(target, inputs).items() if covered}


def _reductions_table(reductions: Sequence[Reduction]) -> Table:
    table = new_table(
        "Minimizing campaign corpora, once each",
        labels=("target", "tool"),
        figures=("files", "kept", "time", "lines lost"),
    )
    for _, group in groupby(reductions, key=lambda reduction: reduction.target):
        for reduction in group:
            table.add_row(
                reduction.target,
                reduction.minimizer,
                f"{reduction.files_in:,}",
                f"{reduction.files_out:,}",
                f"{reduction.seconds:.2f} s",
                f"{reduction.lines_lost:,}",
            )
        table.add_section()
    table.caption = "Lines lost: by llvm-cov, covered by the corpus and not by the files kept."
    return table


def _scaling_table(steps: Sequence[ScalingStep]) -> Table:
    table = new_table(
        "SQLite's corpus and mutations of it, once each",
        labels=("tool",),
        figures=("files", "kept", "time", "peak memory"),
    )
    for step in steps:
        table.add_row(
            step.minimizer,
            f"{step.files_in:,}",
            f"{step.files_out:,}",
            f"{step.cost.seconds:.1f} s",
            step.cost.peak_memory,
        )
    table.caption = stopwatch.MEMORY_CAPTION
    return table
