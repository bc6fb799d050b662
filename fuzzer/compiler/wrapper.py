"""pyfuzz-cc and pyfuzz-c++.

clang does what the build asks, natively, and the artefact is added to its output. So `ar`, libtool
and configure's probes behave as usual, and only a program that is fuzzed pays for the LTO stage.
This starts once for each file of a project, so it imports little.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from pyfuzz.compiler.arguments import (
    LANGUAGES,
    Argument,
    expand_response_files,
    join_arguments,
    parse_arguments,
)
from pyfuzz.compiler.flags import FUZZING_DEFINES
from pyfuzz.compiler.precompiled import without_precompiled_headers
from pyfuzz.compiler.program import Program, Source
from pyfuzz.compiler.sections import embed
from pyfuzz.compiler.snapshot import lasting_flags, take_snapshot
from pyfuzz.compiler.toolchain import Toolchain, find_toolchain
from pyfuzz.errors import PyfuzzError
from pyfuzz.memory_file import memory_file

_NO_OBJECT = {"-E", "-S", "-M", "-MM", "-fsyntax-only", "-emit-llvm", "-###", "--precompile"}
_ENGINE = re.compile(r"libclang_rt\.fuzzer(?!_interceptors)|(lib)?FuzzingEngine|libAFLDriver")
_FUZZER_SANITIZERS = ("fuzzer", "fuzzer-no-link")
_AS_CXX = "--driver-mode=g++"
_ELF = b"\x7fELF"


def main() -> NoReturn:
    words = [word for word in sys.argv[1:] if word != _AS_CXX]
    is_cxx = _AS_CXX in sys.argv
    try:
        # Nothing is buffered, so skip Python's shutdown, which would slow down every file.
        os._exit(Invocation(find_toolchain(), words, is_cxx).run())
    except (PyfuzzError, OSError) as error:
        sys.exit(f"{Path(sys.argv[0]).name}: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


def _asks_for_engine(argument: Argument) -> bool:
    option, value = argument
    if option.startswith("-fsanitize="):
        return "fuzzer" in option.partition("=")[2].split(",")
    return option in ("", "-l") and bool(_ENGINE.match(Path(value or "").name))


def _for_clang(argument: Argument) -> list[Argument]:
    """Remove libFuzzer, which pyfuzz replaces, and LTO, which would hide the artefact's section."""
    option = argument.option
    if option.startswith(("-fsanitize=", "-fno-sanitize=")):
        name, _, listed = option.partition("=")
        others = [each for each in listed.split(",") if each not in _FUZZER_SANITIZERS]
        return [Argument(f"{name}={','.join(others)}")] if others else []
    is_replaced = option.startswith(("-fsanitize-coverage", "-flto", "-fwhole-program-vtables"))
    return [] if _asks_for_engine(argument) or is_replaced else [argument]


class Invocation:
    def __init__(self, toolchain: Toolchain, words: list[str], is_cxx: bool) -> None:
        self._toolchain, self._is_cxx = toolchain, is_cxx
        parsed = parse_arguments(expand_response_files(words, Path()))
        given = list(without_precompiled_headers(parsed, Path(), toolchain))
        self._has_engine = any(map(_asks_for_engine, given))
        self._arguments = [kept for each in given for kept in _for_clang(each)]
        self._options = dict(self._arguments)
        self._sources = self._find_sources()

    def run(self) -> int:
        driver = [_AS_CXX] * self._is_cxx
        # A build may pass -Werror to a step that has no use for the macros.
        macros = ["--start-no-unused-arguments", *FUZZING_DEFINES, "--end-no-unused-arguments"]
        command = [str(self._toolchain.clang), *driver, *macros, *join_arguments(self._arguments)]
        has_library = any(option.startswith(("-l", "-Wl,")) for option in self._options)
        has_input = "" in self._options or (has_library and "-o" in self._options)
        if not has_input or not _NO_OBJECT.isdisjoint(self._options):
            os.execv(command[0], command)
        return self._compile(command) if "-c" in self._options else self._link(command)

    def _compile(self, command: list[str]) -> int:
        status, sources = self._run_clang(command)
        for source in sources:
            output = self._options.get("-o") or Path(source.name).stem + ".o"
            self._embed(Program([source], []), Path(output))
        return status

    def _link(self, command: list[str]) -> int:
        from pyfuzz.compiler.native_link import NativeLink  # Most invocations only compile.

        others = [n for n in self._arguments if n.option or n.value not in self._sources]
        link = NativeLink(others, self._sources, self._toolchain)
        status, sources = self._run_clang([*command, *link.extra_flags(self._has_engine)])
        if status == 0:
            self._embed(link.program(sources), Path(self._options.get("-o") or "a.out"))
        return status

    def _run_clang(self, command: list[str]) -> tuple[int, list[Source]]:
        """Headers are listed through CC_PRINT_HEADERS, since the build may be using -MD itself."""
        log = memory_file("headers")
        log_path = f"/proc/{os.getpid()}/fd/{log}"
        listing = {"CC_PRINT_HEADERS": "1", "CC_PRINT_HEADERS_FILE": log_path}
        status = subprocess.call(command, env=os.environ | listing, close_fds=False)
        if status != 0:
            return (status if status > 0 else 128 - status), []
        lines = os.fsdecode(os.pread(log, os.fstat(log).st_size, 0)).splitlines()
        headers = dict.fromkeys(re.sub(r"\\(.)", r"\1", line) for line in lines)
        flags = lasting_flags(self._arguments)
        return 0, [
            take_snapshot(name, Path.cwd(), language, flags, headers, self._toolchain)
            for name, language in self._sources.items()
            if not language.startswith("assembler") and not language.endswith("-header")
        ]

    def _embed(self, program: Program, output: Path) -> None:
        if output.is_file():
            with output.open("rb") as file:
                is_elf = file.read(len(_ELF)) == _ELF
            if is_elf:
                embed(program, output, os.getenv("PYFUZZ_EMBED_SOURCES", "") not in ("", "0"))

    def _find_sources(self) -> dict[str, str]:
        """The language of each input that is a source file."""
        sources, forced = {}, None
        for option, value in self._arguments:
            if option == "-x":
                forced = None if value == "none" else value
            elif not option and value and Path(value).is_file():
                language = forced or LANGUAGES.get(Path(value).suffix)
                if language == "c" and self._is_cxx and not forced:
                    language = "c++"
                if language:
                    sources[value] = language
        return sources
