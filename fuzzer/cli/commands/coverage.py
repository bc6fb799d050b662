"""The commands that report coverage: cov, edges and showmap."""

from argparse import Namespace
from itertools import chain
from typing import Any

import numpy as np
from rich import box
from rich.table import Table

from pyfuzz import api
from pyfuzz.campaign.stats import read_total_plot
from pyfuzz.cli.blockers_view import show_blockers
from pyfuzz.cli.main import CLEAN, FINDINGS, Result
from pyfuzz.cli.paths import (
    check_output,
    input_roots,
    named_campaign,
    named_inputs,
    open_project,
    open_target,
    write_output,
)
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.compiler.builds import EXACT
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.corpus.inputs import read_input
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.outcome import Status
from pyfuzz.report.coverage import Coverage, Ratio, to_lcov
from pyfuzz.report.edges import Edge, expected_afl_collisions, list_edges
from pyfuzz.report.site import Plot, Site, check_site_directory
from pyfuzz.report.text import plural, short_path

_SHOWN = 5
_PLOTS = {"Edges covered": "edges_found", "Executions a second": "execs_per_sec"}


def cov(options: Namespace, terminal: Terminal) -> Result:
    input_roots(options)
    directory = named_campaign(options)
    campaigns, findings = (directory.campaigns(), directory.findings()) if directory else ({}, [])
    project = open_project(options, terminal)
    inputs = named_inputs(options, project)
    if not options.inputs:
        inputs |= {name: campaigns[name].inputs() for name in inputs}
    check_output(options.lcov, chain(project.files, *inputs.values()))
    if options.html:
        check_site_directory(options.html)

    coverage = api.project_coverage(project, inputs, options.system_headers)
    if not coverage.inputs:
        raise PyfuzzError("No input could be read, so there is no coverage to report.")
    for path, status in coverage.failed.items():
        terminal.note(f"{short_path(path)} ended in: {status.words}. It counts up to there.")
    sources = SourceTexts(project.texts)
    if options.lcov:
        write_output(options.lcov, to_lcov(coverage))
    if options.html:
        terminal.stage("Writing the pages")
        instances = [each.instance for each in campaigns.values()]
        plots = [
            Plot(title, read_total_plot(instances, column)) for title, column in _PLOTS.items()
        ]
        Site(project.name, coverage, sources, findings, plots).write(options.html)

    _show(coverage, sources, terminal)
    if options.html:
        terminal.show("", f"The report is in {options.html / 'index.html'}")
    percent, required = coverage.ratios()["lines"].percent, options.fail_under or 0
    if percent < required:
        terminal.note(f"{percent:.2f}% of lines are covered, which is under {required:g}%.")
    return Result(_as_json(coverage), FINDINGS if percent < required else CLEAN).despite(
        project.errors
    )


def _show(coverage: Coverage, sources: SourceTexts, terminal: Terminal) -> None:
    def cell(ratio: Ratio) -> str:
        return f"{ratio.covered:,}/{ratio.total:,} {ratio.percent:5.1f}%" if ratio.total else "-"

    table = Table(box=box.SIMPLE, show_footer=True, show_edge=False)
    table.add_column("file", "total", overflow="fold")
    for name, ratio in coverage.ratios().items():
        table.add_column(name, cell(ratio), justify="right", no_wrap=True)
    for file in coverage.files:
        name = file.path.removeprefix(coverage.root + "/")
        table.add_row(styled(name), *map(cell, file.ratios().values()))
    terminal.show(table)
    show_blockers(coverage.blockers[:_SHOWN], sources, terminal)

    unreachable = [
        f"{plural(len(each.lines), 'line')}: {each.name} at {short_path(each.file)}:{each.line}"
        for each in coverage.unreachable_functions()
    ]
    unstable = [f"{short_path(file)}:{line}" for file, line in coverage.unstable_lines()]
    for title, rows in (("Functions that no harness can reach", unreachable),
                        ("Lines where two runs of one input differ", unstable)):  # fmt: skip
        if rows:
            terminal.show("", styled(f"{title}: {len(rows):,}", "bold"))
            terminal.show(*(f"  {row}" for row in rows[:_SHOWN]))


def _as_json(coverage: Coverage) -> dict[str, Any]:
    def ratios(named: dict[str, Ratio]) -> dict[str, Any]:
        return {name: ratio._asdict() for name, ratio in named.items()}

    return ratios(coverage.ratios()) | {
        "files": [{"file": file.path} | ratios(file.ratios()) for file in coverage.files],
        "blockers": [each.as_json() for each in coverage.blockers],
        "unreachable": [
            {"function": each.name, "file": each.file, "line": each.line, "lines": len(each.lines)}
            for each in coverage.unreachable_functions()
        ],
        "unstable": [{"file": file, "line": line} for file, line in coverage.unstable_lines()],
    }


def edges(options: Namespace, terminal: Terminal) -> Result:
    target = open_target(options, terminal)
    target.find_plugins([b""])
    table = target.fast.table
    edges = list_edges(table, np.flatnonzero(table.coverable), target.toolchain)
    collisions, unpaired = expected_afl_collisions(len(edges)), table.unpaired_sites
    if not options.json:
        terminal.show_lines([_describe(edge) for edge in edges])
    terminal.show(
        f"{plural(len(edges), 'edge')}, each with its own ID. "
        f"In AFL's 64 KB map about {collisions:,} of them would collide."
    )
    if unpaired:
        terminal.note(
            f"{plural(unpaired, 'indirect call')} have too many possible callees to be paired "
            "with each. Their callees are counted, but not per call."
        )
    listed = [edge._asdict() for edge in edges]
    return Result({"edges": listed, "afl_collisions": collisions, "unpaired_calls": unpaired})


def _describe(edge: Edge) -> str:
    place = f"{short_path(edge.file)}:{edge.line}"
    return f"{edge.id:>7}  {edge.kind:<6}  {place} -> {edge.target_line}  {edge.function}"


def showmap(options: Namespace, terminal: Terminal) -> Result:
    data = read_input(options.input)
    target = open_target(options, terminal, [options.input])
    execution = api.run_input(target, data)
    status, counts = execution.status, execution.map
    edges = list_edges(target.build(EXACT).table, np.flatnonzero(counts), target.toolchain)
    terminal.show_lines([f"{counts[edge.id]:>9} x {_describe(edge)}" for edge in edges])
    if failed := status > Status.REJECTED:
        terminal.note(f"The input ended in: {status.words}. `pyfuzz replay` tells more.")
    hits = {str(edge.id): int(counts[edge.id]) for edge in edges}
    return Result({"edges": hits, "status": status.words}, FINDINGS if failed else CLEAN)
