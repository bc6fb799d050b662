"""Deriving a program's builds from its artefact, each when it is first needed."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from pyfuzz.cache import cached, digest, evict, is_cached, temporary_directory
from pyfuzz.compiler.builds import CMPLOG, FAST, MEMORY, QUICK, BuildKind, Concession, build_key
from pyfuzz.compiler.commands import BuildError, Commands
from pyfuzz.compiler.jobs import TABLE
from pyfuzz.compiler.linker import (
    NoEntryPointError,
    libraries_assembly,
    map_assembly,
    sanitizers_assembly,
)
from pyfuzz.compiler.memory_sanitizer import find_obstacle
from pyfuzz.compiler.modules import EMPTY_SOURCE, ModuleCompiler
from pyfuzz.compiler.preload import preload_libraries
from pyfuzz.compiler.program import Library, Program, Source
from pyfuzz.compiler.sections import embed
from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.errors import PyfuzzError
from pyfuzz.passes.features import FeatureMap
from pyfuzz.passes.graph import Graph
from pyfuzz.passes.options import SourceSettings
from pyfuzz.passes.roles import Roles, join_roles
from pyfuzz.passes.table import EdgeTable, MapSymbols, unpack_texts

LARGE_BYTES = 1 << 20
"""Of sources and headers. Optimising more than this keeps a user waiting."""

_Inputs = Callable[[ModuleCompiler, list[str]], list[str]]
"""Gives a module's inputs to the linker, given the libraries that it is linked with."""


@dataclass(frozen=True)
class Build:
    kind: BuildKind
    directory: Path

    @property
    def binary(self) -> Path:
        return self.directory / "target"

    @cached_property
    def interface(self) -> frozenset[str]:
        """What it has of the runtime's `INTERFACE`."""
        return frozenset((self.directory / "interface").read_text().split())

    @cached_property
    def table(self) -> EdgeTable:
        return EdgeTable.load(self.directory / TABLE)

    @cached_property
    def features(self) -> FeatureMap:
        return FeatureMap(self.table, self.kind.counter_bytes)


