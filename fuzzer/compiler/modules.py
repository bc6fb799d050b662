"""Building one module: the program itself, or one of its shared libraries.

Usually its bitcode is linked first, and the passes see it whole. A module that is very large, or
that many harnesses share, is split instead: each source goes through the passes by itself, and has
its own range of IDs. So that work serves every harness, and outlasts an edit to another file.
"""

import pickle
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pyfuzz.cache import cached, digest
from pyfuzz.compiler import flags
from pyfuzz.compiler.builds import LISTING, OPTIONS, ROLES, BuildKind, Concession, build_key
from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.front_end import FrontEnd, part_digest
from pyfuzz.compiler.jobs import TABLE, Job, run_cached_jobs, run_job
from pyfuzz.compiler.linker import Linker
from pyfuzz.compiler.program import NativeObject, Part, Program, Settings, Source
from pyfuzz.compiler.resolution import resolve
from pyfuzz.compiler.symbols import SymbolEditor
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.passes.inlining import inline_names
from pyfuzz.passes.options import SourceSettings
from pyfuzz.passes.roles import ModuleRoles
from pyfuzz.passes.table import EdgeTable, MapSymbols
from pyfuzz.runtime import INTERFACE

MAX_WHOLE_BYTES, MAX_REPEATED_BYTES = 12 << 20, 2 << 20
"""Of bitcode: in all but the largest source, and what further harnesses would build again."""
EMPTY_SOURCE = Source("empty.c", "/", "c", [], {"empty.c": b""})
_NAMED_BY_FLAG = re.compile(r"(?:-u|-undefined|-export-dynamic-symbol|-(wrap))[=, ]?([\w.$]+)")


class Instrumented(NamedTuple):
    inputs: list[str]
    """For the linker."""
    maps: list[tuple[MapSymbols, EdgeTable]]


