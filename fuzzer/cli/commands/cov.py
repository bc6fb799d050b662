from argparse import Namespace
from dataclasses import asdict
from typing import Any

from rich import box
from rich.table import Table

from pyfuzz import api
from pyfuzz.campaign.stats import read_plot
from pyfuzz.cli.blockers import show_blockers
from pyfuzz.cli.main import CLEAN, FINDINGS, Result
from pyfuzz.cli.outputs import check_output, write_output
from pyfuzz.cli.targets import named_campaign, named_inputs, open_target
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.errors import PyfuzzError
from pyfuzz.report.coverage import Coverage, Ratio, to_lcov
from pyfuzz.report.site import Plot, Site, check_site_directory
from pyfuzz.report.text import SourceTexts, plural, short_path
from pyfuzz.triage.fault import TIMEOUT

_SHOWN = 5
_PLOTS = {"Edges covered": "edges_found", "Executions a second": "execs_per_sec"}


def execute(options: Namespace, terminal: Terminal) -> Result:
    campaign, paths = named_campaign(options), named_inputs(options, terminal)
    findings = [each for each in campaign.findings.load() if not each.fixed] if campaign else []
    if not options.inputs:
        paths += [each.input for each in findings if each.fault.kind != TIMEOUT]
    target = open_target(options, terminal)
    check_output(options.lcov, target.program, [*paths, *target.spec.files])
    if options.html:
        check_site_directory(options.html)

    coverage = api.coverage(target, paths, system_headers=options.system_headers)
    if not coverage.counts.paths:
        raise PyfuzzError("No input could be read, so there is no coverage to report.")
    for path, status in coverage.counts.failed.items():
        terminal.note(f"{short_path(path)} ended in: {status.words}. It counts up to there.")
    sources = SourceTexts(target.program)
    if options.lcov:
        write_output(options.lcov, to_lcov(coverage))
    if options.html:
        terminal.stage("Writing the pages")
        plots = (
            [Plot(n, read_plot(campaign.instance, _PLOTS[n])) for n in _PLOTS] if campaign else []
        )
        Site(target.spec.name, coverage, sources, findings, plots).write(options.html)

    _show(coverage, sources, terminal)
    if options.html:
        terminal.show("", styled(f"The report is in {options.html / 'index.html'}"))
    percent = coverage.ratios()["lines"].percent
    falls_short = options.fail_under is not None and percent < options.fail_under
    if falls_short:
        terminal.note(
            f"{percent:.2f}% of lines are covered, which is under {options.fail_under:g}%."
        )
    return Result(_as_json(coverage), FINDINGS if falls_short else CLEAN)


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
    for title, rows in (("Functions that the target cannot reach", unreachable),
                        ("Lines where two runs of one input differ", unstable)):  # fmt: skip
        if rows:
            terminal.show("", styled(f"{title}: {len(rows):,}", "bold"))
            terminal.show(*(styled(f"  {row}") for row in rows[:_SHOWN]))


def _as_json(coverage: Coverage) -> dict[str, Any]:
    def ratios(named: dict[str, Ratio]) -> dict[str, Any]:
        return {name: ratio._asdict() for name, ratio in named.items()}

    return ratios(coverage.ratios()) | {
        "files": [{"file": file.path} | ratios(file.ratios()) for file in coverage.files],
        "blockers": [
            asdict(each) | {"nearest_input": each.nearest_input and str(each.nearest_input)}
            for each in coverage.blockers
        ],
        "unreachable": [
            {"function": each.name, "file": each.file, "line": each.line, "lines": len(each.lines)}
            for each in coverage.unreachable_functions()
        ],
        "unstable": [{"file": file, "line": line} for file, line in coverage.unstable_lines()],
    }
