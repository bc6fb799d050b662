"""The lines suite: `pyfuzz cov` against llvm-cov, and the cost of its largest report."""

import linecache
from dataclasses import dataclass
from pathlib import Path

from benchmarks import judge, lcov, stopwatch
from benchmarks.corpora import campaign_corpus
from benchmarks.fuzzers import pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.recipes import Target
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


def compare(target: Target, min_files: int, directory: Path) -> Agreement:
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


def measure_html(target: Target, min_files: int, directory: Path) -> HtmlReport:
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
