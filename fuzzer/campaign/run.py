"""Getting a campaign started, as quickly as can be."""

import resource
import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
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
from pyfuzz.project import Project, cancelling
from pyfuzz.search.messages import WorkerConfig
from pyfuzz.target import Target
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.known import KnownInputs

if TYPE_CHECKING:
    from pyfuzz.harness.output import Harnesses

_DESCRIPTORS_PER_HARNESS = 64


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
    generated: Harnesses | None = None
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
    run = _Run(directory, options, edits, monitor, find_launcher).with_quick_start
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


@dataclass(frozen=True)
class _Run:
    directory: ProjectDirectory
    options: CampaignOptions
    edits: Edits | None
    monitor: Monitor
    find_launcher: Callable[[CampaignOptions], Launcher]
    is_superseded: Callable[[], bool] = bool

    def with_quick_start(self, project: Project) -> CampaignResult:
        """A large target is fuzzed on its quick build while the fast one is being optimised.

        That costs none of `--time`, since the quick build is many times slower. A run that counts
        its executions waits instead, so that it can repeat.
        """
        target, options = project.first, self.options
        may_hurry = options.runs is None and not options.ray and usable_cores() > 1
        if not (may_hurry and target.builder.is_large) or target.builder.has(FAST):
            return self.on(project)
        early = Target(target.spec, target.progress, target.program, is_provisional=True)
        with ThreadPoolExecutor(1) as thread:
            optimised = thread.submit(target.build, FAST)
            try:
                endless = replace(options, seconds=None, plateau=None, jobs=1)
                first = replace(self, options=endless, is_superseded=optimised.done)
                result = first.on(Project.of(early))
            finally:
                with cancelling([target]):
                    thread.shutdown()
        has_enough = options.stop_on_finding and not all(each.known for each in result.findings)
        if has_enough or self.monitor.wants_stop:
            return result
        target.add_plugins(map(Path, early.spec.plugins))
        return self.on(project)

    def on(self, project: Project) -> CampaignResult:
        options, monitor = self.options, self.monitor
        seeds, settings = self._read_inputs(project)
        known, limits = (
            KnownInputs(options.known, monitor),
            Limits(options, monitor, self.is_superseded),
        )
        with ExitStack() as resources:
            late = resources.enter_context(closing(LateBuilds()))
            _prepare(project, late)
            from pyfuzz.campaign.campaign import Campaign  # These need numba, which has now loaded.
            from pyfuzz.campaign.loop import Loop

            change = None if self.edits is None else Change(self.edits, project)
            places = resources.enter_context(self.directory.claimed(project, options.embed_sources))
            theirs, campaigns = project.route(options.known, lambda _: None), []
            for name, target in project.targets.items():
                builds = {kind.name: target.executable(kind) for kind in (FAST, CMPLOG)}
                goals = change.goals[name] if change else ()
                config = replace(settings[name], builds=builds, goals=goals)
                note = once_each(monitor.note, f"{name}: " * project.has_several)
                own = name, target, places[name], config, known.share(theirs[name])
                campaigns.append(Campaign(*own, late, limits, note))
                resources.callback(campaigns[-1].close)
            late.start(*(each for each in project.targets.values() if each.spec.sanitizers))
            late.start_exact(list(change.reaching.values()) if change else [])
            root, launcher = self.directory.root, self.find_launcher(options)
            loop = Loop(project, campaigns, root, late, limits, options, launcher, monitor)
            stats = loop.run(seeds)

        if loaded := [min(n.libraries) for n in campaigns if n.target.add_plugins(n.libraries)]:
            monitor.note(f"The target has loaded {loaded[0]}, which is counted from now on.")
            rest = options.after(limits.elapsed(), limits.executions)
            return replace(self, options=rest).on(project)
        covered = {each.name: each.feedback.covered for each in campaigns}
        diff = change.coverage({n: it.inputs() for n, it in places.items()}) if change else None
        found = loop.findings()
        return CampaignResult(stats, found, self.directory, project, covered, known.passing, diff)

    def _read_inputs(
        self, project: Project
    ) -> tuple[dict[str, list[Path]], dict[str, WorkerConfig]]:
        """Each harness's seeds, and its settings so far. A mistake should not wait for a build."""
        options, note, settings = self.options, once_each(self.monitor.note), {}
        seeds = project.route(options.seeds, note)
        seed = secrets.randbits(32) if options.seed is None else options.seed
        mutator = options.mutator and options.mutator.absolute()
        common = WorkerConfig({}, seed, mutator=mutator, schedule=options.schedule)
        if options.grammar:
            from pyfuzz.corpus.grammar import load_grammar  # Lark takes time to load.

            common = replace(common, grammar=load_grammar(options.grammar))
        load_dictionaries(options.dictionaries, note)  # A mistake in these is no one harness's.
        for name, target in list(project.targets.items()):
            with project.sparing_others(name):
                own = with_oss_fuzz_files(replace(options, seeds=()), target.spec.files)
                seeds[name] += find_inputs(own.seeds, note)
                settings[name] = replace(
                    common,
                    max_length=own.max_length,
                    tokens=load_dictionaries(own.dictionaries, note),
                    sanitizes=bool(target.spec.sanitizers),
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
            from pyfuzz.search.kernels import load_kernels

            load_kernels(usable_cores())

    _allow_descriptors(_DESCRIPTORS_PER_HARNESS * len(project.targets))
    project.build_each(prepare)


def _allow_descriptors(count: int) -> None:
    """No more than are needed, since some targets close every one that they might have."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(max(soft, count), hard), hard))
