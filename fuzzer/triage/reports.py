"""Reading the stacks and sanitizer reports that the runtime recorded for an input."""

import os
import re
import signal
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from pyfuzz.executor.failure import STACK, Failure
from pyfuzz.executor.outcome import Outcome, Status
from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.triage.fault import (
    EXIT,
    LEAK,
    OUT_OF_MEMORY,
    OVERWRITES_INPUT,
    STACK_OVERFLOW,
    TIMEOUT,
    Access,
    Detector,
    Fault,
)
from pyfuzz.triage.objects import describe_access
from pyfuzz.triage.symbolizer import Frame, Symbolizer

_FRAME = re.compile(r"^#(\d+) (.*)\+(0x[0-9a-f]+)$", re.MULTILINE)
_HEADING = re.compile(
    r"^(?:==pyfuzz== (?P<event>[\w-]+) at (?P<address>\w+)(?P<writing> writing)?"
    r"|.*: runtime error: (?P<undefined>.*)"
    r"|(?P<leak>(?:Direct|Indirect) leak of .*) allocated from:"
    r"|(?:==\d+==ERROR|WARNING|==\d+==WARNING(?=: Memory)): "
    r"(?!Leak\w+: detected)\w+Sanitizer: (?P<error>.*))$",
    re.MULTILINE,
)
_SUMMARY = re.compile(r"^SUMMARY: \w+Sanitizer: (.*?)(?: \(.*| /.*| \S+:\d.*| )?$", re.MULTILINE)
_ORIGIN = re.compile(r"Uninitialized value was (created by .*?)(?: in the stack frame.*)?$", re.M)
_NOISE = re.compile(
    r"^(?:SUMMARY: |Shadow bytes around|==\d+==ABORTING).*", re.MULTILINE | re.DOTALL
)

_SIGNAL_KINDS = {signal.SIGSEGV: "segv", signal.SIGBUS: "segv", signal.SIGFPE: "fpe"}
_ALLOCATION = re.compile(r"^(?:previously )?allocated by thread|^Address .* in frame$", re.M)
_OUTPUT_LINES, _OUTPUT_BYTES = 12, 2000
_TOO_BIG = ("allocation-size-too-big", "calloc-overflow", "reallocarray-overflow", "rss-limit")


