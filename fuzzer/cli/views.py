"""How a campaign's progress looks on the terminal."""

import math
import time
from collections import deque
from collections.abc import Sequence

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.cli.findings_view import headline
from pyfuzz.cli.terminal import PLAIN_LINE_SECONDS, Terminal, styled
from pyfuzz.report.text import abbreviated, duration, plural
from pyfuzz.triage.finding import Finding

_MAX_LIVE_HARNESSES = 12
_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 32
_RATE_SAMPLES = 8


def summary(stats: Stats, rate: float) -> str:
    lines = f"{_line_share(stats)} of lines  " * bool(stats.lines_total)
    return (
        f"{_times(stats)}  {abbreviated(stats.execs)} executions ({abbreviated(rate)}/s)  "
        f"{stats.edges_covered:,} of {stats.edges_total:,} edges  {lines}"
        f"corpus {stats.corpus_count:,}  {plural(stats.crashes + stats.hangs, 'finding')}"
    )


def _times(stats: Stats) -> str:
    left = f" ({duration(math.ceil(stats.seconds_left))} left)" if stats.seconds_left else ""
    return duration(stats.seconds) + left


def _line_share(stats: Stats) -> str:
    return f"{100 * stats.lines_covered // max(stats.lines_total, 1)}%"


def harness_table(harnesses: Sequence[Stats]) -> RenderableType:
    table = Table(box=None, header_style="dim", pad_edge=False)
    table.add_column("harness", no_wrap=True, max_width=24)
    for title in ("executions", "edges", "lines", "corpus", "findings"):
        table.add_column(title, justify="right", no_wrap=True)
    for each in harnesses:
        counts = each.corpus_count, each.crashes + each.hangs
        figures = abbreviated(each.execs), f"{each.edges_covered:,}", _line_share(each)
        table.add_row(styled(each.name), *figures, *(f"{count:,}" for count in counts))
    return table


def sparkline(values: list[int]) -> str:
    width = min(len(values), _SPARKLINE_WIDTH)
    samples = [values[(n + 1) * len(values) // width - 1] for n in range(width)]
    return "".join(_BARS[(len(_BARS) - 1) * each // max(*samples, 1)] for each in samples)


def panel(
    stats: Stats, rate: float, edge_history: list[int], findings: Sequence[Finding]
) -> RenderableType:
    unstable = f", {stats.edges_unstable:,} unstable" * bool(stats.edges_unstable)
    edges = f"{stats.edges_covered:,} of {stats.edges_total:,}{unstable}  "
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True, min_width=len("last find"))
    grid.add_column(no_wrap=True, max_width=60)
    grid.add_row("time", _times(stats))
    grid.add_row("speed", f"{abbreviated(rate)}/s, {abbreviated(stats.execs)} executions")
    grid.add_row("edges", Text.assemble(edges, (sparkline(edge_history), "cyan")))
    if stats.lines_total:
        lines = f"{stats.lines_covered:,} of {stats.lines_total:,} ({_line_share(stats)})"
        grid.add_row("lines", lines)
    grid.add_row("corpus", plural(stats.corpus_count, "input"))
    grid.add_row("last find", f"{duration(stats.seconds - stats.last_find)} ago")
    if stats.sanitized:
        grid.add_row("sanitized", f"{abbreviated(stats.sanitized)} executions")
    new, known = [n for n in findings if not n.known], sum(n.known for n in findings)
    counts = f"{len(new):,}" + f", and {known:,} known" * bool(known)
    grid.add_row("findings", Text(counts, "bold red" if new else "green"))
    if new:
        grid.add_row("newest", headline(max(new, key=lambda each: each.seconds).fault))
    title = styled(f"pyfuzz: {stats.name}, {stats.mode} mode, {plural(stats.workers, 'worker')}")
    busiest = sorted(stats.targets, key=lambda each: -each.execs)[:_MAX_LIVE_HARNESSES]
    shown = [each for each in stats.targets if each in busiest]
    content = Group(grid, "", harness_table(shown)) if shown[1:] else grid
    return Panel(content, title=title, title_align="left", border_style="dim", width=76)


class Screen(Monitor):
    """Shows a live panel on a terminal, and otherwise prints a plain line every few seconds."""

    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._recent: deque[Stats] = deque(maxlen=_RATE_SAMPLES)
        self._edge_history: list[int] = []
        self._announced: set[str] = set()
        self._next_line = time.monotonic() + 1

    def stage(self, description: str, done: int = 0, total: int = 0) -> None:
        self._terminal.stage(description, done, total)

    def note(self, message: str) -> None:
        self._terminal.note(message)

    def show(self, stats: Stats, findings: list[Finding]) -> None:
        for finding in findings:
            if finding.id not in self._announced and not finding.known:
                self._announced.add(finding.id)
                self._terminal.messages.print(Text.assemble("Found ", headline(finding.fault)))
        self._recent.append(stats)
        self.has_begun = True
        seconds = stats.seconds - self._recent[0].seconds
        rate = (stats.execs - self._recent[0].execs) / seconds if seconds else 0
        if self._terminal.is_live:
            self._edge_history.append(stats.edges_covered)
            self._terminal.screen = panel(stats, rate, self._edge_history, findings)
        elif time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + PLAIN_LINE_SECONDS
            self._terminal.messages.print(styled(summary(stats, rate)))
