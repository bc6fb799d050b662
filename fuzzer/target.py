"""A target: the files and settings that describe it, and its builds."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pyfuzz import sanitizers
from pyfuzz.compiler.arguments import parse_arguments
from pyfuzz.compiler.builder import Build, Builder
from pyfuzz.compiler.builds import FAST, MEMORY, SANITIZED, BuildKind
from pyfuzz.compiler.commands import BuildError, Commands
from pyfuzz.compiler.gather import gather
from pyfuzz.compiler.program import Library, NativeObject, Program, Settings
from pyfuzz.compiler.sections import embedded_library
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.corpus.inputs import read_input, read_inputs
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.confinement import describe_denial, shortcomings
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.options import RunOptions
from pyfuzz.executor.outcome import Status, loaded_libraries
from pyfuzz.executor.server import Executable, resolve_mode
from pyfuzz.progress import SILENT, Progress

_PLUGIN_SAMPLE, _DENIAL_SAMPLE = 2000, 20
_PROBE_SECONDS = 0.01


@dataclass(frozen=True)
class TargetSpec:
    """A campaign stores this, so that it can open its target again."""

    words: tuple[str, ...]
    """Sources, objects, archives or a binary, with compiler flags."""
    directory: Path = field(default_factory=Path.cwd)
    """What relative paths start from."""
    run: RunOptions = field(default_factory=RunOptions)
    sanitizers: tuple[str, ...] = sanitizers.DEFAULT
    real_entropy: bool = False
    clang: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()
    """The files of the user's own passes."""
    plugins: tuple[str, ...] = ()
    """Libraries that the target has been seen to open."""

    def settings(self) -> Settings:
        texts = ((name, read_input(self.directory / name)) for name in self.passes)
        passes = tuple((name, text.decode("utf-8-sig", "replace")) for name, text in texts)
        return Settings(self.include, self.exclude, passes, self.real_entropy)

    @property
    def files(self) -> list[Path]:
        arguments = parse_arguments(self.words)
        return [self.directory / value for option, value in arguments if value and not option]

    @property
    def name(self) -> str:
        return next((file.stem for file in self.files), "target")

    def encode(self) -> dict[str, Any]:
        return asdict(self) | {"directory": str(self.directory)}

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> "TargetSpec":
        def tupled(values: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(v) if isinstance(v, list) else v for key, v in values.items()}

        directory, run = Path(stored["directory"]), RunOptions(**tupled(stored["run"]))
        return cls(**tupled(stored | {"directory": directory, "run": run}))


class Target:
    def __init__(
        self, spec: TargetSpec, progress: Progress = SILENT, program: Program | None = None
    ) -> None:
        """Read the target's files, unless `program` stands in for them. Builds are made on use."""
        self.spec = spec
        self.progress = progress
        self._native: set[Path] = set()
        """Libraries that the target opens, and that pyfuzz-cc did not build."""
        self._deciding = threading.Lock()
        self._memory_obstacle: str | None = None
        self.toolchain = find_toolchain(spec.clang)
        program = program or gather(spec.words, spec.directory, self.toolchain, Commands(progress))
        self._adopt(program._replace(settings=spec.settings().over(program.settings)))
        self.add_plugins(map(Path, spec.plugins))
        arguments = tuple(map(self._anchored, spec.run.arguments))
        self.options = replace(spec.run, arguments=arguments)
        if warning := shortcomings(self.options):
            progress.note(warning)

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
        build, usual = self.builder.build(kind), self.options
        options = replace(
            usual,
            mode=mode or usual.mode,
            timeout_ms=usual.timeout_ms * kind.slowdown,
            memory_mb=usual.memory_mb + kind.extra_memory_mb,
        )
        place = self.spec.directory, bool(self.program.libraries)
        plain = Executable(
            kind.name, build.binary, build.interface, options, kind.stack_bytes, *place
        )
        if not kind.is_sanitized:
            return replace(
                plain,
                features=build.features,
                has_checks=build.kind.has_checks,
                scanned_features=len(build.features),
            )
        if resolve_mode(options, build.interface) == "reset":
            options = replace(options, mode="fork")  # Shadow memory is too large to snapshot.
        symbolizer = self.toolchain.tool("llvm-symbolizer")
        environment = sanitizers.environment(
            self.spec.sanitizers, usual.memory_mb, symbolizer, thorough=thorough
        )
        return replace(plain, options=options, environment=environment)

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
        natives = (part.code for part in self.program.parts if isinstance(part, NativeObject))
        return any(b"dlopen" in each for each in (*self.program.files.values(), *natives))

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
        self.builder: Builder = Builder(program, self.spec.sanitizers, self.toolchain, commands)

    def _anchored(self, argument: str) -> str:
        """The target runs in a scratch directory, so the user's files get their whole path.

        A directory needs a slash, since a subcommand may share its name.
        """
        option, equals, value = argument.rpartition("=")
        path = self.spec.directory / value
        is_ours = os.path.isfile(path) or ("/" in value and os.path.isdir(path))  # noqa: PTH112, PTH113
        return f"{option}{equals}{path}" if is_ours and not value.startswith("/") else argument
