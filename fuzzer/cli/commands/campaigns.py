"""The commands for a campaign: run and status."""

import signal
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any

from pyfuzz import api
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.project_directory import ProjectDirectory
from pyfuzz.campaign.run import CampaignResult
from pyfuzz.campaign.stats import Monitor, Stats, read_plot, read_stats, read_total_plot
from pyfuzz.cli.blockers_view import show_blockers, show_change
from pyfuzz.cli.findings_view import count_findings, full_reports, short_list
from pyfuzz.cli.main import Result
from pyfuzz.cli.paths import (
    check_output,
    named_campaign,
    open_project,
    repeat_permissions,
    write_sarif,
)
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.cli.views import Screen, harness_table, panel, summary
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.diff.change import ChangeCoverage
from pyfuzz.report.blockers import Taken, find_blockers, without_doubtful
from pyfuzz.report.text import short_path
from pyfuzz.triage.staleness import warn_of_stale_objects

_TOP_BLOCKERS = 3
_FULL_REPORTS_UP_TO = 3
"""More findings than this are only listed."""


def run(options: Namespace, terminal: Terminal) -> Result:
    project, source = open_project(options, terminal), named_campaign(options)
    root = options.output or (source or ProjectDirectory.default_for(project)).root
    inputs = [*options.inputs, *options.dictionaries, *options.known]
    check_output(options.sarif, [*project.files, *inputs])
    # The parser stores each option under the name of its field.
    given: dict[str, Any] = {n.name: vars(options).get(n.name) for n in fields(CampaignOptions)}
    given |= {"seeds": tuple(options.inputs), "dictionaries": tuple(options.dictionaries)}
    given |= {"known": tuple(options.known), "api": tuple(options.api)}
    if source and source.root.resolve() != ProjectDirectory(root).root.resolve():
        given["seeds"] += (source.corpus,)
    screen = Screen(terminal)
    with stopping_cleanly(screen):
        result = api.fuzz(project, root, CampaignOptions(**given), screen)

    for target in result.project.targets.values():
        warn_of_stale_objects(target, result.findings)
    write_sarif(options.sarif, result.findings, has_baseline=bool(options.known))
    if not options.json:
        _show(result, options, terminal)
    data = _as_json(result.stats, result.directory)
    data |= {"known_passing": list(map(str, result.known_passing))} if options.known else {}
    data |= {"diff": _diff_as_json(result.diff)} if result.diff else {}
    data |= result.generated.as_json() if result.generated else {}
    return Result.of(data, result.findings).despite(result.project.errors)


def _show(result: CampaignResult, options: Namespace, terminal: Terminal) -> None:
    project, found, stats = result.project, result.findings, result.stats
    words = [short_path(result.directory.root), *repeat_permissions(options)]
    new, sources = [finding for finding in found if not finding.known], SourceTexts(project.texts)
    if options.verbose or len(new) <= _FULL_REPORTS_UP_TO:
        terminal.show(
            *full_reports(new, sources, lambda _: words, options.verbose, project.has_several)
        )
    if result.diff and (result.diff.covered or result.diff.uncovered):
        show_change(result.diff, sources, terminal)
    elif not (new and options.stop_on_finding) and len(found) <= 1:
        runs = [
            Taken(it, it.fast.features.graph, result.covered[n])
            for n, it in project.targets.items()
        ]
        blockers = find_blockers([without_doubtful(n, found) for n in runs], finds_options=False)
        show_blockers(blockers[:_TOP_BLOCKERS], sources, terminal)
    if len(found) > 1 or found != new:
        terminal.show("", styled(f"{count_findings(found)}, the gravest first:", "bold"))
        terminal.show(*short_list(found), f"`pyfuzz findings {words[0]}` shows each in full.")
    if project.has_several:
        terminal.show("", harness_table(stats.targets))
    terminal.show("", styled(summary(stats, stats.execs_per_sec), "bold"))
    terminal.show(f"The campaign is in {words[0]}. The same command resumes it.")


def _as_json(stats: Stats, directory: ProjectDirectory) -> dict[str, Any]:
    places = directory.campaigns()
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
        "corpus_dir": str(directory.corpus),
        "corpus_count": stats.corpus_count,
        "targets": [
            {key: getattr(each, key) for key in ("name", "execs", "edges_covered", "edges_total")}
            | {"corpus_dir": str(places[each.name].queue)}
            for each in stats.targets
        ],
    }


def _diff_as_json(diff: ChangeCoverage) -> dict[str, Any]:
    uncovered = [
        {"file": file, "line": line, "blocker": blocker and blocker.as_json()}
        for (file, line), blocker in diff.uncovered.items()
    ]
    covered = len(diff.covered)
    return {"lines": covered + len(uncovered), "covered": covered, "uncovered": uncovered}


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
    directory = ProjectDirectory.existing(options.directory.absolute())
    campaigns, findings = directory.campaigns(), directory.findings()
    instances = [each.instance for each in campaigns.values()]
    each = [replace(read_stats(it.instance), name=name) for name, it in campaigns.items()]
    stats = Stats.total(directory.name, each, findings)
    is_running = any(campaign.is_in_use() for campaign in campaigns.values())
    rates = [
        rate for instance in instances for _, rate in read_plot(instance, "execs_per_sec")[-1:]
    ]
    rate = sum(rates) if is_running and rates else stats.execs_per_sec
    history = [int(edges) for _, edges in read_total_plot(instances, "edges_found")]
    terminal.show(panel(stats, rate, history, findings), *short_list(findings))
    terminal.show("It is running." if is_running else "It has ended. `pyfuzz run` resumes it.")
    return Result.of(_as_json(stats, directory) | {"running": is_running}, findings)
