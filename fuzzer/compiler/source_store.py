"""The user's own copies of the sources that binaries and campaigns refer to by their content.

It is not in the cache, since a binary must still work when that and its build tree are deleted.
pyfuzz-cc loads this for every file of a build, so it imports little.
"""

import hashlib
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pyfuzz.errors import PyfuzzError

_sound: set[Path] = set()
"""The copies that this process has checked. A project's harnesses have most of them in common."""


def keep(content: bytes) -> str:
    """Returns the name by which `fetch` finds it."""
    name = _name_of(content)
    for store in _stores():
        path = store / name[:2] / name
        with suppress(OSError):
            if not (path in _sound and path.exists()) and _read(path) != content:
                store.mkdir(0o700, parents=True, exist_ok=True)
                path.parent.mkdir(exist_ok=True)
                draft = path.with_name(f"draft-{os.urandom(8).hex()}")  # Builds run in parallel.
                draft.write_bytes(zlib.compress(content, level=1))
                draft.replace(path)
            _sound.add(path)
            return name
    raise PyfuzzError(
        f"Cannot keep a copy of the sources in {next(_stores())}. Set PYFUZZ_STORE to a directory "
        "that you can write."
    )


def fetch(name: str, original: Path) -> bytes | None:
    """The original serves too, as in a checkout at the same path on another machine."""
    for store in _stores():
        if (content := _read(path := store / name[:2] / name)) is not None and _name_of(
            content
        ) == name:
            _sound.add(path)
            return content
    with suppress(OSError):
        if original.is_file() and _name_of(content := original.read_bytes()) == name:
            return content
    return None


def _stores() -> Iterator[Path]:
    """The cache comes second, for a container's user who can write nothing else."""
    home = os.path.expanduser("~")  # noqa: PTH111 - Path's own raises if there is none.
    data = Path(os.getenv("XDG_DATA_HOME") or f"{home}/.local/share", "pyfuzz")
    cache = Path(os.getenv("XDG_CACHE_HOME") or f"{home}/.cache", "pyfuzz")
    yield Path(os.getenv("PYFUZZ_STORE") or data / "sources")
    yield Path(os.getenv("PYFUZZ_CACHE") or cache, "sources")


def _read(path: Path) -> bytes | None:
    try:
        return zlib.decompress(path.read_bytes())
    except OSError, zlib.error:
        return None


@lru_cache(1 << 14)
def _name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
