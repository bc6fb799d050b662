"""Reading a corpus's directory."""

from pathlib import Path


def inputs_in(corpus: Path) -> list[Path]:
    """Hidden entries are a fuzzer's bookkeeping."""
    files = (path for path in corpus.iterdir() if path.is_file())
    return sorted(path for path in files if not path.name.startswith("."))


def seconds_to_write(corpus: Path, started_at: float) -> dict[Path, float]:
    """Each input's modification time, counted from the Unix time `started_at`."""
    return {path: path.stat().st_mtime - started_at for path in inputs_in(corpus)}
