"""What a campaign and its workers tell each other. It loads without numba."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyfuzz.executor.failure import Failure
from pyfuzz.executor.launch import Executable
from pyfuzz.search.feedback import Novelty
from pyfuzz.search.tuning import DEFAULT_SCHEDULE

if TYPE_CHECKING:
    from pyfuzz.corpus.grammar import Grammar

SEED, SYNC = "seed", "sync"
"""The stages of entries that come from files. A seed is kept whether or not it is new."""
OVERSIZED = "oversized"
"""The stage of entries that are too slow for the search's own limits."""


class Entry(NamedTuple):
    """An input of the corpus."""

    data: bytes
    stage: str = ""
    """What made it. Empty for another worker's entry, which the campaign has already."""
    parent: bytes | None = None
    source: Path | None = None
    novelty: Novelty = Novelty(np.zeros(0, np.uint32), np.zeros(0, np.uint8))
    executions: int = 0
    """How many of its report's executions came before it."""


@dataclass(frozen=True)
class WorkerConfig:
    builds: Mapping[str, Executable]
    """By kind. The sanitized build follows in a request, since fuzzing starts before it is made."""
    seed: int
    max_length: int | None = None
    tokens: Sequence[bytes] = ()
    mutator: Path | None = None
    grammar: Grammar | None = None
    schedule: str = DEFAULT_SCHEDULE
    sanitizes: bool = False
    checks_corpus: bool = False
    """One worker of a campaign sanitizes and audits the entries of all."""
    goals: Sequence[int] = ()
    """The blocks to aim at."""


class Request(NamedTuple):
    inputs: Sequence[Entry] = ()
    """To be run first, and added to the corpus."""
    seconds: float = 0.0
    """How long to search."""
    runs: int | None = None
    """The most executions to search for."""
    builds: Mapping[str, Executable] = {}
    needs_fork_mode: bool = False
    distrusts_snapshots: bool = False
    muted: Sequence[int] = ()
    """The addresses of the checks that have raised only false alarms."""
    longest_input: float = math.inf
    """In seconds. One that takes longer is a suspected hang, so that the run can end on time."""
    is_last: bool = False
    """Asks the stages to work off their backlog."""
    harness: str = ""
    config: WorkerConfig | None = None
    """It comes with a process's first request for each harness."""


@dataclass
class Report:
    """What a worker has done since its last report."""

    entries: list[Entry] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    """Those that look new."""
    failure_counts: Counter[Hashable] = field(default_factory=Counter)
    """Of all failures, by signature."""
    mutator_failure: tuple[str, Failure] | None = None
    """With the name of the harness's function that failed."""
    notes: list[str] = field(default_factory=list)
    libraries: list[Path] = field(default_factory=list)
    """Those that the target was seen to open."""
    executions: int = 0
    checked: int = 0
    """Those of the executions whose memory accesses were checked."""
    sanitized: int = 0
    backlog: int = 0
    favoured: int = 0
    mode: str = ""
    reached: Sequence[int] = ()
    """The features that only start-up or failing inputs have reached."""
    unstable: Sequence[int] = ()
