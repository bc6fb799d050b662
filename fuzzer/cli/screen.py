"""The live view of a campaign."""

import time
from collections import deque
from typing import Any

from rich.console import RenderableType
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from pyfuzz.campaign.directory import CampaignDirectory
from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.cli.bugs import headline
from pyfuzz.cli.terminal import PLAIN_LINE_SECONDS, Terminal, styled
from pyfuzz.report.text import abbreviated, duration, plural
from pyfuzz.triage.finding import Finding

_BARS = "▁▂▃▄▅▆▇█"
_SPARKLINE_WIDTH = 32
_RATE_SAMPLES = 8


def summary(stats: Stats, rate: float) -> str:
    return (
        f"{duration(stats.seconds)}  {abbreviated(stats.execs)} executions "
        f"({abbreviated(rate)}/s)  {stats.edges_covered:,} of {stats.edges_total:,} edges  "
        f"corpus {stats.corpus_count:,}  {plural(stats.crashes + stats.hangs, 'finding')}"
    )


def campaign_json(
    stats: Stats, findings: list[Finding], directory: CampaignDirectory
) -> dict[str, Any]:
    return {
        "execs": stats.execs,
        "execs_sanitized": stats.checked,
        "seconds": stats.seconds,
        "execs_per_sec": stats.execs_per_sec,
        "mode": stats.mode,
        "edges_total": stats.edges_total,
        "edges_covered": stats.edges_covered,
        "edges_unstable": stats.edges_unstable,
        "corpus_dir": str(directory.queue),
        "corpus_count": stats.corpus_count,
        "findings": [finding.as_json() for finding in findings],
    }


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
    if stats.checked:
        grid.add_row("sanitized", f"{abbreviated(stats.checked)} executions")
    grid.add_row("findings", Text(str(findings), "bold red" if findings else "green"))
    title = styled(f"pyfuzz: {stats.name}, {stats.mode} mode, {plural(stats.workers, 'worker')}")
    return Panel(grid, title=title, title_align="left", border_style="dim", width=76)


class Screen(Monitor):
    """A panel on a terminal, and a plain line every few seconds elsewhere."""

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
