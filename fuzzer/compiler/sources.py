"""The text of a program's sources, as they were compiled."""

import codecs
from collections.abc import Mapping
from functools import cache
from pathlib import Path


class SourceTexts:
    def __init__(self, contents: Mapping[str, bytes]) -> None:
        self._contents = contents
        self.lines = cache(self._read)

    def line(self, path: str, number: int) -> str:
        return "".join(self.lines(path)[number - 1 : number]).strip()

    def _read(self, path: str) -> list[str]:
        """A file that is neither in the artefact nor on this machine has no lines."""
        content = self._contents.get(path)
        if content is None:
            try:
                content = Path(path).read_bytes() if Path(path).is_file() else b""
            except OSError:
                content = b""
        lines = content.removeprefix(codecs.BOM_UTF8).splitlines()
        return [line.decode(errors="replace") for line in lines]
