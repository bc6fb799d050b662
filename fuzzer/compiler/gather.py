"""Reading the files and flags that name a target into its artefact."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pyfuzz.compiler.arguments import (
    LANGUAGES,
    Argument,
    expand_response_files,
    join_arguments,
    parse_arguments,
    refuse_other_platforms,
)
from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.database import Database
from pyfuzz.compiler.database_entries import SELECTOR, is_database
from pyfuzz.compiler.entry_points import find_harnesses
from pyfuzz.compiler.precompiled import without_precompiled_headers
from pyfuzz.compiler.program import Program
from pyfuzz.compiler.reader import Memo, Reader, link_inputs
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError


class Harness(NamedTuple):
    file: Path
    group: str = ""
    """The folder of one program's objects, if a database has the file in several."""


class Gatherer:
    """It reads each file once, however many targets name it."""

    def __init__(self, toolchain: Toolchain, commands: Commands) -> None:
        self._toolchain, self._commands = toolchain, commands
        self._memo: Memo = {}
        self._databases: dict[tuple[object, ...], Database] = {}

    def gather(self, words: Sequence[str], directory: Path) -> Program:
        """Read the sources, objects, archives and binaries among a compiler's arguments."""
        arguments, database = self._parse(words, directory)
        sources = _sources(arguments) if database else []
        inputs = list(link_inputs([each for each in arguments if each not in sources]))
        if not (database or any(argument.option in ("", "-l") for argument, _ in inputs)):
            raise PyfuzzError(
                "No target was given. Name its source files, or a binary built from them."
            )
        reader = self._reader(arguments, directory)
        programs = self._commands.each("Reading the target", lambda n: reader.read(*n), inputs)
        if not database:
            return Program.join(programs)
        group = "".join(n.removeprefix(SELECTOR) for n in words if n.startswith(SELECTOR))
        named = [database.entries_of(directory / (n.value or ""), group)[0] for n in sources]
        return database.program(named, Program.join(programs))

    def harnesses(self, words: Sequence[str], directory: Path) -> list[Harness]:
        """The files that define a harness, or that were meant to."""
        arguments, database = self._parse(words, directory)
        if database:
            entries = database.harnesses([directory / (n.value or "") for n in _sources(arguments)])
            # One file may be the entry point of several programs, which are then told apart.
            uses = Counter(each.file for each in entries)
            found = [Harness(n.file, Path(n.group).name * (uses[n.file] > 1)) for n in entries]
            return [n for n in found if SELECTOR + n.group in words] or found
        files = {n: directory / (n.value or "") for n in arguments if not n.option}
        read = partial(self._reader(arguments, directory).read, whole_archive=False)
        return [
            Harness(files[n]) for n in find_harnesses(files, read, self._toolchain, self._commands)
        ]

    def _parse(
        self, words: Sequence[str], directory: Path
    ) -> tuple[list[Argument], Database | None]:
        words = [each for each in words if not each.startswith(SELECTOR)]
        parsed = parse_arguments(expand_response_files(words, directory))
        arguments = list(without_precompiled_headers(parsed, directory, self._toolchain))
        refuse_other_platforms(join_arguments(arguments))
        listed = [n for n in arguments if not n.option and is_database(Path(n.value or ""))]
        if not listed:
            return arguments, None
        paths = [directory / (each.value or "") for each in listed]
        flags = [each for each in arguments if each.for_compiler]
        if (key := (directory, *paths, *flags)) not in self._databases:
            self._databases[key] = Database(
                paths, flags, directory, self._reader, self._toolchain, self._commands
            )
        return [each for each in arguments if each not in listed], self._databases[key]

    def _reader(self, arguments: list[Argument], directory: Path) -> Reader:
        return Reader(arguments, directory, self._toolchain, self._commands, memo=self._memo)


def _sources(arguments: list[Argument]) -> list[Argument]:
    languages = (
        (each, LANGUAGES.get(Path(each.value or "").suffix, "-header")) for each in arguments
    )
    return [each for each, name in languages if not each.option and not name.endswith("-header")]
