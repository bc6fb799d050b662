"""Reading and editing the symbols of object files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pyfuzz.cache import cached, digest
from pyfuzz.compiler.commands import Command, Commands
from pyfuzz.compiler.toolchain import Toolchain


@dataclass(frozen=True)
class SymbolEditor:
    """Its methods take a linker's arguments, and pass over those that are not object files."""

    toolchain: Toolchain
    commands: Commands

    def defined(self, inputs: Sequence[str]) -> set[str]:
        return self._list(inputs, "--defined-only")

    def imported(self, inputs: Sequence[str]) -> set[str]:
        return self._list(inputs, "--undefined-only") - self.defined(inputs)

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

    def _list(self, inputs: Sequence[str], option: str) -> set[str]:
        objects = list(filter(_is_object, inputs))
        command: Command = [self.toolchain.tool("llvm-nm"), "-gj", option, *objects]
        listing = self.commands.run("list the target's symbols", command) if objects else b""
        return set(listing.decode(errors="replace").splitlines())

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
