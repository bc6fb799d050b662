"""Getting a campaign started, as quickly as can be."""

import secrets
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.health import check_target
from pyfuzz.campaign.late_builds import LateBuilds
from pyfuzz.campaign.local import LocalLauncher, usable_cores
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.oss_fuzz_files import with_oss_fuzz_files
from pyfuzz.campaign.pool import Launcher
from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.compiler.builds import CMPLOG, FAST
from pyfuzz.compiler.linker import NoEntryPointError
from pyfuzz.corpus.dictionary import load_dictionaries
from pyfuzz.corpus.inputs import find_inputs
from pyfuzz.passes.table import Mask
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
    directory: CampaignDirectory
    covered: Mask
    """By edge ID."""
    known_passing: list[Path]
    """The known inputs that no longer fail."""
    generated: "Harnesses | None" = None
    """The harnesses that this run has written."""


def _usual_launcher(options: CampaignOptions) -> Launcher:
    if options.ray:
        from pyfuzz.campaign.cluster import RayLauncher

        return RayLauncher(options.ray, options.jobs and options.jobs - 1)
    default = usable_cores() if options.runs is None else 1
    return LocalLauncher((options.jobs or default) - 1)


def run_campaign(
    target: Target,
    directory: CampaignDirectory,
    options: CampaignOptions,
    monitor: Monitor,
    find_launcher: Callable[[CampaignOptions], Launcher] = _usual_launcher,
) -> CampaignResult:
    """A library with no entry point gets its harnesses first."""
    directory.check_writable(target)
    if target.spec.harnesses:
        return _run(target, directory, options, monitor, find_launcher)
    if not options.api:
        with suppress(NoEntryPointError):
            return _run(target, directory, options, monitor, find_launcher)
    from pyfuzz.campaign.generated import (
        seeds_for_each,
        supply_harnesses,
    )  # libclang is slow to load.

    seeds = find_inputs(options.seeds, lambda _: None)
    generated = supply_harnesses(target, directory, options.api, seeds, monitor)
    if generated:
        options = replace(options, seeds=(*options.seeds, *seeds_for_each(generated, seeds)))
    return replace(_run(target, directory, options, monitor, find_launcher), generated=generated)


def _run(
    target: Target,
    directory: CampaignDirectory,
    options: CampaignOptions,
    monitor: Monitor,
    find_launcher: Callable[[CampaignOptions], Launcher],
) -> CampaignResult:
    options = with_oss_fuzz_files(options, target.spec.files)
    seeds = find_inputs(options.seeds, monitor.note)
    tokens = load_dictionaries(options.dictionaries, monitor.note)

    seed = secrets.randbits(32) if options.seed is None else options.seed
    while True:
        known = KnownInputs(options.known, monitor)
        with closing(LateBuilds(target)) as late:
            _prepare(target, late)
            from pyfuzz.campaign.campaign import Campaign

            config = WorkerConfig(
                {kind.name: target.executable(kind) for kind in (FAST, CMPLOG)},
                seed,
                options.max_length,
                tokens,
                options.mutator and options.mutator.absolute(),
                options.schedule,
                sanitizes=bool(target.spec.sanitizers),
            )
            with directory.claimed(target, options.embed_sources):
                launcher = find_launcher(options)
                campaign = Campaign(
                    target, late, directory, options, known, config, launcher, monitor
                )
                stats = campaign.run(seeds)
        if not target.add_plugins(campaign.libraries):
            findings = campaign.triage.findings.open
            covered = campaign.feedback.covered
            return CampaignResult(stats, findings, directory, covered, known.passing)
        monitor.note(
            f"The target has loaded {min(campaign.libraries)}, which is counted from now on."
        )
        options = options.after(campaign.elapsed(), campaign.executions)


def _prepare(target: Target, late: LateBuilds) -> None:
    """The compiler works in other processes while numba loads in this one."""
    unfinished: list[Callable[[], object]]
    unfinished = [partial(check_target, target), partial(target.build, CMPLOG)]

    def use_spare_core() -> None:
        # Checking the target may find a plug-in, which changes every build.
        cores = 1 if target.may_load_plugins else usable_cores()
        if target.spec.sanitizers and len(unfinished) < cores:
            late.start()

    def build(step: Callable[[], object]) -> None:
        step()
        unfinished.remove(step)
        use_spare_core()

    use_spare_core()
    with target.meanwhile(*[partial(build, step) for step in unfinished]):
        from pyfuzz.search.worker import load_kernels

        load_kernels()
