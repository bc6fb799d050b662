"""Findings in SARIF 2.1.0, which code-scanning pages read."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote_from_bytes

from pyfuzz import __version__
from pyfuzz.report.text import printable
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.symbolizer import Frame

Json = dict[str, Any]
_ESCAPES = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})
"""SARIF reads brackets as a link, and braces as a placeholder."""


def to_sarif(findings: Sequence[Finding], root: Path, has_baseline: bool = False) -> Json:
    """Files below `root` are named relative to it, so that a page finds them in a repository."""
    kinds = sorted({finding.fault.kind for finding in findings})
    rules = [{"id": kind, "shortDescription": {"text": kind.replace("-", " ")}} for kind in kinds]
    results = [_result(finding, kinds, root) for finding in findings]
    for result, finding in zip(results, findings if has_baseline else (), strict=False):
        result["baselineState"] = "unchanged" if finding.known else "new"
    run = {
        "tool": {"driver": {"name": "pyfuzz", "version": __version__, "rules": rules}},
        "originalUriBaseIds": {"SRCROOT": {"uri": root.as_uri().rstrip("/") + "/"}},
        "results": results,
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding, kinds: list[str], root: Path) -> Json:
    fault = finding.fault
    artifact = _artifact(finding.input.absolute(), root)
    text = printable(f"{fault.kind}: {fault.message}").translate(_ESCAPES)
    whole_input = {"physicalLocation": {"artifactLocation": artifact, "region": {"startLine": 1}}}
    named = {"The fault": fault.frames, "Freed": fault.freed, "Allocated": fault.allocated}
    stacks = [
        {"message": {"text": name}, "frames": [{"location": _location(n, root)} for n in frames]}
        for name, frames in named.items()
        if frames
    ]
    return {
        "ruleId": fault.kind,
        "ruleIndex": kinds.index(fault.kind),
        "level": "error" if fault.is_fatal else "warning",
        "message": {"text": text},
        "locations": [_location(fault.culprit, root) if fault.culprit else whole_input],
        "partialFingerprints": {"pyfuzzFindingId/v1": finding.id},
        "stacks": stacks,
        "attachments": [{"artifactLocation": artifact, "description": {"text": "The input"}}],
        "occurrenceCount": max(finding.count, 1),
    }


def _location(frame: Frame, root: Path) -> Json:
    physical = {"artifactLocation": _artifact(Path(frame.file), root)}
    region = {"region": {"startLine": frame.line or 1}}  # Code-scanning pages require a line.
    return {
        "physicalLocation": physical | region,
        "logicalLocations": [{"fullyQualifiedName": printable(frame.function), "kind": "function"}],
    }


def _artifact(path: Path, root: Path) -> Json:
    if path.is_relative_to(root):
        return {"uri": quote_from_bytes(bytes(path.relative_to(root))), "uriBaseId": "SRCROOT"}
    return {"uri": path.as_uri()}
