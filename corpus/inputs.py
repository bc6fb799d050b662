"""The user's input files: reading those that `-i` names, and copying some to the `-o` directory."""

import itertools
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import FileIO
from pathlib import Path
from typing import Any, NamedTuple

from pyfuzz.corpus.store import write_atomically
from pyfuzz.errors import PyfuzzError

MAX_INPUT_BYTES = 256 << 20

Warn = Callable[[str], None]
_INSTANCES = ("", "*/", "targets/*/*/")
"""Where an output directory has its queues, also one with several harnesses."""
_SURELY_PORTABLE = re.compile(r"[\w,+=-]{8,100}", re.ASCII)
_MAX_NAME_BYTES = 120
"""Windows limits a whole path to 260 characters."""


class Input(NamedTuple):
    path: Path
    data: bytes


def find_inputs(roots: Iterable[Path], warn: Warn) -> list[Path]:
    """The files at or below `roots`, in a fixed order. Of a campaign, only the queues count."""
    found: list[Path] = []
    visited: set[tuple[int, int]] = set()
    for root in roots:
        if not os.path.lexists(root):
            raise PyfuzzError(f"{root} does not exist. -i takes files and directories of inputs.")
        found += _walk(root, visited, warn) if os.path.isdir(root) else [root]  # noqa: PTH112
    return found


def read_inputs(paths: Iterable[Path], warn: Warn) -> Iterator[Input]:
    """Yield each file that can be read whole, and warn of each other with its name and cause."""
    for path in paths:
        try:
            yield Input(path, read_input(path))
        except PyfuzzError as error:
            warn(f"Skipped {error}")


def read_input(path: Path) -> bytes:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # A named pipe would wait.
        try:
            return _read_whole(descriptor, path)
        finally:
            os.close(descriptor)
    except OSError as error:
        dangling = isinstance(error, FileNotFoundError) and path.is_symlink()
        cause = "it links to nothing" if dangling else error.strerror
        raise PyfuzzError(f"{path}: {cause}.") from error


def _read_whole(descriptor: int, path: Path) -> bytes:
    """With few system calls, since a corpus may have a million small files."""
    status = os.fstat(descriptor)
    if not stat.S_ISREG(status.st_mode):
        raise PyfuzzError(f"{path}: it is not a regular file.")
    if status.st_size > MAX_INPUT_BYTES:
        raise PyfuzzError(f"{path}: it is over the limit of {MAX_INPUT_BYTES >> 20} MiB.")
    data = os.read(descriptor, status.st_size + 1)
    return (
        data if len(data) == status.st_size else data + FileIO(descriptor, closefd=False).readall()
    )


def in_chunks[Item](
    inputs: Iterable[Item], count: int = 1024, size_of: Callable[[Any], int] = lambda n: len(n.data)
) -> Iterator[list[Item]]:
    """Yield lists of bounded length and size, so that a corpus need not fit in memory."""
    chunk: list[Item] = []
    size = 0
    for each in inputs:
        chunk.append(each)
        size += size_of(each)
        if len(chunk) == count or size > MAX_INPUT_BYTES // 16:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _walk(directory: Path, visited: set[tuple[int, int]], warn: Warn) -> Iterator[Path]:
    try:
        status = directory.stat()
        entries = sorted(os.scandir(directory), key=lambda entry: entry.name)
    except OSError as error:
        warn(f"Skipped {directory}: {error.strerror}.")
        return
    if (status.st_dev, status.st_ino) in visited:  # Links can form a loop.
        return
    visited.add((status.st_dev, status.st_ino))
    if instances := [
        n for each in _INSTANCES for n in sorted(directory.glob(f"{each}fuzzer_stats"))
    ]:
        for stats in instances:
            yield from _walk(stats.with_name("queue"), visited, warn)
        return
    for entry in entries:
        # Unlike is_dir, isdir allows a link loop.
        if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):  # noqa: PTH112
            yield Path(entry.path)
        elif entry.name not in (".git", ".state"):  # The latter is AFL's book-keeping.
            yield from _walk(directory / entry.name, visited, warn)


def check_destination(directory: Path, sources: Sequence[Path], option: str = "-o") -> None:
    if os.path.lexists(directory) and not directory.is_dir():
        raise PyfuzzError(f"{directory} is not a directory. Choose another name with {option}.")
    for source in sources:
        if directory.resolve().is_relative_to(source.resolve()):
            raise PyfuzzError(
                f"{directory} is inside {source}, and inputs are never changed. "
                f"Choose a directory outside it with {option}."
            )


def export_inputs(inputs: Iterable[Input], directory: Path) -> list[Path]:
    """Copy the inputs under portable names, adding a number rather than overwriting a file."""
    directory.mkdir(parents=True, exist_ok=True)
    taken = {path.name.casefold(): path for path in directory.iterdir()}
    return [_export(each, directory, taken) for each in inputs]


def numbered(name: str, separator: str = ".") -> Iterator[str]:
    """The name, and then those to try if it is taken."""
    yield name
    yield from (f"{name}{separator}{number}" for number in itertools.count(2))


def portable_name(name: str) -> str:
    """One that Windows can check out, and that CI services neither refuse nor skip as hidden."""
    if _SURELY_PORTABLE.fullmatch(name):
        return name
    from pathvalidate import sanitize_filename  # It is slow to load, and few commands export.

    text = os.fsencode(name)[:_MAX_NAME_BYTES].decode(errors="ignore")
    return re.sub(r"^\.|^$", "_", sanitize_filename(text, "_", platform="universal"))


def _export(source: Input, directory: Path, taken: dict[str, Path]) -> Path:
    """`taken` holds the directory's files by names in which case does not count."""
    for name in numbered(portable_name(source.path.name)):
        other = taken.get(name.casefold())
        if other is None:
            break
        if other.is_file() and other.read_bytes() == source.data:
            return other
    taken[name.casefold()] = path = directory / name
    write_atomically(path, source.data)
    return path
