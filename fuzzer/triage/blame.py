"""Finding a fault's cause: past the helpers on its stacks, to the code that chose the bad value."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from pyfuzz.cache import digest
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.passes.roles import Line, Role
from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.target import Target
from pyfuzz.triage.fault import (
    ABORT,
    FPE,
    LEAK,
    OUT_OF_MEMORY,
    OVERWRITES_INPUT,
    STACK_OVERFLOW,
    TIMEOUT,
    Cause,
    Fault,
)
from pyfuzz.triage.symbolizer import Frame

_HELPERS = {
    **dict.fromkeys(
        ("segv", "bad-free", FPE, UNINITIALIZED, OVERWRITES_INPUT), Role.USES_ARGUMENTS
    ),
    **dict.fromkeys((LEAK, OUT_OF_MEMORY), Role.ALLOCATES),
    ABORT: Role.REPORTS,
}
"""The role that is looked past, for each family of faults."""
_ID_DIGITS, _MAX_NAME_LENGTH = 8, 40


class Blame:
    def __init__(self, target: Target) -> None:
        self._target = target

    def assign(self, fault: Fault) -> Fault:
        """The fault with its cause."""
        frames = fault.frames
        if fault.kind in (TIMEOUT, STACK_OVERFLOW) or not frames:
            # Samples and the end of the stack fall on other lines each time.
            function = min(fault.recursion or {each.function for each in frames[:1]}, default="")
            return replace(fault, cause=Cause(name=make_id(fault.family, function)))
        index = self._culprit(frames, _HELPERS.get(fault.family, Role(0)))
        # One call can run into two assertions.
        site = [self._first_of_run(frames[index]), *frames[:1] * (fault.family == ABORT)]
        allocator = fault.allocated[self._culprit(fault.allocated, Role.ALLOCATES) :]
        release = self._release(fault, frames[index]) if fault.freed else []
        roles = [Role(self._line(each).roles) for each in frames[: index + 1]]
        named = release or site
        cause = Cause(
            index,
            self._key(site),
            self._key(allocator[:1]),
            self._key(release),
            any(Role.INDEXES in each for each in roles),
            any(Role.INDEXES_BY_CONTENT in each for each in roles),
            make_id(fault.family, named[0].function, *map(self._portable_key, named)),
        )
        return replace(fault, cause=cause)

    def _culprit(self, frames: Sequence[Frame], helping: Role) -> int:
        """The caller of the last shared helper. One with a single caller is a fit place to fix."""
        culprit = 0
        for index, frame in enumerate(frames[:-1]):
            roles = self._line(frame).roles
            # A reporter's caller may only pass a condition on, or an allocator's its size.
            passes_on = Role.USES_ARGUMENTS if index and helping == Role.REPORTS else Role(0)
            if not roles & (helping | passes_on):
                break
            if roles & Role.IS_SHARED:
                culprit = index + 1
        return culprit

    def _release(self, fault: Fault, user: Frame) -> list[Frame]:
        """One early free is one bug, wherever the block is used afterwards.

        A block that only moves is not freed early. The bug is then to hold a pointer across that.
        """
        index = self._culprit(fault.freed, Role.USES_ARGUMENTS)
        release, callers = fault.freed[index], fault.freed[index + 1 :]
        holders = [each for each in callers if each.function == user.function]
        return [*holders[:1], release] if _has_moved(fault) else [release]

    def _line(self, frame: Frame) -> Line:
        return self._target.builder.roles.get((frame.file, frame.line), Line())

    def _first_of_run(self, frame: Frame) -> Frame:
        return frame._replace(line=self._line(frame).first or frame.line)

    def _key(self, frames: Sequence[Frame]) -> str:
        keys = [(each.file, self._text(each, within_function=False)) for each in frames]
        return digest(keys) if keys else ""

    def _portable_key(self, frame: Frame) -> object:
        return Path(frame.file).name, self._text(frame, within_function=True)

    def _text(self, frame: Frame, within_function: bool) -> tuple[str, int]:
        """The line without its spaces, and how many equal lines come before it."""
        lines = self._sources.lines(frame.file)
        if not 0 < frame.line <= len(lines):
            return frame.function, frame.line
        text, above = lines[frame.line - 1].strip(), reversed(lines[: frame.line - 1])
        before = takewhile(lambda each: not (within_function and each.startswith("}")), above)
        return "".join(text.split()), sum(each.strip() == text for each in before)

    @cached_property
    def _sources(self) -> SourceTexts:
        return SourceTexts(self._target.program)


def make_id(family: str, function: str, *places: object) -> str:
    """A name that is valid for a file on any system."""
    words = re.findall(r"[A-Za-z_]\w*", re.split(r"(?<=\w)[(<]", function)[0], re.ASCII) or [family]
    return f"{words[-1][:_MAX_NAME_LENGTH]}-{digest(family, function, places)[:_ID_DIGITS]}"


def _has_moved(fault: Fault) -> bool:
    """Whether `realloc` freed the block, or a function that also allocates such blocks."""
    allocating = {frame.function for frame in fault.allocated[:2]}
    is_realloc = re.search(r"^freed by .*\n +#0 \S*realloc\b", fault.details, re.MULTILINE)
    return bool(is_realloc) or fault.freed[0].function in allocating
