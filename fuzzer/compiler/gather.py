"""Reading the files and flags that name a target into its artefact."""

from collections.abc import Sequence
from pathlib import Path

from pyfuzz.compiler.arguments import (
    LANGUAGES,
    Argument,
    expand_response_files,
    join_arguments,
    parse_arguments,
    refuse_other_platforms,
)
from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.database import Database, is_database
from pyfuzz.compiler.entry_points import find_harnesses
from pyfuzz.compiler.precompiled import without_precompiled_headers
from pyfuzz.compiler.program import Program
from pyfuzz.compiler.reader import Memo, Reader, link_inputs
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError


class Gatherer:
    """It reads each file once, however many targets name it."""

    def __init__(self, toolchain: Toolchain, commands: Commands) -> None:
        self._toolchain, self._commands = toolchain, commands
        self._memo: Memo = {}
        self._databases: dict[tuple[object, ...], Database] = {}

    def gather(self, words: Sequence[str], directory: Path) -> Program:
        """Read the sources, objects, archives and binaries among a compiler's arguments."""
        arguments, database = self._parse(words, directory)
        inputs = list(link_inputs(arguments))
        if not (database or any(argument.option in ("", "-l") for argument, _ in inputs)):
            raise PyfuzzError(
                "No target was given. Name its source files, or a binary built from them."
            )
        reader = self._reader(arguments, directory)

        def read(each: tuple[Argument, bool]) -> Program:
            option, name = each[0]
            if database and name and not option and Path(name).suffix in LANGUAGES:
                return database.read(directory / name)
            return reader.read(*each)

        program = Program.join(self._commands.each("Reading the target", read, inputs))
        return database.complete(program) if database else program

    def harnesses(self, words: Sequence[str], directory: Path) -> list[Path]:
        """The files that define a harness, or that were meant to. If several might, it is checked.

        Those of a database count unless the words name an entry point.
        """
        arguments, database = self._parse(words, directory)
        names = {directory / value: value for option, value in arguments if value and not option}
        reader = self._reader(arguments, directory)

        def read(path: Path) -> Program:
            if database and path.suffix in LANGUAGES:
                return database.read(path)
            return reader.read(Argument("", names[path]), False)

        if not database:
            return find_harnesses(list(names), read, self._toolchain, self._commands)
        named = find_harnesses(list(names), read, self._toolchain, self._commands, is_exact=True)
        if named or any(database.defines_main(each) for each in names):
            return named
        return find_harnesses(database.files, read, self._toolchain, self._commands, is_exact=True)

    def _parse(
        self, words: Sequence[str], directory: Path
    ) -> tuple[list[Argument], Database | None]:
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
