"""pyfuzz's trials, with its default options. A crash counts once its input is in crashes/."""

import shutil
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.bugs.trials import Trial
from benchmarks.fuzzers.interface import Settings
from benchmarks.fuzzers.pyfuzz import RUN_STATUSES, parse_summary, seeded_arguments
from benchmarks.pinning import run_pinned
from benchmarks.recipes import EMPTY_TARGET, Target, prepare
from benchmarks.tools import announce, run

_POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Variant:
    """Which pyfuzz runs, and how."""

    executable: Path
    options: Sequence[str]
    env: Mapping[str, str]

    def version(self) -> str:
        return run([self.executable, "--version"], env=self.env).strip()

    def build(self, target: Target) -> None:
        announce(f"Warming up {target.name} for pyfuzz")
        with tempfile.TemporaryDirectory() as scratch:
            command = self._command(target, Path(scratch) / "out", "--runs", "1")
            run(command, env=self.env, statuses=RUN_STATUSES)

    def hunt(self, target: Target, settings: Settings, directory: Path) -> Trial:
        announce(f"Fuzzing {target.name} with pyfuzz, seed {settings.seed}")
        directory.mkdir(parents=True)
        command = self._command(
            target,
            directory / "out",
            *("--time", str(settings.seconds)),
            *("--max-len", str(settings.max_length)),
            *("--seed", str(settings.seed)),
        )
        crashes = directory / "out" / "default" / "crashes"
        with _copying(crashes, directory / "versions") as seen_at:
            log = run_pinned(command, settings.core, directory, env=self.env, statuses=RUN_STATUSES)
        summary = parse_summary(log.stdout, log.stderr)
        checked = summary.get("checked_execs")
        trial = Trial(
            {f"versions/{name}": at - log.started_at for name, at in seen_at.items()},
            None if checked is None else checked / summary["seconds"],
        )
        trial.save(directory)
        return trial

    @contextmanager
    def with_cold_cache(self) -> Iterator[Variant]:
        """With a cache that holds the mutators and the runtime, but no library's build."""
        with tempfile.TemporaryDirectory() as cache:
            cold = Variant(self.executable, self.options, {**self.env, "PYFUZZ_CACHE": cache})
            cold.build(prepare(EMPTY_TARGET))
            yield cold

    def _command(self, target: Target, output: Path, *options: str) -> list[str | Path]:
        fixed = ("-o", str(output), "-j", "1", "--json")
        return [self.executable, "run", *seeded_arguments(target), *fixed, *options, *self.options]


@contextmanager
def _copying(watched: Path, copies: Path) -> Iterator[dict[str, float]]:
    """Copies each version of each file, since a minimized input replaces the first one.

    Yields the Unix time at which each copy's original was first seen.
    """
    copies.mkdir()
    seen_at: dict[str, float] = {}
    versions: set[tuple[str, int, int]] = set()
    ended = threading.Event()

    def look() -> None:
        for path in watched.glob("[!.]*"):
            try:
                status = path.stat()
                version = (path.name, status.st_mtime_ns, status.st_size)
                if version not in versions and not path.name.startswith("README"):
                    now, copy = time.time(), f"{len(versions):04}"
                    shutil.copyfile(path, copies / copy)
                    versions.add(version)
                    seen_at[copy] = now
            except FileNotFoundError:
                continue  # Renamed meanwhile. The next look finds it.

    def watch() -> None:
        while not ended.wait(_POLL_SECONDS):
            look()
        look()

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield seen_at
    finally:
        ended.set()
        watcher.join()
