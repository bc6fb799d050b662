"""What the benchmark asks of a fuzzer."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benchmarks.recipes import Target


@dataclass(frozen=True)
class Settings:
    """The conditions that all fuzzers share."""

    seconds: int
    core: int
    seed: int
    sanitize: bool
    max_length: int = 4096
    keep_replaced_inputs: bool = False  # They show when their coverage was first reached.
    dictionary: Path | None = None

    @property
    def sanitizers(self) -> str:
        return "with sanitizers" if self.sanitize else "no sanitizers"


@dataclass(frozen=True)
class Campaign:
    """What one fuzzer did on one target."""

    executions: int
    seconds: float
    corpus: Path
    found_after: Mapping[Path, float]  # For each input, seconds since the process started.
    mode: str | None = None  # How the inputs were run, if the fuzzer reports it.
    edges: int | None = None  # Covered, by the fuzzer's own count, which no other shares.
    checked_executions: int | None = None  # Those under memory checks, if that is not all.

    @property
    def executions_per_second(self) -> float:
        return self.executions / self.seconds


class Fuzzer(Protocol):
    name: str

    def version(self) -> str:
        """Also checks that the fuzzer is installed."""

    def build(self, target: Target, settings: Settings) -> None:
        """Fill the caches, so that `fuzz` compiles nothing."""

    def fuzz(self, target: Target, settings: Settings, directory: Path) -> Campaign:
        """Run on `settings.core`, leaving the corpus and a log in `directory`."""
