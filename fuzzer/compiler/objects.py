"""Turning a program's parts into the linker's inputs, each through the cache."""

import pickle
import re
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import llvmlite

from pyfuzz.cache import cached, digest, sources_digest
from pyfuzz.compiler.builds import BuildKind
from pyfuzz.compiler.commands import BuildError, Command, Commands
from pyfuzz.compiler.program import NativeObject, Part, Settings, Source
from pyfuzz.compiler.snapshot import lay_out
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.passes.table import MapSymbols

Compile = Callable[[Source, Path], None]


class Job(NamedTuple):
    """One run of the backend. It writes an edge table beside `output`."""

    kind: BuildKind
    bitcode: Path
    output: Path
    symbols: MapSymbols
    settings: Settings
    toolchain: Toolchain
    emit: tuple[Path, Path] | None = None
    """Instead of code, write the module before and after the passes here."""


def part_digest(part: Part) -> str:
    if isinstance(part, NativeObject):
        return digest(*part)
    return digest(part._replace(files={}), list(part.files), *part.files.values())


def build_key(toolchain: Toolchain, *parts: object) -> str:
    """Changes with each tool that has a hand in a build, pyfuzz's own files included."""
    own = sources_digest("compiler", "passes", "runtime")
    return digest(toolchain.identity, llvmlite.__version__, own, *parts)


def object_file(part: Part, toolchain: Toolchain, recipe: object, compile_to: Compile) -> Path:
    """`recipe` names what `compile_to` does, for the cache."""
    name = re.sub(r"[^\w.+-]", "_", Path(part.name).name)[:100] + ".o"  # For lld's messages.

    def produce(directory: Path) -> None:
        if isinstance(part, NativeObject):
            (directory / name).write_bytes(part.code)
        else:
            compile_to(part, directory / name)

    return cached(build_key(toolchain, part_digest(part), recipe), produce) / name


def compile_source(
    source: Source, flags: list[str], output: Path, toolchain: Toolchain, commands: Commands
) -> None:
    root = output.with_name("root")
    directory, arguments = lay_out(source, root)
    command: Command = [toolchain.clang, *arguments, *flags, "-c", "-o", output]
    try:
        commands.run(f"compile {source.name}", command, directory)
    except BuildError as error:
        raise BuildError(str(error).replace(str(root), "")) from None
    shutil.rmtree(root)


def run_backend(job: Job, commands: Commands) -> None:
    command = [sys.executable, "-m", "pyfuzz.compiler.backend"]
    commands.run(f"run the {job.kind.name} passes", command, job.output.parent, pickle.dumps(job))
