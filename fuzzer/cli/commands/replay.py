from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from rich.text import Text

from pyfuzz.cli.bugs import headline, report_findings
from pyfuzz.cli.main import CLEAN, FINDINGS, Result
from pyfuzz.cli.outputs import check_output
from pyfuzz.cli.targets import named_campaign, named_inputs, open_target, repeat_target
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.compiler.builds import SANITIZED
from pyfuzz.errors import PyfuzzError
from pyfuzz.report.text import plural, short_path
from pyfuzz.triage.debugger import debug
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.replay import Replay, Replayed

_ALL_OUTPUT_UP_TO = 10
"""Of more inputs than this, only those that fail have their output shown."""


def execute(options: Namespace, terminal: Terminal) -> Result:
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
    known = {
        path: by_input[path.resolve()] for path in paths if stored and path.resolve() in by_input
    }

    if options.gdb:
        if len(paths) != 1:
            raise PyfuzzError("--gdb needs exactly one input. Name it with -i.")
        earlier = known[paths[0]].earlier_paths() if known else []
        target.build(SANITIZED)  # Built while progress can still be shown.
        terminal.show()
        return Result({"findings": []}, debug(target, earlier, paths[0]))

    with closing(Replay(target)) as replay:
        for replayed in _replay(replay, paths, known):
            if replayed.output and (replayed.failed or len(paths) <= _ALL_OUTPUT_UP_TO):
                terminal.messages.print(styled(f"Output for {short_path(replayed.path)}:", "dim"))
                terminal.messages.print(styled(replayed.output.decode(errors="replace").rstrip()))
    if not replay.inputs:
        raise PyfuzzError("No input could be read, so nothing was replayed.")

    findings, verbose = replay.findings, options.verbose or len(paths) == 1
    report_findings(
        findings, target.program, repeat_target(options), options.sarif, terminal, verbose
    )
    terminal.show("", *(Text.assemble(("Gone: ", "green"), headline(n.fault)) for n in replay.gone))
    totals = f"Replayed {plural(replay.inputs, 'input')}: {plural(len(findings), 'finding')}."
    terminal.show(styled(totals, "bold"))
    data = {
        "inputs": replay.inputs,
        "findings": [finding.as_json() for finding in findings],
        "gone": [finding.as_json() for finding in replay.gone],
    }
    return Result(data, FINDINGS if findings else CLEAN)


def _replay(replay: Replay, paths: list[Path], known: dict[Path, Finding]) -> Iterator[Replayed]:
    yield from map(replay.retry, known.values())
    yield from replay.run([path for path in paths if path not in known])
