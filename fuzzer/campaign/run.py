"""Getting a campaign started, as quickly as can be."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from pyfuzz.campaign.companions import with_companions
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.health import check_target
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.stats import Stats
from pyfuzz.campaign.watcher import Watcher
from pyfuzz.corpus.dictionary import load_dictionaries
from pyfuzz.corpus.inputs import find_inputs
from pyfuzz.passes.table import Mask
from pyfuzz.target import Target
from pyfuzz.triage.finding import Finding


@dataclass(frozen=True)
class CampaignResult:
    stats: Stats
    findings: list[Finding]
    directory: CampaignDirectory
    covered: Mask
    """By edge ID."""


def run_campaign(
    target: Target, directory: CampaignDirectory, options: CampaignOptions, watcher: Watcher
) -> CampaignResult:
    directory.check_writable(target)
    options = with_companions(options, target.spec.files)
    seeds = find_inputs(options.seeds, watcher.note)
    tokens = load_dictionaries(options.dictionaries, watcher.note)

    with ThreadPoolExecutor(2) as thread:
        # The compiler works in other processes while numba loads in this one.
        builder = target.builder
        builds: list[Future[object]] = [
            thread.submit(check_target, target),
            thread.submit(builder.comparing),
        ]
        try:
            load_kernels()
            for build in builds:
                build.result()
        except BaseException:
            with builder.commands.cancelling(), target.builder.commands.cancelling():
                thread.shutdown()
            raise

    from pyfuzz.campaign.campaign import Campaign

    while True:
        with (
            directory.claimed(target),
            target.search_executor() as executor,
            target.comparing_executor() as comparing,
        ):
            campaign = Campaign(target, executor, comparing, directory, options, tokens, watcher)
            stats = campaign.run(seeds)
        if not target.add_plugins(campaign.plugins):
            findings, covered = campaign.triage.ledger.findings, campaign.search.coverage.covered
            return CampaignResult(stats, findings, directory, covered)
        watcher.note(f"The target has loaded {campaign.plugins[0]}, which is counted from now on.")
        options = options.after(campaign.elapsed(), campaign.search.runner.executions)


def load_kernels() -> None:
    """The first call on a machine compiles them."""
    from pyfuzz.search import warmup
    from pyfuzz.triage import checker

    warmup.load_kernels()
    checker.load_kernels()
