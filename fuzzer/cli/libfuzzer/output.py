"""The files, lines and exit statuses that scripts expect of libFuzzer."""

import hashlib
import os
import resource
import sys
from pathlib import Path

from pyfuzz.campaign.stats import Stats
from pyfuzz.cli.libfuzzer.flags import Flags
from pyfuzz.cli.paths import write_output
from pyfuzz.report.text import printable
from pyfuzz.triage.fault import (
    ABORT,
    EXIT,
    LEAK,
    OUT_OF_MEMORY,
    OVERWRITES_INPUT,
    TIMEOUT,
    Detector,
    Fault,
)

SANITIZER_STATUS, _OUT_OF_MEMORY_STATUS = 1, 71
_PREFIXES = {TIMEOUT: "timeout", OUT_OF_MEMORY: "oom", LEAK: "leak"}
_OWN_ERRORS = {
    TIMEOUT: "timeout",
    OUT_OF_MEMORY: "out-of-memory",
    ABORT: "deadly signal",
    EXIT: "fuzz target exited",
    OVERWRITES_INPUT: "fuzz target overwrites its const input",
}
"""The kinds that libFuzzer reports itself. A sanitizer reports the others."""


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def sha1(data: bytes) -> str:
    return hashlib.sha1(data, usedforsecurity=False).hexdigest()


def write_artifact(flags: Flags, data: bytes, name: str) -> Path:
    path = flags.exact_artifact_path or f"{flags.artifact_prefix or './'}{name}"
    write_output(Path(path), data)
    say(f"artifact_prefix='{flags.artifact_prefix or './'}'; Test unit written to {path}")
    return Path(path)


def report_failure(flags: Flags, fault: Fault, data: bytes) -> None:
    tool = _tool(fault)
    reason = _OWN_ERRORS.get(fault.kind, "detected memory leaks" if fault.kind == LEAK else "")
    stack = (f"    #{n} in {f.function} {f.file}:{f.line}" for n, f in enumerate(fault.frames))
    place = (
        f" {fault.culprit.file}:{fault.culprit.line} in {fault.culprit.function}"
        if fault.culprit
        else ""
    )
    kind = {"segv": "SEGV", "fpe": "FPE"}.get(fault.kind, fault.kind)
    say(fault.output)
    if not fault.details.startswith("=="):
        say(f"=={os.getpid()}== ERROR: {tool}: {reason or kind}\n{fault.message}")
    say(fault.details or "\n".join(stack))
    say(f"SUMMARY: {tool}: {reason or kind + place}")
    write_artifact(flags, data, f"{_PREFIXES.get(fault.kind, 'crash')}-{sha1(data)}")


def exit_status(flags: Flags, fault: Fault) -> int:
    if fault.kind == TIMEOUT:
        return flags.timeout_exitcode
    if fault.kind == OUT_OF_MEMORY:
        return _OUT_OF_MEMORY_STATUS
    return flags.error_exitcode if fault.kind in (*_OWN_ERRORS, LEAK) else SANITIZER_STATUS


def status_line(event: str, stats: Stats) -> str:
    return (
        f"#{stats.execs}\t{event} cov: {stats.edges_covered} ft: {stats.edges_covered} "
        f"corp: {stats.corpus_count} exec/s: {stats.execs_per_sec:.0f} rss: {_peak_mb()}Mb"
    )


def final_stats(stats: Stats, added: int) -> str:
    figures = {
        "number_of_executed_units": stats.execs,
        "average_exec_per_sec": int(stats.execs_per_sec),
        "new_units_added": added,
        "peak_rss_mb": _peak_mb(),
    }
    return "\n".join(f"{f'stat::{name}:':<31} {value}" for name, value in figures.items())


def _tool(fault: Fault) -> str:
    if fault.kind in _OWN_ERRORS:
        return "libFuzzer"
    if fault.detector is Detector.UNDEFINED_BEHAVIOUR:
        return "UndefinedBehaviorSanitizer"
    named = (n for n in ("MemorySanitizer", "ThreadSanitizer") if n in fault.details)
    return "LeakSanitizer" if fault.kind == LEAK else next(named, "AddressSanitizer")


def _peak_mb() -> int:
    users = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return max(resource.getrusage(each).ru_maxrss for each in users) >> 10
