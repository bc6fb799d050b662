"""The directory that keeps what is downloaded, built and measured."""

import hashlib
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

CACHE = Path(__file__).resolve().parent / "cache"


def digest(*parts: str) -> str:
    """A short name for everything that a cached result depends on."""
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]


def cached_directory(directory: Path, fill: Callable[[Path], None]) -> Path:
    """Make `directory` with `fill` unless it exists. An interrupted `fill` leaves nothing."""
    if directory.exists():
        return directory
    directory.parent.mkdir(parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=directory.parent))
    try:
        fill(draft)
        if not directory.exists():  # Another benchmark may have finished it meanwhile.
            draft.rename(directory)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return directory


def new_results_directory(suite: str) -> Path:
    """A directory for one run of a suite, named for its start time."""
    runs = CACHE / "runs"
    runs.mkdir(parents=True, exist_ok=True)
    prefix = time.strftime(f"%Y%m%d-%H%M%S-{suite}-")
    return Path(tempfile.mkdtemp(prefix=prefix, dir=runs))
