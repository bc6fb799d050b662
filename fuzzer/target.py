"""A program, and an executor for each of its builds."""

import os
from dataclasses import replace
from functools import cached_property

from pyfuzz import sanitizers
from pyfuzz.compiler.builder import Build, Builder
from pyfuzz.compiler.commands import Commands
from pyfuzz.compiler.gather import gather
from pyfuzz.compiler.program import Program
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.executor.confinement import shortcomings
from pyfuzz.executor.executor import Executor
from pyfuzz.executor.options import RunOptions
from pyfuzz.executor.server import Executable, resolve_mode
from pyfuzz.progress import SILENT, Progress
from pyfuzz.spec import TargetSpec

# Unoptimised builds need more of everything to do what the fast build does.
_SLOWDOWN = 10
_LARGE_STACK_BYTES = 64 << 20
_SANITIZER_MEMORY_MB = 256


class Target:
    def __init__(
        self, spec: TargetSpec, progress: Progress = SILENT, program: Program | None = None
    ) -> None:
        """Read the target's files, unless `program` stands in for them. Builds are made on use."""
        self.spec = spec
        self.progress = progress
        self.toolchain = find_toolchain(spec.clang)
        commands = Commands(progress)
        self.program = program or gather(spec.words, spec.directory, self.toolchain, commands)
        self.builder = Builder(self.program, self.toolchain, commands, spec.real_entropy)
        arguments = tuple(map(self._anchored, spec.run.arguments))
        self.options = replace(spec.run, arguments=arguments)
        if warning := shortcomings(self.options):
            progress.note(warning)

    @cached_property
    def fast(self) -> Build:
        return self.builder.fast()

    @cached_property
    def exact(self) -> Build:
        return self.builder.exact()

    @cached_property
    def checking(self) -> Build:
        return self.builder.checking(self.spec.sanitizers)

    def fast_executor(self, mode: str | None = None, *, keep_output: bool = False) -> Executor:
        build = self.fast
        executable = Executable(build.binary, build.is_harness, len(build.table.edges))
        return Executor(executable, self._options(mode), keep_output=keep_output)

    def exact_executor(self, mode: str | None = None) -> Executor:
        build = self.exact
        counters = len(build.table.edges) + len(build.table.lines)
        executable = Executable(build.binary, build.is_harness, counters, 4, _LARGE_STACK_BYTES)
        options = self._options(mode)
        return Executor(executable, replace(options, timeout_ms=_SLOWDOWN * options.timeout_ms))

    def checking_executor(
        self, mode: str | None = None, *, thorough: bool = True, keep_output: bool = False
    ) -> Executor:
        """Thorough runs record whole allocation stacks."""
        options = self._options(mode)
        if resolve_mode(options, self.checking.is_harness) == "reset":
            options = replace(options, mode="fork")  # A sanitizer's shadow memory is too vast.
        symbolizer = self.toolchain.tool("llvm-symbolizer")
        executable = Executable(
            self.checking.binary,
            self.checking.is_harness,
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
