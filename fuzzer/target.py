"""A target, and its builds."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from pyfuzz import sanitizers
from pyfuzz.compiler.builder import Build, Builder
from pyfuzz.compiler.builds import CMPLOG, FAST, MEMORY, SANITIZED, BuildKind
from pyfuzz.compiler.commands import BuildError, Commands
from pyfuzz.compiler.gather import Gatherer
from pyfuzz.compiler.program import Library, NativeObject, Program
from pyfuzz.compiler.sections import embedded_library
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.corpus.inputs import read_inputs
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.confinement import describe_denial, may_trace, shortcomings
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.launch import Executable
from pyfuzz.executor.options import SOCKET, RunOptions
from pyfuzz.executor.outcome import Status, loaded_libraries
from pyfuzz.executor.probes import old_outputs, waits_for_peer
from pyfuzz.executor.server import resolve_mode
from pyfuzz.options_file import OptionsFile
from pyfuzz.progress import SILENT, Progress
from pyfuzz.runtime import HARNESS
from pyfuzz.spec import TargetSpec

_PLUGIN_SAMPLE, _DENIAL_SAMPLE = 2000, 20
_PROBE_SECONDS = 0.01


class Target:
    def __init__(
        self,
        spec: TargetSpec,
        progress: Progress = SILENT,
        program: Program | None = None,
        harnesses: int = 1,
        is_provisional: bool = False,
    ) -> None:
        """Read the target's files, unless `program` stands in for them. Builds are made on use.

        `harnesses` is how many targets its project has. A provisional one is not optimised.
        """
        self.spec, self.harnesses, self.is_provisional = spec, harnesses, is_provisional
        self.progress = progress
        self._native: set[Path] = set()
        """Libraries that the target opens, and that pyfuzz-cc did not build."""
        self._deciding = threading.Lock()
        self._memory_obstacle: str | None = None
        self._defaults: dict[BuildKind, sanitizers.Options] = {}
        self.toolchain = find_toolchain(spec.clang)
        program = program or spec.gather(Gatherer(self.toolchain, Commands(progress)))
        self._adopt(program._replace(settings=spec.settings().over(program.settings)))
        self.add_plugins(map(Path, spec.plugins))
        spec.run.check()
        self.options = spec.run
        if warning := shortcomings(self.options):
            progress.note(warning)

    @property
    def files(self) -> list[Path]:
        """Those that it was named by, and that it is made of."""
        return [*self.spec.files, *self.program.paths]

    @property
    def fast(self) -> Build:
        return self.builder.build(FAST)

    def build(self, first: BuildKind, *others: BuildKind) -> Build:
        """Make these builds side by side, and return the first."""
        if not others:  # A failure must then not cancel what other threads are building.
            return self.builder.build(first)
        with self.meanwhile(*(partial(self.builder.build, kind) for kind in others)):
            return self.builder.build(first)

    @contextmanager
    def meanwhile(self, *builds: Callable[[], object]) -> Iterator[None]:
        """Have other threads build while the block runs. If either fails, the other is ended."""
        commands = self.builder.commands
        with ThreadPoolExecutor() as threads:
            futures = list(map(threads.submit, builds))
            try:
                yield
                for future in futures:
                    future.result()
            except BaseException:
                # Finding a plug-in replaces the builder, so there may be two by now.
                with commands.cancelling(), self.builder.commands.cancelling():
                    threads.shutdown()
                raise

    def executable(
        self, kind: BuildKind, mode: str | None = None, *, thorough: bool = False
    ) -> Executable:
        """A thorough sanitized build records whole allocation stacks, which is slow."""
        build = self.builder.build(kind)
        plain = self._plain(kind, replace(self.run_options, mode=mode or self.options.mode))
        if not kind.is_sanitized:
            return replace(
                plain,
                features=build.features,
                has_checks=build.kind.has_checks,
                checks_accesses=build.kind.has_checks and build.kind.is_optimised,
                scanned_features=0 if kind == CMPLOG else len(build.features),
            )
        options = plain.options
        if resolve_mode(options, build.interface) == "reset":
            options = replace(options, mode="fork")  # Shadow memory is too large to snapshot.
        environment = self._environment(self._own_options(kind), thorough)
        return replace(plain, options=options, environment=environment)

    @cached_property
    def run_options(self) -> RunOptions:
        """With what only a run can tell: whether it is a server, and which files it writes."""
        usual, fast = self.options, self.fast
        is_open = not (usual.input_via or usual.has_placeholder or HARNESS in fast.interface)
        has_library = any(flag.startswith(("-l", "/")) for flag in self.program.link_flags)
        may_serve = has_library or self.program.libraries or b"\0bind" in fast.binary.read_bytes()
        if is_open and may_serve and waits_for_peer(self._plain(FAST, usual)):
            self.progress.note("The target is a server: each input is what a peer sends.")
            usual = replace(usual, input_via=SOCKET)
        return replace(usual, hidden=old_outputs(self._plain(FAST, usual)))

    def checks_initialization(self) -> bool:
        """Whether MemorySanitizer is used. The first call makes its build, or says why not."""
        if "memory" not in self.spec.sanitizers:
            return False
        with self._deciding:
            if self._memory_obstacle is None:
                obstacle = self.builder.memory_obstacle() or self._try_memory_build()
                if obstacle and self.spec.sanitizers != sanitizers.DEFAULT:
                    raise PyfuzzError(
                        f"MemorySanitizer cannot check this target: {obstacle}. Leave `memory` "
                        "out of --sanitize, and replay the corpus under Valgrind instead."
                    )
                if obstacle:
                    self.progress.note(f"Reads of uninitialised memory go unchecked: {obstacle}.")
                self._memory_obstacle = obstacle
        return not self._memory_obstacle

    def sanitized_builds(self) -> list[BuildKind]:
        """Make all the builds that examine an input, and return the kinds besides the fast one."""
        with self.meanwhile(partial(self.build, SANITIZED), self.checks_initialization):
            self.build(FAST)
        return [SANITIZED, MEMORY] if self.checks_initialization() else [SANITIZED]

    def fast_executor(self, mode: str | None = None, *, keep_output: bool = False) -> Executor:
        return Executor(self.executable(FAST, mode), keep_output=keep_output)

    @cached_property
    def may_load_plugins(self) -> bool:
        return self._mentions(b"dlopen")

    def find_plugins(self, inputs: Iterable[bytes]) -> None:
        """Add the libraries from pyfuzz-cc that these inputs make the target open."""
        inputs = list(inputs) if self.may_load_plugins else []
        while inputs:
            with self.fast_executor("fork") as executor:
                loaded = [loaded_libraries(executor.run_watched(each)) for each in inputs]
            if not self.add_plugins(path for paths in loaded for path in paths):
                break

    def find_plugins_in(self, paths: Sequence[Path]) -> None:
        sample = paths[:: len(paths) // _PLUGIN_SAMPLE + 1]
        self.find_plugins(each.data for each in read_inputs(sample, lambda _: None))

    def warn_of_denials(self, executor: Executor, paths: Sequence[Path]) -> None:
        inputs = read_inputs(paths[:: len(paths) // _DENIAL_SAMPLE + 1], lambda _: None)
        reports = (executor.run_watched(each.data).report for each in inputs)
        denials = filter(None, map(describe_denial, reports))
        if self.options.confined and (denial := next(denials, None)):
            self.progress.note(denial)

    def new_plugins(self, paths: Iterable[Path]) -> dict[Path, Library]:
        """The libraries among these that pyfuzz-cc built, and that the target lacks so far."""
        known = {Path(library.path) for library in self.program.all_libraries()}
        fresh = sorted({path.resolve() for path in paths if path.is_file()} - known - self._native)
        read = {path: embedded_library(path.read_bytes(), path, is_linked=False) for path in fresh}
        self._native.update(path for path in fresh if not read[path])
        return {path: library for path, library in read.items() if library}

    def add_plugins(self, paths: Iterable[Path]) -> bool:
        """Return whether any plug-in is new. A new one changes the builds and their edge IDs."""
        if plugins := tuple(self.new_plugins(paths).values()):
            self._adopt(self.program._replace(libraries=self.program.libraries + plugins))
            paths_now = dict.fromkeys([*self.spec.plugins, *(each.path for each in plugins)])
            self.spec = replace(self.spec, plugins=tuple(paths_now))
        return bool(plugins)

    def with_harness(self, file: str | Path, flags: Iterable[str], harnesses: int = 1) -> Target:
        """This library with an entry point, as one of so many."""
        spec = replace(self.spec, harnesses=(str(file),), harness_flags=tuple(flags))
        program = spec.with_harnesses(
            self.program, Gatherer(self.toolchain, Commands(self.progress))
        )
        return Target(spec, self.progress, program, harnesses)

    def _plain(self, kind: BuildKind, usual: RunOptions) -> Executable:
        build, spec = self.builder.build(kind), self.spec
        options = replace(
            usual,
            timeout_ms=usual.timeout_ms * build.kind.slowdown,
            memory_mb=usual.memory_mb + kind.extra_memory_mb,
        )
        place = spec.directory, spec.binary, bool(self.program.libraries)
        return Executable(
            kind.name, build.binary, build.interface, options, build.kind.stack_bytes, *place
        )

    def _environment(self, own: sanitizers.Options, thorough: bool) -> dict[str, str]:
        chosen = [n for n in self.spec.sanitizers if n != "leak" or self._can_check_leaks]
        symbolizer = self.toolchain.tool("llvm-symbolizer")
        layers = own, OptionsFile(self.spec.files).sanitizer_options()
        return sanitizers.environment(
            chosen,
            self.options.memory_mb,
            symbolizer,
            layers,
            self.spec.directory,
            thorough=thorough,
        )

    def _own_options(self, kind: BuildKind) -> sanitizers.Options:
        """Those that the target gives through `__asan_default_options` and its kin."""
        if kind not in self._defaults and self._mentions(b"san_default_"):
            asking = self._plain(kind, replace(self.run_options, mode="fork"))
            with Executor(replace(asking, environment=sanitizers.PROBING)) as executor:
                report = executor.run_watched(b"", _PROBE_SECONDS).report
            self._defaults[kind] = sanitizers.read_defaults(report)
        return self._defaults.setdefault(kind, {})

    @cached_property
    def _can_check_leaks(self) -> bool:
        if not (can := may_trace()):
            self.progress.note("Leaks go unchecked: that needs ptrace, which is denied here.")
        return can

    def _mentions(self, name: bytes) -> bool:
        natives = (part.code for part in self.program.parts if isinstance(part, NativeObject))
        return any(name in each for each in (*self.program.files.values(), *natives))

    def _try_memory_build(self) -> str:
        try:
            executable = self.executable(MEMORY)
        except BuildError as error:
            self.progress.detail(str(error))
            return "its build with MemorySanitizer fails, as -v shows"
        try:
            with Executor(executable) as executor:
                if executor.run_watched(b"", _PROBE_SECONDS).status is not Status.NO_START:
                    return ""
        except PyfuzzError as error:
            self.progress.detail(str(error))
        return "its build with MemorySanitizer ends before it takes an input"

    def _adopt(self, program: Program) -> None:
        self._memory_obstacle = None
        self.program = program
        commands = Commands(self.progress)
        self.builder: Builder = Builder(
            program,
            self.spec.sanitizers,
            self.toolchain,
            commands,
            self.harnesses,
            self.is_provisional,
        )
