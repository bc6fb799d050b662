from argparse import Namespace

from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.cli.bugs import report_findings
from pyfuzz.cli.main import CLEAN, FINDINGS, Result
from pyfuzz.cli.outputs import check_output
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.report.text import plural, short_path


def execute(options: Namespace, terminal: Terminal) -> Result:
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
