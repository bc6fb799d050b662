"""How findings, blockers and a campaign's progress look on the terminal."""

import json
import shlex
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from rich.console import RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.cli.paths import write_output
from pyfuzz.cli.terminal import PLAIN_LINE_SECONDS, Terminal, styled
from pyfuzz.compiler.program import Program
from pyfuzz.report.edges import Blocker
from pyfuzz.report.sarif import to_sarif
from pyfuzz.report.text import SourceTexts, abbreviated, duration, plural, preview, short_path
from pyfuzz.triage.fault import Fault
from pyfuzz.triage.finding import Finding

_CONTEXT_LINES = 2
_MAX_FRAMES = 8
_MAX_LINE_LENGTH = 160
_MAX_BLOCKER_LENGTH = 100
_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 32
_RATE_SAMPLES = 8


def headline(fault: Fault) -> Text:
    places = (f" in {n.function} at {short_path(n.file)}:{n.line}" for n in fault.frames)
    return Text.assemble(styled(fault.kind, "bold red"), styled(next(places, ""), "bold"))


def report_findings(
    findings: Sequence[Finding],
    program: Program,
    target_words: Sequence[str],
    sarif: Path | None,
    terminal: Terminal,
    verbose: bool,
) -> None:
    """`target_words` name the target in the replay commands that are shown, and may hold `--`."""
    sources = SourceTexts(program)
    for number, finding in enumerate(findings, start=1):
        terminal.show("", Text.assemble(f"{number}. ", headline(finding.fault)))
        for line in _describe(finding, sources, list(target_words), verbose):
            terminal.show(Text.assemble("   ", line))
    if sarif:
        write_output(sarif, json.dumps(to_sarif(findings, Path.cwd()), indent=1).encode())


def _describe(
    finding: Finding, sources: SourceTexts, target_words: list[str], verbose: bool
) -> Iterator[Text]:
    fault = finding.fault
    yield styled(fault.message)
    yield from _source_lines(fault, sources)
    stack = [(frame, len(list(repeats))) for frame, repeats in groupby(fault.frames)]
    for index, (frame, depth) in enumerate(stack if verbose else stack[:_MAX_FRAMES]):
        place = f"{frame.function}  {short_path(frame.file)}:{frame.line}"
        yield _row("stack" * (index == 0), place + "  (recursing)" * (depth > 1))

    data = finding.input.read_bytes()
    yield _row("input", f"{preview(data)}  ({plural(len(data), 'byte')})")
    yield _row("hit", plural(finding.count, "time"))
    if finding.earlier_inputs:
        earlier = short_path(finding.earlier_inputs)
        yield _row("needs", f"the inputs in {earlier} before it; replay runs them")
    elif not finding.reproducible:
        yield _row("note", "the input did not fail again by itself")

    split = target_words.index("--") if "--" in target_words else len(target_words)
    head = ["pyfuzz", "replay", *target_words[:split], "-i", short_path(finding.input)]
    yield _row("replay", shlex.join([*head, *target_words[split:]]))
    yield _row("debug", shlex.join([*head, "--gdb", *target_words[split:]]))
    if verbose:
        yield from (styled(line, "dim") for line in fault.details.splitlines())


def _source_lines(fault: Fault, sources: SourceTexts) -> Iterator[Text]:
    if not fault.frames or not (here := fault.frames[0].line):
        return
    lines = sources.lines(fault.frames[0].file)
    yield Text()
    for number in range(max(1, here - _CONTEXT_LINES), min(len(lines), here + _CONTEXT_LINES) + 1):
        marker, style = (">", "bold") if number == here else (" ", "dim")
        code = lines[number - 1].expandtabs(4)[:_MAX_LINE_LENGTH]
        yield styled(f"{marker} {number:5} | {code}", style)
    yield Text()


def _row(label: str, value: str) -> Text:
    return Text.assemble((f"{label:<8}", "cyan"), styled(value))


