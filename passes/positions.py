"""Source positions, from a module's debug information."""

import os
import re
from functools import cache
from typing import NamedTuple

from pyfuzz.passes.ir import Module
from pyfuzz.passes.syntax import unescape

_LOCATION = re.compile(r"!DILocation\(line: (\d+)(?:, column: (\d+))?, scope: !(\d+)")
_FILE_FIELD = re.compile(r", file: !(\d+)(?:, line: (\d+))?")
_FILE = re.compile(r'filename: "([^"]*)", directory: "([^"]*)"')


class Position(NamedTuple):
    file: str = ""
    line: int = 0
    column: int = 0


class Positions:
    def __init__(self, module: Module) -> None:
        self._metadata = module.metadata
        self._scope, self._path = cache(self._read_scope), cache(self._read_path)

    def of(self, debug_id: int | None) -> Position:
        """The position of an instruction or function. Its line is 0 where there is none."""
        if debug_id is None:
            return Position()
        location = _LOCATION.search(self._metadata[debug_id])
        if location is None:
            return self._scope(debug_id)
        line, column, scope = location.groups("0")
        return Position(self._scope(int(scope)).file, int(line), int(column))

    def _read_scope(self, node: int) -> Position:
        match = _FILE_FIELD.search(self._metadata[node])
        return Position(self._path(int(match[1])), int(match[2] or 0)) if match else Position()

    def _read_path(self, node: int) -> str:
        match = _FILE.search(self._metadata[node])
        assert match
        name, directory = (os.fsdecode(unescape(part)) for part in match.groups())
        return os.path.normpath(os.path.join(directory, name))  # noqa: PTH118
