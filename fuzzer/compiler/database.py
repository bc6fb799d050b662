"""A project's files, each with its own flags, from its `compile_commands.json`.

The database has no link commands. So a harness takes the other sources of its own program, and
then the files that it needs, as from an archive.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pyfuzz.compiler.arguments import Argument
from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.database_entries import (
    Entry,
    anchored,
    borrowed_entry,
    read_entries,
    refused_flags,
)
from pyfuzz.compiler.entry_points import find_harnesses
from pyfuzz.compiler.front_end import FrontEnd
from pyfuzz.compiler.precompiled import without_precompiled_headers
from pyfuzz.compiler.program import Part, Program
from pyfuzz.compiler.reader import Reader
from pyfuzz.compiler.resolution import resolve
from pyfuzz.compiler.symbols import SymbolEditor, Symbols
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError
from pyfuzz.progress import and_more, once_each
from pyfuzz.runtime import HARNESS


class _Object(NamedTuple):
    entry: Entry | None
    part: Part
    symbols: Symbols
    has_constructor: bool

    @property
    def group(self) -> str:
        return self.entry.group if self.entry else ""

    @property
    def is_entry_point(self) -> bool:
        return HARNESS in self.symbols.defined or "main" in self.symbols.defined


class Database:
    def __init__(
        self,
        paths: Sequence[Path],
        flags: list[Argument],
        directory: Path,
        reader: Callable[[list[Argument], Path], Reader],
        toolchain: Toolchain,
        commands: Commands,
    ) -> None:
        """The user's `flags`, whose paths start at `directory`, follow each file's own."""
        self._reader, self._toolchain, self._commands = reader, toolchain, commands
        self._name, self._flags = paths[0].name, anchored(flags, directory)
        self._front_end = FrontEnd(toolchain, commands)
        listed = (entry for path in paths for entry in read_entries(path))
        # libtool compiles each file twice, and Bear records both.
        self._entries = list({(n.file, n.has_target and n.group): n for n in listed}.values())
        self._refused = refused_flags(self._entries, toolchain, commands)

    def entries_of(self, file: Path, group: str = "") -> list[Entry]:
        """One for each library or program that has it, or else one with borrowed flags."""
        alike = (each for each in self._entries if each.file.name == file.name)
        listed = [each for each in alike if each.file.resolve() == file.resolve()]
        chosen = [each for each in listed if Path(each.group).name == group]
        return chosen or listed or [borrowed_entry(file.absolute(), self._entries)]

    def harnesses(self, named: Sequence[Path]) -> list[Entry]:
        """Those among the named sources, or all if none of those is an entry point."""

        def among(entries: list[Entry]) -> list[Entry]:
            files = {entry: entry.file for entry in entries}
            return find_harnesses(files, self._read, self._toolchain, self._commands, is_exact=True)

        own = [entry for file in named for entry in self.entries_of(file)]
        if (found := among(own)) or any(each.is_entry_point for each in self._compiled(own)):
            return found
        return among(self._entries)

    def program(self, named: Sequence[Entry], others: Program) -> Program:
        """The named files, and what they need. Without an entry point, it is a library."""
        roots = self._compiled(named) + self._described([None] * len(others.parts), others.parts)
        roots, listed = [each for each in roots if not each.part.lazy], self._objects
        files = {each.file for each in named}
        rest = [n for n in listed if not n.is_entry_point and n.entry and n.entry.file not in files]
        if not any(each.is_entry_point for each in roots):
            harnesses = [each for each in listed if HARNESS in each.symbols.defined]
            entry_points = harnesses or [each for each in listed if each.is_entry_point]
            if len(entry_points) != 1:
                unique = {each.part.name: each.part._replace(lazy=True) for each in reversed(rest)}
                parts = [*(each.part for each in roots), *reversed(unique.values())]
                return others._replace(parts=[*parts, *(n for n in others.parts if n.lazy)])
            roots += entry_points
        own = {n.group for n in roots if n.is_entry_point and n.entry and n.entry.has_target}
        # A file of its own program that does not compile must not be left out quietly.
        self._compiled([n for n in self._entries if n.group in own])
        roots += (each for each in rest if each.group in own)
        parts = self._needed(roots, [each for each in rest if each.group not in own])
        return others._replace(parts=[*parts, *(each for each in others.parts if each.lazy)])

    def _needed(self, roots: list[_Object], others: list[_Object]) -> list[Part]:
        objects = [*roots, *others]
        programs = {each.group for each in self._objects if each.is_entry_point}
        symbols, taken = [each.symbols for each in objects], list(range(len(roots)))

        def choose(candidates: list[int], user: int | None) -> int:
            """A test may have a stand-in for the library's function, in a smaller file."""

            def fitness(each: _Object) -> tuple[bool, bool, int]:
                is_sibling = user is not None and each.group == objects[user].group
                return is_sibling, each.group not in programs, len(each.symbols.defined)

            return max(candidates, key=lambda number: fitness(objects[number]))

        while True:
            taken = resolve(symbols, taken, (), choose)
            groups = {objects[number].group for number in taken}
            names = {objects[number].part.name for number in taken}
            joining = [
                number
                for number, each in enumerate(objects)
                if each.has_constructor and each.group in groups and each.part.name not in names
            ]
            if not joining:
                return [objects[number].part for number in taken]
            # They may register a part of the library. In a folder with tests, they may be a test's.
            for each in (objects[number] for number in joining):
                if each.entry and not each.entry.has_target and each.group in programs:
                    self._note(
                        f"{each.entry.file} is linked for its constructors. If it is a test's, "
                        f"record {self._name} without the tests."
                    )
            taken += joining

    @cached_property
    def _note(self) -> Callable[[str], None]:
        return once_each(self._commands.progress.note)

    @cached_property
    def _objects(self) -> list[_Object]:
        """A file that does not compile matters only if the link then lacks something."""

        def attempt(entry: Entry) -> Part | PyfuzzError:
            try:
                return self._read(entry).parts[0]
            except PyfuzzError as error:
                return error

        read = self._commands.each("Reading the target", attempt, self._entries)
        results = dict(zip(self._entries, read, strict=True))
        parts = {entry: n for entry, n in results.items() if not isinstance(n, PyfuzzError)}
        compiled = zip(parts, self._front_end.bitcode_or_errors(list(parts.values())), strict=True)
        errors = {n: it for n, it in (*results.items(), *compiled) if isinstance(it, PyfuzzError)}
        if len(errors) == len(self._entries):
            raise errors[self._entries[0]]
        for error in errors.values():
            self._commands.progress.detail(str(error))
        if errors:
            self._note(
                f"{and_more([str(each.file) for each in errors])} of {self._name} cannot be "
                "compiled, as -v shows. If the project generates files, build it first."
            )
        return self._compiled([each for each in self._entries if each not in errors])

    def _read(self, entry: Entry) -> Program:
        own, source = (
            (n for n in entry.arguments if n not in self._refused),
            Argument("", str(entry.file)),
        )
        plain = without_precompiled_headers([*own, *self._flags], entry.directory, self._toolchain)
        return self._reader([*plain, source], entry.directory).read(source, False)

    def _compiled(self, entries: Sequence[Entry]) -> list[_Object]:
        return self._described(entries, [self._read(each).parts[0] for each in entries])

    def _described(self, entries: Sequence[Entry | None], parts: Sequence[Part]) -> list[_Object]:
        files = self._front_end.bitcode(parts)
        symbols = SymbolEditor(self._toolchain, self._commands).read(files)
        has_constructor = (b"llvm.global_ctors" in each.read_bytes() for each in files)
        return list(map(_Object, entries, parts, symbols, has_constructor, strict=True))
