"""The artefact inside an ELF file."""

import io
from pathlib import Path

from pyfuzz.compiler.program import MAGIC, SECTION, Program
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError


def embedded_program(elf: bytes, name: str) -> Program | None:
    if MAGIC not in elf:
        return None
    # Imported late, as it is slow and most commands are given sources.
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    try:
        section = ELFFile(io.BytesIO(elf)).get_section_by_name(SECTION)
        return Program.decode(section.data(), name) if section else None
    except ELFError as error:
        raise PyfuzzError(f"{name} is damaged ({error}). Build it again.") from error


def embedding_command(toolchain: Toolchain, artefact: Path, elf: Path, output: Path) -> list[str]:
    objcopy = toolchain.tool("llvm-objcopy")
    change = [f"--remove-section={SECTION}", f"--add-section={SECTION}={artefact}"]
    return [str(objcopy), *change, str(elf), str(output)]
