"""The artefact: all that is needed to build a target again, in any of its builds.

It holds sources, not bitcode. Each build needs a front-end run of its own (UBSan cannot be added
later, and code tests for ASan with the preprocessor), and this way only the builds that are used
are paid for, by whichever clang is at hand.

It is stored as a run of self-delimiting records. A linker that concatenates the objects' sections
thereby collects exactly the parts that went into a binary. Unless the user asks to embed them, a
record only names its texts, which are in the source store. Format 1 always embeds them.
"""

import json
import os
import struct
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache, lru_cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from pyfuzz.compiler import source_store
from pyfuzz.errors import PyfuzzError

SECTION = ".pyfuzz"
MAGIC = b"\x7fpyfuzz\x00"
FORMAT_VERSION = 2
_PREAMBLE = struct.Struct("<8sIQ")
_Keep = Callable[[bytes], str] | None
"""Puts a text into the store. Without it, texts are embedded."""


@lru_cache(1 << 14)
def interned(text: bytes) -> bytes:
    """The first equal text, so that memory holds a header once however many sources have it."""
    return text


@lru_cache(1 << 16)
def _whole_path(directory: str, name: str) -> str:
    return os.path.normpath(os.path.join(directory, name))  # noqa: PTH118


class Settings(NamedTuple):
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    passes: tuple[tuple[str, str], ...] = ()
    """The name and text of each of the user's own passes."""
    real_entropy: bool = False

    def over(self, base: Settings) -> Settings:
        """Return these settings, taking each one that is not set from `base`."""
        return Settings(*(ours or theirs for ours, theirs in zip(self, base, strict=True)))  # type: ignore[arg-type]

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> Settings:
        passes = tuple((name, text) for name, text in stored["passes"])
        include, exclude = tuple(stored["include"]), tuple(stored["exclude"])
        return cls(include, exclude, passes, stored["real_entropy"])


class Source(NamedTuple):
    """One translation unit, with every header of its own."""

    name: str
    directory: str
    language: str
    flags: list[str]
    files: dict[str, bytes]
    """Contents by the path that the compiler used, which may be relative to `directory`."""
    system_headers: str = ""
    """A digest of the system headers' names, sizes and times. They are not copied."""
    lazy: bool = False
    """True for an archive's member, which is linked only if something needs it."""

    @property
    def path(self) -> str:
        return _whole_path(self.directory, self.name)

    @property
    def by_path(self) -> dict[str, bytes]:
        return {_whole_path(self.directory, name): text for name, text in self.files.items()}


class NativeObject(NamedTuple):
    name: str
    code: bytes
    lazy: bool = False


Part = Source | NativeObject


class Library(NamedTuple):
    """A shared library that pyfuzz-cc built."""

    name: str
    """The soname, which the dynamic loader looks for."""
    path: str
    program: Program
    is_linked: bool
    """False for a library that the target opens with dlopen."""


