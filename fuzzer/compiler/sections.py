"""The artefact inside an ELF file."""

import io
import struct
from pathlib import Path
from typing import NamedTuple

from pyfuzz.compiler.program import MAGIC, SECTION, Library, Program
from pyfuzz.errors import PyfuzzError

_CLASS_OFFSET, _CLASS_64 = 4, 2
_ORDER_OFFSET, _LITTLE_ENDIAN = 5, 1
_FIRST_RESERVED_INDEX, _SEE_FIRST_ENTRY = 0xFF00, 0xFFFF
_PROGBITS = 1
_TABLE_ALIGNMENT = 8


class _Entry(NamedTuple):
    """A row of the section table."""

    name: int
    kind: int
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 1
    entry_size: int = 0


def embedded_program(elf: bytes, name: str) -> Program | None:
    return _read(elf, name)[0]


def embedded_library(elf: bytes, path: Path, *, is_linked: bool) -> Library | None:
    program, soname = _read(elf, str(path))
    return program and Library(soname or path.name, str(path.resolve()), program, is_linked)


def embed(program: Program, elf: Path, with_sources: bool) -> None:
    """Add the artefact as a new section. If the linker has collected one, both are read later.

    The section, the names and the section table are appended, so nothing moves. objcopy would
    take as long to start as clang does, for every file of a build.
    """
    content, data = elf.read_bytes(), program.encode(with_sources)
    header_format, entry_format = _formats(content)
    try:
        *leading, table_at, between, count, names_index = header_format.unpack_from(content)
        if not table_at:
            return
        # Numbers too large for the file's header are kept in the first entry.
        first = _Entry(*entry_format.unpack_from(content, table_at))
        table = content[table_at : table_at + (count or first.size) * entry_format.size]
        entries = [_Entry(*fields) for fields in entry_format.iter_unpack(table)]
        index = first.link if names_index == _SEE_FIRST_ENTRY else names_index
        old = entries[index]
    except (struct.error, IndexError) as error:
        raise PyfuzzError(f"{elf} is damaged ({error}). Build it again.") from error

    names = content[old.offset : old.offset + old.size] + SECTION.encode() + b"\0"
    entries[index] = old._replace(offset=len(content) + len(data), size=len(names))
    entries.append(_Entry(old.size, _PROGBITS, offset=len(content), size=len(data)))
    count = len(entries) if len(entries) < _FIRST_RESERVED_INDEX else 0
    entries[0] = first._replace(size=0 if count else len(entries))
    added = data + names
    added += bytes(-(len(content) + len(added)) % _TABLE_ALIGNMENT)
    with elf.open("r+b") as file:
        file.seek(len(content))
        file.write(added + b"".join(entry_format.pack(*entry) for entry in entries))
        file.seek(0)
        table_at = len(content) + len(added)
        file.write(header_format.pack(*leading, table_at, between, count, names_index))


def _formats(elf: bytes) -> tuple[struct.Struct, struct.Struct]:
    """The layouts of the file header and a section header, which -m32 or -target can change."""
    word = "Q" if elf[_CLASS_OFFSET] == _CLASS_64 else "I"
    order = "<" if elf[_ORDER_OFFSET] == _LITTLE_ENDIAN else ">"
    return struct.Struct(f"{order}24s3{word}12sHH"), struct.Struct(f"{order}II4{word}II2{word}")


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
