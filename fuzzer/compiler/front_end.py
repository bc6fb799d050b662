"""Compiling each source by itself. Every program that has the source shares the result."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path

from pyfuzz.cache import cached, digest
from pyfuzz.compiler import flags
from pyfuzz.compiler.arguments import refuse_other_platforms
from pyfuzz.compiler.builds import SANITIZED, Concession, build_key
from pyfuzz.compiler.commands import BuildError, Command, Commands
from pyfuzz.compiler.jobs import Job, run_job
from pyfuzz.compiler.program import NativeObject, Part, Source
from pyfuzz.compiler.snapshot import lay_out
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.passes.assembly import localize_names, may_define_names
from pyfuzz.passes.inlining import keep_inline_bodies
from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.passes.resolvers import RESOLVERS_IN_SOURCE, exempt_resolvers

_Compile = Callable[[Source, Path], None]
_for_each_text = lru_cache(1 << 14)
"""A header is part of many sources, and is looked at once."""
_text_digest, _may_define_names = _for_each_text(digest), _for_each_text(may_define_names)
_may_use_entropy = _for_each_text(re.compile(PROCESSOR.readings_in_source).search)
_has_resolvers = _for_each_text(RESOLVERS_IN_SOURCE.search)


class FrontEnd:
    """Its methods give a file for each part. A native object stays as it is."""

    def __init__(self, toolchain: Toolchain, commands: Commands, is_library: bool = False) -> None:
        self._toolchain, self._commands = toolchain, commands
        self._position = "-fPIC" if is_library else "-fPIE"
        self._key = build_key(toolchain, self._position)

    def bitcode(self, parts: Sequence[Part]) -> list[Path]:
        return self._object_files(parts, "bitcode", self._to_bitcode)

    def bitcode_or_errors(self, parts: Sequence[Part]) -> list[Path | BuildError]:
        def attempt(part: Part) -> Path | BuildError:
            try:
                return self._object_file("bitcode", self._to_bitcode, part)
            except BuildError as error:
                return error

        return self._commands.each("Compiling", attempt, parts)

    def whole_bitcode(self, parts: Sequence[Part]) -> list[Path]:
        """With the static and inline functions that nothing uses."""

        def compile_to(source: Source, output: Path) -> None:
            try:
                self._to_bitcode(source, output, flags.LISTING)
            except BuildError:  # Some headers hold functions that compile only while unused.
                self._to_bitcode(source, output)

        return self._object_files(parts, "listing", compile_to)

    def sanitized(
        self,
        parts: Sequence[Part],
        sanitizers: Sequence[str],
        concession: Concession,
        real_entropy: bool,
    ) -> list[Path]:
        def compile_to(source: Source, output: Path) -> None:
            try:
                self._to_sanitized(source, output, sanitizers, concession, real_entropy)
            except BuildError:  # The other files stay unoptimised.
                self._to_sanitized(source, output, sanitizers, Concession.OPTIMISER, real_entropy)

        return self._object_files(parts, (sanitizers, concession, real_entropy), compile_to)

    def _to_bitcode(self, source: Source, output: Path, chosen: list[str] = flags.BITCODE) -> None:
        if any(map(_may_define_names, source.files.values())):
            self._compile_edited(source, chosen, partial(_localized, source), chosen, output)
        else:
            self._compile(source, chosen, output)
        if b"llvm.coro.id" in output.read_bytes():
            # Their IR differs with each release, so only the clang that wrote it can lower it.
            lowering: Command = [self._toolchain.clang, *flags.COROUTINES, output, "-o", output]
            self._commands.run(f"lower the coroutines of {source.name}", lowering)

    def _to_sanitized(
        self,
        source: Source,
        output: Path,
        sanitizers: Sequence[str],
        concession: Concession,
        real_entropy: bool,
    ) -> None:
        def edit(ir: str) -> str:
            return exempt_resolvers(keep_inline_bodies(_localized(source, ir)))

        texts = source.files.values()
        needs_pass = not real_entropy and any(map(_may_use_entropy, texts))
        chosen = [*flags.sanitized(sanitizers, source.flags), *["-emit-llvm"] * needs_pass]
        if concession or any(map(_has_resolvers, texts)):
            front = [*chosen, "-O2"] if concession else chosen
            back = [*chosen, *flags.OPTIMISER] if concession is Concession.OPTIMISER else chosen
            self._compile_edited(source, front, edit, back, output)
        else:
            self._compile(source, chosen, output)
        if needs_pass:
            run_job(Job(SANITIZED, output, output, self._toolchain), self._commands)

    def _compile_edited(
        self,
        source: Source,
        front: list[str],
        edit: Callable[[str], str],
        back: list[str],
        output: Path,
    ) -> None:
        """Compile to IR with the flags `front`, and from the edited IR with the flags `back`."""
        self._compile(source, [*front, *flags.AS_TEXT], output)
        ir = edit(output.read_text("latin-1")).encode("latin-1")
        arguments = [*back, self._position, "-c", "-x", "ir", "-", "-o", str(output)]
        self._commands.run(f"compile {source.name}", [self._toolchain.clang, *arguments], given=ir)

    def _compile(self, source: Source, chosen: list[str], output: Path) -> None:
        refuse_other_platforms(source.flags)
        root = output.with_name("root")
        directory, arguments = lay_out(source, root)
        arguments += [*chosen, self._position, "-c", "-o", str(output)]
        try:
            self._commands.run(
                f"compile {source.name}", [self._toolchain.clang, *arguments], directory
            )
        except BuildError as error:
            raise BuildError(str(error).replace(str(root), "")) from None
        finally:
            shutil.rmtree(root)

    def _object_file(self, recipe: object, compile_to: _Compile, part: Part) -> Path:
        """`recipe` names what `compile_to` does, for the cache."""
        name = re.sub(r"[^\w.+-]", "_", Path(part.name).name)[:100] + ".o"  # lld shows it.

        def produce(directory: Path) -> None:
            if isinstance(part, NativeObject):
                (directory / name).write_bytes(part.code)
            else:
                compile_to(part, directory / name)

        return cached(digest(self._key, part_digest(part), recipe), produce) / name

    def _object_files(
        self, parts: Sequence[Part], recipe: object, compile_to: _Compile
    ) -> list[Path]:
        work = partial(self._object_file, recipe, compile_to)
        return self._commands.each("Compiling", work, parts)


def _localized(source: Source, ir: str) -> str:
    return localize_names(ir, f".{part_digest(source)[:8]}")


def part_digest(part: Part) -> str:
    """It is the same in an archive and outside one."""
    if isinstance(part, NativeObject):
        return digest(part.name, part.code)
    texts = "".join(map(_text_digest, part.files.values()))
    words = part.name, part.directory, part.language, part.system_headers, texts, *part.flags
    return digest(*(os.fsencode("\0".join(each)) for each in (words, part.files)))