class Program(NamedTuple):
    parts: list[Part]
    link_flags: list[str]
    libraries: tuple[Library, ...] = ()
    link_files: Mapping[str, bytes] = MappingProxyType({})
    """Version scripts and the like, by the path that `link_flags` give."""
    settings: Settings = Settings()

    @property
    def sources(self) -> list[Source]:
        return [part for part in self.parts if isinstance(part, Source)]

    @property
    def all_sources(self) -> list[Source]:
        """With those of its libraries."""
        programs = self, *(library.program for library in self.all_libraries())
        return [source for program in programs for source in program.sources]

    @property
    def files(self) -> dict[str, bytes]:
        """The sources and headers of the program and its libraries, by their original paths."""
        return {
            path: content for source in self.all_sources for path, content in source.by_path.items()
        }

    @property
    def paths(self) -> list[Path]:
        return list(map(Path, self.files))

    def all_libraries(self) -> list[Library]:
        """The direct and indirect dependencies, each listed once."""
        found: dict[str, Library] = {}
        for library in self.libraries:
            for each in (library, *library.program.all_libraries()):
                found.setdefault(each.name if each.is_linked else each.path, each)
        return list(found.values())

    @classmethod
    def join(cls, programs: Iterable[Program]) -> Program:
        joined = cls([], [])
        for each in programs:
            joined.parts.extend(each.parts)
            joined.link_flags.extend(each.link_flags)
            joined = joined._replace(
                libraries=joined.libraries + each.libraries,
                link_files={**joined.link_files, **each.link_files},
                settings=each.settings.over(joined.settings),
            )
        return joined

    def encode(self, embeds: bool = False) -> bytes:
        keep = None if embeds else cache(source_store.keep)  # Many sources have each header.
        records = [_encode_part(part, keep) for part in self.parts]
        for library in self.libraries:
            header = library._asdict() | {"kind": "library", "program": None}
            records.append(_record(header, [library.program.encode(embeds)]))
        if self.link_flags or self.settings != Settings():
            passes = {name: text.encode() for name, text in self.settings.passes}
            header = {"kind": "link", "flags": self.link_flags, "files": list(self.link_files)}
            header["settings"] = self.settings._replace(passes=())._asdict()
            header["passes"] = list(passes)
            records.append(_with_texts(header, [*self.link_files.values(), *passes.values()], keep))
        return b"".join(records)

    @classmethod
    def decode(cls, data: bytes, name: str, needs_texts: bool = True) -> Program:
        """Unless they are needed, texts that cannot be found are empty."""
        fetched: dict[str, bytes | None] = {}
        try:
            return cls.join(
                _decode(*each, name, needs_texts, fetched) for each in _records(data, name)
            )
        except (struct.error, zlib.error, ValueError) as error:
            raise PyfuzzError(f"{name} is damaged ({error}). Build it again.") from error


def may_embed_texts(data: bytes) -> bool:
    """Whether an encoded program may hold the only copy of its sources."""
    headers = (header for header, _ in _records(data, "The campaign's program"))
    try:
        return "stored" not in next((each for each in headers if "files" in each), {})
    except struct.error, zlib.error, ValueError:
        return False


def _decode(
    header: dict[str, Any],
    blobs: list[bytes],
    name: str,
    needs_texts: bool,
    fetched: dict[str, bytes | None],
) -> Program:
    kind = header.pop("kind")
    if kind == "object":
        return Program([NativeObject(code=blobs[0], **header)], [])
    if kind == "library":
        header["program"] = Program.decode(blobs[0], name, needs_texts)
        return Program([], [], (Library(**header),))
    files, passes = header["files"], header.get("passes", [])
    for path, stored in zip([*files, *passes], header.pop("stored", ()), strict=False):
        if (text := fetched.get(stored)) is None:
            original = Path(header.get("directory", ""), path)
            text = fetched[stored] = source_store.fetch(stored, original)
        if text is None and needs_texts:
            raise PyfuzzError(
                f"{name} was built from a version of {original} of which this user has no copy. "
                "To use it on another machine, make it with --embed-sources, or with "
                "PYFUZZ_EMBED_SOURCES=1 for pyfuzz-cc. Or build it again here."
            )
        blobs.append(text or b"")
    header["files"] = dict(zip(files, map(interned, blobs), strict=False))
    if kind == "source":
        return Program([Source(**header)], [])
    header["settings"]["passes"] += zip(passes, map(bytes.decode, blobs[len(files) :]), strict=True)
    return Program([], header["flags"], (), header["files"], Settings.decode(header["settings"]))


def _encode_part(part: Part, keep: _Keep) -> bytes:
    if isinstance(part, NativeObject):
        return _record({"kind": "object", "name": part.name, "lazy": part.lazy}, [part.code])
    header = part._asdict() | {"kind": "source", "files": list(part.files)}
    return _with_texts(header, list(part.files.values()), keep)


def _with_texts(header: dict[str, Any], texts: list[bytes], keep: _Keep) -> bytes:
    if keep is None:
        return _record(header, texts)
    return _record(header | {"stored": list(map(keep, texts))}, [])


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