def show_blockers(blockers: Sequence[Blocker], sources: SourceTexts, terminal: Terminal) -> None:
    if blockers:
        terminal.show("", styled("Blockers: branches that were reached, but never taken", "bold"))
    for each in blockers:
        where = f"{short_path(each.file)}:{each.line} in {each.function}"
        behind = f"  {plural(each.edges_behind, 'edge')} behind "
        never = f", which never goes to line {each.target_line}" * (each.target_line != each.line)
        code = sources.line(each.file, each.line)[:_MAX_BLOCKER_LENGTH]
        terminal.show(Text.assemble((behind, "cyan"), styled(where + never)), f"      {code}")
        if each.inputs and each.nearest_input:
            inputs, nearest = plural(each.inputs, "input"), short_path(each.nearest_input)
            terminal.show(styled(f"      {inputs}; nearest: {nearest}", "dim"))


def summary(stats: Stats, rate: float) -> str:
    return (
        f"{duration(stats.seconds)}  {abbreviated(stats.execs)} executions "
        f"({abbreviated(rate)}/s)  {stats.edges_covered:,} of {stats.edges_total:,} edges  "
        f"corpus {stats.corpus_count:,}  {plural(stats.crashes + stats.hangs, 'finding')}"
    )


def sparkline(values: list[int]) -> str:
    width = min(len(values), _SPARKLINE_WIDTH)
    samples = [values[(n + 1) * len(values) // width - 1] for n in range(width)]
    return "".join(_BARS[(len(_BARS) - 1) * each // max(*samples, 1)] for each in samples)


def panel(stats: Stats, rate: float, edge_history: list[int]) -> RenderableType:
    findings = stats.crashes + stats.hangs
    unstable = f", {stats.edges_unstable:,} unstable" * bool(stats.edges_unstable)
    edges = f"{stats.edges_covered:,} of {stats.edges_total:,}{unstable}  "
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim")
    grid.add_column(no_wrap=True)
    grid.add_row("time", duration(stats.seconds))
    grid.add_row("speed", f"{abbreviated(rate)}/s, {abbreviated(stats.execs)} executions")
    grid.add_row("edges", Text.assemble(edges, (sparkline(edge_history), "cyan")))
    grid.add_row("corpus", plural(stats.corpus_count, "input"))
    grid.add_row("last find", f"{duration(stats.seconds - stats.last_find)} ago")
    if stats.sanitized:
        grid.add_row("sanitized", f"{abbreviated(stats.sanitized)} executions")
    grid.add_row("findings", Text(str(findings), "bold red" if findings else "green"))
    title = styled(f"pyfuzz: {stats.name}, {stats.mode} mode, {plural(stats.workers, 'worker')}")
    return Panel(grid, title=title, title_align="left", border_style="dim", width=76)


class Screen(Monitor):
    """Shows a live panel on a terminal, and otherwise prints a plain line every few seconds."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._recent: deque[Stats] = deque(maxlen=_RATE_SAMPLES)
        self._edge_history: list[int] = []
        self._announced: set[Finding] = set()
        self._next_line = time.monotonic() + 1

    @property
    def has_begun(self) -> bool:
        return bool(self._recent)

    def stage(self, description: str, done: int = 0, total: int = 0) -> None:
        self._terminal.stage(description, done, total)

    def note(self, message: str) -> None:
        self._terminal.note(message)

    def show(self, stats: Stats, findings: list[Finding]) -> None:
        for finding in findings:
            if finding not in self._announced:
                self._announced.add(finding)
                self._terminal.messages.print(Text.assemble("Found ", headline(finding.fault)))
        self._recent.append(stats)
        seconds = stats.seconds - self._recent[0].seconds
        rate = (stats.execs - self._recent[0].execs) / seconds if seconds else 0
        if self._terminal.is_live:
            self._edge_history.append(stats.edges_covered)
            self._terminal.screen = panel(stats, rate, self._edge_history)
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + PLAIN_LINE_SECONDS
            self._terminal.messages.print(styled(summary(stats, rate)))