class Builder:
    def __init__(
        self,
        program: Program,
        sanitizers: Sequence[str],
        toolchain: Toolchain,
        commands: Commands,
        harnesses: int = 1,
        is_provisional: bool = False,
    ) -> None:
        """`harnesses` is how many programs have much the same sources. A provisional builder
        gives the quick build for the fast one.
        """
        self.is_large = harnesses == 1 and sum(map(len, program.files.values())) > LARGE_BYTES
        self._is_provisional = is_provisional
        self._sanitizers, self._harnesses = sanitizers, harnesses
        self._builds: dict[BuildKind, Build] = {}
        self.program, self.toolchain, self.commands = program, toolchain, commands
        shared = program.settings, toolchain, commands, harnesses
        if program.libraries and not program.sources:  # The harness is in a shared library.
            program = program._replace(parts=[*program.parts, EMPTY_SOURCE])
        self._main = ModuleCompiler(program, *shared)
        self._libraries = [
            (each, ModuleCompiler(each.program, *shared, each.path))
            for each in program.all_libraries()
        ]
        self._modules = [self._main, *(module for _, module in self._libraries)]
        links = [(library.name, library.is_linked) for library, _ in self._libraries]
        self._digest = digest([module.digest for module in self._modules], links)

    def build(self, kind: BuildKind) -> Build:
        kind = self._actual(kind)

        def attempt(directory: Path, concession: Concession) -> None:
            if kind.is_whole_program:
                self._instrument(kind._replace(concession=concession), directory)
                return
            listed = partial(sanitizers_assembly, sanitizers)
            self._link(directory, lambda each, _: each.sanitized(sanitizers, concession), listed)

        def produce(directory: Path) -> None:
            errors = []
            for concession in _concessions(kind):
                try:
                    attempt(directory, concession)
                    return
                except BuildError as error:
                    errors.append(error)
            raise errors[0]

        if kind not in self._builds:
            evict()
            sanitizers = self._sanitizers_of(kind)
            self._builds[kind] = Build(kind, cached(self._key(kind), produce))
        return self._builds[kind]

    def has(self, kind: BuildKind) -> bool:
        """Whether `build` would return at once."""
        return is_cached(self._key(self._actual(kind)))

    def listings(self, is_wanted: Callable[[Source], bool] = bool) -> list[EdgeTable]:
        return [table for module in self._modules for table in module.listings(is_wanted)]

    def settings(self) -> list[SourceSettings]:
        return [each for module in self._modules for each in module.settings()]

    def bitcode(self) -> list[Path]:
        return [path for module in self._modules for path in module.bitcode()]

    @cached_property
    def roles(self) -> Roles:
        own = self._main.roles(self._linked(self.build(FAST).directory))
        return join_roles([*own, *(n for _, library in self._libraries for n in library.roles([]))])

    def memory_obstacle(self) -> str:
        """Why MemorySanitizer would report false errors, if it would."""
        programs = [self.program, *(library.program for library, _ in self._libraries)]

        def modules() -> list[Path]:
            linked = self._linked(self.build(FAST).directory)
            return [self._main.merged(linked), *(each.merged([]) for _, each in self._libraries)]

        def produce(directory: Path) -> None:
            reason = find_obstacle(programs, modules, self.toolchain, self.commands)
            (directory / "reason").write_text(reason)

        key = build_key(self.toolchain, self._digest, "memory obstacle")
        return (cached(key, produce) / "reason").read_text()

    def export(self, kind: BuildKind, with_sources: bool) -> bytes:
        """A build with the artefact inside, which makes it a target by itself."""
        with tempfile.TemporaryDirectory(dir=temporary_directory()) as scratch:
            draft = Path(shutil.copy(self.build(kind).binary, scratch))
            embed(self.program, draft, with_sources)
            return draft.read_bytes()

    def emit_llvm(self, before: Path, after: Path) -> None:
        fast = self.build(FAST)
        self._main.emit(fast.kind, self._linked(fast.directory), before, after)

    def _actual(self, kind: BuildKind) -> BuildKind:
        if (kind == CMPLOG and self.is_large) or (kind == FAST and self._is_provisional):
            kind = QUICK
        return kind if "address" in self._sanitizers else kind._replace(has_checks=False)

    def _key(self, kind: BuildKind) -> str:
        harnesses = self._harnesses * kind.is_whole_program
        return build_key(self.toolchain, self._digest, kind, self._sanitizers_of(kind), harnesses)

    def _sanitizers_of(self, kind: BuildKind) -> Sequence[str]:
        others = tuple(each for each in self._sanitizers if each != "memory" and kind.is_sanitized)
        return ("memory",) if kind == MEMORY else others

    def _instrument(self, kind: BuildKind, directory: Path) -> None:
        maps: dict[ModuleCompiler, list[tuple[MapSymbols, EdgeTable]]] = {}

        def inputs_of(module: ModuleCompiler, libraries: list[str]) -> list[str]:
            inputs, maps[module] = module.instrumented(kind, libraries)
            return inputs

        def layout() -> str:
            return map_assembly(
                [n for each in self._modules for n in maps[each]], kind.counter_bytes
            )

        if not self.program.parts and not self.program.libraries:
            raise NoEntryPointError
        if not self.program.sources and not self.program.libraries:
            raise PyfuzzError(
                "The target has only native objects, and those give no coverage. "
                "Name its source files too, or build it with CC=pyfuzz-cc."
            )
        self._link(directory, inputs_of, layout, kind.has_checks)
        table = self._join(
            {n: EdgeTable.join([each for _, each in maps[n]]) for n in self._modules}
        )
        if kind.name != CMPLOG.name and not len(table.edges):
            raise PyfuzzError("--include and --exclude leave nothing to count. Check the patterns.")
        table.save(directory / TABLE)

    def _join(self, tables: dict[ModuleCompiler, EdgeTable]) -> EdgeTable:
        """Native code may call whatever it names, and `dlsym` any function of a plug-in."""
        table = EdgeTable.join(list(tables.values()))
        entered = {name for module in self._modules for name in module.native_imports()}
        for plugin in (module for library, module in self._libraries if not library.is_linked):
            entered.update(filter(None, unpack_texts(tables[plugin].global_names)))
        table.globals["is_root"] |= np.array(
            [n in entered for n in unpack_texts(table.global_names)], np.bool_
        )
        if not any(module.is_split for module in self._modules):
            return table
        # No optimiser has seen the whole program, and deleted the functions that nothing calls.
        edges, reachable = table.edges, Graph(table).reachable()
        places = np.where(edges["source"] < 0, edges["target"], edges["source"])
        return replace(table, coverable=table.coverable & reachable[places])

    def _link(
        self,
        directory: Path,
        inputs_of: _Inputs,
        layout: Callable[[], str],
        has_checks: bool = False,
    ) -> None:
        """The libraries' builds stand beside the program's, where it finds them first."""
        for library, module in self._libraries:
            output = directory / _place(library)
            output.parent.mkdir(exist_ok=True)
            module.linker.link(inputs_of(module, []), output)
        linked = self._linked(directory)
        inputs = inputs_of(self._main, linked)
        places = [(each.path, f"$ORIGIN/{_place(each)}") for each, _ in self._libraries]
        # First, since overflows run upwards and the map is safest below the target's variables.
        assembly = directory / "layout.s"
        assembly.write_text(layout() + libraries_assembly(places))
        originals = [f"-Wl,-rpath,{Path(each.path).parent}" for each, _ in self._libraries]
        # The runtime calls dlopen for the libraries, so their search paths must be the program's.
        flags = (flag for each, _ in self._libraries for flag in each.program.link_flags)
        originals += [flag for flag in flags if flag.startswith("-Wl,--rpath=")]
        search = ["-Wl,--disable-new-dtags,-rpath,$ORIGIN/lib", *originals] if linked else []
        arguments = [str(assembly), *inputs, *linked, *search]
        interface = self._main.linker.link(arguments, directory / "target", has_checks)
        (directory / "interface").write_text(" ".join(sorted(interface)))
        shutil.copytree(preload_libraries(self.toolchain, self.commands), directory / "preload")

    def _linked(self, directory: Path) -> list[str]:
        return [str(directory / _place(each)) for each, _ in self._libraries if each.is_linked]


def _concessions(kind: BuildKind) -> list[Concession]:
    """In the order to try them. The whole program's bitcode always has the inline bodies."""
    if kind.is_optimised:
        return [Concession.NONE]
    return [Concession.NONE, Concession.OPTIMISER] if kind.is_whole_program else list(Concession)


def _place(library: Library) -> str:
    """Plug-ins may share a name."""
    folder = "lib" if library.is_linked else f"plugin-{digest(library.path)}"
    return f"{folder}/{Path(library.name).name}"
