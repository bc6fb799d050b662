from argparse import Namespace

import numpy as np

from pyfuzz import api
from pyfuzz.cli.commands.edges import describe
from pyfuzz.cli.main import CLEAN, FINDINGS, Result
from pyfuzz.cli.targets import open_target
from pyfuzz.cli.terminal import Terminal
from pyfuzz.compiler.builds import EXACT
from pyfuzz.corpus.inputs import read_input
from pyfuzz.executor.outcome import Status
from pyfuzz.report.edges import list_edges


def execute(options: Namespace, terminal: Terminal) -> Result:
    data = read_input(options.input)
    target = open_target(options, terminal)
    execution = api.run_input(target, data)
    status, counts = execution.status, execution.map
    edges = list_edges(target.build(EXACT).table, np.flatnonzero(counts), target.toolchain)
    terminal.show_lines([f"{counts[edge.id]:>9} x {describe(edge)}" for edge in edges])
    failed = status > Status.REJECTED
    if failed:
        terminal.note(f"The input ended in: {status.words}. `pyfuzz replay` tells more.")
    hits = {str(edge.id): int(counts[edge.id]) for edge in edges}
    return Result({"edges": hits, "status": status.words}, FINDINGS if failed else CLEAN)
