"""A program, and an executor for each of its builds."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pyfuzz import sanitizers
from pyfuzz.compiler.builder import Build, Builder
from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.gather import gather
from pyfuzz.compiler.program import NativeObject, Program
from pyfuzz.compiler.sections import embedded_library
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.corpus.inputs import read_inputs
from pyfuzz.executor.confinement import shortcomings
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.options import RunOptions
from pyfuzz.executor.outcome import loaded_libraries
from pyfuzz.executor.server import Executable, resolve_mode
from pyfuzz.progress import SILENT, Progress
from pyfuzz.spec import TargetSpec

# Unoptimised builds need more of everything to do what the fast build does.
_SLOWDOWN = 10
_LARGE_STACK_BYTES = 64 << 20
_SANITIZER_MEMORY_MB = 256
_PLUGIN_SAMPLE, _DENIAL_SAMPLE = 2000, 20


class Target:
    def __init__(
        self, spec: TargetSpec, progress: Progress = SILENT, program: Program | None = None
    ) -> None:
        """Read the target's files, unless `program` stands in for them. Builds are made on use."""
        self.spec = spec
        self.progress = progress
        self.toolchain = find_toolchain(spec.clang)
        program = program or gather(spec.words, spec.directory, self.toolchain, Commands(progress))
        self._adopt(program._replace(settings=spec.settings().over(program.settings)))
        self.add_plugins(map(Path, spec.plugins))
        arguments = tuple(map(self._anchored, spec.run.arguments))
        self.options = replace(spec.run, arguments=arguments)
        if warning := shortcomings(self.options):
            progress.note(warning)

    @cached_property
    def fast(self) -> Build:
        return self.builder.fast()

    @cached_property
    def comparing(self) -> Build:
        return self.builder.comparing()

    @cached_property
    def exact(self) -> Build:
        return self.builder.exact()

    @cached_property
    def checking(self) -> Build:
        return self.builder.checking(self.spec.sanitizers)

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
                # Finding a plug-in brings a new builder.
                with commands.cancelling(), self.builder.commands.cancelling():
                    threads.shutdown()
                raise

    def build_for_triage(self) -> None:
        """Both builds that examining an input takes, side by side."""
        with self.meanwhile(lambda: self.checking):
            self.fast  # noqa: B018

    def fast_executor(self, mode: str | None = None, *, keep_output: bool = False) -> Executor:
        decoder = self.fast.decoder
        executable = replace(
            self._executable(self.fast), counter_count=len(decoder), decoder=decoder
        )
        return Executor(executable, self._options(mode), keep_output=keep_output)

    def search_executor(self, mode: str | None = None) -> Executor:
        """The fast build with its bare counters, its table features and its comparisons' flags."""
        table, features = self.fast.table, int(self.fast.table.table_features)
        counters = table.first_table_feature + features if features else table.edge_counters
        executable = replace(
            self._executable(self.fast), counter_count=counters, flag_count=len(table.comparisons)
        )
        return Executor(executable, self._options(mode))

    def comparing_executor(self) -> Executor:
        flags = len(self.comparing.table.comparisons)
        executable = replace(
            self._executable(self.comparing), flag_count=flags, stack_bytes=_LARGE_STACK_BYTES
        )
        return Executor(executable, self.options)

    def exact_executor(self, mode: str | None = None) -> Executor:
        build = self.exact
        counters = len(build.table.edges) + len(build.table.lines)
        executable = replace(
            self._executable(build),
            counter_count=counters,
            counter_bytes=4,
            stack_bytes=_LARGE_STACK_BYTES,
        )
        options = self._options(mode)
        return Executor(executable, replace(options, timeout_ms=_SLOWDOWN * options.timeout_ms))

    def checking_executor(
        self, mode: str | None = None, *, thorough: bool = True, keep_output: bool = False
    ) -> Executor:
        """Thorough runs record whole allocation stacks."""
        options = self._options(mode)
        if resolve_mode(options, self.checking.interface) == "reset":
            options = replace(options, mode="fork")  # A sanitizer's shadow memory is too vast.
        symbolizer = self.toolchain.tool("llvm-symbolizer")
        executable = replace(
            self._executable(self.checking),
            stack_bytes=_LARGE_STACK_BYTES,
            environment=sanitizers.environment(
                self.spec.sanitizers, options.memory_mb, symbolizer, thorough=thorough
            ),
        )
        options = replace(
            options,
            timeout_ms=_SLOWDOWN * options.timeout_ms,
            memory_mb=options.memory_mb + _SANITIZER_MEMORY_MB,
        )
        return Executor(executable, options, keep_output=keep_output)

    @cached_property
    def may_load_plugins(self) -> bool:
        natives = (part.code for part in self.program.parts if isinstance(part, NativeObject))
        return any(b"dlopen" in each for each in (*self.program.files.values(), *natives))

    def find_plugins(self, inputs: Iterable[bytes]) -> None:
        """Take in the libraries from pyfuzz-cc that these inputs make the target open."""
        inputs = list(inputs) if self.may_load_plugins else []
        while inputs:
            with self.fast_executor("fork") as executor:
                loaded = [
                    path for each in inputs for path in loaded_libraries(executor.run_watched(each))
                ]
            if not self.add_plugins(loaded):
                break

    def find_plugins_in(self, paths: Sequence[Path]) -> None:
        sample = paths[:: len(paths) // _PLUGIN_SAMPLE + 1]
        self.find_plugins(each.data for each in read_inputs(sample, lambda _: None))

    def warn_of_denials(self, executor: Executor, paths: Sequence[Path]) -> None:
        inputs = read_inputs(paths[:: len(paths) // _DENIAL_SAMPLE + 1], lambda _: None)
        if denial := executor.first_denial(each.data for each in inputs):
            self.progress.note(denial)

    def add_plugins(self, paths: Iterable[Path]) -> bool:
        """Tells whether any is new, and so has changed the builds and their IDs."""
        known = {library.path for library in self.program.all_libraries()}
        fresh = {path.resolve() for path in paths if path.is_file()} - set(map(Path, known))
        read = (
            embedded_library(path.read_bytes(), path, is_linked=False) for path in sorted(fresh)
        )
        if plugins := tuple(filter(None, read)):
            self._adopt(self.program._replace(libraries=self.program.libraries + plugins))
            paths_now = dict.fromkeys([*self.spec.plugins, *(each.path for each in plugins)])
            self.spec = replace(self.spec, plugins=tuple(paths_now))
        return bool(plugins)

    def _adopt(self, program: Program) -> None:
        self.program = program
        self.builder = Builder(program, self.toolchain, Commands(self.progress))
        for name in ("fast", "comparing", "exact", "checking"):
            vars(self).pop(name, None)

    def _executable(self, build: Build) -> Executable:
        has_libraries = bool(self.program.libraries)
        return Executable(
            build.binary, build.interface, home=self.spec.directory, has_libraries=has_libraries
        )

    def _options(self, mode: str | None) -> RunOptions:
        return replace(self.options, mode=mode or self.options.mode)

    def _anchored(self, argument: str) -> str:
        """The target runs in a scratch directory, so the user's files get their whole path.

        A directory needs a slash, since a subcommand may share its name.
        """
        option, equals, value = argument.rpartition("=")
        path = self.spec.directory / value
        is_ours = os.path.isfile(path) or ("/" in value and os.path.isdir(path))  # noqa: PTH112, PTH113
        return f"{option}{equals}{path}" if is_ours and not value.startswith("/") else argument
