"""Deriving a program's builds from its artefact, each when it is first needed."""

import re
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from pyfuzz.cache import cached, digest, evict
from pyfuzz.compiler import flags
from pyfuzz.compiler.commands import BuildError, Commands
from pyfuzz.compiler.linker import HARNESS, Linker, runtime_digest
from pyfuzz.compiler.objects import (
    Compile,
    build_key,
    compile_source,
    object_file,
    part_digest,
    run_backend,
)
from pyfuzz.compiler.program import NativeObject, Part, Program, Source
from pyfuzz.compiler.sections import embedding_command
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError
from pyfuzz.passes.table import EdgeTable

_MAY_USE_ENTROPY = re.compile(rb"_rdrand|_rdseed|_rdtsc|readcyclecounter")


@dataclass(frozen=True)
class Build:
    directory: Path

    @property
    def binary(self) -> Path:
        return self.directory / "target"

    @property
    def is_harness(self) -> bool:
        return (self.directory / "entry").read_text() == HARNESS

    @cached_property
    def table(self) -> EdgeTable:
        return EdgeTable.load(self.directory / "table.npz")


class Builder:
    def __init__(
        self, program: Program, toolchain: Toolchain, commands: Commands, real_entropy: bool = False
    ) -> None:
        self.program = program
        self.toolchain = toolchain
        self.commands = commands
        self.digest = digest([part_digest(part) for part in program.parts], program.link_flags)
        self._real_entropy = real_entropy
        self._linker = Linker(toolchain, commands, program.link_flags)

    def fast(self) -> Build:
        """Optimised, with a one-byte counter on each edge."""
        return self._build("fast", partial(self._instrument, "fast"))

    def exact(self) -> Build:
        """Unoptimised, with the same IDs, wide counters, and a probe on each line."""
        return self._build("exact", partial(self._instrument, "exact"))

    def checking(self, sanitizers: Sequence[str]) -> Build:
        """Unoptimised, with full debug information, these sanitizers, and no counters."""

        def produce(directory: Path) -> None:
            try:
                self._sanitize(sanitizers, directory, optimise=False)
            except BuildError:
                # A C99 `inline` function with no external definition needs the inliner.
                self._sanitize(sanitizers, directory, optimise=True)

        return self._build(("checking", *sanitizers), produce)

    def listings(self) -> list[EdgeTable]:
        """A table for each source by itself, with the code that no link keeps."""

        def list_into(source: Source, output: Path) -> None:
            try:
                compile_source(source, flags.LISTING, output, self.toolchain, self.commands)
            except BuildError:  # Some headers hold functions that compile only while unused.
                self._to_bitcode(source, output)
            run_backend("listing", output, output, [], self.commands)

        work = partial(
            object_file, toolchain=self.toolchain, recipe="listing", compile_to=list_into
        )
        outputs = self.commands.each("Listing the sources' lines", work, self.program.sources)
        return [Build(output.parent).table for output in outputs]

    def export(self, output: Path) -> None:
        """Write the fast build with the artefact inside, which makes it a target by itself."""
        with tempfile.NamedTemporaryFile() as artefact:
            Path(artefact.name).write_bytes(self.program.encode())
            binary = self.fast().binary
            command = embedding_command(self.toolchain, Path(artefact.name), binary, output)
            self.commands.run(f"write {output}", command)

    def _build(self, recipe: object, produce: Callable[[Path], None]) -> Build:
        evict()
        return Build(self._step((recipe, runtime_digest()), produce))

    def _step(self, recipe: object, produce: Callable[[Path], None]) -> Path:
        return cached(build_key(self.toolchain, self.digest, recipe, self._real_entropy), produce)

    def _instrument(self, pipeline: str, directory: Path) -> None:
        def run_passes(output: Path) -> None:
            merged = self._step("merged", self._merge) / "merged.bc"
            self.commands.progress.stage(f"Numbering the edges and making the {pipeline} build")
            options = ["--real-entropy"] if self._real_entropy else []
            run_backend(pipeline, merged, output / "program.o", options, self.commands)

        if not self.program.sources:
            raise PyfuzzError(
                "The target has only native objects, and those give no coverage. "
                "Name its source files too."
            )
        compiled = self._step(pipeline, run_passes)
        shutil.copyfile(compiled / "table.npz", directory / "table.npz")
        natives = [part for part in self.program.parts if isinstance(part, NativeObject)]
        inputs = self._inputs(natives, "bitcode", self._to_bitcode)
        self._link(directory, [str(compiled / "program.o"), *inputs])

    def _merge(self, directory: Path) -> None:
        inputs = self._inputs(self.program.parts, "bitcode", self._to_bitcode)
        self.commands.progress.stage("Linking the whole program")
        self._linker.merge(inputs, directory / "merged.bc")

    def _to_bitcode(self, source: Source, output: Path) -> None:
        compile_source(source, flags.BITCODE, output, self.toolchain, self.commands)

    def _sanitize(self, sanitizers: Sequence[str], directory: Path, optimise: bool) -> None:
        def compile_to(source: Source, output: Path) -> None:
            chosen = flags.checking(sanitizers, source.flags, optimise)
            needs_pass = not self._real_entropy and any(
                map(_MAY_USE_ENTROPY.search, source.files.values())
            )
            chosen += ["-emit-llvm"] if needs_pass else []
            compile_source(source, chosen, output, self.toolchain, self.commands)
            if needs_pass:
                run_backend("uncounted", output, output, [], self.commands)

        recipe = sanitizers, optimise, self._real_entropy
        inputs = self._inputs(self.program.parts, recipe, compile_to)
        self._link(directory, [*inputs, *flags.sanitizer_flags(sanitizers)])

    def _link(self, directory: Path, inputs: list[str]) -> None:
        without = ["entropy"] if self._real_entropy else []
        entry = self._linker.link(inputs, directory / "target", without)
        (directory / "entry").write_text(entry)

    def _inputs(self, parts: Sequence[Part], recipe: object, compile_to: Compile) -> list[str]:
        work = partial(object_file, toolchain=self.toolchain, recipe=recipe, compile_to=compile_to)
        paths = map(str, self.commands.each("Compiling", work, parts))
        return [
            word
            for part, path in zip(parts, paths, strict=True)
            for word in (("-Wl,--start-lib", path, "-Wl,--end-lib") if part.lazy else (path,))
        ]