@dataclass(frozen=True)
class ReportReader:
    symbolizer: Symbolizer
    binary: Path

    def faults(self, outcome: Outcome | Failure, output: bytes = b"") -> list[Fault]:
        """In order of occurrence. A fatal one comes last."""
        lines = output[-_OUTPUT_BYTES:].decode(errors="replace").strip("\n").split("\n")
        last = "\n".join(lines[-_OUTPUT_LINES:])
        return [replace(each, output=last) for each in self._read(outcome, output)]

    def _read(self, outcome: Outcome | Failure, output: bytes) -> list[Fault]:
        sections = list(_sections(outcome.report))
        faults = [self._undefined(each, text) for each, text in sections if each["undefined"]]
        if outcome.failed:
            return [*faults, self._fatal(outcome, sections, output)]
        leaks = [(each["leak"], text) for each, text in sections if each["leak"]]
        # An indirect leak is a symptom, unless the blocks form a cycle.
        leaks = [leak for leak in leaks if leak[0].startswith("Direct")] or leaks[:1]
        return faults + [self._fault(LEAK, *leak, Detector.LEAK_CHECK) for leak in leaks]

    def _undefined(self, heading: re.Match[str], text: str) -> Fault:
        kind = _kind(text, "undefined-behavior")
        return self._fault(kind, heading["undefined"], text, Detector.UNDEFINED_BEHAVIOUR)

    def _fatal(
        self, outcome: Outcome | Failure, sections: list[tuple[re.Match[str], str]], output: bytes
    ) -> Fault:
        samples = [text for heading, text in sections if heading["event"] == "sample"]
        if outcome.status is Status.TIMEOUT:
            frames, last = _common_callers([self._own_frames(text) for text in samples])
            return Fault(TIMEOUT, "it ran past the time limit", frames, Detector.SYSTEM, "", last)
        if outcome.status is Status.OUT_OF_MEMORY:
            text = "".join(samples or (text for _, text in sections))
            return self._fault(
                OUT_OF_MEMORY, "it went past the memory limit", text, Detector.SYSTEM
            )
        for heading, text in sections:
            if heading["error"]:
                return self._sanitizer_error(heading, text)
            if heading["event"] == STACK_OVERFLOW:
                frames = _from_recursion(self._own_frames(text))
                return Fault(STACK_OVERFLOW, "it used up the stack", frames, Detector.SYSTEM)
            if heading["event"] == OVERWRITES_INPUT:
                message = "it wrote to its input, which is const"
                return Fault(OVERWRITES_INPUT, message, self._own_frames(text), Detector.SYSTEM)
            if heading["event"] == EXIT:
                message = f"the harness ended its process, with status {int(heading['address'], 0)}"
                return Fault(EXIT, message, self._own_frames(text), Detector.SYSTEM)
            if heading["event"] == "signal":
                access = Access(bool(heading["writing"]), None, int(heading["address"], 0))
                return self._signalled(outcome.signal, access, text, output)
        if not outcome.signal and sections and sections[-1][0]["undefined"]:
            fault = self._undefined(*sections[-1])  # Some checks cannot let the program go on.
            return replace(fault, detector=Detector.SANITIZER)
        return self._signalled(outcome.signal, Access(), "", output)

    def _sanitizer_error(self, heading: re.Match[str], text: str) -> Fault:
        kind = _kind(text, heading["error"].split()[0])
        message = re.sub(r" on (?:address )?0x.*| in thread .*| \(pid=.*", "", heading["error"])
        if kind == UNINITIALIZED:
            origin = _ORIGIN.search(text)
            places = self._own_frames(text[origin.end() :])[:1] if origin else ()
            message = f"it used an uninitialised value{f', {origin[1]}' if origin else ''}"
            message += "".join(f" at {Path(each.file).name}:{each.line}" for each in places)
        kind = OUT_OF_MEMORY if kind.startswith(_TOO_BIG) else kind
        fault = self._fault(kind, message, text, Detector.SANITIZER)
        is_input = not fault.allocated and "pyfuzz_start_harness" in _allocation(fault.details)
        access, message = describe_access(text, is_input) or (Access(), message)
        return replace(fault, access=access, message=message)

    def _signalled(self, number: int, access: Access, text: str, output: bytes) -> Fault:
        kind = _SIGNAL_KINDS.get(number, "abort")  # type: ignore[call-overload]
        message = (signal.strsignal(number) or "").lower() if number else "a sanitizer ended it"
        if kind == "segv" and access.offset is not None:
            message += f" {'writing' if access.is_write else 'reading'} at {access.offset:#x}"
        elif number == signal.SIGABRT:
            # What `assert`, `terminate` and malloc print before they abort.
            last = output.decode(errors="replace")[-1000:]
            words = re.search(r"Assertion .*|terminate called .*(\n +what.*)?|.*free.*\n\Z", last)
            message = " ".join(words.group().split()) if words else message
        return Fault(kind, message, self._own_frames(text), Detector.SYSTEM, access=access)

    def _fault(self, kind: str, message: str, text: str, detector: Detector) -> Fault:
        details = _FRAME.sub(self._describe_frame, _NOISE.sub("", text)).strip()
        stacks = text, _allocation(text), text.partition("\nfreed by thread")[2]
        frames, allocated, freed = map(self._own_frames, stacks)
        allocated = frames if kind == LEAK else allocated
        return Fault(kind, message, frames, detector, details, allocated=allocated, freed=freed)

    def _frames(self, line: re.Match[str]) -> list[Frame]:
        return self.symbolizer.frames(line[2] or str(self.binary), line[3])

    def _own_frames(self, text: str) -> tuple[Frame, ...]:
        """Those of the first stack in the text."""
        stack = STACK.search(text)
        lines = _FRAME.finditer(stack.group() if stack else "")
        # Looking into a system library's debug information is slow, and finds no frame to keep.
        lines = (line for line in lines if not line[2].startswith(("/lib", "/usr/lib")))
        return tuple(filter(self.symbolizer.is_own, (f for n in lines for f in self._frames(n))))

    def _describe_frame(self, line: re.Match[str]) -> str:
        frames = [] if line[2].startswith(("/lib", "/usr/lib")) else self._frames(line)
        described = (
            f"    #{line[1]} {frame.function}" + (f" {frame.file}:{frame.line}" * bool(frame.file))
            for frame in frames
        )
        return "\n".join(described) or f"    #{line[1]} in {Path(line[2]).name}"


def own_output(output: bytes, report: str) -> bytes:
    """The sanitizers also print their reports, with bare addresses, among the target's output."""
    reported = set(os.fsencode(report).split(b"\n")) if report else set()
    # The target's last line may have no end, and then runs on into the report.
    lines = re.sub(rb"={65}\n|(==\d+==(?:ERROR|WARNING))", rb"\n\1", output).split(b"\n")
    return b"\n".join(each for each in lines if each not in reported) if report else output


def _allocation(text: str) -> str:
    """The part of a report from the stack that allocated the object."""
    heading = _ALLOCATION.search(text)
    return text[heading.end() :] if heading else ""


def _sections(report: str) -> Iterator[tuple[re.Match[str], str]]:
    headings = list(_HEADING.finditer(report))
    ends = [heading.start() for heading in headings[1:]]
    for heading, end in zip(headings, [*ends, len(report)], strict=False):
        yield heading, report[heading.start() : end]


def _kind(text: str, default: str) -> str:
    summary = _SUMMARY.search(text)
    return summary[1].replace(" ", "-") if summary else default


def _common_callers(stacks: list[tuple[Frame, ...]]) -> tuple[tuple[Frame, ...], int]:
    """The part of the stack that all samples share, which ends in the loop, and its last line."""
    common: list[Frame] = []
    last_line = 0
    for frames in zip(*(reversed(stack) for stack in stacks if stack), strict=False):
        if len({frame.function for frame in frames}) > 1:
            break
        common.append(min(frames, key=lambda frame: frame.line or float("inf")))
        last_line = max(frame.line for frame in frames)
        if len(set(frames)) > 1:
            break
    return tuple(reversed(common)), last_line


def _from_recursion(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Start at the recursive call, not at whatever happened to need the last of the stack."""
    repeats = Counter(frames)
    return frames[next((n for n, frame in enumerate(frames) if repeats[frame] > 2), 0) :]
