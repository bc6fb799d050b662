"""Finding a fault's cause: past the helpers on its stacks, to the code that chose the bad value."""

import re
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import takewhile
from operator import or_
from pathlib import Path

from pyfuzz.cache import digest
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.passes.roles import Line, Role
from pyfuzz.sanitizers import UNINITIALIZED
from pyfuzz.target import Target
from pyfuzz.triage.fault import (
    ABORT,
    EXIT,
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
    **dict.fromkeys(("segv", FPE, UNINITIALIZED, OVERWRITES_INPUT), Role.USES_ARGUMENTS),
    "bad-free": Role.USES_ARGUMENTS | Role.FORWARDS,
    **dict.fromkeys((LEAK, OUT_OF_MEMORY), Role.ALLOCATES),
    **dict.fromkeys((ABORT, EXIT), Role.REPORTS),
}
"""The role that is looked past, for each family of faults."""
_WRAPPERS = Role.ALLOCATES | Role.SIZED_BY_CALLER | Role.FORWARDS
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
        helping = _HELPERS.get(fault.family, Role(0))
        stack = _up_to_common_call(frames, fault.freed)
        # An object of its own does not keep a helper from being one, unless that is what overflows.
        owners = {each.function for each in fault.allocated}
        is_known = bool(fault.access.object) or helping == Role.REPORTS
        index = self._culprit(stack, helping, {n.function for n in stack if is_known} - owners)
        culprit, line = frames[index], self._line(frames[index])
        # One call can run into two assertions.
        site = [_at(culprit, line.first), *frames[:1] * (helping == Role.REPORTS)]
        site += self._doubtful(frames[:index])
        if line.roles & Role.IS_CALLBACK and line.roles & helping:
            site += frames[index + 1 : index + 2]
        allocator = fault.allocated[self._culprit(fault.allocated, Role.SIZED_BY_CALLER) :]
        release = self._release(fault, culprit) if fault.freed else []
        named = release or site
        cause = Cause(
            index,
            site=self._key(site),
            run=self._key([_at(culprit, line.run), *site[1:]]),
            allocation=fault.access.object + self._key(allocator[:1]),
            release=self._key(release),
            roles=reduce(or_, (self._line(each).roles for each in frames[: index + 1])),
            name=make_id(fault.family, named[0].function, *map(self._portable_key, named)),
        )
        return replace(fault, cause=cause)

    def _culprit(self, frames: Sequence[Frame], helping: Role, guests: Container[str] = ()) -> int:
        """The caller of the last helper that counts.

        An accessor or a reporter with one caller is as fit a place for the fix as that caller.
        `guests` are the functions that are known not to own the object.
        """
        culprit = 0
        for index, frame in enumerate(frames[:-1]):
            roles = self._line(frame).roles
            if roles & Role.ALSO_USES_ARGUMENTS and frame.function in guests:
                roles |= Role.USES_ARGUMENTS
            # A reporter may also be a library's, or be called by one that only passes values on.
            if not roles & (helping | Role.USES_ARGUMENTS * (helping == Role.REPORTS)):
                break
            if roles & (Role.IS_SHARED | helping & _WRAPPERS):
                culprit = index + 1
        return culprit

    def _doubtful(self, helpers: Sequence[Frame]) -> list[Frame]:
        """Those that may be to blame after all. Faults that differ in them are kept apart."""
        lines = ((frame, self._line(frame)) for frame in helpers)
        return [
            _at(frame, line.first)
            for frame, line in lines
            if line.roles & Role.HAS_CHOICES or not line.roles & Role.IS_SHARED
        ]

    def _release(self, fault: Fault, user: Frame) -> list[Frame]:
        """One early free is one bug, wherever the block is used afterwards.

        A block that only moves is not freed early. The bug is then to hold a pointer across that.
        """
        freed, helping = fault.freed, Role.USES_ARGUMENTS | Role.FORWARDS
        wrappers = self._culprit(freed, Role.FORWARDS)
        index = max(wrappers, self._culprit(_up_to_common_call(freed, fault.frames), helping))
        holders = [each for each in freed[index + 1 :] if each.function == user.function]
        return [*holders[: _has_moved(fault)], freed[index], *self._doubtful(freed[:index])]

    def _line(self, frame: Frame) -> Line:
        return self._target.builder.roles.get((frame.file, frame.line), Line())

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
        return SourceTexts(self._target.program.files)


def make_id(family: str, function: str, *places: object) -> str:
    """A name that is valid for a file on any system."""
    name, previous = function.replace("(anonymous namespace)", ""), None
    while name != previous:
        name, previous = re.sub(r"<[^<>]*>|\[abi:\w+\]", "", name), name
    words = re.findall(r"[A-Za-z_]\w*", name.partition("(")[0], re.ASCII) or [family]
    return f"{words[-1][:_MAX_NAME_LENGTH]}-{digest(family, function, places)[:_ID_DIGITS]}"


def _up_to_common_call(stack: Sequence[Frame], other: Sequence[Frame]) -> Sequence[Frame]:
    """A call within which a block is both freed and used is no helper of its caller."""
    calls = {(frame.function, other[at + 1 :]) for at, frame in enumerate(other)}
    common = (at for at, frame in enumerate(stack) if (frame.function, stack[at + 1 :]) in calls)
    return stack[: next(common, len(stack)) + 1]


def _at(frame: Frame, line: int) -> Frame:
    return frame._replace(line=line or frame.line)


def _has_moved(fault: Fault) -> bool:
    """Whether `realloc` freed the block, or a function that also allocates such blocks."""
    allocating = {frame.function for frame in fault.allocated[:2]}
    is_realloc = re.search(r"^freed by .*\n +#0 \S*realloc\b", fault.details, re.MULTILINE)
    return bool(is_realloc) or fault.freed[0].function in allocating
