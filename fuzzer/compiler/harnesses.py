"""Joining several harnesses into one program, which gives each input to them all.

An input then means the same as it does to each harness by itself, as a seed or as a finding.
"""

from collections.abc import Sequence
from pathlib import Path

from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.gather import gather
from pyfuzz.compiler.program import Program, Source
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.runtime import HARNESS

_JOINER = "all_harnesses.c"


def gather_harnesses(
    files: Sequence[str], flags: Sequence[str], toolchain: Toolchain, commands: Commands
) -> Program:
    """Only the first one's `LLVMFuzzerInitialize` is called, since they share a library."""
    if len(files) < 2:
        return gather([*files, *flags], Path("/"), toolchain, commands)
    names = [f"{HARNESS}_{number}" for number in range(1, len(files) + 1)]
    programs: list[Program] = []
    for file, name in zip(files, names, strict=True):
        renames = [f"-D{HARNESS}={name}"]
        renames += [f"-DLLVMFuzzerInitialize={name}_initialize"] * bool(programs)
        programs.append(gather([file, *flags, *renames], Path("/"), toolchain, commands))
    parameters = "(const unsigned char *data, unsigned long size)"
    text = "".join(f"int {name}{parameters};\n" for name in names)
    calls = "".join(f"  {name}(data, size);\n" for name in names)
    text += f"int {HARNESS}{parameters} {{\n{calls}  return 0;\n}}\n"
    joiner = Source(_JOINER, "/", "c", [], {_JOINER: text.encode()})
    return Program.join([*programs, Program([joiner], [])])
