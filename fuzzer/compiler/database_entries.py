"""Reading the entries of a `compile_commands.json`, and making their flags fit clang."""

import json
import os
import re
import shlex
from collections.abc import Iterable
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
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.corpus.inputs import read_input
from pyfuzz.errors import PyfuzzError

DATABASE = "compile_commands.json"
SELECTOR = "-fpyfuzz-program="
"""Among a target's words, it names one of the build's programs by its objects' folder."""
_BUILDS_OWN = re.compile(
    r"-f(?:(?:no-)?(?:lto|sanitize|fat-lto)|modules-ts|module-mapper|deps-)|-specs|-(?:o|M[FTQ])$"
)
_REFUSED, _QUOTED = re.compile(r"error: [^\n]*"), re.compile(r"'([^'\n]+)'")
_TARGET_FOLDER = re.compile(r".*?\.(?:dir|p)(?=/)")
"""CMake and Meson each keep the objects of one library or program below such a folder."""


class Entry(NamedTuple):
    file: Path
    directory: Path
    arguments: tuple[Argument, ...]
    group: str = ""
    """The folder of its object."""

    @property
    def has_target(self) -> bool:
        """Whether its group is known to be just one library or program."""
        return self.group.endswith((".dir", ".p"))


def is_database(path: Path) -> bool:
    return path.suffix == ".json" and "compile_commands" in path.name


def read_entries(path: Path) -> list[Entry]:
    try:
        entries = [_entry(record, path.parent) for record in json.loads(read_input(path))]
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
    return entries


def _entry(record: dict[str, Any], home: Path) -> Entry:
    directory = Path(os.path.normpath(home / record["directory"]))
    words = record["arguments"] if "arguments" in record else shlex.split(record["command"])
    # The compiler may follow a launcher, such as ccache.
    flags = dropwhile(lambda word: not word.startswith(("-", "@")), words)
    arguments = list(parse_arguments(expand_response_files(flags, directory)))
    output = os.path.normpath(directory / (dict(arguments).get("-o") or record.get("output", "_")))
    folder = _TARGET_FOLDER.match(output, len(str(directory)))
    file = Path(os.path.normpath(directory / record["file"]))
    is_cxx = any("++" in Path(word).name for word in words[:1]) and file.suffix == ".c"
    kept = [n for n in arguments if n.for_compiler and not _BUILDS_OWN.match(n.option)]
    group = output[: folder.end()] if folder else str(Path(output).parent)
    return Entry(file, directory, (*[Argument("-x", "c++")] * is_cxx, *kept), group)


def anchored(arguments: Iterable[Argument], directory: Path) -> list[Argument]:
    """With paths that hold in any directory."""

    def anchor(argument: Argument) -> Argument:
        path = directory / (argument.value or "")
        is_relative = argument.option in PATH_OPTIONS and path.exists()
        return argument._replace(value=str(path)) if is_relative else argument

    return list(map(anchor, arguments))


def borrowed_entry(file: Path, entries: list[Entry]) -> Entry:
    """A file that is not listed gets the flags of the nearest one, and all include paths."""

    def nearness(entry: Entry) -> tuple[bool, int]:
        is_alike = LANGUAGES.get(entry.file.suffix) == LANGUAGES.get(file.suffix)
        return is_alike, len(os.path.commonpath([entry.file, file]))

    nearest = max(entries, key=nearness)
    given = dict.fromkeys((n, each.directory) for each in entries for n in each.arguments)
    searched = (
        anchored([n], home)[0] for n, home in given if n.option in ("-I", "-iquote", "-isystem")
    )
    folders = [*searched, *(Argument("-iquote", str(each.file.parent)) for each in entries)]
    own = [each for each in nearest.arguments if each.option != "-x"]
    return Entry(file, nearest.directory, (*own, *dict.fromkeys(folders)))


def refused_flags(entries: list[Entry], toolchain: Toolchain, commands: Commands) -> set[Argument]:
    """Those of another compiler, which clang does not know."""
    given = {argument for each in entries for argument in each.arguments}
    doubtful = {each for each in given if re.match(r"-[fm-]", each.option) and not each.value}
    command = [str(toolchain.clang), "-fsyntax-only", "-w", "-xc++", os.devnull]
    try:
        commands.run("try the flags", [*command, *sorted(join_arguments(doubtful))])
    except BuildError as error:
        lines = (each.partition("did you mean")[0] for each in _REFUSED.findall(str(error)))
        said = [set(_QUOTED.findall(line)) for line in lines]
        return {each for each in doubtful if any(_is_named(each.option, words) for words in said)}
    return set()


def _is_named(flag: str, words: set[str]) -> bool:
    """clang names a flag whole, or else its value and the option."""
    option, _, value = flag.partition("=")
    return flag in words or (
        value in words and not words.isdisjoint({f"{option}=", option.lstrip("-")})
    )
