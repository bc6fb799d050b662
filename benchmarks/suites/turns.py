"""Ten harnesses in one run, eight of them soon exhausted, against an even split of the time."""

import shutil
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

import pyfuzz
from benchmarks.curve_monitor import Curve
from benchmarks.fuzzers.pyfuzz import executable
from benchmarks.options import add_core, add_time, at_least
from benchmarks.pinning import pinned
from benchmarks.recipes import prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce, run

_COPIES = {"cjson": 4, "yajl": 4, "pcre2": 1, "expat": 1}


def define(parser: ArgumentParser) -> None:
    add_time(parser, default=60)
    parser.add_argument("--repeats", type=at_least(1), default=3, metavar="N", help="seeds")
    add_core(parser)


def measure(options: Namespace) -> None:
    results = Results("turns", [], list(_COPIES))
    table = new_table(
        f"To the edges of an even split of {options.time} s",
        labels=("seed",),
        figures=("edges", "seconds", "share"),
    )
    project, seeds = _project(results.directory), results.directory / "seeds"
    for seed in range(1, options.repeats + 1):
        announce(f"Fuzzing with seed {seed}")
        edges, each = 0, options.time / len(project.targets)
        for library, copies in _COPIES.items():  # With one seed, the copies would do just the same.
            alone = project.targets[f"{library}0"], seeds / f"{library}0"
            edges += copies * _fuzz(*alone, each, seed, Curve(), options.core)
        _fuzz(project, seeds, options.time, seed, curve := Curve(edges), options.core)
        seconds = curve.seconds_to(edges)
        results.save(**{str(seed): (edges, seconds)})
        table.add_row(str(seed), f"{edges:,}", f"{seconds:.1f}", f"{seconds / options.time:.2f}")
    results.finish(table)


def _project(directory: Path) -> pyfuzz.Project:
    (binaries := directory / "binaries").mkdir()
    for library, copies in _COPIES.items():
        announce(f"Building {library}")
        target = prepare(library)
        for name in (f"{library}{number}" for number in range(copies)):
            run([executable(), "build", *target.arguments, "-o", binaries / name])
            shutil.copytree(target.seeds, directory / "seeds" / name)
    project = pyfuzz.Project.open(pyfuzz.TargetSpec((str(binaries),)))
    for each in project.targets.values():
        each.sanitized_builds()
        each.builder.roles  # noqa: B018 - No build should disturb the runs.
    return project


def _fuzz(
    target: pyfuzz.Target | pyfuzz.Project,
    seeds: Path,
    seconds: float,
    seed: int,
    curve: Curve,
    core: int,
) -> int:
    chosen = pyfuzz.CampaignOptions((seeds,), seconds=seconds, seed=seed, jobs=1)
    with tempfile.TemporaryDirectory() as output, pinned(core):
        return pyfuzz.fuzz(target, output, chosen, curve).stats.edges_covered
