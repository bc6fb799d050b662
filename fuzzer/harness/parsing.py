"""Parsing a library's files with libclang, under the flags with which it is compiled."""

import os
import re
from collections.abc import Iterator, Sequence
from ctypes import c_char_p
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from clang.cindex import Diagnostic, Index, TranslationUnit, c_interop_string

from pyfuzz.compiler.arguments import PATH_OPTIONS, Argument, join_arguments, parse_arguments
from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.flags import FUZZING_DEFINES
from pyfuzz.compiler.program import Source
from pyfuzz.compiler.toolchain import Toolchain

USUAL_HEADERS = ("stddef.h", "stdint.h", "stdio.h", "stdlib.h", "string.h")
"""They come before the library's own, since many of those expect them."""
_MEANINGFUL = re.compile(r"-[DU]$|-std=|-stdlib=|-m(?!llvm)|-f(?:no-)?(?:(?:un)?signed|short|rtti)")
_SEARCH_LIST = re.compile(r"<\.\.\.> search starts here:\n(.*)End of search list", re.DOTALL)


def _decoded(string: c_char_p) -> str | None:
    raw = super(c_interop_string, string).value
    return None if raw is None else os.fsdecode(raw)


# The binding refuses text that is not UTF-8, as many headers have in their comments.
c_interop_string.value = property(_decoded)


@dataclass(frozen=True)
class Dialect:
    """A language, and the flags with which the library's headers mean what they do to it."""

    language: str
    flags: tuple[str, ...]
    toolchain: Toolchain

    @classmethod
    def of(cls, sources: Sequence[Source], language: str, toolchain: Toolchain) -> Dialect:
        """It takes the first source's macros, and the directories of them all."""
        ordered = sorted(sources, key=lambda each: each.language != language)
        arguments = [
            argument
            for source in ordered
            for argument in _arguments(source)
            if argument.option in PATH_OPTIONS or source is ordered[0]
            if source.language == language or not argument.option.startswith("-std")
        ]
        return cls(language, tuple(join_arguments(dict.fromkeys(arguments))), toolchain)

    @property
    def is_cxx(self) -> bool:
        return self.language == "c++"

    @property
    def folders(self) -> list[Path]:
        searched = ("-I", "-iquote", "-isystem")
        return [
            Path(path) for flag, path in parse_arguments(self.flags) if path and flag in searched
        ]

    def parse(
        self, files: Sequence[Path], tail: str = "", *, bodies: bool = True
    ) -> TranslationUnit:
        """Errors do not stop it. `tail` is text to follow the files."""
        lines = [*(f"#include <{n}>" for n in USUAL_HEADERS), *(f'#include "{n}"' for n in files)]
        library = tuple(each for each in self.flags if each.startswith("-stdlib"))
        arguments = [*_system_flags(self.toolchain, self.language, library), *self.flags]
        arguments += [*FUZZING_DEFINES, "-w", "-ferror-limit=0", "-fparse-all-comments"]
        options = TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD | _KEEP_GOING
        options |= 0 if bodies else TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
        unsaved = [(TAIL_FILE, "\n".join([*lines, tail]))]
        return Index.create().parse(TAIL_FILE, arguments, unsaved, options)


TAIL_FILE = "/pyfuzz-headers"
_KEEP_GOING = 0x200
"""CXTranslationUnit_KeepGoing, which the binding does not name."""


def errors(unit: TranslationUnit) -> dict[Path, str]:
    """The first error in each file."""
    found: dict[Path, str] = {}
    for each in unit.diagnostics:
        if each.severity >= Diagnostic.Error and each.location.file:
            found.setdefault(normal(each.location.file.name), each.format())
    return found


@cache
def normal(path: str) -> Path:
    return Path(os.path.normpath(path))


def _arguments(source: Source) -> Iterator[Argument]:
    for option, value in parse_arguments(source.flags):
        if option in PATH_OPTIONS and value:
            path = Path(source.directory, value)
            yield Argument(option, os.path.normpath(path) if path.exists() else value)
        elif _MEANINGFUL.match(option):
            yield Argument(option, value)


@cache
def _system_flags(toolchain: Toolchain, language: str, flags: tuple[str, ...]) -> list[str]:
    """libclang is another release than the compiler, and knows none of its directories."""
    script = '"$@" -E -v - 2>&1'
    command = ["sh", "-c", script, "sh", str(toolchain.clang), "-x", language, *flags]
    listed = _SEARCH_LIST.search(os.fsdecode(Commands().run("ask clang for its headers", command)))
    folders = listed[1].splitlines() if listed else []
    return ["-x", language, "-nostdinc", *(f"-isystem{each.strip()}" for each in folders)]
