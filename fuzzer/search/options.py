"""What a user says about the search. The command line reads this, so it imports nothing heavy."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

SCHEDULES = ("favoured", "branches", "descendants", "memory")
DEFAULT_SCHEDULE = "branches"


@dataclass(frozen=True)
class SearchOptions:
    seed: int
    runs: int | None = None
    max_length: int | None = None
    tokens: Sequence[bytes] = ()
    mutator: Path | None = None
    schedule: str = DEFAULT_SCHEDULE
