"""Reading and editing the symbols of object files."""

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from pyfuzz.cache import cached, digest
from pyfuzz.compiler.commands import Command, Commands
from pyfuzz.compiler.toolchain import Toolchain

_LISTED = re.compile(r"^(.*\.o): (\S+) (\S) ", re.MULTILINE)
_MAX_FILES = 1000
"""On one command line."""


class Symbols(NamedTuple):
    defined: list[str]
    needed: list[str]
    """Without the weak references."""


@dataclass(frozen=True)
class SymbolEditor:
    """Its methods take a linker's arguments, and pass over those that are not object files."""

    toolchain: Toolchain
    commands: Commands

    def defined(self, inputs: Sequence[str]) -> set[str]:
        return {
            name for each in self.read(n for n in inputs if _is_object(n)) for name in each.defined
        }

    def imported(self, inputs: Sequence[str]) -> set[str]:
        objects = self.read(n for n in inputs if _is_object(n))
        needed = {name for each in objects for name in each.needed}
        return needed.difference(*(each.defined for each in objects))

    def read(self, objects: Iterable[str | Path]) -> list[Symbols]:
        """The global symbols of each native object or bitcode file."""
        given = list(map(str, objects))
        found = {path: Symbols([], []) for path in given}
        paths = list(found)
        for chunk in (paths[n : n + _MAX_FILES] for n in range(0, len(paths), _MAX_FILES)):
            command: Command = [self.toolchain.tool("llvm-nm"), "-gAP", *chunk]
            listing = os.fsdecode(self.commands.run("list the target's symbols", command))
            for path, name, kind in _LISTED.findall(listing):
                if kind not in "vw":
                    (found[path].needed if kind == "U" else found[path].defined).append(name)
        return [found[path] for path in given]

    def rename(self, inputs: Sequence[str], names: Mapping[str, str]) -> list[str]:
        options = [f"--redefine-sym={old}={new}" for old, new in sorted(names.items())]
        return self._edit(inputs, names, options)

    def weaken(self, inputs: Sequence[str], names: Collection[str]) -> list[str]:
        """Only definitions change, since a weak reference pulls nothing from an archive."""

        def weaken_one(word: str) -> str:
            if not _mentions(word, names):
                return word
            own = sorted(self.defined([word]).intersection(names))
            return self._edit_one(own, [f"--weaken-symbol={name}" for name in own], word)

        return self.commands.each("Linking", weaken_one, inputs)

    def _edit(self, inputs: Sequence[str], names: Collection[str], options: list[str]) -> list[str]:
        if not names:
            return list(inputs)
        return self.commands.each("Linking", partial(self._edit_one, names, options), inputs)

    def _edit_one(self, names: Collection[str], options: list[str], word: str) -> str:
        if not _mentions(word, names):
            return word
        original = Path(word)

        def produce(directory: Path) -> None:
            tool = self.toolchain.tool("llvm-objcopy")
            command: Command = [tool, *options, original, directory / original.name]
            self.commands.run(f"edit the symbols of {original.name}", command)

        return str(
            cached(digest(original.name, original.read_bytes(), options), produce) / original.name
        )


def _is_object(word: str) -> bool:
    return word.startswith("/") and word.endswith(".o")


def _mentions(word: str, names: Collection[str]) -> bool:
    content = Path(word).read_bytes() if _is_object(word) else b""
    return any(f"{name}\0".encode() in content for name in names)
