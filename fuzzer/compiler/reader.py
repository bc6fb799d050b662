"""Reading one of a compiler's or a linker's inputs into an artefact."""

import os
import re
import tempfile
from collections.abc import Hashable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from pyfuzz.cache import temporary_directory
from pyfuzz.compiler.allocators import is_allocator
from pyfuzz.compiler.arguments import (
    LANGUAGES,
    Argument,
    join_arguments,
    linker_words,
    parse_arguments,
)
from pyfuzz.compiler.commands import Command, Commands
from pyfuzz.compiler.flags import FUZZING_DEFINES
from pyfuzz.compiler.headers import list_headers
from pyfuzz.compiler.precompiled import without_precompiled_headers
from pyfuzz.compiler.program import MAGIC, NativeObject, Part, Program, Source
from pyfuzz.compiler.sections import embedded_library, embedded_program
from pyfuzz.compiler.snapshot import lasting_flags, read_dependencies, take_snapshot
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError

_ELF, _BITCODE, _ARCHIVES = b"\x7fELF", b"BC\xc0\xde", (b"!<arch>\n", b"!<thin>\n")
_ELF_TYPE_OFFSET, _RELOCATABLE = 16, b"\x01"
_SHARED_LIBRARY = re.compile(r"\.so(\.\d+)*$")
_LINKER_INPUT = re.compile(r"[^-].*\.[ao]|-l\S+|--?(no-)?whole-archive")
_NOT_C_FAMILY = re.compile(r"\.(?:[aosS]|sx|ll|bc|h|hpp|so[.\d]*)$|(?:^|/)[^./]*$")
_SCRIPT_OPTION = re.compile(r",--?(version-script|dynamic-list)[=,]([^,]+)")
_MEMBER_LINE = re.compile(rb"^\S+ \S+ +(\d+) \w+ +\d+ \S+ \d+ (.*)$", re.MULTILINE)

Memo = dict[Hashable, Program]
"""The files that have been read, which the harnesses of a project share."""


def is_program(path: Path) -> bool:
    """Whether it is a linked program, or libtool's wrapper of one."""
    if _SHARED_LIBRARY.search(path.name) or path.suffix in LANGUAGES or not path.is_file():
        return False
    with suppress(OSError), path.open("rb") as file:
        return _is_linked(head := file.read(_ELF_TYPE_OFFSET + 1)) or bool(_wrapped(path, head))
    return False


def _is_linked(content: bytes) -> bool:
    return content.startswith(_ELF) and not content.startswith(_RELOCATABLE, _ELF_TYPE_OFFSET)


def _wrapped(path: Path, content: bytes) -> Path | None:
    real = path.parent / ".libs" / path.name
    return real if content.startswith(b"#!") and real.is_file() else None


def is_library(path: Path, content: bytes) -> bool:
    return content.startswith(_ARCHIVES) or bool(_SHARED_LIBRARY.search(path.name))


def _forced_languages(arguments: list[Argument]) -> dict[str, str]:
    """`-x` applies to the files after it. After them all, as in --cflags, it applies to each."""
    languages, forced, is_last = {}, "none", False
    for option, value in arguments:
        if option == "-x":
            forced, is_last = value or "none", True
        elif not option and value:
            languages[value], is_last = forced, False
    for name, language in languages.items():
        if is_last and language == "none" and not _NOT_C_FAMILY.search(name):
            languages[name] = forced
    return {name: language for name, language in languages.items() if language != "none"}


def link_inputs(arguments: list[Argument]) -> Iterator[tuple[Argument, bool]]:
    """Each argument for the linker, and whether an archive in its place is linked whole."""
    whole = False
    for argument in (each for given in arguments for each in _with_files_apart(given)):
        if switch := re.fullmatch(r"-Wl,--?(no-)?whole-archive", argument.option):
            whole = not switch[1]
        elif argument.for_linker:
            yield argument, whole


def _with_files_apart(argument: Argument) -> list[Argument]:
    """The linker would read an archive inside `-Wl,a,b` behind the cache's back."""
    words = list(linker_words(argument.words))
    if not any(map(_LINKER_INPUT.fullmatch, words)):
        return [argument]
    parts = []
    for is_input, group in groupby(words, lambda word: bool(_LINKER_INPUT.fullmatch(word))):
        if is_input:
            parts += [
                next(parse_arguments([f"-Wl,{n}" if n.endswith("-archive") else n])) for n in group
            ]
        else:
            parts.append(Argument(",".join(["-Wl", *group])))
    return parts


def assemble(name: str, command: Command, directory: Path, run: Commands) -> NativeObject:
    with tempfile.NamedTemporaryFile(suffix=".o", dir=temporary_directory()) as output:
        run.run(f"compile {name}", [*command, "-c", "-o", output.name], directory)
        return NativeObject(name, Path(output.name).read_bytes())


