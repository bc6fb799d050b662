"""Turning a program's parts into the linker's inputs, each through the cache."""

import re
import shutil
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path

from pyfuzz import passes
from pyfuzz.cache import cached, digest, files_digest
from pyfuzz.compiler.commands import BuildError, Command, Commands
from pyfuzz.compiler.program import NativeObject, Part, Source
from pyfuzz.compiler.snapshot import lay_out
from pyfuzz.compiler.toolchain import Toolchain

Compile = Callable[[Source, Path], None]


def part_digest(part: Part) -> str:
    if isinstance(part, NativeObject):
        return digest(*part)
    return digest(part._replace(files={}), list(part.files), *part.files.values())


def build_key(toolchain: Toolchain, *parts: object) -> str:
    return digest(toolchain.identity, _own_digest(), *parts)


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


def run_backend(
    pipeline: str, bitcode: Path, output: Path, options: list[str], commands: Commands
) -> None:
    command: Command = [
        sys.executable,
        "-m",
        "pyfuzz.compiler.backend",
        pipeline,
        bitcode,
        output,
        *options,
    ]
    commands.run("run the passes", command, cwd=output.parent)


@cache
def _own_digest() -> str:
    """Changes with each edit of pyfuzz that could change a compiled file."""
    here = Path(__file__).parent
    steps = (here / f"{name}.py" for name in ("backend", "builder", "flags", "snapshot"))
    return files_digest([*Path(passes.__file__).parent.glob("*.py"), *steps])
