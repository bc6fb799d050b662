"""The command that runs inputs once each."""

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from itertools import chain
from pathlib import Path

from rich.text import Text

from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.cli.findings_view import count_findings, full_reports, headline
from pyfuzz.cli.main import Result
from pyfuzz.cli.paths import (
    check_output,
    input_roots,
    named_campaign,
    named_inputs,
    only_target,
    open_project,
    repeat_target,
    write_sarif,
)
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.corpus.cases import case_paths
from pyfuzz.errors import PyfuzzError
from pyfuzz.project import Project
from pyfuzz.report.text import plural, short_path
from pyfuzz.spec import TargetSpec
from pyfuzz.target import Target
from pyfuzz.triage.debugger import Debugging
from pyfuzz.triage.finding import Finding, known_as
from pyfuzz.triage.finding_store import FindingStore
from pyfuzz.triage.known import KnownInputs
from pyfuzz.triage.merging import merge_findings
from pyfuzz.triage.recheck import Recheck, damaged_input, store_result
from pyfuzz.triage.replay import Replay
from pyfuzz.triage.staleness import warn_of_stale_objects

_ALL_OUTPUT_UP_TO = 10
"""If there are more inputs than this, output is shown only for those that fail."""


def replay(options: Namespace, terminal: Terminal) -> Result:
    directory, known = named_campaign(options), KnownInputs(options.known, terminal)
    campaigns = directory.campaigns() if directory else {}
    is_enough = options.known and not (options.inputs or directory)
    if not is_enough:
        input_roots(options)
    project = open_project(options, terminal)
    inputs = {name: [] for name in project.targets} if is_enough else named_inputs(options, project)
    stored = {name: campaigns[name].findings.load() if name in campaigns else [] for name in inputs}
    for name in campaigns.keys() & inputs.keys() if not options.inputs else ():
        own = (each.input for each in stored[name])
        inputs[name] = [*campaigns[name].findings.waiting_inputs(), *own, *inputs[name]]
    check_output(options.sarif, chain(project.files, options.known, *inputs.values()))
    if options.gdb:
        target = only_target(project, options.inputs)
        (name,) = (key for key, each in project.targets.items() if each is target)
        return _debug(target, inputs[name], stored[name], terminal)

    routed = project.route(options.known, lambda _: None)
    theirs = {name: known.share(files) for name, files in routed.items()}
    replays: dict[str, Replay] = {}
    for name in (each for each in inputs if inputs[each] or theirs[each].paths):
        with project.sparing_others(name):
            target, campaign = project.targets[name], campaigns.get(name)
            replays[name] = _replay(target, inputs[name], stored[name], theirs[name], terminal)
            # Under other arguments it is another program, which says nothing about the campaign's.
            if campaign and _invocation(target.spec) == _invocation(campaign.spec()):
                _update(campaign, replays[name].rechecks, terminal)
    if not (project.errors or any(each.inputs for each in replays.values())):
        raise PyfuzzError("No input could be read, so nothing was replayed.")
    paths = list(dict.fromkeys(chain(*inputs.values())))
    result = _report(project, replays, paths, options, terminal)
    result.data["known_passing"] = list(map(str, known.passing))
    return result.despite(project.errors)


def _report(
    project: Project,
    replays: Mapping[str, Replay],
    paths: list[Path],
    options: Namespace,
    terminal: Terminal,
) -> Result:
    count = sum(each.inputs for each in replays.values())
    found = merge_findings({name: each.findings for name, each in replays.items()})
    gone = _rechecked(replays, lambda _, result: result.is_gone)
    gone = [each for each in gone if not (project.has_several and known_as(each.fault, found))]
    doubtful = _rechecked(
        replays, lambda it, result: not (result.again or result.is_gone or it.fixed)
    )
    for target in project.targets.values():
        warn_of_stale_objects(target, found)
    write_sarif(options.sarif, found, has_baseline=bool(options.known))

    def words(finding: Finding) -> list[str]:
        return repeat_target(options, project.specs[finding.targets[0]])

    verbose, sources = options.verbose or len(paths) == 1, SourceTexts(project.texts)
    terminal.show(*full_reports(found, sources, words, verbose, project.has_several), "")
    terminal.show(*(Text.assemble(("Gone: ", "green"), headline(n.fault)) for n in gone))
    terminal.show(
        *(Text.assemble(("Not checked: ", "yellow"), headline(n.fault)) for n in doubtful)
    )
    terminal.show(styled(f"Replayed {plural(count, 'input')}: {count_findings(found)}.", "bold"))
    data = {
        "inputs": count,
        "gone": [finding.as_json() for finding in gone],
        "unchecked": [finding.as_json() for finding in doubtful],
    }
    rechecked = _stored_among(paths, [finding for n in replays.values() for finding in n.rechecks])
    plain = [each for each in paths if each not in rechecked]
    failing = [finding for each in replays.values() for finding in each.findings]
    is_damaged = _warn_of_damage(plain, failing, terminal) or any(map(damaged_input, doubtful))
    return Result.of(data, found, is_damaged)


def _stored_among(paths: Sequence[Path], stored: Sequence[Finding]) -> dict[Path, Finding]:
    by_input = {finding.input.resolve(): finding for finding in stored}
    return {n: by_input[n.resolve()] for n in paths if stored and n.resolve() in by_input}


def _replay(
    target: Target, paths: list[Path], stored: list[Finding], known: KnownInputs, terminal: Terminal
) -> Replay:
    target.find_plugins_in(paths)
    chosen = _stored_among(paths, stored)
    with closing(Replay(target)) as replay:
        others = [path for path in paths if path not in chosen]
        for replayed in chain(replay.retry(list(chosen.values()), stored), replay.run(others)):
            if replayed.output and (replayed.failed or len(paths) <= _ALL_OUTPUT_UP_TO):
                terminal.messages.print(styled(f"Output for {short_path(replayed.path)}:", "dim"))
                terminal.messages.print(styled(replayed.output.decode(errors="replace").rstrip()))
        replay.run_known(known)
    return replay


def _rechecked(
    replays: Mapping[str, Replay], holds: Callable[[Finding, Recheck], bool]
) -> list[Finding]:
    return merge_findings(
        {
            name: [n for n, result in each.rechecks.items() if holds(n, result)]
            for name, each in replays.items()
        }
    )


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
    target.find_plugins_in(files)
    earlier = [
        path for each in _stored_among(files, stored).values() for path in each.earlier_paths()
    ]
    debugging = Debugging(target, [*earlier, *files])  # While progress can still be shown.
    terminal.show()
    return Result({"findings": []}, debugging.run())
