"""pyfuzz, driven by its command line as a user would."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.fuzzers.interface import Campaign, Settings
from benchmarks.inputs import seconds_to_write
from benchmarks.pinning import run_pinned
from benchmarks.recipes import Target
from benchmarks.tools import BenchmarkError, Command, announce, run

RUN_STATUSES = (0, 1)  # 1 means findings, which is no failure.


def executable() -> Path:
    path = Path(sys.executable).with_name("pyfuzz")
    if not path.exists():
        raise BenchmarkError(f"{path} is missing. Run: {sys.executable} -m pip install -e .")
    return path


def target_command(name: str, target: Target, *options: str | Path) -> Command:
    """The subcommand `name` on the sources of `target`."""
    return [executable(), name, *target.arguments, *options, *_after_dashes(target)]


def run_command(arguments: Sequence[str], output: Path, *, sanitize: bool) -> list[str]:
    """`pyfuzz run` with one worker, and with its default sanitizers or none."""
    sanitizers = [] if sanitize else ["--sanitize", "none"]
    return [str(executable()), "run", *arguments, "-o", str(output), *sanitizers, "-j", "1"]


def warm_up(arguments: Sequence[str], *, sanitize: bool, ending: Sequence[str] = ()) -> None:
    """Run one input, which leaves the builds and the compiled mutators in pyfuzz's caches."""
    with tempfile.TemporaryDirectory() as scratch:
        command = run_command(arguments, Path(scratch) / "out", sanitize=sanitize)
        run([*command, "--runs", "1", "--json", *ending], statuses=RUN_STATUSES)


def seeded_arguments(target: Target) -> list[str]:
    return [*target.arguments, "-i", str(target.seeds)]


class Pyfuzz:
    name = "pyfuzz"

    def __init__(self, extra_options: Sequence[str] = ()) -> None:
        self._extra_options = extra_options

    def version(self) -> str:
        return run([executable(), "--version"]).strip()

    def build(self, target: Target, settings: Settings) -> None:
        announce(f"Warming up {target.name} for {self.name}")
        warm_up(seeded_arguments(target), sanitize=settings.sanitize, ending=self._ending(target))

    def fuzz(self, target: Target, settings: Settings, directory: Path) -> Campaign:
        command = [
            *run_command(seeded_arguments(target), directory / "out", sanitize=settings.sanitize),
            *("--time", str(settings.seconds)),
            *("--max-len", str(settings.max_length)),
            *("--seed", str(settings.seed)),
            "--json",
            *self._ending(target),
        ]
        transcript = run_pinned(command, settings.core, directory, statuses=RUN_STATUSES)
        try:
            summary = json.loads(transcript.stdout)
        except json.JSONDecodeError:
            # An uncaught exception also ends Python with status 1.
            raise BenchmarkError(f"pyfuzz printed no summary:\n{transcript.stderr}") from None
        corpus = directory / summary["corpus_dir"]
        found_after = seconds_to_write(corpus, transcript.started_at)
        return Campaign(
            summary["execs"], summary["seconds"], corpus, found_after, mode=summary["mode"]
        )

    def _ending(self, target: Target) -> list[str]:
        """The extra options come last, so that they override the benchmark's own."""
        return [*self._extra_options, *_after_dashes(target)]


def _after_dashes(target: Target) -> list[str]:
    return ["--", *target.program_arguments] if target.program_arguments else []
