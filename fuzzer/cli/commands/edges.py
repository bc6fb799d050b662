from argparse import Namespace

import numpy as np

from pyfuzz.cli.main import Result
from pyfuzz.cli.targets import open_target
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.report.edges import Edge, expected_afl_collisions, list_edges
from pyfuzz.report.text import plural, short_path


def execute(options: Namespace, terminal: Terminal) -> Result:
    target = open_target(options, terminal)
    target.find_plugins([b""])
    table = target.fast.table
    edges = list_edges(table, np.flatnonzero(table.coverable), target.toolchain)
    collisions, unpaired = expected_afl_collisions(len(edges)), int(table.unpaired_sites)
    if not options.json:
        terminal.show_lines([describe(edge) for edge in edges])
    terminal.show(
        styled(
            f"{plural(len(edges), 'edge')}, each with its own ID. "
            f"In AFL's 64 KB map about {collisions:,} of them would collide."
        )
    )
    if unpaired:
        terminal.note(
            f"{plural(unpaired, 'indirect call')} have too many possible callees to be paired "
            "with each. Their callees are counted, but not per call."
        )
    listed = [edge._asdict() for edge in edges]
    return Result({"edges": listed, "afl_collisions": collisions, "unpaired_calls": unpaired})


def describe(edge: Edge) -> str:
    place = f"{short_path(edge.file)}:{edge.line}"
    return f"{edge.id:>7}  {edge.kind:<6}  {place} -> {edge.target_line}  {edge.function}"
