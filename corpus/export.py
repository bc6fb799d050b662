"""Copying inputs into a user's directory, without touching what is there."""

import os
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from pyfuzz.corpus.inputs import Input
from pyfuzz.errors import PyfuzzError

_MAX_STEM_BYTES = 240


def check_destination(directory: Path, sources: Sequence[Path]) -> None:
    if os.path.lexists(directory) and not directory.is_dir():
        raise PyfuzzError(f"{directory} is not a directory. Choose another name with -o.")
    for source in sources:
        if directory.resolve().is_relative_to(source.resolve()):
            raise PyfuzzError(
                f"{directory} is inside {source}, and inputs are never changed. "
                "Choose a directory outside it with -o."
            )


def export_inputs(inputs: Iterable[Input], directory: Path) -> list[Path]:
    """Each keeps its name, with a number added if another file has it."""
    directory.mkdir(parents=True, exist_ok=True)
    return [_export(each, directory) for each in inputs]


def _export(source: Input, directory: Path) -> Path:
    stem = os.fsdecode(os.fsencode(source.path.name)[:_MAX_STEM_BYTES])
    path, numbers = directory / source.path.name, count(2)
    while True:
        try:
            with path.open("xb") as file:
                file.write(source.data)
            return path
        except FileExistsError:
            if path.is_file() and path.read_bytes() == source.data:
                return path
        except OSError:
            path.unlink(missing_ok=True)
            raise
        path = directory / f"{stem}.{next(numbers)}"
