"""The projects suite: real builds with only CC and CXX set, each then fuzzed."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benchmarks import stopwatch
from benchmarks.fuzzers import pyfuzz
from benchmarks.fuzzers.interface import Settings
from benchmarks.project_builds import PYFUZZ_CC, Compilers, build
from benchmarks.projects import Project
from benchmarks.recipes import prepare_project
from benchmarks.tools import announce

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


def plain_compilers(clang: Path) -> Compilers:
    cxx = clang.with_name(clang.name.replace("clang", "clang++"))
    return Compilers("clang", {"CC": str(clang), "CXX": str(cxx)})


def measure_starts(plain: Compilers) -> list[Start]:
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


def run_trial(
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
