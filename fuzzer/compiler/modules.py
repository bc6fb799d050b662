"""Compiling one module: the program itself, or one of its shared libraries."""

import pickle
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from pyfuzz.cache import cached, digest
from pyfuzz.compiler import flags
from pyfuzz.compiler.arguments import refuse_other_platforms
from pyfuzz.compiler.builds import LISTING, ROLES, SANITIZED, BuildKind, Concession, Job, build_key
from pyfuzz.compiler.commands import BuildError, Command, Commands
from pyfuzz.compiler.linker import Linker
from pyfuzz.compiler.program import NativeObject, Part, Program, Settings, Source
from pyfuzz.compiler.snapshot import lay_out
from pyfuzz.compiler.symbols import SymbolEditor
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.passes.assembly import localize_names, may_define_names
from pyfuzz.passes.inlining import inline_names, keep_inline_bodies
from pyfuzz.passes.processor import ENTROPY_IN_SOURCE
from pyfuzz.passes.resolvers import RESOLVERS_IN_SOURCE, exempt_resolvers
from pyfuzz.passes.roles import Roles
from pyfuzz.passes.table import EdgeTable, MapSymbols

_MAY_USE_ENTROPY = re.compile(ENTROPY_IN_SOURCE)
_Compile = Callable[[Source, Path], None]


