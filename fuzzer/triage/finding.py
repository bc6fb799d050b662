"""Distinct bugs, and their place in a campaign's directory."""

import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pyfuzz.cache import digest
from pyfuzz.corpus.store import Store, read_json, write_atomically
from pyfuzz.triage.fault import TIMEOUT, Conditions, Detector, Fault
from pyfuzz.triage.reproducer import Case, Verdict
from pyfuzz.triage.symbolizer import Frame

FORMAT_VERSION = 1


@dataclass(eq=False)
class Finding:
    fault: Fault
    input: Path
    conditions: Conditions
    count: int = 1
    reproducible: bool = True
    """Whether the input shows the bug by itself, in a fresh process."""
    earlier_inputs: Path | None = None
    """A directory of the inputs that must run before it."""
    fixed: bool = False

    @property
    def was_reproduced(self) -> bool:
        return self.reproducible or self.earlier_inputs is not None

    def is_improved_by(self, fault: Fault, verdict: Verdict) -> bool:
        """Whether the verdict is a better report of this bug than the one on file."""
        new = verdict.is_standalone, verdict.reproduced, fault.detector
        return self.fixed or new > (self.reproducible, self.was_reproduced, self.fault.detector)

    def as_json(self) -> dict[str, Any]:
        return {
            "kind": self.fault.kind,
            "message": self.fault.message,
            "input": str(self.input),
            "frames": [frame._asdict() for frame in self.fault.frames],
            "count": max(self.count, 1),
            "reproducible": self.reproducible,
            "earlier_inputs": self.earlier_inputs and str(self.earlier_inputs),
        }

    def earlier_paths(self) -> list[Path]:
        return sorted(self.earlier_inputs.iterdir()) if self.earlier_inputs else []

    def case(self) -> Case:
        return Case(self.input.read_bytes(), [path.read_bytes() for path in self.earlier_paths()])


def known_as(fault: Fault, findings: list[Finding]) -> Finding | None:
    return next((each for each in findings if each.fault.is_same_bug(fault)), None)


class FindingStore:
    """Each finding is one input in `crashes` or `hangs`, and one report in `findings`."""

    def __init__(self, instance: Path) -> None:
        self._instance = instance
        self._reports = instance / "findings"
        self._unexamined = self._reports / "unexamined"
        self._draft = self._reports / ".input.draft"

    def load(self) -> list[Finding]:
        """Those whose input is still there, oldest first."""
        findings = [
            read_json(path, FORMAT_VERSION, self._decode)
            for path in sorted(self._reports.glob("*.json"))
        ]
        return [finding for finding in findings if finding.input.exists()]

    def unreported_inputs(self) -> list[Path]:
        reported = {finding.input for finding in self.load()}
        stored = [*self._instance.glob("crashes/id:*"), *self._instance.glob("hangs/id:*")]
        return sorted(set(stored) - reported)

    def hold(self, data: bytes) -> None:
        """Keep a failing input until it has been examined, in case the run is killed first."""
        self._unexamined.mkdir(parents=True, exist_ok=True)
        write_atomically(self._unexamined / digest(data), data, self._reports / ".held.draft")

    def release(self, data: bytes) -> None:
        (self._unexamined / digest(data)).unlink(missing_ok=True)

    def held_inputs(self) -> list[Path]:
        return sorted(self._unexamined.glob("*"))

    def add_input(self, fault: Fault, data: bytes, **fields: object) -> Path:
        folder = "hangs" if fault.kind == TIMEOUT else "crashes"
        store = Store(self._instance / folder)
        return store.directory / store.add(data, **fields)

    def save(self, finding: Finding, case: Case | None = None) -> None:
        """Write the report, and replace the finding's inputs if a case is given."""
        self._reports.mkdir(exist_ok=True)
        number = finding.input.name.split(",")[0].removeprefix("id:")
        name = f"{finding.input.parent.name}-{number}"
        outdated = finding.earlier_inputs if case else None
        if case:
            finding.earlier_inputs = self._save_earlier(name, case.earlier)
            write_atomically(finding.input, case.data, self._draft)
        record: dict[str, Any] = asdict(finding) | {
            "version": FORMAT_VERSION,
            "count": max(finding.count, 1),
            "input": str(finding.input.relative_to(self._instance)),
            "earlier_inputs": finding.earlier_inputs and finding.earlier_inputs.name,
        }
        del record["fault"]["freed_by"]
        record["fault"]["witness"] = record["fault"].pop("detector")  # Its name in format 1.
        write_atomically(self._reports / f"{name}.json", json.dumps(record, indent=1).encode())
        if outdated and outdated != finding.earlier_inputs:
            shutil.rmtree(outdated)

    def _save_earlier(self, name: str, inputs: list[bytes]) -> Path | None:
        if not inputs:
            return None
        directory = self._reports / f"{name}-earlier-{len(inputs)}"
        directory.mkdir(exist_ok=True)
        for index, data in enumerate(inputs):
            write_atomically(directory / f"{index:07}", data, self._draft)
        return directory

    def _decode(self, record: dict[str, Any]) -> Finding:
        conditions = record["conditions"]
        conditions["sanitizers"] = tuple(conditions["sanitizers"])
        fault = record["fault"]
        fault["frames"] = tuple(Frame(*frame) for frame in fault["frames"])
        fault["detector"] = Detector(fault.pop("witness"))
        earlier = record["earlier_inputs"]
        return Finding(
            Fault(**fault),
            self._instance / record["input"],
            Conditions(**conditions),
            record["count"],
            record["reproducible"],
            self._reports / earlier if earlier else None,
            record["fixed"],
        )
