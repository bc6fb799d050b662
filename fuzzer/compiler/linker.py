"""The two links: of the bitcode into one module, and of the target with the runtime."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from pyfuzz import runtime
from pyfuzz.cache import cached, digest, files_digest
from pyfuzz.compiler import flags
from pyfuzz.compiler.commands import Command, Commands
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError

HARNESS = "LLVMFuzzerTestOneInput"
_ENTRY_POINTS = ("main", HARNESS, "LLVMFuzzerInitialize")
_DEFINITION = re.compile(
    r"^(?!.*(?:libclang_rt|/no_main\.o:)).*: (?:common )?definition of (\w+)$", re.MULTILINE
)


@dataclass(frozen=True)
class Linker:
    toolchain: Toolchain
    commands: Commands
    link_flags: Sequence[str]

    def merge(self, inputs: list[str], output: Path) -> None:
        """Let lld resolve symbols, pull archive members and internalize, and stop there."""
        self._run([*inputs, "-Wl,--plugin-opt=emit-llvm,--lto-O0", "-flto=full"], output)
        if not output.exists():  # No bitcode was needed.
            raise _no_entry_point()

    def link(self, inputs: list[str], output: Path, without: Sequence[str] = ()) -> str:
        """Link with the runtime, less the named files of it. Returns the entry point."""
        sources = sorted(each for each in runtime.DIRECTORY.glob("*.c") if each.stem not in without)
        objects = self.commands.each("Linking", self._compile_runtime, sources)
        code = "".join(source.read_text() for source in sources)
        hooked = set(re.findall(r"\b__wrap_(\w+)\(", code))
        first = [str(each) for each in objects if each.stem != "no_main"]
        last = [str(each) for each in objects if each.stem == "no_main"]
        # Symbols are bound once in the server, instead of in each worker.
        arguments = [*first, *inputs, *last, "-Wl,-z,now,--gc-sections", "-static-libgcc"]

        traced = [f"-Wl,-y,{name}" for name in (HARNESS, *hooked)]
        trace = self._run([*arguments, *_wrap(hooked), *traced], output)
        defined = set(_DEFINITION.findall(trace.decode(errors="replace")))
        if own := defined - {"main", HARNESS}:  # The target has a `time` or `random` of its own.
            aliases = [f"-Wl,--defsym=__real_{name}={name}" for name in sorted(own)]
            self._run([*arguments, *_wrap(hooked - own), *aliases], output)
        if not defined & {"main", HARNESS}:
            raise _no_entry_point()
        return HARNESS if HARNESS in defined else "main"

    def _run(self, arguments: list[str], output: Path) -> bytes:
        command = [
            *("--driver-mode=g++", "-fuse-ld=lld", f"--ld-path={self.toolchain.tool('ld.lld')}"),
            *("-w", "-no-pie", *(f"-Wl,--undefined-glob={name}" for name in _ENTRY_POINTS)),
            *arguments,
            *self.link_flags,
            *("-Wl,--as-needed", "-pthread", "-ldl"),
        ]
        return self.commands.run("link the target", [self.toolchain.clang, *command, "-o", output])

    def _compile_runtime(self, source: Path) -> Path:
        def produce(directory: Path) -> None:
            command: Command = [self.toolchain.clang, *flags.RUNTIME, "-c", source]
            self.commands.run("compile pyfuzz's runtime", command, directory)

        return (
            cached(
                digest(self.toolchain.identity, runtime_digest(), flags.RUNTIME, source.name),
                produce,
            )
            / f"{source.stem}.o"
        )


@cache
def runtime_digest() -> str:
    return files_digest([*runtime.DIRECTORY.glob("*.[ch]"), Path(__file__)])


def _wrap(names: set[str]) -> list[str]:
    return [f"-Wl,--wrap={name}" for name in sorted(names)]


def _no_entry_point() -> PyfuzzError:
    return PyfuzzError(
        "The target has no entry point. Define main(), or\n"
        f"  int {HARNESS}(const uint8_t *data, size_t size)\n"
        'and in C++ declare the latter extern "C".'
    )
