"""Failing inputs as files. One that needs earlier inputs is a folder of them all, in order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from pyfuzz.corpus.inputs import Input, export_inputs, numbered, read_input

SEQUENCE = ".sequence"
"""The ending of such a folder's name."""


@dataclass(frozen=True)
class Case:
    """An input, and those that must have run before it in the same process."""

    data: bytes
    earlier: list[bytes] = field(default_factory=list)


def case_paths(files: Iterable[Path]) -> Iterator[Path]:
    """The files, with those of each sequence replaced by its folder."""
    places = (each.parent if each.parent.suffix == SEQUENCE else each for each in files)
    return (path for path, _ in groupby(places))


def read_case(path: Path) -> Case:
    *earlier, data = map(read_input, sorted(path.iterdir()) if path.is_dir() else [path])
    return Case(data, earlier)


def export_case(case: Case, name: str, directory: Path) -> Path:
    """A number is added rather than overwriting another case."""
    if not case.earlier:
        return export_inputs([Input(Path(name), case.data)], directory)[0]
    folders = (directory / (each + SEQUENCE) for each in numbered(name))
    folder = next(each for each in folders if not any(each.glob("*")) or read_case(each) == case)
    inputs = enumerate([*case.earlier, case.data])
    export_inputs((Input(Path(f"{index:07}"), data) for index, data in inputs), folder)
    return folder
