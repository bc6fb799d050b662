"""Joining several harnesses into one program.

It gives an input to them all, so a seed or a finding means the same as to each by itself. Behind a
prefix an input goes to just one. That is cheaper, and another's failure then cannot hide it.
"""

from collections.abc import Sequence
from pathlib import Path

from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.gather import gather
from pyfuzz.compiler.program import Program, Source
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.runtime import HARNESS

_JOINER, _MARK = "/all_harnesses.c", 0xF7


def prefix_for(number: int) -> bytes:
    """`number` is the harness's place among them."""
    return bytes([_MARK, number])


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
    lines = [
        f"int {HARNESS}{parameters} {{",
        f"  int only = size >= 2 && data[0] == {_MARK:#x} ? data[1] % {len(names)} : -1;",
        "  if (only >= 0) data += 2, size -= 2;",
        *(f"  if (only < 0 || only == {n}) {name}(data, size);" for n, name in enumerate(names)),
        "  return 0;",
        "}\n",
    ]
    text += "\n".join(lines)
    joiner = Source(_JOINER, "/", "c", [], {_JOINER: text.encode()})
    return Program.join([*programs, Program([joiner], [])])
