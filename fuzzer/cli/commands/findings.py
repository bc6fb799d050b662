"""The commands for the loop of fixing: findings and replay."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from rich.text import Text

from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.cli.findings_view import count_findings, full_reports, headline
from pyfuzz.cli.main import Result
from pyfuzz.cli.paths import (
    check_output,
    named_campaign,
    named_inputs,
    open_target,
    repeat_target,
    write_sarif,
)
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.corpus.cases import case_paths, export_case
from pyfuzz.corpus.inputs import check_destination
from pyfuzz.errors import PyfuzzError
from pyfuzz.report.text import plural, short_path
from pyfuzz.target import Target, TargetSpec
from pyfuzz.triage.debugger import Debugging
from pyfuzz.triage.finding import Finding, gravest_first
from pyfuzz.triage.finding_store import FindingStore
from pyfuzz.triage.known import KnownInputs
from pyfuzz.triage.recheck import Recheck, damaged_input, store_result
from pyfuzz.triage.replay import Replay
from pyfuzz.triage.staleness import warn_of_stale_objects

_ALL_OUTPUT_UP_TO = 10
"""If there are more inputs than this, output is shown only for those that fail."""


def findings(options: Namespace, terminal: Terminal) -> Result:
    directory = CampaignDirectory.existing(options.directory.absolute())
    store, name, program = (
        directory.findings,
        short_path(directory.root),
        directory.program(needs_texts=False),
    )
    found = store.load_open()
    check_output(options.sarif, program, [*directory.spec().files, directory.instance])
    write_sarif(options.sarif, found, has_baseline=any(each.known for each in found))
    if options.export:
        _export(found, directory, options.export, terminal)
    else:
        terminal.show(*full_reports(found, program, [name], options.verbose))
        fixed = len(store.load()) - len(found)
        totals = count_findings(found) + f", and {fixed} fixed" * bool(fixed)
        terminal.show("", styled(f"{totals}.", "bold"))
    if unreported := store.unreported_inputs() + store.held_inputs():
        terminal.note(
            f"{plural(len(unreported), 'saved input')} without a report, such as "
            f"{short_path(unreported[0])}. `pyfuzz run {name} --runs 0` examines them."
        )
    return Result.of({}, found)


def _export(
    found: Sequence[Finding], campaign: CampaignDirectory, output: Path, terminal: Terminal
) -> None:
    check_destination(output, [campaign.instance], "--export")
    if damaged := [n.input for n in found if n.digests and damaged_input(n) == n.input]:
        raise PyfuzzError(
            f"{damaged[0]} is not as it was saved, and might pass for a fixed bug. Restore it, or "
            "drop its finding by deleting it."
        )
    output.mkdir(parents=True, exist_ok=True)
    for finding in found:
        path = export_case(finding.case(), finding.id, output)
        terminal.show(Text.assemble(styled(f"{path}  "), headline(finding.fault)))
    terminal.show(styled(f"Exported {plural(len(found), 'finding')} to {output}.", "bold"))
    if large := sum(each.was_reproduced and not each.is_minimized for each in found):
        terminal.note(
            f"The run ended before it had minimized {large:,} of them. "
            f"`pyfuzz run {short_path(campaign.root)} --runs 0` takes that up."
        )


def replay(options: Namespace, terminal: Terminal) -> Result:
    campaign, known = named_campaign(options), KnownInputs(options.known, terminal)
    stored = campaign.findings.load() if campaign else []
    is_enough = options.known and not (options.inputs or campaign)
    paths = [] if is_enough else named_inputs(options, terminal)
    if campaign and not options.inputs:
        unreported = campaign.findings.unreported_inputs() + campaign.findings.held_inputs()
        paths = [*unreported, *(each.input for each in stored), *paths]
    target = open_target(options, terminal)
    check_output(options.sarif, target.program, [*paths, *options.known, *target.spec.files])
    target.find_plugins_in(paths)
    by_input = {finding.input.resolve(): finding for finding in stored}
    chosen = {n: by_input[n.resolve()] for n in paths if stored and n.resolve() in by_input}
    if options.gdb:
        return _debug(target, paths, list(chosen.values()), terminal)

    with closing(Replay(target)) as replay:
        others = [path for path in paths if path not in chosen]
        for replayed in chain(replay.retry(list(chosen.values()), stored), replay.run(others)):
            if replayed.output and (replayed.failed or len(paths) <= _ALL_OUTPUT_UP_TO):
                terminal.messages.print(styled(f"Output for {short_path(replayed.path)}:", "dim"))
                terminal.messages.print(styled(replayed.output.decode(errors="replace").rstrip()))
        replay.run_known(known)
    if not replay.inputs:
        raise PyfuzzError("No input could be read, so nothing was replayed.")
    # Under other arguments it is another program, which says nothing about the campaign's.
    if campaign and _invocation(target.spec) == _invocation(campaign.spec()):
        _update(campaign, replay.rechecks, terminal)

    found, verbose = gravest_first(replay.findings), options.verbose or len(paths) == 1
    gone = [finding for finding, result in replay.rechecks.items() if result.is_gone]
    doubtful = [n for n, result in replay.rechecks.items() if not (result.again or result.is_gone)]
    warn_of_stale_objects(target, found)
    write_sarif(options.sarif, found, has_baseline=bool(options.known))
    terminal.show(*full_reports(found, target.program, repeat_target(options), verbose), "")
    terminal.show(*(Text.assemble(("Gone: ", "green"), headline(n.fault)) for n in gone))
    doubtful = [each for each in doubtful if not each.fixed]
    terminal.show(
        *(Text.assemble(("Not checked: ", "yellow"), headline(n.fault)) for n in doubtful)
    )
    totals = f"Replayed {plural(replay.inputs, 'input')}: {count_findings(found)}."
    terminal.show(styled(totals, "bold"))
    data = {
        "inputs": replay.inputs,
        "gone": [finding.as_json() for finding in gone],
        "unchecked": [finding.as_json() for finding in doubtful],
        "known_passing": list(map(str, known.passing)),
    }
    is_damaged = _warn_of_damage(others, found, terminal) or any(map(damaged_input, doubtful))
    return Result.of(data, found, is_damaged)


def _warn_of_damage(paths: Sequence[Path], found: Sequence[Finding], terminal: Terminal) -> bool:
    """A campaign knows what its crash files held, even if another target is replayed."""
    failing = {each.input for each in found}
    folders = {n.absolute().parent for n in paths if n.parent.name in ("crashes", "hangs")}
    stored = (finding for folder in folders for finding in FindingStore(folder.parent).load())
    damaged = {each.input for each in stored if damaged_input(each) == each.input}
    doubted = [each for each in paths if each not in failing and each.parent.name != "queue"]
    for path in doubted:
        if path.absolute() in damaged or (path.is_file() and not path.stat().st_size):
            terminal.note(f"{path} is empty or not as it was saved, so it shows no bug as fixed.")
    return any(each.absolute() in damaged for each in doubted)


def _invocation(spec: TargetSpec) -> object:
    return spec.run.arguments, spec.run.input_via


def _update(
    campaign: CampaignDirectory, results: dict[Finding, Recheck], terminal: Terminal
) -> None:
    """So that `findings` agrees. The reports keep the lines of the campaign's own sources."""
    changed = {n: result for n, result in results.items() if result.changes(n)}
    if not changed:
        return
    try:
        with campaign.locked():
            for finding, result in changed.items():
                store_result(finding, result, campaign.findings)
                for data in result.new_failures(results):
                    campaign.findings.hold(data)
    except (PyfuzzError, OSError) as error:
        terminal.note(f"The campaign's list of findings was not updated. {error}")


def _debug(
    target: Target, files: Sequence[Path], stored: Sequence[Finding], terminal: Terminal
) -> Result:
    paths = list(case_paths(files))
    if len(paths) != 1:
        raise PyfuzzError("--gdb needs exactly one input. Name it with -i.")
    earlier = stored[0].earlier_paths() if stored else []
    debugging = Debugging(target, [*earlier, *files])  # While progress can still be shown.
    terminal.show()
    return Result({"findings": []}, debugging.run())
