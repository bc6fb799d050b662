"""The artefact: all that is needed to build a target again, in any of its builds.

It holds sources, not bitcode. Each build needs a front-end run of its own (UBSan cannot be added
later, and code tests for ASan with the preprocessor), and this way only the builds that are used
are paid for, by whichever clang is at hand.

It is stored as a run of self-delimiting records. A linker that concatenates the objects' sections
thereby collects exactly the parts that went into a binary.
"""

import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pyfuzz.errors import PyfuzzError

SECTION = ".pyfuzz"
MAGIC = b"\x7fpyfuzz\x00"
FORMAT_VERSION = 1
_PREAMBLE = struct.Struct("<8sIQ")


class Source(NamedTuple):
    """One translation unit, with every header of its own."""

    name: str
    directory: str
    language: str
    flags: list[str]
    files: dict[str, bytes]
    """By the path that the compiler used, which may be relative to `directory`."""
    system_headers: str = ""
    """A digest of the headers that are left to the machine."""
    lazy: bool = False
    """An archive's member, linked only if something needs it."""


class NativeObject(NamedTuple):
    name: str
    code: bytes
    lazy: bool = False


Part = Source | NativeObject


class Program(NamedTuple):
    parts: list[Part]
    link_flags: list[str]

    @property
    def sources(self) -> list[Source]:
        return [part for part in self.parts if isinstance(part, Source)]

    @property
    def paths(self) -> list[Path]:
        """Where the sources and their headers were read from."""
        return [Path(source.directory, name) for source in self.sources for name in source.files]

    def encode(self) -> bytes:
        records = [_encode_part(part) for part in self.parts]
        if self.link_flags:
            records.append(_record({"kind": "link", "flags": self.link_flags}, []))
        return b"".join(records)

    @classmethod
    def decode(cls, data: bytes, name: str) -> "Program":
        program = cls([], [])
        try:
            for header, blobs in _records(data, name):
                kind = header.pop("kind")
                if kind == "link":
                    program.link_flags.extend(header["flags"])
                elif kind == "object":
                    program.parts.append(NativeObject(code=blobs[0], **header))
                else:
                    header["files"] = dict(zip(header["files"], blobs, strict=True))
                    program.parts.append(Source(**header))
        except (struct.error, zlib.error, ValueError) as error:
            raise PyfuzzError(f"{name} is damaged ({error}). Build it again.") from error
        return program


def _encode_part(part: Part) -> bytes:
    if isinstance(part, NativeObject):
        return _record({"kind": "object", "name": part.name, "lazy": part.lazy}, [part.code])
    header = part._asdict() | {"kind": "source", "files": list(part.files)}
    return _record(header, list(part.files.values()))


def _record(header: dict[str, Any], blobs: list[bytes]) -> bytes:
    first_line = json.dumps(header | {"sizes": [len(blob) for blob in blobs]}).encode()
    body = zlib.compress(b"".join([first_line, b"\n", *blobs]), level=1)
    return _PREAMBLE.pack(MAGIC, FORMAT_VERSION, len(body)) + body


def _records(data: bytes, name: str) -> Iterator[tuple[dict[str, Any], list[bytes]]]:
    at = 0
    while at < len(data):
        magic, version, size = _PREAMBLE.unpack_from(data, at)
        if magic != MAGIC:
            raise ValueError("a record has no signature")
        if version > FORMAT_VERSION:
            raise PyfuzzError(f"{name} was built by a newer pyfuzz. Upgrade, or build it again.")
        at += _PREAMBLE.size + size
        first_line, _, rest = zlib.decompress(data[at - size : at]).partition(b"\n")
        header, blobs, start = json.loads(first_line), [], 0
        for blob_size in header.pop("sizes"):
            blobs.append(rest[start : start + blob_size])
            start += blob_size
        yield header, blobs
