"""Getting a campaign started, as quickly as can be."""

import secrets
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pyfuzz.campaign.health import check_target
from pyfuzz.campaign.late_builds import LateBuilds
from pyfuzz.campaign.limits import Limits
from pyfuzz.campaign.local import LocalLauncher, usable_cores
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.oss_fuzz_files import with_oss_fuzz_files
from pyfuzz.campaign.pool import Launcher
from pyfuzz.campaign.project_directory import ProjectDirectory
from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.compiler.builds import CMPLOG, FAST
from pyfuzz.compiler.linker import NoEntryPointError
from pyfuzz.corpus.dictionary import load_dictionaries
from pyfuzz.corpus.inputs import find_inputs
from pyfuzz.diff.change import Change, ChangeCoverage
from pyfuzz.diff.git import Edits, read_edits
from pyfuzz.errors import PyfuzzError
from pyfuzz.passes.table import Mask
from pyfuzz.progress import once_each
from pyfuzz.project import Project
from pyfuzz.search.messages import WorkerConfig
from pyfuzz.target import Target
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.known import KnownInputs

if TYPE_CHECKING:
    from pyfuzz.harness.output import Harnesses


@dataclass(frozen=True)
class CampaignResult:
    stats: Stats
    findings: list[Finding]
    directory: ProjectDirectory
    project: Project
    covered: dict[str, Mask]
    """For each harness, by edge ID."""
    known_passing: list[Path]
    """The known inputs that no longer fail."""
    diff: ChangeCoverage | None = None
    generated: "Harnesses | None" = None
    """The harnesses that this run has written."""


def _usual_launcher(options: CampaignOptions) -> Launcher:
    if options.ray:
        from pyfuzz.campaign.cluster import RayLauncher

        return RayLauncher(options.ray, options.jobs and options.jobs - 1)
    default = usable_cores() if options.runs is None else 1
    return LocalLauncher((options.jobs or default) - 1)


def run_campaign(
    project: Project,
    directory: ProjectDirectory,
    options: CampaignOptions,
    monitor: Monitor,
    find_launcher: Callable[[CampaignOptions], Launcher] = _usual_launcher,
) -> CampaignResult:
    """A library with no entry point gets its harnesses first."""
    directory.check_writable(project)
    edits = read_edits(options.diff, project) if options.diff is not None else None
    run = partial(
        _run,
        directory=directory,
        options=options,
        edits=edits,
        monitor=monitor,
        find_launcher=find_launcher,
    )
    if project.first.spec.harnesses or (project.has_several and not options.api):
        return run(project)
    if project.has_several:
        raise PyfuzzError("--api has harnesses written for a library. Name it without its own.")
    if not options.api:
        with suppress(NoEntryPointError):
            return run(project)
    from pyfuzz.campaign.generated import supply_harnesses  # libclang is slow to load.

    seeds = find_inputs(options.seeds, lambda _: None)
    project, generated = supply_harnesses(project, directory, options.api, seeds, monitor)
    return replace(run(project), generated=generated)


def _run(
    project: Project,
    directory: ProjectDirectory,
    options: CampaignOptions,
    edits: Edits | None,
    monitor: Monitor,
    find_launcher: Callable[[CampaignOptions], Launcher],
) -> CampaignResult:
    seeds, settings = _read_inputs(project, options, monitor)
    while True:
        known, limits = KnownInputs(options.known, monitor), Limits(options, monitor)
        with ExitStack() as resources:
            late = resources.enter_context(closing(LateBuilds()))
            _prepare(project, late)
            change = None if edits is None else Change(edits, project)
            from pyfuzz.campaign.campaign import Campaign
            from pyfuzz.campaign.loop import Loop

            late.start(*(each for each in project.targets.values() if each.spec.sanitizers))
            late.start_exact(change.reaching if change else [])
            places = resources.enter_context(directory.claimed(project, options.embed_sources))
            theirs, campaigns = project.route(options.known, lambda _: None), []
            for name, target in project.targets.items():
                builds = {kind.name: target.executable(kind) for kind in (FAST, CMPLOG)}
                config = replace(
                    settings[name], builds=builds, goals=change.goals[name] if change else ()
                )
                note = once_each(monitor.note, f"{name}: " * project.has_several)
                own = name, target, places[name], config, known.share(theirs[name])
                campaigns.append(
                    resources.enter_context(closing(Campaign(*own, late, limits, note)))
                )
            launcher = find_launcher(options)
            loop = Loop(
                project, campaigns, directory.root, late, limits, options, launcher, monitor
            )
            stats = loop.run(seeds)
        if not (
            loaded := [min(n.libraries) for n in campaigns if n.target.add_plugins(n.libraries)]
        ):
            covered = {each.name: each.feedback.covered for each in campaigns}
            diff = change.coverage({n: it.inputs() for n, it in places.items()}) if change else None
            return CampaignResult(
                stats, loop.findings(), directory, project, covered, known.passing, diff
            )
        monitor.note(f"The target has loaded {loaded[0]}, which is counted from now on.")
        options = options.after(limits.elapsed(), limits.executions)


def _read_inputs(
    project: Project, options: CampaignOptions, monitor: Monitor
) -> tuple[dict[str, list[Path]], dict[str, WorkerConfig]]:
    """Each harness's seeds, and its settings so far. A mistake here should not wait for a build."""
    note, settings = once_each(monitor.note), {}
    seeds, users_tokens = (
        project.route(options.seeds, note),
        load_dictionaries(options.dictionaries, note),
    )
    seed = secrets.randbits(32) if options.seed is None else options.seed
    for name, target in list(project.targets.items()):
        with project.sparing_others(name):
            own = with_oss_fuzz_files(
                replace(options, seeds=(), dictionaries=()), target.spec.files
            )
            seeds[name] += find_inputs(own.seeds, note)
            tokens = list(
                dict.fromkeys([*users_tokens, *load_dictionaries(own.dictionaries, note)])
            )
            mutator = options.mutator and options.mutator.absolute()
            settings[name] = WorkerConfig(
                {},
                seed,
                own.max_length,
                tokens,
                mutator,
                options.schedule,
                bool(target.spec.sanitizers),
            )
    return seeds, settings


def _prepare(project: Project, late: LateBuilds) -> None:
    """The compiler works in other processes while numba loads in this one."""

    def prepare(target: Target) -> None:
        unfinished: list[Callable[[], object]]
        unfinished = [partial(check_target, target), partial(target.build, CMPLOG)]

        def use_spare_core() -> None:
            # Checking the target may find a plug-in, which changes every build.
            cores = 1 if target.may_load_plugins else usable_cores()
            if target.spec.sanitizers and len(unfinished) < cores and not project.has_several:
                late.start(target)

        def build(step: Callable[[], object]) -> None:
            step()
            unfinished.remove(step)
            use_spare_core()

        use_spare_core()
        with target.meanwhile(*[partial(build, step) for step in unfinished]):
            from pyfuzz.search.worker import load_kernels

            load_kernels()

    project.build_each(prepare)
