"""pyfuzz, driven by its command line as a user would."""

import json
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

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


def clang() -> tuple[Path, str]:
    """The path and version of the clang that pyfuzz picks."""
    report = json.loads(run([executable(), "doctor", "--json"]))
    return Path(report["clang"]), str(report["version"])


def target_command(name: str, target: Target, *options: str | Path) -> Command:
    """The subcommand `name` on the sources of `target`."""
    return [executable(), name, *target.arguments, *options, *_after_dashes(target)]


def run_command(arguments: Sequence[str], output: Path, *, sanitize: bool) -> list[str]:
    """`pyfuzz run` with one worker, and with its default sanitizers or none."""
    sanitizers = [] if sanitize else ["--sanitize", "none"]
    return [str(executable()), "run", *arguments, "-o", str(output), *sanitizers, "-j", "1"]


def warm_up(arguments: Sequence[str], *, sanitize: bool, ending: Sequence[str] = ()) -> str:
    """Run one input, which fills pyfuzz's caches of builds and mutators. Returns the summary."""
    with tempfile.TemporaryDirectory() as scratch:
        command = run_command(arguments, Path(scratch) / "out", sanitize=sanitize)
        return run([*command, "--runs", "1", "--json", *ending], statuses=RUN_STATUSES)


def seeded_arguments(target: Target) -> list[str]:
    return [*target.arguments, "-i", str(target.seeds)]


class Pyfuzz:
    name = "pyfuzz"

    def __init__(self, extra_options: Sequence[str] = ()) -> None:
        self._extra_options = extra_options

    def version(self) -> str:
        return run([executable(), "--version"]).strip()

    def build(self, target: Target, settings: Settings) -> None:
        self._warm_up(target, settings)

    def edges_of_seeds(self, target: Target, settings: Settings) -> int:
        return int(parse_summary(self._warm_up(target, settings))["edges_covered"])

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
        summary = parse_summary(transcript.stdout, transcript.stderr)
        corpus = directory / summary["corpus_dir"]
        found_after = seconds_to_write(corpus, transcript.started_at)
        return Campaign(
            summary["execs"],
            summary["seconds"],
            corpus,
            found_after,
            mode=summary["mode"],
            edges=summary["edges_covered"],
            checked_executions=summary.get("checked_execs", 0),
        )

    def _warm_up(self, target: Target, settings: Settings) -> str:
        announce(f"Warming up {target.name} for {self.name}")
        arguments = seeded_arguments(target)
        return warm_up(arguments, sanitize=settings.sanitize, ending=self._ending(target))

    def _ending(self, target: Target) -> list[str]:
        """The extra options come last, so that they override the benchmark's own."""
        return [*self._extra_options, *_after_dashes(target)]


def parse_summary(output: str, errors: str = "") -> Any:
    try:
        return json.loads(output)
    except json.JSONDecodeError:
        # An uncaught exception also ends Python with status 1.
        raise BenchmarkError(f"pyfuzz printed no summary.\n{errors}") from None


def _after_dashes(target: Target) -> list[str]:
    return ["--", *target.program_arguments] if target.program_arguments else []
