from argparse import Namespace

from rich.text import Text

from pyfuzz import api
from pyfuzz.cli.bugs import headline
from pyfuzz.cli.main import Result
from pyfuzz.cli.outputs import check_output, write_output
from pyfuzz.cli.targets import named_campaign, open_target
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.corpus.inputs import read_input
from pyfuzz.report.text import plural, preview


def execute(options: Namespace, terminal: Terminal) -> Result:
    original = read_input(options.input)
    target = open_target(options, terminal)
    check_output(options.output, target.program, [options.input, *target.spec.files])
    campaign = named_campaign(options)
    stored = campaign.findings.load() if campaign else []
    same = [finding for finding in stored if finding.input.samefile(options.input)]
    data, fault = api.minimize(target, original, same[0].case().earlier if same else ())
    write_output(options.output, data)
    sizes = f"{plural(len(original), 'byte')} cut to {len(data):,}, keeping "
    terminal.show(Text.assemble(sizes, headline(fault) if fault else "its edges"))
    terminal.show(styled(f"{options.output}: {preview(data)}"))
    kind = fault.kind if fault else None
    return Result({"bytes_in": len(original), "bytes_out": len(data), "kind": kind})
