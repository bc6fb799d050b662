"""The text of a program's sources, as they were compiled."""

import os
from pathlib import Path

from pyfuzz.compiler.program import Program


class SourceTexts:
    def __init__(self, program: Program) -> None:
        self._contents = {
            os.path.normpath(Path(source.directory, name)): content
            for source in program.sources
            for name, content in source.files.items()
        }

    def lines(self, path: str) -> list[str]:
        """Empty for a file that is neither in the artefact nor on this machine."""
        content = self._contents.get(path)
        if content is None:
            try:
                content = Path(path).read_bytes() if Path(path).is_file() else b""
            except OSError:
                content = b""
        return [line.decode("utf-8-sig", errors="replace") for line in content.splitlines()]