class Reader:
    def __init__(
        self,
        arguments: list[Argument],
        directory: Path,
        toolchain: Toolchain,
        run: Commands,
        foreign_only: bool = False,
        memo: Memo | None = None,
    ) -> None:
        """With `foreign_only`, objects that carry an artefact are left to the native linker."""
        self._memo = {} if memo is None else memo
        self._flags = lasting_flags(arguments)
        searched = [value for option, value in arguments if option == "-L" and value]
        searched += [*filter(None, os.getenv("LIBRARY_PATH", "").split(":")), "/usr/local/lib"]
        self._library_path = [directory / each for each in searched]
        is_static = any(option in ("-static", "-Wl,-Bstatic") for option, _ in arguments)
        self._suffixes = (".a", ".so") if is_static else (".so", ".a")
        self._directory, self._toolchain, self._run = directory, toolchain, run
        self._foreign_only = foreign_only
        self._languages = {} if foreign_only else _forced_languages(arguments)

    def read(self, argument: Argument, whole_archive: bool) -> Program:
        option, value = argument
        if option == "-L":
            return Program([], [f"-L{self._directory / (value or '')}"])
        if option == "-l" and (library := self.find_library(value or "")):
            option, value = "", str(library)
        try:
            if option.startswith("-Wl,") and not self._foreign_only:
                return self._with_scripts(option)
            if option or not value:
                return Program([], argument.words)
            key = self._directory, value, whole_archive, self._languages.get(value), *self._flags
            if key not in self._memo:
                self._memo[key] = self._read_file(value, whole_archive)
            return self._memo[key]
        except OSError as error:
            raise PyfuzzError(
                f"Cannot read {error.filename}: {error.strerror}. A target is source files, "
                "objects and archives, a binary built by pyfuzz, or a campaign's directory."
            ) from error

    def _with_scripts(self, flag: str) -> Program:
        """The files that the linker reads are part of the artefact."""
        paths = [self._directory / name for _, name in _SCRIPT_OPTION.findall(flag)]
        flag = _SCRIPT_OPTION.sub(lambda each: f",--{each[1]}={self._directory / each[2]}", flag)
        return Program([], [flag], link_files={str(path): path.read_bytes() for path in paths})

    def find_library(self, name: str) -> Path | None:
        usual = [f"lib{name}{end}" for end in self._suffixes]
        names = [name[1:]] if name.startswith(":") else usual
        candidates = (folder / each for folder in self._library_path for each in names)
        return next(filter(Path.exists, candidates), None)

    def _read_file(self, name: str, whole_archive: bool) -> Program:
        path = self._directory / name
        content = path.read_bytes()
        language = self._languages.get(name) or LANGUAGES.get(path.suffix, "")
        if language.endswith("-header"):
            return Program([], [])
        if language:
            return Program([self._read_source(name, language)], [])
        if _SHARED_LIBRARY.search(name):
            if library := embedded_library(content, path, is_linked=True):
                return Program([], [], (library,))
            return Program([], [str(path), f"-Wl,-rpath,{path.parent}"])
        if is_allocator(name) and content.startswith(_ARCHIVES):
            return Program([], [str(path)])  # The link gives it a place of its own.
        if content.startswith(_ARCHIVES):
            parts = [part for member in self._members(path) for part in self._parts(*member)]
            return Program([part._replace(lazy=not whole_archive) for part in parts], [])
        if _is_linked(content):
            if program := embedded_program(content, name):
                return program
            raise PyfuzzError(
                f"{name} was not built by pyfuzz, which needs a target's sources. Name those, or "
                "build it with CC=pyfuzz-cc."
            )
        if content.startswith((_ELF, _BITCODE)) or self._foreign_only:
            return Program(self._parts(name, content), [])
        if real := _wrapped(path, content):
            return self._read_file(str(real), whole_archive)
        raise PyfuzzError(
            f"{name} is not a source file, an object or an archive. "
            "Seeds go after -i, dictionaries after -x, and the target's own arguments after --."
        )

    def _parts(self, name: str, content: bytes) -> list[Part]:
        if content.startswith(_BITCODE):
            return [Source("input.bc", "/", "ir", [], {"input.bc": content})]
        if not content.startswith(_ELF) or (self._foreign_only and MAGIC in content):
            return []
        program = embedded_program(content, name)
        return program.parts if program else [NativeObject(name, content)]

    def _members(self, archive: Path) -> Iterator[tuple[str, bytes]]:
        """Read an archive through a pipe, as extracting it would lose members that share a name."""
        task, tool = f"read {archive}", self._toolchain.tool("llvm-ar")
        contents, at = self._run.run(task, [tool, "p", archive]), 0
        for size, name in _MEMBER_LINE.findall(self._run.run(task, [tool, "tv", archive])):
            yield f"{archive.name}({name.decode(errors='replace')})", contents[at : at + int(size)]
            at += int(size)

    def _read_source(self, name: str, language: str) -> Part:
        flags = [flag for flag in self._flags if _suits(flag, language)]
        plain = without_precompiled_headers(
            parse_arguments(flags), self._directory, self._toolchain
        )
        clang = [
            str(self._toolchain.clang),
            *FUZZING_DEFINES,
            *join_arguments(plain),
            "-w",
            "-fno-sanitize=all",
        ]
        task, command = f"compile {name}", [*clang, "-x", language, name]
        if language.startswith("assembler"):
            return assemble(name, command, self._directory, self._run)

        def ask_clang() -> list[str]:
            rule = self._run.run(task, [*command, "-O2", "-M", "-MT", "unit"], self._directory)
            return read_dependencies(rule)

        headers = []
        if language != "ir" and not language.endswith("cpp-output"):
            headers = list_headers(name, self._directory, flags, self._toolchain, ask_clang)
        return take_snapshot(name, self._directory, language, flags, headers, self._toolchain)


def _suits(flag: str, language: str) -> bool:
    """One command can name both C and C++ files, and a standard for each."""
    return not flag.startswith("-std=") or ("++" in flag) == ("++" in language)
