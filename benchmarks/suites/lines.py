"""Covered lines against llvm-cov's, and the cost of the largest HTML report."""

import linecache
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.table import Table

from benchmarks import judge, lcov, stopwatch
from benchmarks.corpora import CAMPAIGN_TARGETS, campaign_corpus
from benchmarks.fuzzers import pyfuzz
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.options import (
    add_corpus_size,
    add_selection,
)
from benchmarks.recipes import Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import BenchmarkError, announce, run

HTML_TARGET = "sqlite"


@dataclass(frozen=True)
class Agreement:
    """Of the lines that both tools count, how many only one of them calls covered."""

    target: str
    counted_by_pyfuzz: int
    counted_by_llvm_cov: int
    counted_by_both: int
    covered_only_by_pyfuzz: int
    covered_only_by_llvm_cov: int

    @property
    def share(self) -> float:
        differing = self.covered_only_by_pyfuzz + self.covered_only_by_llvm_cov
        return 1 - differing / self.counted_by_both


@dataclass(frozen=True)
class HtmlReport:
    inputs: int
    cost: stopwatch.Cost


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--targets", (*CAMPAIGN_TARGETS, HTML_TARGET))
    add_corpus_size(parser)


def measure(options: Namespace) -> None:
    results = Results("lines", [Pyfuzz()], options.targets, judge=judge.version())
    agreements: list[Agreement] = []
    reports: list[HtmlReport] = []
    for target in map(prepare, options.targets):
        if target.name == HTML_TARGET:
            reports.append(_measure_html(target, options.files, results.directory))
        else:
            agreements.append(_compare(target, options.files, results.directory))
        results.save(agreements=agreements, html=reports)
    results.finish(_agreements_table(agreements), *map(_html_table, reports))


def _compare(target: Target, min_files: int, directory: Path) -> Agreement:
    """Also lists the differing lines, in a file in `directory`."""
    corpus = campaign_corpus(target, min_files)
    announce(f"Comparing the covered lines of {target.name}")
    tracefile = directory / f"{target.name}.info"
    run(pyfuzz.target_command("cov", target, "-i", corpus, "--lcov", tracefile))
    ours = lcov.parse(tracefile.read_text())
    theirs = judge.measure_lines(target, inputs_in(corpus))
    shared = ours.keys() & theirs.keys()
    if not shared:
        raise BenchmarkError(f"{tracefile} has no line that llvm-cov counts too")
    differing = sorted(line for line in shared if ours[line] != theirs[line])
    listing = "".join(_describe(line, covered_by_pyfuzz=ours[line]) for line in differing)
    (directory / f"{target.name}-differences.txt").write_text(listing)
    return Agreement(
        target=target.name,
        counted_by_pyfuzz=len(ours),
        counted_by_llvm_cov=len(theirs),
        counted_by_both=len(shared),
        covered_only_by_pyfuzz=sum(ours[line] for line in differing),
        covered_only_by_llvm_cov=sum(theirs[line] for line in differing),
    )


def _measure_html(target: Target, min_files: int, directory: Path) -> HtmlReport:
    corpus = campaign_corpus(target, min_files)
    announce(f"Timing the HTML report of {target.name}")
    run(pyfuzz.target_command("cov", target, "-i", target.seeds))  # Warms the build.
    site = directory / f"{target.name}-html"
    cost = stopwatch.cost_of(pyfuzz.target_command("cov", target, "-i", corpus, "--html", site))
    return HtmlReport(len(inputs_in(corpus)), cost)


def _describe(line: lcov.Line, *, covered_by_pyfuzz: bool) -> str:
    tool = "pyfuzz" if covered_by_pyfuzz else "llvm-cov"
    text = linecache.getline(str(line.file), line.number).strip()
    return f"{line.file.name}:{line.number}: covered only by {tool}: {text}\n"


def _agreements_table(agreements: Sequence[Agreement]) -> Table:
    table = new_table(
        "Lines that both pyfuzz cov and llvm-cov count",
        labels=("target",),
        figures=("lines", "only pyfuzz covers", "only llvm-cov covers", "agreement"),
    )
    for agreement in agreements:
        table.add_row(
            agreement.target,
            f"{agreement.counted_by_both:,}",
            f"{agreement.covered_only_by_pyfuzz:,}",
            f"{agreement.covered_only_by_llvm_cov:,}",
            f"{agreement.share:.2%}",
        )
    table.caption = "The differing lines are in TARGET-differences.txt, beside the results."
    return table


def _html_table(report: HtmlReport) -> Table:
    table = new_table(
        "pyfuzz cov --html on SQLite, already built, once",
        labels=(),
        figures=("inputs", "time", "peak memory"),
    )
    table.add_row(f"{report.inputs:,}", f"{report.cost.seconds:.1f} s", report.cost.peak_memory)
    table.caption = stopwatch.MEMORY_CAPTION
    return table
