"""What pyfuzz-cc adds to a link, so that the binary holds all that is needed to rebuild it.

The linker has collected the artefacts of the objects that it used. This adds the rest: objects
from other compilers, shared libraries, and the flags that decide what a symbol means.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyfuzz.compiler.arguments import Argument, join_arguments, refuse_other_platforms
from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.program import NativeObject, Program, Source
from pyfuzz.compiler.reader import Reader, assemble, is_library, link_inputs
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.runtime import HARNESS, RUN_DRIVER

_NEEDS_RUNTIME = (HARNESS.encode(), b"__pyfuzz_afl", b"__AFL_", b"LLVMFuzzerMutate")
_DRIVER = RUN_DRIVER.encode()
_MAIN = re.compile(rb"\0main\0|\bmain\s*\(")
_LIBFUZZERS_LIBRARIES = ("-lstdc++", "-lm", "-lrt")
_DRIVER_FLAGS = ("-L", "-l", "-u", "-pthread", "-stdlib=", "-fopenmp", "-rdynamic", "--sysroot")
_VALUED_OPTIONS = frozenset({"wrap", "defsym", "rpath", "undefined", "u", "export-dynamic-symbol"})
_FILE_OPTIONS = frozenset({"version-script", "dynamic-list"})
_SWITCHES = frozenset(
    {"export-dynamic", "E", "Bsymbolic", "Bsymbolic-functions", "allow-multiple-definition"}
    | {"whole-archive", "no-whole-archive"}
)


class NativeLink:
    def __init__(
        self, arguments: list[Argument], sources: dict[str, str], toolchain: Toolchain
    ) -> None:
        """`sources` maps each source file to its language, and `arguments` holds all the rest."""
        self._arguments, self._sources, self._toolchain = arguments, sources, toolchain
        self._options = dict(arguments)

    def extra_flags(self, has_engine: bool) -> list[str]:
        """Link the runtime into a harness or a user of AFL++'s macros, so that it can run alone.

        `has_engine` says that the command asked for libFuzzer.
        """
        if not self._options.keys().isdisjoint({"-shared", "-r", "-nostdlib"}):
            return []
        implied = ["-Xlinker", "--as-needed", *_LIBFUZZERS_LIBRARIES] if has_engine else []
        marks: set[bytes] = set()
        has_main = False
        for path in self._input_files():
            content = path.read_bytes()
            marks.update(mark for mark in (*_NEEDS_RUNTIME, _DRIVER) if mark in content)
            has_main |= not is_library(path, content) and bool(_MAIN.search(content))
        if not marks:
            return implied
        from pyfuzz.compiler.linker import standalone_flags  # It is slow to load.

        words = join_arguments(self._arguments)
        refuse_other_platforms(words)
        # The runtime's reference is weak, and would pull nothing from an archive.
        is_harness = HARNESS.encode() in marks and not has_main
        runtime = standalone_flags(self._toolchain, _DRIVER in marks, words)
        return ["-x", "none", *["-u", HARNESS] * is_harness, *runtime, *implied]

    def _input_files(self) -> Iterator[Path]:
        reader = Reader(self._arguments, Path.cwd(), self._toolchain, Commands())
        yield from map(Path, self._sources)
        for (option, value), _ in link_inputs(self._arguments):
            if option == "-l" and (library := reader.find_library(value or "")):
                yield library
            elif not option and Path(value or "").is_file():
                yield Path(value or "")

    def program(self, sources: Sequence[Source]) -> Program:
        files: dict[str, bytes] = {}
        arguments = list(self._lasting_arguments(files))
        reader = Reader(self._arguments, Path.cwd(), self._toolchain, Commands(), foreign_only=True)
        inputs = [reader.read(*each) for each in link_inputs(arguments)]
        own = Program([*sources, *self._assembled()], [], link_files=files)
        return Program.join([own, *inputs])

    def _assembled(self) -> Iterator[NativeObject]:
        flags = join_arguments(each for each in self._arguments if each.option in ("-I", "-D"))
        for name, language in self._sources.items():
            if language.startswith("assembler"):
                command = [str(self._toolchain.clang), *flags, "-w", "-x", language, name]
                yield assemble(name, command, Path.cwd(), Commands())

    def _lasting_arguments(self, files: dict[str, bytes]) -> Iterator[Argument]:
        """The arguments that still apply when lld links another build of the program."""
        pending: str | None = None
        origin = Path(self._options.get("-o") or "a.out").absolute().parent
        for argument in self._arguments:
            option, value = argument
            if (not option and Path(value or "").is_file()) or option.startswith(_DRIVER_FLAGS):
                yield argument
            listed = option.split(",")[1:] if option.startswith("-Wl,") else []
            for word in [value or ""] if option == "-Xlinker" else listed:
                name, equals, given = (
                    (pending, "=", word) if pending else word.lstrip("-").partition("=")
                )
                pending = name if name in _VALUED_OPTIONS | _FILE_OPTIONS and not equals else None
                if word.endswith((".a", ".o")) and not equals and Path(word).is_file():
                    yield Argument("", word)
                elif name in _SWITCHES:
                    yield Argument(f"-Wl,-{name}")
                elif equals and name in _FILE_OPTIONS:
                    files[os.path.abspath(given)] = Path(given).read_bytes()  # noqa: PTH100
                    yield Argument(f"-Wl,--{name}={os.path.abspath(given)}")  # noqa: PTH100
                elif equals and name in _VALUED_OPTIONS:
                    name = "undefined" if name == "u" else name
                    yield Argument(f"-Wl,--{name}={given.replace('$ORIGIN', str(origin))}")
