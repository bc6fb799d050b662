"""Reading line coverage from an LCOV tracefile."""

from pathlib import Path
from typing import NamedTuple


class Line(NamedTuple):
    file: Path
    number: int


def parse(tracefile: str) -> dict[Line, bool]:
    """Whether each line that the tracefile counts is covered."""
    covered: dict[Line, bool] = {}
    file = Path()
    for record in tracefile.splitlines():
        kind, _, value = record.partition(":")
        if kind == "SF":
            file = Path(value).resolve()
        elif kind == "DA":
            number, hits = value.split(",")[:2]
            line = Line(file, int(number))
            covered[line] = covered.get(line, False) or int(hits) > 0
    return covered
