"""The commands that find and show bugs: run, status, findings and replay."""

import signal
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import fields
from itertools import chain
from typing import Any

from rich.text import Text

from pyfuzz import api
from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.campaign.stats import Stats, read_plot, read_stats
from pyfuzz.cli.main import CLEAN, FINDINGS, Result
from pyfuzz.cli.paths import (
    check_output,
    named_campaign,
    named_inputs,
    open_target,
    repeat_permissions,
    repeat_target,
)
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.cli.views import Screen, headline, panel, report_findings, show_blockers, summary
from pyfuzz.errors import PyfuzzError
from pyfuzz.report.edges import find_blockers, without_doubtful
from pyfuzz.report.text import SourceTexts, plural, short_path
from pyfuzz.triage.debugger import build_to_debug, debug
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.replay import Replay

_TOP_BLOCKERS = 3
_ALL_OUTPUT_UP_TO = 10
"""If there are more inputs than this, output is shown only for those that fail."""


def run(options: Namespace, terminal: Terminal) -> Result:
    target = open_target(options, terminal)
    source, spec = named_campaign(options), target.spec
    root = options.output or (source and source.root) or CampaignDirectory.default_for(spec).root
    directory = CampaignDirectory(root.absolute())
    inputs = [*spec.files, *options.inputs, *options.dictionaries]
    check_output(options.sarif, target.program, inputs)
    # The parser stores each option under the name of its field.
    given: dict[str, Any] = {n.name: vars(options).get(n.name) for n in fields(CampaignOptions)}
    given |= {"seeds": tuple(options.inputs), "dictionaries": tuple(options.dictionaries)}
    if source and source.root.resolve() != directory.root.resolve():
        given["seeds"] += (source.queue,)
    screen = Screen(terminal)
    with _stopping_cleanly(screen):
        result = api.fuzz(target, directory.root, CampaignOptions(**given), screen)

    words = [short_path(directory.root), *repeat_permissions(options)]
    found, stats = result.findings, result.stats
    report_findings(found, target.program, words, options.sarif, terminal, options.verbose)
    if not options.json and not (found and options.stop_on_finding):
        blockers = find_blockers(target.fast.table, result.covered, target.toolchain)
        blockers = without_doubtful(blockers, target.fast.table, found)
        show_blockers(blockers[:_TOP_BLOCKERS], SourceTexts(target.program), terminal)
    terminal.show("", styled(summary(stats, stats.execs_per_sec), "bold"))
    terminal.show(f"The campaign is in {words[0]}. The same command resumes it.")
    return Result(_as_json(stats, found, directory), FINDINGS if found else CLEAN)


def _as_json(stats: Stats, findings: list[Finding], directory: CampaignDirectory) -> dict[str, Any]:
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
        "findings": [finding.as_json() for finding in findings],
    }


@contextmanager
def _stopping_cleanly(screen: Screen) -> Iterator[None]:
    """Once fuzzing has begun, a first signal stops the run cleanly, and a second at once."""

    def on_signal(*_: object) -> None:
        if screen.wants_stop or not screen.has_begun:
            raise KeyboardInterrupt
        screen.wants_stop = True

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
    findings = [finding for finding in directory.findings.load() if not finding.fixed]
    rates = read_plot(directory.instance, "execs_per_sec")
    rate = rates[-1][1] if is_running and rates else stats.execs_per_sec
    history = [int(edges) for _, edges in read_plot(directory.instance, "edges_found")]
    terminal.show(panel(stats, rate, history))
    terminal.show(*(Text.assemble("  ", headline(finding.fault)) for finding in findings))
    terminal.show("It is running." if is_running else "It has ended. `pyfuzz run` resumes it.")
    data = _as_json(stats, findings, directory) | {"running": is_running}
    return Result(data, FINDINGS if findings else CLEAN)


def findings(options: Namespace, terminal: Terminal) -> Result:
    directory = CampaignDirectory.existing(options.directory.absolute())
    stored = directory.findings.load()
    findings = [finding for finding in stored if not finding.fixed]
    words, program = [short_path(directory.root)], directory.program()
    check_output(options.sarif, program, [*directory.spec().files, directory.instance])
    report_findings(findings, program, words, options.sarif, terminal, options.verbose)
    fixed = f", and {len(stored) - len(findings)} fixed" * (stored != findings)
    terminal.show("", styled(f"{plural(len(findings), 'finding')}{fixed}.", "bold"))
    if unreported := directory.findings.unreported_inputs() + directory.findings.held_inputs():
        terminal.note(
            f"{plural(len(unreported), 'saved input')} without a report, such as "
            f"{short_path(unreported[0])}. `pyfuzz run {words[0]} --runs 0` examines them."
        )
    listed = [finding.as_json() for finding in findings]
    return Result({"findings": listed}, FINDINGS if findings else CLEAN)


def replay(options: Namespace, terminal: Terminal) -> Result:
    campaign = named_campaign(options)
    stored = campaign.findings.load() if campaign else []
    paths = named_inputs(options, terminal)
    if campaign and not options.inputs:
        unreported = campaign.findings.unreported_inputs() + campaign.findings.held_inputs()
        paths = [*unreported, *(each.input for each in stored), *paths]
    target = open_target(options, terminal)
    check_output(options.sarif, target.program, [*paths, *target.spec.files])
    target.find_plugins_in(paths)
    by_input = {finding.input.resolve(): finding for finding in stored}
    known = {n: by_input[n.resolve()] for n in paths if stored and n.resolve() in by_input}

    if options.gdb:
        if len(paths) != 1:
            raise PyfuzzError("--gdb needs exactly one input. Name it with -i.")
        earlier = known[paths[0]].earlier_paths() if known else []
        kind = build_to_debug(target, earlier, paths[0])  # While progress can still be shown.
        terminal.show()
        return Result({"findings": []}, debug(target, kind, earlier, paths[0]))

    with closing(Replay(target)) as replay:
        others = [path for path in paths if path not in known]
        for replayed in chain(map(replay.retry, known.values()), replay.run(others)):
            if replayed.output and (replayed.failed or len(paths) <= _ALL_OUTPUT_UP_TO):
                terminal.messages.print(styled(f"Output for {short_path(replayed.path)}:", "dim"))
                terminal.messages.print(styled(replayed.output.decode(errors="replace").rstrip()))
    if not replay.inputs:
        raise PyfuzzError("No input could be read, so nothing was replayed.")

    findings, verbose = replay.findings, options.verbose or len(paths) == 1
    words = repeat_target(options)
    report_findings(findings, target.program, words, options.sarif, terminal, verbose)
    terminal.show("", *(Text.assemble(("Gone: ", "green"), headline(n.fault)) for n in replay.gone))
    totals = f"Replayed {plural(replay.inputs, 'input')}: {plural(len(findings), 'finding')}."
    terminal.show(styled(totals, "bold"))
    data = {
        "inputs": replay.inputs,
        "findings": [finding.as_json() for finding in findings],
        "gone": [finding.as_json() for finding in replay.gone],
    }
    return Result(data, FINDINGS if findings else CLEAN)
