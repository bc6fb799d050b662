"""Handing jobs to the backend, which runs in processes of its own."""

import pickle
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pyfuzz.cache import cached, empty_entry, is_cached, temporary_directory
from pyfuzz.compiler.builds import BuildKind
from pyfuzz.compiler.commands import Commands, usable_threads
from pyfuzz.compiler.program import Settings
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.passes.table import MapSymbols

TABLE = "table"
"""The name of the file with an edge table."""
_MAX_BATCH_BYTES = 1 << 20
"""Of bitcode. A process frees nothing, but is too slow to start for each small file."""


class Job(NamedTuple):
    """One module for the backend. It writes an edge table beside `output`."""

    kind: BuildKind
    bitcode: Path
    output: Path
    toolchain: Toolchain
    settings: Settings = Settings()
    symbols: MapSymbols = MapSymbols("", is_imported=False)
    emit: tuple[Path, Path] | None = None
    """Instead of code, write the module before and after the passes here."""


def run_job(job: Job, commands: Commands) -> None:
    _run([job], commands, job.output.parent)


def run_cached_jobs(jobs: Mapping[str, Job], stage: str, commands: Commands) -> list[Path]:
    """The keys are the cache's, and each `output` is a name within its entry. Returns those."""

    def run_batch(keys: list[str]) -> None:
        with tempfile.TemporaryDirectory(dir=temporary_directory()) as scratch:
            drafts = {key: Path(scratch, key) for key in keys if not is_cached(key)}
            for draft in drafts.values():
                draft.mkdir()
            placed = [jobs[key]._replace(output=drafts[key] / jobs[key].output) for key in drafts]
            if placed:
                _run(placed, commands, Path(scratch))
            for key, draft in drafts.items():
                cached(key, partial(shutil.copytree, draft, dirs_exist_ok=True))

    sizes = {key: job.bitcode.stat().st_size for key, job in jobs.items() if not is_cached(key)}
    commands.each(stage, run_batch, _batches(sizes))
    return [empty_entry(key) / job.output for key, job in jobs.items()]


def _batches(sizes: Mapping[str, int]) -> Iterator[list[str]]:
    """The largest come first, so that the cores finish together."""
    limit = min(_MAX_BATCH_BYTES, sum(sizes.values()) // usable_threads())
    batch, total = list[str](), 0
    for key in sorted(sizes, key=lambda each: -sizes[each]):
        if batch and total >= limit:
            yield batch
            batch, total = [], 0
        batch.append(key)
        total += sizes[key]
    yield from [batch] * bool(batch)


def _run(jobs: list[Job], commands: Commands, directory: Path) -> None:
    command = [sys.executable, "-m", "pyfuzz.compiler.backend"]
    commands.run(f"run the {jobs[0].kind.name} passes", command, directory, pickle.dumps(jobs))
