"""A campaign's figures, and the two files in which AFL++'s tools look for them."""

import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pyfuzz import __version__
from pyfuzz.corpus.store import inert, write_atomically
from pyfuzz.progress import Progress
from pyfuzz.triage.fault import TIMEOUT
from pyfuzz.triage.finding import Finding

_PLOT_ROWS_PER_DOUBLING, _SHORTEST_INTERVAL = 100, 0.25
_SUMMED = (
    *("execs", "sanitized", "checked_execs", "muted_checks", "corpus_count", "favoured"),
    *("edges_total", "edges_covered", "edges_unstable"),
)
_PLOT_HEADER = (
    "# relative_time, cycles_done, cur_item, corpus_count, pending_total, pending_favs, map_size, "
    "saved_crashes, saved_hangs, max_depth, execs_per_sec, total_execs, edges_found\n"
)


@dataclass(frozen=True)
class Stats:
    """Totals over all of a campaign's runs."""

    name: str = ""
    mode: str = ""
    workers: int = 1
    seconds: float = 0.0
    execs: int = 0
    sanitized: int = 0
    """Executions under the sanitizers, which `execs` leaves out."""
    checked_execs: int = 0
    """Executions whose memory accesses were checked, by the fast build or by ASan."""
    muted_checks: int = 0
    """Those of the fast build that this run has turned off after false alarms."""
    edges_total: int = 0
    edges_covered: int = 0
    edges_unstable: int = 0
    corpus_count: int = 0
    favoured: int = 0
    crashes: int = 0
    hangs: int = 0
    last_find: float = 0.0
    """In the campaign's own seconds."""
    lines_total: int = 0
    lines_covered: int = 0
    seconds_left: float = 0.0
    """Of this run, if it has a limit."""
    targets: tuple[Stats, ...] = ()
    """Each harness's own."""

    @classmethod
    def total(cls, name: str, each: Sequence[Stats], findings: Sequence[Finding]) -> Stats:
        """An edge counts for each harness that has it. Several have no total of their lines."""
        if len(each) == 1:
            return replace(each[0], targets=tuple(each))
        hangs = sum(finding.fault.kind == TIMEOUT for finding in findings)
        sums = {key: sum(getattr(stats, key) for stats in each) for key in _SUMMED}
        seconds = max((stats.seconds for stats in each), default=0)
        return cls(
            name,
            mode=" and ".join(dict.fromkeys(stats.mode for stats in each if stats.mode)),
            workers=max((stats.workers for stats in each), default=1),
            seconds=seconds,
            crashes=len(findings) - hangs,
            hangs=hangs,
            last_find=seconds - min((stats.seconds - stats.last_find for stats in each), default=0),
            seconds_left=max((stats.seconds_left for stats in each), default=0),
            targets=tuple(each),
            **sums,
        )

    @property
    def execs_per_sec(self) -> float:
        return self.execs / self.seconds if self.seconds else 0.0


class Monitor(Progress):
    """Follows a campaign as it runs. The command line has a subclass that shows it."""

    wants_stop = False
    """Set this, from any thread or a signal handler, to end the run cleanly."""

    has_begun = False
    """A subclass sets this once the run has something to lose by ending at once."""

    def show(self, stats: Stats, findings: list[Finding]) -> None:
        """Called a few times a second."""


_KEYS = {
    "afl_banner": "name",
    "target_mode": "mode",
    "workers": "workers",
    "exact_run_time": "seconds",
    "execs_done": "execs",
    "execs_sanitized": "sanitized",
    "checked_execs": "checked_execs",
    "total_edges": "edges_total",
    "edges_found": "edges_covered",
    "var_byte_count": "edges_unstable",
    "corpus_count": "corpus_count",
    "corpus_favored": "favoured",
    "saved_crashes": "crashes",
    "saved_hangs": "hangs",
    "last_find_time": "last_find",
    "total_lines": "lines_total",
    "lines_found": "lines_covered",
}
_COLUMNS = {
    "seconds": "relative_time",
    "execs": "total_execs",
    "edges_covered": "edges_found",
    "corpus_count": "corpus_count",
}
_UNUSED_KEYS = ("cycles_done", "cycles_wo_finds", "cur_item", "pending_favs", "pending_total")


