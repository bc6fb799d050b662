"""The command for showing and exporting findings."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from rich.text import Text

from pyfuzz.campaign.project_directory import ProjectDirectory
from pyfuzz.cli.findings_view import count_findings, full_reports, headline
from pyfuzz.cli.main import Result
from pyfuzz.cli.paths import (
    check_output,
    write_sarif,
)
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.corpus.cases import export_case
from pyfuzz.corpus.inputs import check_destination
from pyfuzz.errors import PyfuzzError
from pyfuzz.report.text import plural, short_path
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.merging import merge_findings
from pyfuzz.triage.recheck import damaged_input


def findings(options: Namespace, terminal: Terminal) -> Result:
    directory = ProjectDirectory.existing(options.directory.absolute())
    campaigns, name, found = directory.campaigns(), short_path(directory.root), directory.findings()
    programs = [each.program(needs_texts=False) for each in campaigns.values()]
    texts = {path: text for program in programs for path, text in program.files.items()}
    own = (path for each in campaigns.values() for path in (*each.spec().files, each.instance))
    check_output(options.sarif, [*map(Path, texts), *own])
    write_sarif(options.sarif, found, has_baseline=any(each.known for each in found))
    stores = {harness: each.findings for harness, each in campaigns.items()}
    if options.export:
        _export(found, directory, options.export, terminal)
    else:
        sources = SourceTexts(texts)
        terminal.show(
            *full_reports(found, sources, lambda _: [name], options.verbose, directory.has_members)
        )
        fixed = len(merge_findings({n: each.load() for n, each in stores.items()})) - len(found)
        totals = count_findings(found) + f", and {fixed} fixed" * (fixed > 0)
        terminal.show("", styled(f"{totals}.", "bold"))
    if unreported := [path for each in stores.values() for path in each.waiting_inputs()]:
        terminal.note(
            f"{plural(len(unreported), 'saved input')} without a report, such as "
            f"{short_path(unreported[0])}. `pyfuzz run {name} --runs 0` examines them."
        )
    return Result.of({}, found)


def _export(
    found: Sequence[Finding], campaign: ProjectDirectory, output: Path, terminal: Terminal
) -> None:
    check_destination(output, [each.instance for each in campaign.campaigns().values()], "--export")
    if damaged := [n.input for n in found if n.digests and damaged_input(n) == n.input]:
        raise PyfuzzError(
            f"{damaged[0]} is not as it was saved, and might pass for a fixed bug. Restore it, or "
            "drop its finding by deleting it."
        )
    output.mkdir(parents=True, exist_ok=True)
    for finding in found:
        folder = output / finding.targets[0] if campaign.has_members else output
        folder.mkdir(exist_ok=True)
        path = export_case(finding.case(), finding.id, folder)
        terminal.show(Text.assemble(styled(f"{path}  "), headline(finding.fault)))
    terminal.show(styled(f"Exported {plural(len(found), 'finding')} to {output}.", "bold"))
    if large := sum(each.was_reproduced and not each.is_minimized for each in found):
        terminal.note(
            f"The run ended before it had minimized {large:,} of them. "
            f"`pyfuzz run {short_path(campaign.root)} --runs 0` takes that up."
        )
