"""Source positions, from a module's debug information."""

import os
import re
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
        self._scopes: dict[int, Position] = {}
        self._paths: dict[int, str] = {}

    def of(self, debug_id: int | None) -> Position:
        """The position of an instruction or function. Its line is 0 where there is none."""
        if debug_id is None:
            return Position()
        location = _LOCATION.search(self._metadata[debug_id])
        if location is None:
            return self._scope(debug_id)
        line, column, scope = location.groups("0")
        return Position(self._scope(int(scope)).file, int(line), int(column))

    def _scope(self, node: int) -> Position:
        if node not in self._scopes:
            match = _FILE_FIELD.search(self._metadata[node])
            self._scopes[node] = (
                Position(self._path(int(match[1])), int(match[2] or 0)) if match else Position()
            )
        return self._scopes[node]

    def _path(self, node: int) -> str:
        if node not in self._paths:
            match = _FILE.search(self._metadata[node])
            assert match
            name, directory = (os.fsdecode(unescape(part)) for part in match.groups())
            self._paths[node] = os.path.normpath(os.path.join(directory, name))  # noqa: PTH118
        return self._paths[node]
