"""What a user says about a run."""

from dataclasses import dataclass, replace
from pathlib import Path

from pyfuzz.search.tuning import DEFAULT_SCHEDULE


@dataclass(frozen=True)
class CampaignOptions:
    seeds: tuple[Path, ...] = ()
    dictionaries: tuple[Path, ...] = ()
    seconds: float | None = None
    runs: int | None = None
    seed: int | None = None
    max_length: int | None = None
    stop_on_finding: bool = False
    mutator: Path | None = None
    schedule: str = DEFAULT_SCHEDULE
    plateau: float | None = None
    """End after this many seconds without a new edge."""
    jobs: int | None = None
    """By default all usable cores, or one if `runs` is given, so that the run can repeat."""
    ray: str | None = None
    known: tuple[Path, ...] = ()
    """Inputs that are known to fail. Their bugs are marked, and do not stop the run."""
    embed_sources: bool = False
    """Put a copy of the sources into the campaign's directory, for use on other machines."""
    api: tuple[Path, ...] = ()
    """A library's public headers. Harnesses are then written even if it has a `main()`."""

    diff: str | None = None
    """A git revision. The run is aimed at what has changed since the merge base with it."""
    grammar: Path | None = None
    """Of the inputs, in Lark's EBNF."""

    def after(self, seconds: float, runs: int) -> CampaignOptions:
        """With what is left of the limits."""
        return replace(
            self,
            seconds=self.seconds and max(self.seconds - seconds, 0),
            runs=self.runs and max(self.runs - runs, 0),
        )
