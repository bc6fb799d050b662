"""The constants that headers define as macros. clang works out their values."""

import re
from collections.abc import Sequence
from itertools import groupby

from clang.cindex import Cursor, CursorKind, TranslationUnit

from pyfuzz.harness.declarations import public_cursors
from pyfuzz.harness.model import Constant
from pyfuzz.harness.parsing import TAIL_FILE

_NUMBER = r"(?:0[xX][\da-fA-F]+|\d+)[uUlL]*"
_SIMPLE = re.compile(rf"(\()?{_NUMBER}(?:<<{_NUMBER})?(?(1)\))")
"""Anything else might break the parse of the lines after it."""
_PREFIX, _MAX_GAP_LINES = "pyfuzz_value_", 3


class Macros:
    def __init__(self, cursors: Sequence[Cursor]) -> None:
        self.strings: list[str] = []
        self._runs: dict[str, int] = {}
        """The number of each integer macro's run of neighbouring lines."""
        run, last_line = 0, 0
        for cursor in (each for each in cursors if each.kind == CursorKind.MACRO_DEFINITION):
            text = "".join(token.spelling for token in cursor.get_tokens())
            text, line = text.removeprefix(cursor.spelling), cursor.location.line
            if text.startswith('"'):
                self.strings.append(cursor.spelling)
            elif _SIMPLE.fullmatch(text):
                run += not 0 < line - last_line <= _MAX_GAP_LINES
                self._runs[cursor.spelling], last_line = run, line

    @property
    def probe(self) -> str:
        """Text to parse after the headers."""
        return "".join(f"enum {{ {_PREFIX}{name} = {name} }};\n" for name in self._runs)

    def groups(self, probed: TranslationUnit) -> list[Sequence[Constant]]:
        constants = [
            Constant(each.spelling.removeprefix(_PREFIX), each.enum_value % 2**32)
            for enum in public_cursors(probed.cursor, TAIL_FILE.__eq__)
            if enum.kind == CursorKind.ENUM_DECL
            for each in enum.get_children()
        ]
        return [list(run) for _, run in groupby(constants, lambda each: self._runs[each.name])]
