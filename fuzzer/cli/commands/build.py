from argparse import Namespace
from pathlib import Path

from pyfuzz.cli.main import Result
from pyfuzz.cli.outputs import check_output, write_output
from pyfuzz.cli.targets import open_target
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.report.text import plural


def execute(options: Namespace, terminal: Terminal) -> Result:
    target = open_target(options, terminal)
    check_output(options.output, target.program, target.spec.files)
    write_output(options.output, target.builder.export())
    if options.output.is_file():
        mode = options.output.stat().st_mode
        options.output.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.
    if options.emit_llvm:
        suffix = "bc" if options.emit_llvm == "bitcode" else "ll"
        paths = [Path(f"{options.output}.{when}.{suffix}") for when in ("before", "after")]
        for path in paths:
            check_output(path, target.program, target.spec.files)
        target.builder.emit_llvm(*map(Path.absolute, paths))
        terminal.show(styled(f"Wrote {paths[0]} and {paths[1]}."))
    edges = int(target.fast.table.coverable.sum())
    terminal.show(styled(f"Built {options.output}, with {plural(edges, 'edge')}."))
    return Result({"binary": str(options.output.absolute()), "edges_total": edges})
