"""Getting a campaign started, as quickly as can be."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass

from pyfuzz.campaign.companions import with_companions
from pyfuzz.campaign.crew import Agency
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.health import check_target
from pyfuzz.campaign.local import LocalAgency, usable_cores
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.stats import Stats
from pyfuzz.campaign.watcher import Watcher
from pyfuzz.corpus.dictionary import load_dictionaries
from pyfuzz.corpus.inputs import find_inputs
from pyfuzz.passes.table import Mask
from pyfuzz.search.options import SearchOptions
from pyfuzz.target import Target
from pyfuzz.triage.finding import Finding


@dataclass(frozen=True)
class CampaignResult:
    stats: Stats
    findings: list[Finding]
    directory: CampaignDirectory
    covered: Mask
    """By edge ID."""


def _usual_agency(options: CampaignOptions) -> Agency:
    if options.ray:
        from pyfuzz.campaign.cluster import RayAgency

        return RayAgency(options.ray, options.jobs and options.jobs - 1)
    default = usable_cores() if options.runs is None else 1
    return LocalAgency((options.jobs or default) - 1)


def run_campaign(
    target: Target,
    directory: CampaignDirectory,
    options: CampaignOptions,
    watcher: Watcher,
    find_agency: Callable[[CampaignOptions], Agency] = _usual_agency,
) -> CampaignResult:
    directory.check_writable(target)
    options = with_companions(options, target.spec.files)
    seeds = find_inputs(options.seeds, watcher.note)
    tokens = load_dictionaries(options.dictionaries, watcher.note)

    # The compiler works in other processes while numba loads in this one.
    with target.meanwhile(lambda: check_target(target), target.builder.comparing):
        load_kernels()

    from pyfuzz.campaign.campaign import Campaign

    seed = secrets.randbits(32) if options.seed is None else options.seed
    while True:
        with (
            directory.claimed(target),
            target.search_executor() as executor,
            target.comparing_executor() as comparing,
        ):
            mutator = options.mutator and options.mutator.absolute()
            search = SearchOptions(
                seed, options.runs, options.max_length, tokens, mutator, options.schedule
            )
            executors, agency = (executor, comparing), find_agency(options)
            campaign = Campaign(target, executors, directory, options, search, agency, watcher)
            stats = campaign.run(seeds)
        if not target.add_plugins(campaign.auditor.plugins):
            findings, covered = campaign.triage.ledger.findings, campaign.search.feedback.covered
            return CampaignResult(stats, findings, directory, covered)
        watcher.note(
            f"The target has loaded {campaign.auditor.plugins[0]}, which is counted from now on."
        )
        options = options.after(campaign.elapsed(), campaign.search.runner.executions)


def load_kernels() -> None:
    """The first call on a machine compiles them."""
    from pyfuzz.search import warmup
    from pyfuzz.triage import checker

    warmup.load_kernels()
    checker.load_kernels()
