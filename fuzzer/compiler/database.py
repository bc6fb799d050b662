"""A project's files, each with its own flags, from its `compile_commands.json`.

The database has no link commands. So a harness takes the files that it needs, as from an archive.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any, NamedTuple

from pyfuzz.compiler.arguments import (
    LANGUAGES,
    PATH_OPTIONS,
    Argument,
    expand_response_files,
    join_arguments,
    parse_arguments,
)
from pyfuzz.compiler.commands import BuildError, Commands
from pyfuzz.compiler.front_end import FrontEnd
from pyfuzz.compiler.precompiled import without_precompiled_headers
from pyfuzz.compiler.program import Part, Program
from pyfuzz.compiler.reader import Reader
from pyfuzz.compiler.resolution import resolve
from pyfuzz.compiler.symbols import SymbolEditor, Symbols
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.corpus.inputs import read_input
from pyfuzz.errors import PyfuzzError
from pyfuzz.runtime import HARNESS

DATABASE = "compile_commands.json"
_ENTRY_POINTS = frozenset({HARNESS, "main"})
_BUILDS_OWN = re.compile(
    r"-f(?:(?:no-)?(?:lto|sanitize|fat-lto)|modules-ts|module-mapper|deps-)|-specs"
)
_REFUSED = re.compile(r"error: [^\n]*")
_QUOTED = re.compile(r"'([^'\n]+)'")
_TARGET_FOLDER = re.compile(r".*?\.(?:dir|p)(?=/)")
"""CMake and Meson each keep the objects of one library or program below such a folder."""


def is_database(path: Path) -> bool:
    return path.suffix == ".json" and "compile_commands" in path.name


class _Entry(NamedTuple):
    file: Path
    directory: Path
    arguments: list[Argument]
    group: str
    """The same for the files of one library or program, as far as the objects' paths tell."""


class _Object(NamedTuple):
    part: Part
    symbols: Symbols
    group: str
    has_constructor: bool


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
        self._name, self._flags = paths[0], _anchored(flags, directory)
        self._entries: dict[Path, _Entry] = {}
        for entry in (entry for path in paths for entry in _read_entries(path)):
            self._entries.setdefault(entry.file.resolve(), entry)  # Many build a file twice.
        self._failures: dict[Path, PyfuzzError] = {}

    @property
    def files(self) -> list[Path]:
        return [each.file for each in self._entries.values()]

    def read(self, file: Path) -> Program:
        """A file that is not listed gets the flags of the nearest one, and all include paths."""
        entry = self._entries.get(file.resolve()) or self._borrowed(file)
        own = (each for each in entry.arguments if each not in self._refused)
        source = Argument("", str(entry.file))
        plain = without_precompiled_headers([*own, *self._flags], entry.directory, self._toolchain)
        return self._reader([*plain, source], entry.directory).read(source, False)

    def defines_main(self, file: Path) -> bool:
        parts = self.read(file).parts if file.suffix in LANGUAGES else []
        return any("main" in each.symbols.defined for each in self._compiled(parts))

    def complete(self, named: Program) -> Program:
        """Add what the named files need. Without an entry point, the project is a library."""
        own, listed = self._compiled(named.parts), self._objects
        others = [each for each in listed if _ENTRY_POINTS.isdisjoint(each.symbols.defined)]
        roots = [each for each in own if not each.part.lazy]
        if all(_ENTRY_POINTS.isdisjoint(each.symbols.defined) for each in roots):
            harnesses = [each for each in listed if HARNESS in each.symbols.defined]
            entries = harnesses or [each for each in listed if "main" in each.symbols.defined]
            if len(entries) != 1:
                self._warn_of_failures()
                lazy = [each.part._replace(lazy=True) for each in others]
                return named._replace(parts=[*named.parts, *lazy])
            roots += entries
        paths = {each.part.name for each in roots}
        taken = self._needed(roots, [each for each in others if each.part.name not in paths])
        self._warn_of_failures()
        return named._replace(parts=[*taken, *(each for each in named.parts if each.lazy)])

    def _needed(self, roots: list[_Object], others: list[_Object]) -> list[Part]:
        """A file with a constructor may register itself, so it comes with the rest of its group."""
        objects, programs = (
            [*roots, *others],
            {n.group for n in self._objects if "main" in n.symbols.defined},
        )

        def choose(candidates: list[int], user: int | None) -> int:
            """A test may have a stand-in for the library's function, in a smaller file."""

            def fitness(each: _Object) -> tuple[bool, bool, int]:
                is_sibling = user is not None and each.group == objects[user].group
                return is_sibling, each.group not in programs, len(each.symbols.defined)

            return max(candidates, key=lambda number: fitness(objects[number]))

        symbols, taken = [each.symbols for each in objects], list(range(len(roots)))
        while True:
            taken = resolve(symbols, taken, (), choose)
            groups = {objects[number].group for number in taken}
            joining = [
                number
                for number, each in enumerate(objects)
                if each.has_constructor and each.group in groups and number not in taken
            ]
            if not joining:
                return [objects[number].part for number in taken]
            taken += joining

    @cached_property
    def _objects(self) -> list[_Object]:
        """A file that does not compile matters only if the link then lacks something."""

        def attempt(file: Path) -> list[Part]:
            try:
                return self.read(file).parts
            except PyfuzzError as error:
                self._failures[file] = error
                return []

        read = self._commands.each("Reading the target", attempt, self.files)
        parts = [part for each in read for part in each]
        compiled = FrontEnd(self._toolchain, self._commands).bitcode_or_errors(parts)
        pairs = list(zip(parts, compiled, strict=True))
        self._failures |= {Path(part.name): n for part, n in pairs if isinstance(n, BuildError)}
        if not (sound := [part for part, each in pairs if isinstance(each, Path)]):
            raise next(iter(self._failures.values()))
        return self._compiled(sound)

    def _compiled(self, parts: Sequence[Part]) -> list[_Object]:
        files = FrontEnd(self._toolchain, self._commands).bitcode(parts)
        symbols, objects = SymbolEditor(self._toolchain, self._commands).read(files), []
        for part, file, listed in zip(parts, files, symbols, strict=True):
            entry = self._entries.get(Path(part.name).resolve())
            has_constructor = b"llvm.global_ctors" in file.read_bytes()
            objects.append(_Object(part, listed, entry.group if entry else "", has_constructor))
        return objects

    def _warn_of_failures(self) -> None:
        for error in self._failures.values():
            self._commands.progress.detail(str(error))
        if failed := sorted(self._failures):
            more = f" and {len(failed) - 1:,} more" * bool(failed[1:])
            self._commands.progress.note(
                f"{failed[0]}{more} of {self._name.name} cannot be compiled, as -v shows, and stay "
                "out. If the project generates sources or headers, build it first."
            )
        self._failures.clear()

    def _borrowed(self, file: Path) -> _Entry:
        def nearness(entry: _Entry) -> tuple[bool, int]:
            is_alike = LANGUAGES.get(entry.file.suffix) == LANGUAGES.get(file.suffix)
            return is_alike, len(os.path.commonpath([entry.file, file.absolute()]))

        entries = self._entries.values()
        nearest = max(entries, key=nearness)
        searched = (n for each in entries for n in _anchored(each.arguments, each.directory))
        folders = [each for each in searched if each.option in ("-I", "-iquote", "-isystem")]
        folders += (Argument("-iquote", str(each.file.parent)) for each in entries)
        own = [each for each in nearest.arguments if each.option != "-x"]
        return _Entry(file.absolute(), nearest.directory, [*own, *dict.fromkeys(folders)], "")

    @cached_property
    def _refused(self) -> set[Argument]:
        """The flags of another compiler, which clang does not know."""
        given = {n for each in self._entries.values() for n in each.arguments}
        doubtful = {each for each in given if re.match(r"-[fm-]", each.option) and not each.value}
        command = [str(self._toolchain.clang), "-fsyntax-only", "-w", "-xc++", os.devnull]
        try:
            self._commands.run("try the flags", [*command, *sorted(join_arguments(doubtful))])
        except BuildError as error:
            said = [
                set(_QUOTED.findall(n.partition("did you mean")[0]))
                for n in _REFUSED.findall(str(error))
            ]
            return {
                each for each in doubtful if any(_is_named(each.option, words) for words in said)
            }
        return set()


