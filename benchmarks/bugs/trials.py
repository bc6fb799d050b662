"""One fuzzer's run on one target, as the crashing inputs that it saved and their times."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

_RECORD = "trial.json"


@dataclass(frozen=True)
class Trial:
    crashes: Mapping[str, float]  # By path in the trial's directory: seconds since the start.
    checked_per_second: float | None  # Executions under memory checks, if the fuzzer counts them.
    build_seconds: float = 0.0

    def save(self, directory: Path) -> None:
        (directory / _RECORD).write_text(json.dumps(asdict(self), indent=2))

    @staticmethod
    def load(directory: Path) -> Trial:
        return Trial(**json.loads((directory / _RECORD).read_text()))
