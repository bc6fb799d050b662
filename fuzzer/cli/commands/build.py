from argparse import Namespace

from pyfuzz.cli.main import Result
from pyfuzz.cli.outputs import check_output
from pyfuzz.cli.targets import open_target
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.report.text import plural


def execute(options: Namespace, terminal: Terminal) -> Result:
    target = open_target(options, terminal)
    check_output(options.output, target.program, target.spec.files)
    target.builder.export(options.output.absolute())
    edges = int(target.fast.table.coverable.sum())
    terminal.show(styled(f"Built {options.output}, with {plural(edges, 'edge')}."))
    return Result({"binary": str(options.output.absolute()), "edges_total": edges})