class ModuleCompiler:
    def __init__(
        self,
        program: Program,
        settings: Settings,
        toolchain: Toolchain,
        commands: Commands,
        library_path: str | None = None,
    ) -> None:
        self._program, self._settings = program, settings
        self._toolchain, self._commands = toolchain, commands
        self._is_library = library_path is not None
        self._position = "-fPIC" if self._is_library else "-fPIE"
        parts, files = list(map(_part_digest, program.parts)), dict(program.link_files)
        self.digest = digest(parts, program.link_flags, files, settings, library_path)
        self.symbols = MapSymbols(f"_{self.digest[:16]}" * self._is_library, self._is_library)

    def instrumented(self, kind: BuildKind, libraries: list[str]) -> tuple[list[str], EdgeTable]:
        """The linker's inputs. `libraries` show which symbols must stay visible."""

        def run_passes(directory: Path) -> None:
            merged = self.merged(libraries)
            self._commands.progress.stage(f"Numbering the edges and making the {kind.name} build")
            self._run_backend(kind, merged, directory / "program.o")

        compiled = self._step((kind, [Path(each).name for each in libraries]), run_passes)
        natives = [part for part in self._program.parts if isinstance(part, NativeObject)]
        inputs = [str(compiled / "program.o"), *self._inputs(natives, "bitcode", self._to_bitcode)]
        return inputs, EdgeTable.load(compiled / "table.npz")

    def sanitized(self, sanitizers: Sequence[str], concession: Concession) -> list[str]:
        def compile_to(source: Source, output: Path) -> None:
            try:
                self._to_sanitized(source, output, sanitizers, concession)
            except BuildError:  # The other files stay unoptimised.
                self._to_sanitized(source, output, sanitizers, Concession.OPTIMISER)

        recipe = sanitizers, concession, self._settings.real_entropy
        inputs = self._inputs(self._program.parts, recipe, compile_to)
        if self._is_library and not concession and self._imports_inline_function(inputs):
            return self.sanitized(sanitizers, Concession.INLINE_BODIES)
        return [*inputs, *flags.sanitizer_flags(sanitizers)]

    def _imports_inline_function(self, inputs: list[str]) -> bool:
        """A program's link fails then, but a library's goes through."""
        texts = {text for source in self._program.sources for text in source.files.values()}
        inline = {name for text in texts for name in inline_names(text)}
        editor = SymbolEditor(self._toolchain, self._commands)
        return bool(inline) and not inline.isdisjoint(editor.imported(inputs))

    def listings(self) -> list[EdgeTable]:
        """A table for each source by itself, with the code that no link keeps."""

        def list_into(source: Source, output: Path) -> None:
            try:
                self._to_bitcode(source, output, flags.LISTING)
            except BuildError:  # Some headers hold functions that compile only while unused.
                self._to_bitcode(source, output)
            self._run_backend(LISTING, output, output)
            output.unlink()

        recipe = "listing", self._settings.include, self._settings.exclude
        work = partial(self._object_file, recipe, list_into)
        outputs = self._commands.each("Listing the sources' lines", work, self._program.sources)
        return [EdgeTable.load(output.with_name("table.npz")) for output in outputs]

    def bitcode(self) -> list[Path]:
        """Each source's, with the functions that nothing calls."""
        return self._object_files(self._program.sources, "bitcode", self._to_bitcode)

    def roles(self, libraries: list[str]) -> Roles:
        def find(directory: Path) -> None:
            self._run_backend(ROLES, self.merged(libraries), directory / "roles")

        roles: Roles = pickle.loads((self._step(ROLES, find) / "roles").read_bytes())
        return roles

    def emit(self, kind: BuildKind, libraries: list[str], before: Path, after: Path) -> None:
        """Write the linked module as it is before the fast build's passes, and after them."""
        self._run_backend(kind, self.merged(libraries), after, emit=(before, after))

    @cached_property
    def linker(self) -> Linker:
        def write_files(directory: Path) -> None:
            for number, content in enumerate(self._program.link_files.values()):
                (directory / str(number)).write_bytes(content)

        link_flags = self._program.link_flags
        for number, name in enumerate(self._program.link_files):
            copy = self._step("link files", write_files) / str(number)
            link_flags = [flag.replace(f"={name}", f"={copy}") for flag in link_flags]
        real_entropy = self._settings.real_entropy
        return Linker(self._toolchain, self._commands, link_flags, self._is_library, real_entropy)

    def _step(self, recipe: object, produce: Callable[[Path], None]) -> Path:
        return cached(build_key(self._toolchain, self.digest, recipe), produce)

    def merged(self, libraries: list[str]) -> Path:
        def merge(directory: Path) -> None:
            inputs = self._inputs(self._program.parts, "bitcode", self._to_bitcode)
            self._commands.progress.stage("Linking the whole program")
            self.linker.merge([*inputs, *libraries], directory / "merged.bc")

        return self._step(("merged", [Path(each).name for each in libraries]), merge) / "merged.bc"

    def _run_backend(
        self, kind: BuildKind, bitcode: Path, output: Path, emit: tuple[Path, Path] | None = None
    ) -> None:
        job = Job(kind, bitcode, output, self.symbols, self._settings, self._toolchain, emit)
        command = [sys.executable, "-m", "pyfuzz.compiler.backend"]
        self._commands.run(f"run the {kind.name} passes", command, output.parent, pickle.dumps(job))

    def _to_bitcode(self, source: Source, output: Path, chosen: list[str] = flags.BITCODE) -> None:
        if any(map(may_define_names, source.files.values())):
            self._compile_edited(source, chosen, partial(_localized, source), chosen, output)
        else:
            self._compile(source, chosen, output)
        if b"llvm.coro.id" in output.read_bytes():
            # Their IR differs with each release, so only the clang that wrote it can lower it.
            lowering: Command = [self._toolchain.clang, *flags.COROUTINES, output, "-o", output]
            self._commands.run(f"lower the coroutines of {source.name}", lowering)

    def _to_sanitized(
        self, source: Source, output: Path, sanitizers: Sequence[str], concession: Concession
    ) -> None:
        def edit(ir: str) -> str:
            return exempt_resolvers(keep_inline_bodies(_localized(source, ir)))

        texts = source.files.values()
        needs_pass = not self._settings.real_entropy and any(map(_MAY_USE_ENTROPY.search, texts))
        chosen = [*flags.sanitized(sanitizers, source.flags), *["-emit-llvm"] * needs_pass]
        if concession or any(map(RESOLVERS_IN_SOURCE.search, texts)):
            front = [*chosen, "-O2"] if concession else chosen
            back = [*chosen, *flags.OPTIMISER] if concession is Concession.OPTIMISER else chosen
            self._compile_edited(source, front, edit, back, output)
        else:
            self._compile(source, chosen, output)
        if needs_pass:
            self._run_backend(SANITIZED, output, output)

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

        return cached(build_key(self._toolchain, _part_digest(part), recipe), produce) / name

    def _object_files(
        self, parts: Sequence[Part], recipe: object, compile_to: _Compile
    ) -> list[Path]:
        work = partial(self._object_file, (recipe, self._is_library), compile_to)
        return self._commands.each("Compiling", work, parts)

    def _inputs(self, parts: Sequence[Part], recipe: object, compile_to: _Compile) -> list[str]:
        paths = map(str, self._object_files(parts, recipe, compile_to))
        return [
            word
            for part, path in zip(parts, paths, strict=True)
            for word in (("-Wl,--start-lib", path, "-Wl,--end-lib") if part.lazy else (path,))
        ]


def _localized(source: Source, ir: str) -> str:
    return localize_names(ir, f".{_part_digest(source)[:8]}")


def _part_digest(part: Part) -> str:
    if isinstance(part, NativeObject):
        return digest(*part)
    return digest(part._replace(files={}), list(part.files), *part.files.values())
