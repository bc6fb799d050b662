"""The executor with its coverage check, against a plain build that runs the same inputs."""

from argparse import ArgumentParser, Namespace
from statistics import geometric_mean

from benchmarks.clang import clang_version, find_clang
from benchmarks.corpora import campaign_corpus
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.options import add_core, add_selection
from benchmarks.pinning import pinned
from benchmarks.recipes import LIBRARIES, UNTUNED, prepare
from benchmarks.replays import PLAIN_FLAGS, plain_binary, replay
from benchmarks.results import Results, new_table
from benchmarks.tools import announce
from pyfuzz import api

_CORPUS_FILES = 2000


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--targets", [*LIBRARIES, *UNTUNED], default=LIBRARIES)
    add_core(parser)


def measure(options: Namespace) -> None:
    plain = clang_version(find_clang().path)
    results = Results("limit", [Pyfuzz()], options.targets, plain_clang=plain)
    table = new_table(
        f"Time for an input of a fixed corpus. The limit is clang {' '.join(PLAIN_FLAGS)}",
        labels=("target",),
        figures=("inputs", "the limit", "with probes", "and the check", "share of its speed"),
    )
    shares = []
    for sources in map(prepare, options.targets):
        inputs = [path.read_bytes() for path in inputs_in(campaign_corpus(sources, _CORPUS_FILES))]
        target, _ = api.build(*sources.arguments, sanitize="none"), plain_binary(sources)
        announce(f"Replaying the corpus of {sources.name}")
        with pinned(options.core):
            times = replay(sources, target, inputs)
        results.save(**{sources.name: times})
        shares.append(times.plain / times.scanned)
        table.add_row(
            sources.name,
            f"{times.inputs:,}",
            *(f"{1e9 * each:,.0f} ns" for each in (times.plain, times.unscanned, times.scanned)),
            f"{shares[-1]:.0%}",
        )
    table.add_section()
    table.add_row("geometric mean", *[""] * 4, f"{geometric_mean(shares):.0%}", style="bold")
    results.finish(table)
