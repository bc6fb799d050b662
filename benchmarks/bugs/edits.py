"""A planted bug: a few characters inserted into a library's source."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.recipes import Target

# This encoding reads and writes any bytes unchanged.
ENCODING = "latin-1"


class Kind(StrEnum):
    WEAKEN = "weaken"  # A bounds check lets a little more through.
    SHORTEN = "shorten"  # An allocation, or a length that goes into one, is a little smaller.
    FREE = "free"  # A branch frees a block that is still in use.
    NULL = "null"  # A statement first writes through a null pointer.


@dataclass(frozen=True, order=True)
class Edit:
    """Lines and columns count from 1 in the unedited file. No edit adds a line."""

    file: str
    line: int
    column: int
    kind: Kind
    function: str
    template: str  # The text to insert. `{}` stands for the amount.
    amount: int = 1

    @property
    def name(self) -> str:
        return f"{self.kind}@{self.file}:{self.line}:{self.column}"

    def text(self, switch: str | None = None) -> str:
        """With `switch`, a C expression, the edit has an effect only while that is 1."""
        if switch is None:
            return self.template.format(self.amount)
        if self.kind is Kind.FREE:
            return f" if ({switch}){self.template}"
        return self.template.format(f"{self.amount} * {switch}")


def insert(source: str, insertions: Iterable[tuple[Edit, str]]) -> str:
    lines = source.split("\n")
    for edit, text in sorted(insertions, reverse=True):
        line, at = lines[edit.line - 1], edit.column - 1
        lines[edit.line - 1] = line[:at] + text + line[at:]
    return "\n".join(lines)


def with_edits(target: Target, edits: Sequence[Edit]) -> Target:
    """The target as the fuzzers get it: nothing marks the edits."""
    return _edited(target, "planted", [(edit, edit.text()) for edit in edits])


def with_macros(target: Target, edits: Sequence[Edit], definition: str) -> Target:
    """Each edit depends on `PLANTED(n)`, where n is its index, and `definition` defines that."""
    insertions = [(edit, edit.text(f"PLANTED({index})")) for index, edit in enumerate(edits)]
    edited = _edited(target, "switchable", insertions)
    return replace(edited, defines=(*target.defines, f"PLANTED(n)={definition}"))


def _edited(target: Target, label: str, insertions: Sequence[tuple[Edit, str]]) -> Target:
    def copy_and_edit(library: Path) -> None:
        shutil.copytree(target.library, library, dirs_exist_ok=True)
        for file in {edit.file for edit, _ in insertions}:
            source = (library / file).read_text(ENCODING)
            own = (pair for pair in insertions if pair[0].file == file)
            (library / file).write_text(insert(source, own), ENCODING)

    name = f"{target.name}-{label}"
    key = digest(target.library.name, *(edit.name + text for edit, text in insertions))
    library = cached_directory(CACHE / "libraries" / f"{name}-{key}", copy_and_edit)
    return replace(target, name=name, library=library)
