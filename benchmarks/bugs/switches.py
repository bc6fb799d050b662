"""One build in which each edit can be turned on or off, to learn what a single edit does."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from benchmarks.bugs.edits import Edit, with_macros
from benchmarks.recipes import Target

_SWITCHES = Path(__file__).resolve().with_name("switches.c")


def switchable(target: Target, edits: Sequence[Edit]) -> Target:
    edited = with_macros(target, edits, "({ extern char planted_on[]; planted_on[n]; })")
    return replace(edited, own_sources=(*target.own_sources, _SWITCHES))


def environment(edits: Sequence[Edit], on: Collection[Edit]) -> dict[str, str]:
    """Turns `on` on in `switchable(target, edits)`."""
    return {"PLANTED": "".join("1" if edit in on else "0" for edit in edits)}


def last_needed(edits: Sequence[Edit], fails: Callable[[Sequence[Edit]], bool]) -> Edit | None:
    """The last edit that a failure under all `edits` needs, or None if it needs none."""
    count = bisect_left(range(len(edits)), True, key=lambda count: fails(edits[:count]))
    return edits[count - 1] if count else None
