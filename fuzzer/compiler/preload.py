"""Building the libraries of runtime/preload, which are loaded into each run of a target."""

from pathlib import Path

from pyfuzz import runtime
from pyfuzz.cache import cached
from pyfuzz.compiler import flags
from pyfuzz.compiler.builds import build_key
from pyfuzz.compiler.commands import Command, Commands
from pyfuzz.compiler.toolchain import Toolchain

_SOURCES = {runtime.OVERLAY: ("overlay", "files", "listings"), runtime.PEER: ("peer",)}


def preload_libraries(toolchain: Toolchain, commands: Commands) -> Path:
    """The directory that holds them."""

    def produce(directory: Path) -> None:
        for library, names in _SOURCES.items():
            sources = [runtime.DIRECTORY / "preload" / f"{name}.c" for name in names]
            command: Command = [toolchain.clang, *flags.PRELOAD, *sources, "-ldl", "-o", library]
            commands.run("compile pyfuzz's runtime", command, directory)

    return cached(build_key(toolchain, "preload"), produce)
