"""The artefact inside an ELF file."""

import io
import os
import subprocess
from pathlib import Path

from pyfuzz.compiler.program import MAGIC, SECTION, Library, Program
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError


def embedded_program(elf: bytes, name: str) -> Program | None:
    return _read(elf, name)[0]


def embedded_library(elf: bytes, path: Path, *, is_linked: bool) -> Library | None:
    program, soname = _read(elf, str(path))
    return program and Library(soname or path.name, str(path.resolve()), program, is_linked)


def is_instrumented(path: Path) -> bool:
    return path.is_file() and embedded_program(path.read_bytes(), str(path)) is not None


def embed(program: Program, elf: Path, toolchain: Toolchain) -> None:
    """Add a section. One that the linker has collected stays, and both are read."""
    objcopy = [str(toolchain.tool("llvm-objcopy")), f"--add-section={SECTION}=/dev/stdin"]
    done = subprocess.run(
        [*objcopy, elf], input=program.encode(), stderr=subprocess.PIPE, check=False
    )
    if done.returncode != 0:
        raise PyfuzzError(f"Could not write {elf}: {os.fsdecode(done.stderr).strip()}")


def _read(elf: bytes, name: str) -> tuple[Program | None, str | None]:
    if MAGIC not in elf:
        return None, None
    # Imported late, as it is slow and most commands are given sources.
    from elftools.common.exceptions import ELFError
    from elftools.elf.dynamic import DynamicSection
    from elftools.elf.elffile import ELFFile

    try:
        sections = list(ELFFile(io.BytesIO(elf)).iter_sections())
        data = b"".join(section.data() for section in sections if section.name == SECTION)
        tables = (section for section in sections if isinstance(section, DynamicSection))
        sonames = [vars(tag)["soname"] for each in tables for tag in each.iter_tags("DT_SONAME")]
    except ELFError as error:
        raise PyfuzzError(f"{name} is damaged ({error}). Build it again.") from error
    return Program.decode(data, name) if data else None, next(iter(sonames), None)
