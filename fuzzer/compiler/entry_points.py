"""Telling which of a target's files are harnesses."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.front_end import FrontEnd
from pyfuzz.compiler.program import NativeObject, Part, Program
from pyfuzz.compiler.reader import is_program
from pyfuzz.compiler.symbols import SymbolEditor
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError
from pyfuzz.runtime import HARNESS

_NAME = HARNESS.encode()


def find_harnesses[Key](
    files: Mapping[Key, Path],
    read: Callable[[Key], Program],
    toolchain: Toolchain,
    commands: Commands,
    is_exact: bool = False,
) -> list[Key]:
    """A file that names the entry point and does not compile counts too.

    Unless the answer must be exact, a single file that names it is not compiled to make sure.
    """
    broken = set()

    def candidates(key: Key) -> list[Part]:
        try:
            program = read(key)
        except PyfuzzError:
            with suppress(OSError):
                broken.update([key] * (files[key].is_file() and _NAME in files[key].read_bytes()))
            return []
        libraries = program.all_libraries() if is_program(files[key]) else []
        parts = (part for each in (program, *(n.program for n in libraries)) for part in each.parts)
        return [part for part in parts if not part.lazy and _mentions_harness(part)]

    found = commands.each("Reading the target", candidates, files)
    pairs = [(key, part) for key, parts in zip(files, found, strict=True) for part in parts]
    harnesses = broken | {key for key, _ in pairs}
    if is_exact or len(harnesses) > 1:
        compiled = FrontEnd(toolchain, commands).bitcode_or_errors([part for _, part in pairs])
        objects = [each for each in compiled if isinstance(each, Path)]
        symbols = zip(objects, SymbolEditor(toolchain, commands).read(objects), strict=True)
        callers = {each for each, listed in symbols if HARNESS not in listed.defined}
        harnesses = broken | {
            n for (n, _), it in zip(pairs, compiled, strict=True) if it not in callers
        }
    return [each for each in files if each in harnesses]


def built_programs(directory: Path) -> list[Path]:
    """Those at or below it that may be harnesses, whoever has built them."""
    found = []
    for folder, folders, names in os.walk(directory):
        # libtool keeps the real programs in a hidden folder, and CMake its probes in its own.
        folders[:] = sorted(n for n in folders if not n.startswith(".") and n != "CMakeFiles")
        paths = (Path(folder, name) for name in sorted(names))
        found += [each for each in paths if is_program(each) and _may_be_harness(each)]
    return list({each.resolve(): each for each in reversed(found)}.values())[::-1]


def _may_be_harness(program: Path) -> bool:
    """A stripped one has lost the symbol, but the runtime that it has mentions pyfuzz."""
    content = program.read_bytes()
    return content.startswith(b"#!") or _NAME in content or b"PYFUZZ_CHANNEL" in content


def _mentions_harness(part: Part) -> bool:
    texts = [part.code] if isinstance(part, NativeObject) else part.files.values()
    return any(_NAME in text for text in texts)
