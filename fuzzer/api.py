"""pyfuzz from Python. The command line is built on these functions."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.project_directory import ProjectDirectory
from pyfuzz.campaign.stats import Monitor
from pyfuzz.cmin import Minimized, Minimizer
from pyfuzz.compiler.builds import EXACT
from pyfuzz.corpus.cases import Case
from pyfuzz.corpus.inputs import find_inputs
from pyfuzz.executor.options import RunOptions
from pyfuzz.executor.outcome import Status
from pyfuzz.progress import SILENT, Progress
from pyfuzz.project import Project
from pyfuzz.report.coverage import Coverage, measure_coverage
from pyfuzz.report.edges import map_input
from pyfuzz.sanitizers import DEFAULT, parse_choice
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target
from pyfuzz.triage.fault import Fault, distinct
from pyfuzz.triage.reproducer import Reproducer
from pyfuzz.triage.tmin import minimize_input

if TYPE_CHECKING:
    from pyfuzz.campaign.run import CampaignResult
    from pyfuzz.harness.output import Harnesses

AnyPath = str | Path


@dataclass(frozen=True)
class Execution:
    status: Status
    map: NDArray[np.uint32]
    """Each edge's hit count, indexed by its ID."""


def build(
    *words: AnyPath,
    run: RunOptions = RunOptions(),  # noqa: B008 - It is frozen.
    sanitize: str = ",".join(DEFAULT),
    progress: Progress = SILENT,
) -> Target:
    """`words` are those of TARGET. For the other settings, give `Target` a `TargetSpec`."""
    spec = TargetSpec(tuple(map(str, words)), run=run, sanitizers=parse_choice(sanitize))
    target = Target(spec, progress)
    target.fast  # noqa: B018 - A compile error belongs here, and not to the first use.
    return target


def run_input(target: Target, data: bytes) -> Execution:
    """In a fresh process, start-up included. For many inputs, use `target.fast_executor()`."""
    target.find_plugins([data])
    return Execution(*map_input(target, data))


def check_input(target: Target, data: bytes) -> list[Fault]:
    """The bugs that the input shows under the target's sanitizers."""
    target.find_plugins([data])
    target.sanitized_builds()
    with closing(Reproducer(target)) as reproducer:
        return distinct(reproducer.examine(Case(data)).faults)


def fuzz(
    target: Target | Project,
    output: AnyPath,
    options: CampaignOptions = CampaignOptions(),  # noqa: B008 - It is frozen.
    monitor: Monitor | None = None,
) -> CampaignResult:
    """Start or resume the campaign in `output`."""
    from pyfuzz.campaign.run import run_campaign  # Other commands need not load it.

    directory = ProjectDirectory(Path(output).absolute())
    return run_campaign(_as_project(target), directory, options, monitor or Monitor())


def write_harnesses(
    target: Target,
    output: AnyPath,
    headers: Iterable[AnyPath] = (),
    inputs: Iterable[AnyPath] = (),
) -> Harnesses:
    """`target` is a library, and `headers` are its public ones. `inputs` help to try candidates."""
    from pyfuzz.harness import generate
    from pyfuzz.harness import output as writing  # libclang is slow to load.

    seeds = find_inputs(map(Path, inputs), target.progress.note)
    generation = generate.generate(target, list(map(Path, headers)), seeds)
    return writing.write_harnesses(generation, Path(output).absolute(), is_home=True)


def minimize(
    target: Target, data: bytes, earlier: Iterable[bytes] = ()
) -> tuple[bytes, Fault | None]:
    """The simplest input found with the same bug, or with the same edges if there is no bug."""
    target.find_plugins([data])
    return minimize_input(target, Case(data, list(earlier)))


def minimize_corpus(
    target: Target,
    inputs: Iterable[AnyPath],
    *,
    edges_only: bool = False,
    solver_seconds: float = 1,
) -> Minimized:
    """Chooses inputs, and writes nothing."""
    return Minimizer(target, edges_only, solver_seconds).minimize(_files(target, inputs))


def coverage(
    target: Target | Project, inputs: Iterable[AnyPath], *, system_headers: bool = False
) -> Coverage:
    project = _as_project(target)
    return project_coverage(
        project, project.route(map(Path, inputs), project.progress.note), system_headers
    )


def project_coverage(
    project: Project, inputs: Mapping[str, Sequence[Path]], system_headers: bool
) -> Coverage:
    for name, target in list(project.targets.items()):
        with project.sparing_others(name):
            target.find_plugins_in(inputs[name])
    if project.has_several:
        project.build_each(lambda each: each.build(EXACT))
    return measure_coverage(
        {each: inputs[n] for n, each in project.targets.items()}, system_headers
    )


def _as_project(target: Target | Project) -> Project:
    return target if isinstance(target, Project) else Project.of(target)


def _files(target: Target, inputs: Iterable[AnyPath]) -> list[Path]:
    paths = find_inputs(map(Path, inputs), target.progress.note)
    target.find_plugins_in(paths)
    return paths
