"""The findings in a campaign's directory."""

import json
import re
import shutil
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from pyfuzz.cache import digest
from pyfuzz.corpus.cases import Case
from pyfuzz.corpus.store import Store, read_json, sync, write_atomically
from pyfuzz.passes.processors import ORIGINAL
from pyfuzz.triage.blame import make_id
from pyfuzz.triage.fault import TIMEOUT, Access, Cause, Conditions, Detector, Fault
from pyfuzz.triage.finding import Finding, Variant, gravest_first
from pyfuzz.triage.symbolizer import Frame

FORMAT_VERSION = 2


class FindingStore:
    """Each finding is one input in `crashes` or `hangs`, and one report in `findings`."""

    def __init__(self, instance: Path) -> None:
        self._instance = instance
        self._reports = instance / "findings"
        self._unexamined = self._reports / "unexamined"
        self._draft = self._reports / ".input.draft"

    def load(self) -> list[Finding]:
        """Those whose input is still there, oldest first."""
        paths = sorted(self._reports.glob("*.json"))
        findings = [read_json(path, FORMAT_VERSION, self._decode) for path in paths]
        return [finding for finding in findings if finding.input.exists()]

    def load_open(self) -> list[Finding]:
        return gravest_first(each for each in self.load() if not each.fixed)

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

    def waiting_inputs(self) -> list[Path]:
        """All that were saved and have no report."""
        return self.unreported_inputs() + self.held_inputs()

    def add_input(self, fault: Fault, data: bytes, **fields: object) -> Path:
        folder = "hangs" if fault.kind == TIMEOUT else "crashes"
        store = Store(self._instance / folder)
        return store.directory / store.add(data, **fields)

    def add_variant(self, finding: Finding, fault: Fault, data: bytes) -> None:
        """Write its input. The report follows with the next `save`."""
        directory = self._reports / f"{_name(finding)}-stacks"
        directory.mkdir(exist_ok=True)
        finding.variants = [*finding.variants, Variant(fault, directory / digest(data))]
        self._write_input(finding, directory / digest(data), data)

    def save(self, finding: Finding, case: Case | None = None, *, is_news: bool = True) -> None:
        """Write the report, and replace the finding's inputs if a case is given.

        Unless only its count has changed, it is on the disk itself when this returns.
        """
        self._reports.mkdir(exist_ok=True)
        outdated = finding.earlier_inputs if case else None
        if case:
            finding.earlier_inputs = self._save_earlier(finding, case.earlier)
            self._write_input(finding, finding.input, case.data)
        path, text = self._reports / f"{_name(finding)}.json", self._encode(finding)
        write_atomically(path, text.encode(), is_synced=True)
        if is_news:
            sync(self._reports, self._instance)
        if outdated and outdated != finding.earlier_inputs:
            shutil.rmtree(outdated, ignore_errors=True)

    def _write_input(self, finding: Finding, path: Path, data: bytes) -> None:
        write_atomically(path, data, self._draft, is_synced=True)
        sync(path.parent)
        finding.digests[path.name] = digest(data)

    def _save_earlier(self, finding: Finding, inputs: list[bytes]) -> Path | None:
        if not inputs:
            return None
        directory = self._reports / f"{_name(finding)}-earlier-{len(inputs)}"
        directory.mkdir(exist_ok=True)
        for index, data in enumerate(inputs):
            write_atomically(directory / f"{index:07}", data, self._draft)
        sync(*directory.iterdir(), directory)
        finding.digests[directory.name] = digest(*inputs)
        return directory

    def _encode(self, finding: Finding) -> str:
        def relative(path: Path) -> str:
            return str(path.relative_to(self._instance))

        record = {each.name: getattr(finding, each.name) for each in fields(finding)} | {
            "version": FORMAT_VERSION,
            "fault": asdict(finding.fault),
            "conditions": asdict(finding.conditions),
            "count": max(finding.count, 1),
            "input": relative(finding.input),
            "earlier_inputs": finding.earlier_inputs and finding.earlier_inputs.name,
            "variants": [(asdict(each.fault), relative(each.input)) for each in finding.variants],
        }
        del record["targets"]
        return json.dumps(record, indent=1)

    def _decode(self, record: dict[str, Any]) -> Finding:
        if record.pop("version") == 1:
            _upgrade_format_1(record)
        conditions, earlier = record["conditions"], record["earlier_inputs"]
        variants = [(_fault(fault), self._instance / path) for fault, path in record["variants"]]
        decoded = {
            "fault": _fault(record["fault"]),
            "input": self._instance / record["input"],
            "conditions": Conditions(
                **conditions | {"sanitizers": tuple(conditions["sanitizers"])}
            ),
            "machines": record.get("machines", [ORIGINAL.machine]),
            "earlier_inputs": self._reports / earlier if earlier else None,
            "variants": [Variant(fault, path) for fault, path in variants],
        }
        return Finding(**record | decoded)


def _name(finding: Finding) -> str:
    number = finding.input.name.split(",")[0].removeprefix("id:")
    return f"{finding.input.parent.name}-{number}"


def _fault(record: dict[str, Any]) -> Fault:
    stacks: dict[str, Any] = {
        key: tuple(Frame(*frame) for frame in record.get(key, ()))
        for key in ("frames", "allocated", "freed")
    }
    access, cause = Access(*record["access"]), Cause(*record["cause"])
    parts: dict[str, Any] = {
        "detector": Detector(record["detector"]),
        "access": access,
        "cause": cause,
    }
    return Fault(**record | stacks | parts)


def _upgrade_format_1(record: dict[str, Any]) -> None:
    fault, stamp = record["fault"], re.search(r",time:(\d+)", record["input"])
    fault |= {"detector": fault.pop("witness"), "cause": ()}
    fault["access"] = [fault["message"].startswith("write")]
    function = fault["frames"][0][0] if fault["frames"] else ""
    record |= {
        "variants": [],
        "is_minimized": True,
        "seconds": int(stamp[1]) / 1000 if stamp else 0,
    }
    record["id"] = make_id(fault["kind"], function, record["input"])
