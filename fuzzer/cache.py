"""A directory of built things, named by a digest of all that went into them."""

import hashlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import platformdirs

from pyfuzz.errors import PyfuzzError

MAX_BYTES = 5 << 30
GRACE_SECONDS = 24 * 3600
"""Entries used this recently may belong to a running command, and are never evicted."""

_making: dict[str, threading.Lock] = {}


def digest(*parts: object) -> str:
    summary = hashlib.sha256()
    for part in parts:
        data = part if isinstance(part, bytes) else ascii(part).encode()
        summary.update(b"%d:" % len(data))
        summary.update(data)
    return summary.hexdigest()[:32]


@cache
def sources_digest(*packages: str) -> str:
    """Hash every source file in these packages of pyfuzz, and in its top level."""
    folders = [Path(import_module(f"pyfuzz.{name}").__path__[0]) for name in packages]
    paths = [path for folder in folders for path in folder.rglob("*")]
    paths += Path(__file__).parent.iterdir()
    return digest(*(n.read_bytes() for n in sorted(paths) if n.suffix in (".py", ".c", ".h")))


def cache_directory() -> Path:
    chosen = os.environ.get("PYFUZZ_CACHE")
    directory = Path(chosen).absolute() if chosen else platformdirs.user_cache_path("pyfuzz")
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise PyfuzzError(
            f"Cannot create the cache {directory}: {error.strerror}. "
            "Set PYFUZZ_CACHE to a directory that you can write."
        ) from error
    return directory


def temporary_directory() -> Path:
    """In a container, /tmp may be read-only."""
    usual = Path(os.getenv("TMPDIR") or "/tmp")
    return usual if os.access(usual, os.W_OK) else empty_entry("temporary")


def cached(key: str, produce: Callable[[Path], object]) -> Path:
    """Return the entry's directory. If it is absent, `produce` fills it, atomically."""
    entries = cache_directory() / "entries"
    entry = entries / key
    with suppress(FileNotFoundError):
        os.utime(entry)
        return entry
    entries.mkdir(exist_ok=True)
    with _making.setdefault(key, threading.Lock()):  # Builds in two threads share their steps.
        if not entry.exists():
            _make(entry, produce)
    return entry


def is_cached(key: str) -> bool:
    return (cache_directory() / "entries" / key).exists()


def empty_entry(key: str) -> Path:
    """A directory that its user fills, and that is evicted like any other."""
    return cached(key, lambda _: None)


def _make(entry: Path, produce: Callable[[Path], object]) -> None:
    draft = Path(tempfile.mkdtemp(prefix="draft-", dir=entry.parent))
    try:
        produce(draft)
        try:
            draft.rename(entry)
        except OSError:
            if not entry.exists():  # Otherwise another process has made the same entry.
                raise
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def evict() -> None:
    """Once a day, remove the entries used longest ago until the rest fit."""
    stamp, now = cache_directory() / "evicted", time.time()
    if stamp.exists() and now - stamp.stat().st_mtime < GRACE_SECONDS:
        return
    stamp.touch()
    total = 0
    with suppress(FileNotFoundError):  # Another process is finishing a draft.
        uses = [(entry.stat().st_mtime, entry) for entry in cache_directory().glob("entries/*")]
        for used, entry in sorted(uses, reverse=True):
            total += sum(path.lstat().st_size for path in entry.rglob("*"))
            if total > MAX_BYTES and now - used > GRACE_SECONDS:
                shutil.rmtree(entry.rename(entry.with_name(f"evicted-{entry.name}")))
