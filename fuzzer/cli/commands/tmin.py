from argparse import Namespace

from rich.text import Text

from pyfuzz.cli.bugs import headline
from pyfuzz.cli.main import Result
from pyfuzz.cli.targets import open_target, protect_inputs
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.corpus.inputs import read_input
from pyfuzz.corpus.store import write_atomically
from pyfuzz.report.text import plural, preview
from pyfuzz.triage.tmin import minimize_input


def execute(options: Namespace, terminal: Terminal) -> Result:
    original = read_input(options.input)
    target = open_target(options, terminal)
    protect_inputs(options.output, [options.input, *target.spec.files, *target.program.paths])
    data, fault = minimize_input(target, original)
    write_atomically(options.output, data)
    sizes = f"{plural(len(original), 'byte')} cut to {len(data):,}, keeping "
    terminal.show(Text.assemble(sizes, headline(fault) if fault else "its edges"))
    terminal.show(styled(f"{options.output}: {preview(data)}"))
    kind = fault.kind if fault else None
    return Result({"bytes_in": len(original), "bytes_out": len(data), "kind": kind})
