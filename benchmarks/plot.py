"""The search suite's picture."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.curves import Series, SpeedUp
from benchmarks.fuzzers import SEARCHERS

_COLUMNS = 3
_PANEL_INCHES = (4.5, 3.4)


def draw(all_series: Sequence[Series], speed_ups: Sequence[SpeedUp], directory: Path) -> None:
    """Write search.png and search.svg, with a panel for each target."""
    targets = list(dict.fromkeys(series.target for series in all_series))
    columns = min(len(targets), _COLUMNS)
    rows = math.ceil(len(targets) / columns)
    width, height = _PANEL_INCHES
    figure = Figure(figsize=(width * columns, height * rows), layout="constrained")
    figure.suptitle("Median and range of the runs")
    panels = {
        target: figure.add_subplot(rows, columns, number, title=target)
        for number, target in enumerate(targets, start=1)
    }
    for series in all_series:
        _draw_series(panels[series.target], series)
    for result in speed_ups:
        panels[result.target].axhline(result.goal_branches, color="grey", ls=":", label="goal")
    for panel in panels.values():
        panel.set(xscale="log", xlabel="seconds since the process started", ylabel="branches")
        panel.legend(loc="lower right", frameon=False)
    for suffix in ("png", "svg"):
        figure.savefig(directory / f"search.{suffix}", dpi=120)


def _draw_series(panel: Axes, series: Series) -> None:
    color = f"C{list(SEARCHERS).index(series.fuzzer)}"
    # A log axis has no place for time zero.
    times, counts = series.times[1:], series.by_checkpoint[1:]
    lowest, highest = list(map(min, counts)), list(map(max, counts))
    panel.fill_between(times, lowest, highest, color=color, alpha=0.2, linewidth=0)
    panel.plot(times, series.medians[1:], color=color, label=series.fuzzer)
