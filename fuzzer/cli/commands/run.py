import signal
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from pyfuzz import api
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.cli.blockers import show_blockers
from pyfuzz.cli.bugs import report_findings
from pyfuzz.cli.main import CLEAN, FINDINGS, Result
from pyfuzz.cli.outputs import check_output
from pyfuzz.cli.screen import Screen, campaign_json, summary
from pyfuzz.cli.targets import named_campaign, open_target, repeat_permissions
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.report.blockers import find_blockers, without_doubtful
from pyfuzz.report.text import SourceTexts, short_path
from pyfuzz.spec import TargetSpec

_TOP_BLOCKERS = 3
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def execute(options: Namespace, terminal: Terminal) -> Result:
    target = open_target(options, terminal)
    source = named_campaign(options)
    directory = _directory(options, source, target.spec)
    check_output(
        options.sarif, target.program, [*target.spec.files, *options.inputs, *options.dictionaries]
    )
    campaign_options = _campaign_options(options, source, directory)
    screen = Screen(terminal)
    with _stopping_cleanly(screen):
        result = api.fuzz(target, directory.root, campaign_options, screen)

    root = short_path(directory.root)
    report_findings(
        result.findings,
        target.program,
        [root, *repeat_permissions(options)],
        options.sarif,
        terminal,
        options.verbose,
    )
    if not options.json and not (result.findings and options.stop_on_finding):
        blockers = find_blockers(target.fast.table, result.covered, target.toolchain)
        blockers = without_doubtful(blockers, target.fast.table, result.findings)
        show_blockers(blockers[:_TOP_BLOCKERS], SourceTexts(target.program), terminal)
    terminal.show(
        "",
        styled(summary(result.stats, result.stats.execs_per_sec), "bold"),
        styled(f"The campaign is in {root}. The same command resumes it."),
    )
    return Result(
        campaign_json(result.stats, result.findings, directory),
        FINDINGS if result.findings else CLEAN,
    )


def _directory(
    options: Namespace, source: CampaignDirectory | None, spec: TargetSpec
) -> CampaignDirectory:
    root = options.output or (source and source.root)
    return CampaignDirectory(root.absolute()) if root else CampaignDirectory.default_for(spec)


def _campaign_options(
    options: Namespace, source: CampaignDirectory | None, directory: CampaignDirectory
) -> CampaignOptions:
    inherited = (
        [source.queue] if source and source.root.resolve() != directory.root.resolve() else []
    )
    return CampaignOptions(
        seeds=(*options.inputs, *inherited),
        dictionaries=tuple(options.dictionaries),
        seconds=options.time,
        runs=options.runs,
        seed=options.seed,
        max_length=options.max_len,
        stop_on_finding=options.stop_on_finding,
        mutator=options.mutator,
        schedule=options.schedule,
        plateau=options.stop_on_plateau,
        jobs=options.jobs,
        ray=options.ray,
    )


@contextmanager
def _stopping_cleanly(screen: Screen) -> Iterator[None]:
    """Once fuzzing has begun, the first signal lets the run finish its work. A second does not."""

    def on_signal(*_: object) -> None:
        if screen.wants_stop or not screen.has_begun:
            raise KeyboardInterrupt
        screen.wants_stop = True

    wanted = [each for each in _STOP_SIGNALS if each != signal.SIGHUP or not _under_nohup()]
    previous = {each: signal.signal(each, on_signal) for each in wanted}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def _under_nohup() -> bool:
    return signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