class StatsFiles:
    def __init__(self, instance: Path) -> None:
        self._instance = instance
        self.earlier = self._plotted = read_stats(instance)

    def save(self, stats: Stats, is_last: bool = False) -> None:
        """The plot gets rows less and less often, so that it stays small for days."""
        _write_stats(self._instance, stats)
        seconds = stats.seconds - self._plotted.seconds
        if is_last or seconds >= stats.seconds / _PLOT_ROWS_PER_DOUBLING:
            rate = (stats.execs - self._plotted.execs) / max(seconds, _SHORTEST_INTERVAL)
            _append_plot(self._instance, stats, rate)
            self._plotted = stats


def _write_stats(instance: Path, stats: Stats) -> None:
    now = time.time()
    start = now - stats.seconds
    values: dict[str, object] = {
        "start_time": int(start),
        "last_update": int(now),
        "run_time": int(stats.seconds),
        "fuzzer_pid": os.getpid(),
        "execs_per_sec": f"{stats.execs_per_sec:.2f}",
        "last_find": int(start + stats.last_find) if stats.last_find else 0,
        "bitmap_cvg": _percent(stats.edges_covered, stats.edges_total),
        "stability": _percent(stats.edges_covered - stats.edges_unstable, stats.edges_covered),
        "afl_version": f"pyfuzz-{__version__}",
        "last_crash": _last_saved(instance / "crashes"),
        "last_hang": _last_saved(instance / "hangs"),
        **dict.fromkeys(_UNUSED_KEYS, 0),
        **{key: getattr(stats, field) for key, field in _KEYS.items()},
        "afl_banner": inert(stats.name),  # afl-whatsup evaluates this file in a shell.
    }
    text = "".join(f"{key:<18}: {value}\n" for key, value in values.items())
    write_atomically(instance / "fuzzer_stats", text.encode())


def _last_saved(folder: Path) -> int:
    return int(max((path.lstat().st_mtime for path in folder.glob("id:*")), default=0))


def read_stats(instance: Path) -> Stats:
    """Whatever is missing or damaged is taken from the plot's last row, or counts from zero."""
    lines = _read_lines(instance / "fuzzer_stats")
    values = {key.strip(): value for key, _, value in (line.partition(": ") for line in lines)}
    values.setdefault("checked_execs", values.get("execs_sanitized", ""))  # Format 1 may lack it.
    found: dict[str, Any] = {}
    for key, field in _KEYS.items():
        kind, value = type(getattr(Stats, field)), values.get(key, "")
        if kind is str or _is_number(value):
            found[field] = value if kind is str else kind(float(value) if "." in value else value)
        elif field in _COLUMNS and (rows := read_plot(instance, _COLUMNS[field])):
            found[field] = kind(rows[-1][1])
    return Stats(**found)


def _read_lines(path: Path) -> list[str]:
    """A line without its end was cut short."""
    return path.read_text(errors="replace").split("\n")[:-1] if path.is_file() else []


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,18}(\.[0-9]+(e-[0-9]+)?)?", text))


def _append_plot(instance: Path, stats: Stats, rate: float) -> None:
    row = (
        *(int(stats.seconds), 0, 0, stats.corpus_count, 0, 0),
        *(_percent(stats.edges_covered, stats.edges_total), stats.crashes, stats.hangs, 0),
        *(f"{rate:.2f}", stats.execs, stats.edges_covered),
    )
    with (instance / "plot_data").open("a") as file:
        file.write((_PLOT_HEADER if file.tell() == 0 else "") + ", ".join(map(str, row)) + "\n")


def read_plot(instance: Path, column: str) -> list[tuple[float, float]]:
    """One column of `plot_data` against time."""
    names = _PLOT_HEADER.removeprefix("# ").strip().split(", ")
    rows, at = (
        (line.split(", ") for line in _read_lines(instance / "plot_data")),
        names.index(column),
    )
    pairs = ((row[0], row[at]) for row in rows if len(row) == len(names))
    return [(float(x), float(y)) for x, y in pairs if _is_number(x) and _is_number(y)]


def read_total_plot(instances: Sequence[Path], column: str) -> list[tuple[float, float]]:
    """The sum over several harnesses, each of which keeps its value until its next row."""
    rows = [(x, n, y) for n, each in enumerate(instances) for x, y in read_plot(each, column)]
    latest, total = {}, {}
    for seconds, number, value in sorted(rows, key=lambda row: row[0]):
        latest[number] = value
        total[seconds] = sum(latest.values())
    return list(total.items()) if instances[1:] else [(x, y) for x, _, y in rows]


def _percent(part: int, whole: int) -> str:
    return f"{100 * part / max(whole, 1):.2f}%"
