"""Cached builds of a target, for the peers and the judge."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.clang import clang_version, find_clang
from benchmarks.pinning import processor_seconds_of_children
from benchmarks.recipes import Target
from benchmarks.tools import announce, run

_SECONDS_FILE = "build-seconds"


def build_binary(
    target: Target,
    label: str,
    compiler: Path,
    flags: Sequence[str],
    env: Mapping[str, str] | None = None,
) -> Path:
    """The binary of `target`, compiled unless an earlier run used the same ingredients."""
    command = [str(compiler), "-w", *flags, *target.arguments]
    if target.is_cxx and "++" not in compiler.name:
        command.insert(1, "--driver-mode=g++")

    def compile_into(directory: Path) -> None:
        announce(f"Building {target.name} for {label}")
        before = processor_seconds_of_children()
        run([*command, "-o", directory / target.name], env=env)
        (directory / _SECONDS_FILE).write_text(f"{processor_seconds_of_children() - before:.3f}")

    # The library's directory is named for its contents, so the command covers those.
    key = digest(
        *command,
        repr(env),
        _SECONDS_FILE,
        clang_version(compiler),
        str(compiler.stat().st_mtime_ns),
        *(source.read_text() for source in target.own_sources),
    )
    directory = CACHE / "binaries" / f"{target.name}-{label}-{key}"
    return cached_directory(directory, compile_into) / target.name


def build_seconds(binary: Path) -> float:
    """The processor time that `build_binary` took to compile it."""
    return float(binary.with_name(_SECONDS_FILE).read_text())


def build_helper(source: Path, suffix: str, flags: Sequence[str]) -> Path:
    """One of the benchmark's own C files, compiled without instrumentation."""
    name = source.with_suffix(suffix).name

    def compile_into(directory: Path) -> None:
        run([find_clang().path, "-O2", *flags, source, "-o", directory / name])

    directory = CACHE / "binaries" / f"{source.stem}-{digest(source.read_text())}"
    return cached_directory(directory, compile_into) / name