class ModuleCompiler:
    def __init__(
        self,
        program: Program,
        settings: Settings,
        toolchain: Toolchain,
        commands: Commands,
        harnesses: int,
        library_path: str | None = None,
    ) -> None:
        """`harnesses` is how many programs have much the same sources."""
        self._program, self._settings, self._harnesses = program, settings, harnesses
        self._toolchain, self._commands, self._library_path = toolchain, commands, library_path
        self._is_library = library_path is not None
        self._front_end = FrontEnd(toolchain, commands, self._is_library)
        self._editor = SymbolEditor(toolchain, commands)
        parts = [(part_digest(each), each.lazy) for each in program.parts]
        files = dict(program.link_files)
        self.digest = digest(parts, program.link_flags, files, settings, library_path)
        self._symbols = MapSymbols(f"_{self.digest[:16]}" * self._is_library, self._is_library)

    @property
    def is_split(self) -> bool:
        return bool(self._split_sources)

    def instrumented(self, kind: BuildKind, libraries: list[str]) -> Instrumented:
        """`libraries` show which symbols must stay visible."""
        if self.is_split:
            return self._instrumented_apart(kind)

        def run_passes(directory: Path) -> None:
            merged = self.merged(libraries)
            self._commands.progress.stage(f"Numbering the edges and making the {kind.name} build")
            run_job(self._job(kind, merged, directory / "program.o"), self._commands)

        compiled = self._step((kind, [Path(each).name for each in libraries]), run_passes)
        inputs = [str(compiled / "program.o"), *self._native_inputs]
        return Instrumented(inputs, [(self._symbols, EdgeTable.load(compiled / TABLE))])

    def sanitized(self, sanitizers: Sequence[str], concession: Concession) -> list[str]:
        parts, real_entropy = self._program.parts, self._settings.real_entropy
        inputs = _inputs(
            parts, self._front_end.sanitized(parts, sanitizers, concession, real_entropy)
        )
        if self._is_library and not concession and self._imports_inline_function(inputs):
            return self.sanitized(sanitizers, Concession.INLINE_BODIES)
        return [*inputs, *flags.sanitizer_flags(sanitizers)]

    def native_imports(self) -> set[str]:
        return self._editor.imported(self._native_inputs)

    def listings(self, is_wanted: Callable[[Source], bool]) -> list[EdgeTable]:
        """A table for each source by itself, with the code that no link keeps."""
        bitcode = self._front_end.whole_bitcode([n for n in self._program.sources if is_wanted(n)])
        jobs = (self._job(LISTING, each, Path(TABLE)) for each in bitcode)
        return list(map(EdgeTable.load, self._run_apart(jobs, "Listing the sources' lines")))

    def bitcode(self) -> list[Path]:
        """Each source's, with the functions that nothing calls."""
        return self._front_end.bitcode(self._program.sources)

    def settings(self) -> list[SourceSettings]:
        return self._analyses(OPTIONS, self.bitcode(), "Looking for options")

    def roles(self, libraries: list[str]) -> list[ModuleRoles]:
        bitcode = list(self._split_sources) or [self.merged(libraries)]
        return self._analyses(ROLES, bitcode, "")

    def emit(self, kind: BuildKind, libraries: list[str], before: Path, after: Path) -> None:
        """Write the linked module as it is before the fast build's passes, and after them."""
        job = self._job(kind, self.merged(libraries), after)
        run_job(job._replace(emit=(before, after)), self._commands)

    def merged(self, libraries: list[str]) -> Path:
        def merge(directory: Path) -> None:
            inputs = _inputs(self._program.parts, self._objects)
            self._commands.progress.stage("Linking the whole program")
            self.linker.merge([*inputs, *libraries], directory / "merged.bc")

        return self._step(("merged", [Path(each).name for each in libraries]), merge) / "merged.bc"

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

    @cached_property
    def _objects(self) -> list[Path]:
        """Each part's bitcode, or its native code."""
        return self._front_end.bitcode(self._program.parts)

    @cached_property
    def _split_sources(self) -> dict[Path, Source]:
        """Those that the link takes, by their bitcode, or none if the module is built whole."""
        parts, paths = self._program.parts, self._objects
        sizes = [
            n.stat().st_size * isinstance(part, Source)
            for part, n in zip(parts, paths, strict=True)
        ]
        if self._settings.passes or not self._is_worth_splitting(sizes):
            return {}
        taken = [number for number, part in enumerate(parts) if not part.lazy]
        if len(taken) < len(parts):
            named = _NAMED_BY_FLAG.findall(" ".join(self._program.link_flags))
            wanted = {*INTERFACE, *(name for _, name in named)}
            wanted.update(f"__wrap_{name}" for is_wrapped, name in named if is_wrapped)
            for library in self._program.all_libraries():
                theirs = FrontEnd(self._toolchain, self._commands, True).bitcode(
                    library.program.parts
                )
                wanted |= self._editor.imported(list(map(str, theirs)))
            taken = resolve(self._editor.read(paths), taken, wanted)
        linked = {paths[n]: part for n in taken if isinstance(part := parts[n], Source)}
        return linked if self._is_worth_splitting([sizes[n] for n in taken]) else {}

    def _is_worth_splitting(self, sizes: list[int]) -> bool:
        # A library's build serves all the harnesses as it is.
        repeated = sum(sizes) * (self._harnesses - 1) * (not self._is_library)
        return sum(sizes) - max(sizes, default=0) > MAX_WHOLE_BYTES or repeated > MAX_REPEATED_BYTES

    def _instrumented_apart(self, kind: BuildKind) -> Instrumented:
        """An empty source stands for the main module, whose symbols the runtime knows."""
        first = [EMPTY_SOURCE] * (not self._is_library)
        by_file = (
            dict(zip(self._front_end.bitcode(first), first, strict=True)) | self._split_sources
        )
        jobs = []
        for bitcode, source in by_file.items():
            suffix = f"_{digest(bitcode.parent.name, self._library_path)[:16]}"
            symbols = self._symbols._replace(suffix=suffix * (source is not EMPTY_SOURCE))
            jobs.append(self._job(kind, bitcode, Path(bitcode.name))._replace(symbols=symbols))
        objects = self._run_apart(jobs, f"Numbering the edges and making the {kind.name} build")
        tables = (EdgeTable.load(each.with_name(TABLE)) for each in objects)
        maps = [(job.symbols, table) for job, table in zip(jobs, tables, strict=True)]
        return Instrumented([*_inputs(by_file.values(), objects), *self._native_inputs], maps)

    @cached_property
    def _native_inputs(self) -> list[str]:
        natives = [part for part in self._program.parts if isinstance(part, NativeObject)]
        return _inputs(natives, self._front_end.bitcode(natives))

    def _imports_inline_function(self, inputs: list[str]) -> bool:
        """A program's link fails then, but a library's goes through."""
        texts = {text for source in self._program.sources for text in source.files.values()}
        inline = {name for text in texts for name in inline_names(text)}
        return bool(inline) and not inline.isdisjoint(self._editor.imported(inputs))

    def _analyses(self, kind: BuildKind, bitcode: list[Path], stage: str) -> list[Any]:
        jobs = (Job(kind, each, Path(kind.name), self._toolchain) for each in bitcode)
        return [pickle.loads(each.read_bytes()) for each in self._run_apart(jobs, stage)]

    def _run_apart(self, jobs: Iterable[Job], stage: str) -> list[Path]:
        """A job's bitcode is in the cache, so its path stands for its content."""
        keyed = {
            digest(job.bitcode.parent.name, job.kind, job.settings, job.symbols): job
            for job in jobs
        }
        return run_cached_jobs(keyed, stage, self._commands)

    def _job(self, kind: BuildKind, bitcode: Path, output: Path) -> Job:
        return Job(kind, bitcode, output, self._toolchain, self._settings, self._symbols)

    def _step(self, recipe: object, produce: Callable[[Path], None]) -> Path:
        return cached(build_key(self._toolchain, self.digest, recipe), produce)


def _inputs(parts: Iterable[Part], files: Iterable[Path]) -> list[str]:
    return [
        word
        for part, path in zip(parts, map(str, files), strict=True)
        for word in (("-Wl,--start-lib", path, "-Wl,--end-lib") if part.lazy else (path,))
    ]
