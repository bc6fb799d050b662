"""Saving and printing what a suite has measured."""

import json
import os
import platform
import sys
from collections.abc import Sequence
from dataclasses import asdict, is_dataclass
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from benchmarks.cache import new_results_directory
from benchmarks.fuzzers.interface import Fuzzer
from benchmarks.recipes import library_versions
from benchmarks.tools import announce

# A run shorter than this share of its time was stopped by a finding.
_FULL_RUN_SHARE = 0.9


class Results:
    def __init__(
        self, suite: str, fuzzers: Sequence[Fuzzer], targets: Sequence[str] = (), **others: str
    ) -> None:
        """`others` are the versions of further tools."""
        self._versions = {fuzzer.name: fuzzer.version() for fuzzer in fuzzers} | others
        for name in targets:
            self._versions |= library_versions(name)
        self.directory = new_results_directory(suite)
        self._file = self.directory / "results.json"
        self._saved: dict[str, object] = {"arguments": sys.argv[1:], "machine": _describe_machine()}

    def save(self, **figures: object) -> None:
        """Call this after each step, so that an interrupted suite keeps what it measured."""
        self._saved |= {"versions": self._versions, **figures}
        self._file.write_text(json.dumps(self._saved, indent=2, default=_encode) + "\n")

    def finish(self, *tables: Table) -> None:
        versions = new_table("Versions", labels=("name", "version"))
        for row in self._versions.items():
            versions.add_row(*row)
        for table in (*tables, versions):
            if table.rows:
                Console().print(table, "")
        announce(f"Results: {self._file}")


def new_table(title: str, *, labels: Sequence[str], figures: Sequence[str] = ()) -> Table:
    return Table(
        *labels,
        *(Column(figure, justify="right") for figure in figures),
        title=title,
        title_justify="left",
        caption_justify="left",
        box=box.HORIZONTALS,
        min_width=76,
    )


def run_warnings(run: str, seconds: float, planned_seconds: int, inputs_failed: int) -> list[str]:
    warnings = []
    if seconds < _FULL_RUN_SHARE * planned_seconds:
        warnings.append(f"stopped after {seconds:.1f} s")
    if inputs_failed:
        warnings.append(f"inputs that crashed or hung in replay: {inputs_failed}")
    return [f"{run}: {warning}." for warning in warnings]


def _encode(value: Any) -> object:
    return asdict(value) if is_dataclass(value) and not isinstance(value, type) else str(value)


def _describe_machine() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return {
        "processor": next(models, platform.machine()),
        "cores": os.cpu_count(),
        "system": platform.platform(),
    }
