"""Numbered input files, named as AFL++ names them."""

import errno
import json
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pyfuzz.errors import PyfuzzError

_NUMBERED = re.compile(r"id:(\d+)")
_UNSAFE_IN_LABEL = re.compile(r"[^A-Za-z0-9_.+@=-]")
_MAX_VALUE_LENGTH = 100


def write_atomically(
    path: Path, data: bytes, draft: Path | None = None, *, is_synced: bool = False
) -> None:
    """Readers see the whole file or none of it, even if the writer is killed with `kill -9`.

    If it is synced, that also holds after a power cut.
    """
    draft = draft or path.with_name(f".{path.name}.draft")
    try:
        draft.unlink(missing_ok=True)
        if not _create_whole(str(draft.parent), draft.name, data):
            draft.write_bytes(data)
        if is_synced:
            sync(draft)
        draft.replace(path)
    except OSError:
        draft.unlink(missing_ok=True)
        raise


def sync(*paths: Path) -> None:
    """Wait until these files, or the names in these directories, are on the disk."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno != errno.EINVAL:  # Some network file systems cannot sync a directory.
                raise
        finally:
            os.close(descriptor)


def _create_whole(directory: str, name: str, data: bytes) -> bool:
    """Write a file, and only then give it a name. Some file systems, such as NFS, cannot."""
    try:
        descriptor = os.open(directory, os.O_WRONLY | os.O_TMPFILE, 0o666)
    except OSError:
        return False
    try:
        unwritten = memoryview(data)
        while unwritten:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
        # os.link follows the link in /proc only if it is given a directory descriptor.
        os.link(f"/proc/self/fd/{descriptor}", f"{directory}/{name}", src_dir_fd=descriptor)
    finally:
        os.close(descriptor)
    return True


def read_json[Decoded](
    path: Path, newest_version: int, decode: Callable[[dict[str, Any]], Decoded]
) -> Decoded:
    """Read one of pyfuzz's own records, which all carry a format version."""
    try:
        record = json.loads(path.read_bytes())
        if record["version"] > newest_version:
            raise PyfuzzError(f"{path} was written by a newer pyfuzz. Upgrade to open it.")
        return decode(record)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise PyfuzzError(
            f"{path} is damaged ({error!r}). Remove it, and pyfuzz run will write it again."
        ) from error


def inert(text: str) -> str:
    """Make a user's text safe to write into files that a shell evaluates."""
    return re.sub(r"[^A-Za-z0-9_.+@=/ -]", "_", text)


class Store:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        self._draft = directory.with_name(f".{directory.name}.draft")
        self.next_id = max(self.files(), default=-1) + 1

    def files(self) -> dict[int, Path]:
        matches = (_NUMBERED.match(name) for name in sorted(os.listdir(self.directory)))  # noqa: PTH208
        return {int(match[1]): self.directory / match.string for match in matches if match}

    def add(self, data: bytes, **fields: object) -> str:
        """Returns the file's name."""
        labels = (
            f"{key}:{_UNSAFE_IN_LABEL.sub('_', str(value))[:_MAX_VALUE_LENGTH]}"
            for key, value in fields.items()
        )
        name = ",".join([f"id:{self.next_id:06}", *labels])
        if not _create_whole(str(self.directory), name, data):
            write_atomically(self.directory / name, data, self._draft)
        self.next_id += 1
        return name
