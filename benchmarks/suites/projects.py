"""Real projects built with only CC and CXX set, beside plain clang, and each then fuzzed."""

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from rich.table import Table

from benchmarks import stopwatch
from benchmarks.fuzzers import pyfuzz
from benchmarks.fuzzers.interface import Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.options import (
    add_pinned_run_options,
    add_selection,
    pinned_settings,
)
from benchmarks.project_builds import PYFUZZ_CC, Compilers, build
from benchmarks.projects import PROJECTS, Project
from benchmarks.recipes import prepare_project
from benchmarks.results import Results, new_table
from benchmarks.tools import BenchmarkError, announce

START_REPEATS = 15
_STEPS = {"compile": ("-c", "empty.c"), "link": ("empty.o",), "both": ("empty.c",)}


@dataclass(frozen=True)
class Trial:
    project: str
    plain_cpu_seconds: float
    wrapped_cpu_seconds: float
    reused: bool
    config_headers: int
    differing_headers: list[Path]
    mode: str | None
    executions_per_second: float
    seed_edges: int
    final_edges: int

    @property
    def ratio(self) -> float:
        return self.wrapped_cpu_seconds / self.plain_cpu_seconds

    @property
    def works(self) -> bool:
        return not self.differing_headers and self.final_edges > self.seed_edges


@dataclass(frozen=True)
class Start:
    """Median CPU seconds for one step on an empty program."""

    step: str
    plain: float
    wrapped: float


def define(parser: ArgumentParser) -> None:
    add_pinned_run_options(parser, seconds=5)
    add_selection(parser, "--targets", PROJECTS)
    parser.add_argument("--sanitize", action="store_true", help="with the default sanitizers")
    parser.add_argument("--fresh", action="store_true", help="redo the cached builds")


def measure(options: Namespace) -> None:
    clang, version = pyfuzz.clang()
    results = Results("projects", [Pyfuzz()], options.targets, clang=version)
    settings, plain = pinned_settings(options), _plain_compilers(clang)
    starts = _measure_starts(plain)
    trials: list[Trial] = []
    for name in options.targets:
        home = results.directory / name
        trials.append(_run_trial(PROJECTS[name], plain, settings, home, fresh=options.fresh))
        results.save(settings=settings, starts=starts, trials=trials)
    results.finish(_starts_table(starts), _projects_table(trials), _growth_table(trials, settings))
    if failed := [trial.project for trial in trials if not trial.works]:
        raise BenchmarkError(f"config.h differs, or coverage did not grow: {', '.join(failed)}")


def _plain_compilers(clang: Path) -> Compilers:
    cxx = clang.with_name(clang.name.replace("clang", "clang++"))
    return Compilers("clang", {"CC": str(clang), "CXX": str(cxx)})


def _measure_starts(plain: Compilers) -> list[Start]:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "empty.c").write_text("int main(void) { return 0; }\n")

        def seconds(compilers: Compilers, words: tuple[str, ...]) -> float:
            command = [compilers.variables["CC"], *words]
            runs = (stopwatch.cpu_seconds(command, Path(scratch)) for _ in range(START_REPEATS))
            return median(runs)

        return [
            Start(step, seconds(plain, words), seconds(PYFUZZ_CC, words))
            for step, words in _STEPS.items()
        ]


def _run_trial(
    project: Project, plain: Compilers, settings: Settings, directory: Path, *, fresh: bool
) -> Trial:
    theirs, ours = (build(project, compilers, fresh=fresh) for compilers in (plain, PYFUZZ_CC))
    expected, headers = theirs.config_headers, ours.config_headers
    names = sorted(expected.keys() | headers.keys())

    target, fuzzer = prepare_project(project), pyfuzz.Pyfuzz()
    seed_edges = fuzzer.edges_of_seeds(target, settings)
    announce(f"Fuzzing {project.name} for {settings.seconds} s")
    directory.mkdir()
    campaign = fuzzer.fuzz(target, settings, directory)
    return Trial(
        project=project.name,
        plain_cpu_seconds=theirs.cpu_seconds,
        wrapped_cpu_seconds=ours.cpu_seconds,
        reused=theirs.reused or ours.reused,
        config_headers=len(names),
        differing_headers=[name for name in names if expected.get(name) != headers.get(name)],
        mode=campaign.mode,
        executions_per_second=campaign.executions_per_second,
        seed_edges=seed_edges,
        final_edges=campaign.edges or 0,
    )


def _projects_table(trials: Sequence[Trial]) -> Table:
    table = new_table(
        "CPU time to configure and build, once each",
        labels=("project", "config.h"),
        figures=("clang", "pyfuzz-cc", "ratio", "reused"),
    )
    for trial in trials:
        same = f"{trial.config_headers} identical" if trial.config_headers else "none"
        table.add_row(
            trial.project,
            "\n".join(f"{name} DIFFERS" for name in trial.differing_headers) or same,
            f"{trial.plain_cpu_seconds:.1f} s",
            f"{trial.wrapped_cpu_seconds:.1f} s",
            f"{trial.ratio:.2f}",
            "yes" if trial.reused else "no",
        )
    table.caption = "Reused builds come from the cache; --fresh redoes them."
    return table


def _growth_table(trials: Sequence[Trial], settings: Settings) -> Table:
    table = new_table(
        f"One {settings.seconds} s run each on core {settings.core}, {settings.sanitizers}",
        labels=("project", "mode"),
        figures=("executions/s", "edges of the seed", "edges in the end"),
    )
    for trial in trials:
        counts = (trial.executions_per_second, trial.seed_edges, trial.final_edges)
        table.add_row(trial.project, trial.mode, *(f"{count:,.0f}" for count in counts))
    return table


def _starts_table(starts: Sequence[Start]) -> Table:
    table = new_table(
        f"CPU time on an empty program, median of {START_REPEATS}",
        labels=("step",),
        figures=("clang", "pyfuzz-cc", "added"),
    )
    for start in starts:
        times = (start.plain, start.wrapped, start.wrapped - start.plain)
        table.add_row(start.step, *(f"{seconds * 1000:.0f} ms" for seconds in times))
    return table
