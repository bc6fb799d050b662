"""The commands for a campaign: run and status."""

import signal
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from pyfuzz import api
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.stats import Monitor, Stats, read_plot, read_stats
from pyfuzz.cli.findings_view import count_findings, full_reports, short_list
from pyfuzz.cli.main import Result
from pyfuzz.cli.paths import (
    check_output,
    named_campaign,
    open_target,
    repeat_permissions,
    write_sarif,
)
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.cli.views import Screen, panel, show_blockers, summary
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.report.edges import find_blockers, without_doubtful
from pyfuzz.report.text import short_path
from pyfuzz.triage.staleness import warn_of_stale_objects

_TOP_BLOCKERS = 3
_FULL_REPORTS_UP_TO = 3
"""More findings than this are only listed."""


def run(options: Namespace, terminal: Terminal) -> Result:
    target = open_target(options, terminal)
    source, spec = named_campaign(options), target.spec
    root = options.output or (source and source.root) or CampaignDirectory.default_for(spec).root
    directory = CampaignDirectory(root.absolute())
    inputs = [*spec.files, *options.inputs, *options.dictionaries, *options.known]
    check_output(options.sarif, target.program, inputs)
    # The parser stores each option under the name of its field.
    given: dict[str, Any] = {n.name: vars(options).get(n.name) for n in fields(CampaignOptions)}
    given |= {"seeds": tuple(options.inputs), "dictionaries": tuple(options.dictionaries)}
    given |= {"known": tuple(options.known), "api": tuple(options.api)}
    if source and source.root.resolve() != directory.root.resolve():
        given["seeds"] += (source.queue,)
    screen = Screen(terminal)
    with stopping_cleanly(screen):
        result = api.fuzz(target, directory.root, CampaignOptions(**given), screen)

    words = [short_path(directory.root), *repeat_permissions(options)]
    found, stats = result.findings, result.stats
    warn_of_stale_objects(target, found)
    write_sarif(options.sarif, found, has_baseline=bool(options.known))
    new = [finding for finding in found if not finding.known]
    if options.verbose or len(new) <= _FULL_REPORTS_UP_TO:
        terminal.show(*full_reports(new, target.program, words, options.verbose))
    if not options.json and not (new and options.stop_on_finding) and len(found) <= 1:
        blockers = find_blockers(target.fast.table, result.covered, target.toolchain)
        blockers = without_doubtful(blockers, target.fast.table, found)
        show_blockers(blockers[:_TOP_BLOCKERS], SourceTexts(target.program), terminal)
    if len(found) > 1 or found != new:
        terminal.show("", styled(f"{count_findings(found)}, the gravest first:", "bold"))
        terminal.show(*short_list(found), f"`pyfuzz findings {words[0]}` shows each in full.")
    terminal.show("", styled(summary(stats, stats.execs_per_sec), "bold"))
    terminal.show(f"The campaign is in {words[0]}. The same command resumes it.")
    passing = {"known_passing": list(map(str, result.known_passing))} if options.known else {}
    generated = result.generated.as_json() if result.generated else {}
    return Result.of(_as_json(stats, directory) | passing | generated, found)


def _as_json(stats: Stats, directory: CampaignDirectory) -> dict[str, Any]:
    return {
        "execs": stats.execs,
        "execs_sanitized": stats.sanitized,
        "checked_execs": stats.checked_execs,
        "muted_checks": stats.muted_checks,
        "seconds": stats.seconds,
        "execs_per_sec": stats.execs_per_sec,
        "mode": stats.mode,
        "edges_total": stats.edges_total,
        "edges_covered": stats.edges_covered,
        "edges_unstable": stats.edges_unstable,
        "corpus_dir": str(directory.queue),
        "corpus_count": stats.corpus_count,
    }


@contextmanager
def stopping_cleanly(monitor: Monitor) -> Iterator[None]:
    """Once fuzzing has begun, a first signal stops the run cleanly, and a second at once."""

    def on_signal(*_: object) -> None:
        if monitor.wants_stop or not monitor.has_begun:
            raise KeyboardInterrupt
        monitor.wants_stop = True

    wanted = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # It is ignored under nohup.
        wanted.append(signal.SIGHUP)
    previous = {each: signal.signal(each, on_signal) for each in wanted}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def status(options: Namespace, terminal: Terminal) -> Result:
    directory = CampaignDirectory.existing(options.directory.absolute())
    stats, is_running = read_stats(directory.instance), directory.is_in_use()
    findings = directory.findings.load_open()
    rates = read_plot(directory.instance, "execs_per_sec")
    rate = rates[-1][1] if is_running and rates else stats.execs_per_sec
    history = [int(edges) for _, edges in read_plot(directory.instance, "edges_found")]
    terminal.show(panel(stats, rate, history, findings), *short_list(findings))
    terminal.show("It is running." if is_running else "It has ended. `pyfuzz run` resumes it.")
    return Result.of(_as_json(stats, directory) | {"running": is_running}, findings)
