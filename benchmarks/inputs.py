"""Reading a corpus's directory."""

from pathlib import Path


def inputs_in(corpus: Path) -> list[Path]:
    """Hidden entries are a fuzzer's bookkeeping."""
    files = (path for path in corpus.iterdir() if path.is_file())
    return sorted(path for path in files if not path.name.startswith("."))
