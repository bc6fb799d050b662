"""What a user says about a run."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class CampaignOptions:
    seeds: tuple[Path, ...] = ()
    dictionaries: tuple[Path, ...] = ()
    seconds: float | None = None
    runs: int | None = None
    seed: int | None = None
    max_length: int | None = None
    stop_on_finding: bool = False