def _is_named(flag: str, words: set[str]) -> bool:
    """clang names a flag whole, or else its value and the option."""
    option, _, value = flag.partition("=")
    return flag in words or (
        value in words and not words.isdisjoint({f"{option}=", option.lstrip("-")})
    )


def _anchored(arguments: list[Argument], directory: Path) -> list[Argument]:
    def anchor(argument: Argument) -> Argument:
        path = directory / (argument.value or "")
        is_relative = argument.option in PATH_OPTIONS and path.exists()
        return argument._replace(value=str(path)) if is_relative else argument

    return list(map(anchor, arguments))


def _read_entries(path: Path) -> Iterator[_Entry]:
    try:
        records = json.loads(read_input(path))
        entries = [_entry(record, path.parent) for record in records]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise PyfuzzError(
            f"{path} is not a compilation database: {cause}. It is a JSON list of entries with "
            "`directory`, `file`, and `command` or `arguments`. Have CMake, Meson or Bear write it."
        ) from error
    entries = [
        n for n in entries if not LANGUAGES.get(n.file.suffix, "-header").endswith("-header")
    ]
    if not entries:
        raise PyfuzzError(f"{path} lists no C or C++ file. With Bear, record a build from scratch.")
    if not any(each.file.exists() for each in entries):
        raise PyfuzzError(
            f"{path} lists {entries[0].file}, which is not there. Write it again on this machine."
        )
    yield from entries


def _entry(record: dict[str, Any], home: Path) -> _Entry:
    directory = home / record["directory"]
    words = record["arguments"] if "arguments" in record else shlex.split(record["command"])
    # The compiler may follow a launcher, such as ccache.
    flags = dropwhile(lambda word: not word.startswith(("-", "@")), words)
    arguments = list(parse_arguments(expand_response_files(flags, directory)))
    output = os.path.normpath(directory / (dict(arguments).get("-o") or record.get("output", "_")))
    folder = _TARGET_FOLDER.match(output, len(os.path.normpath(directory)))
    kept = [n for n in arguments if n.for_compiler and not _BUILDS_OWN.match(n.option)]
    kept = [each for each in kept if each.option not in ("-o", "-MF", "-MT", "-MQ")]
    file = Path(os.path.normpath(directory / record["file"]))
    is_cxx = any("++" in Path(word).name for word in words[:1]) and file.suffix == ".c"
    group = output[: folder.end()] if folder else str(Path(output).parent)
    return _Entry(file, directory, [Argument("-x", "c++")] * is_cxx + kept, group)
