"""One measure of coverage for all fuzzers: llvm-cov's branches, on a build of its own."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.binaries import build_binary
from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.clang import clang_version, find_clang
from benchmarks.recipes import Target
from benchmarks.tools import run

REPLAY_MAIN = Path(__file__).resolve().with_name("replay.c")

# Relocated counters live in the mapped profile file (`%c` below), which forked children share.
# So the counts of an input that crashes or is killed are kept. llvm-cov infers some counts, and
# may credit such an input with a few branches past its end: hence `Coverage.inputs_failed`.
_COVERAGE_FLAGS = (
    "-fprofile-instr-generate",
    "-fcoverage-mapping",
    *("-mllvm", "-runtime-counter-relocation"),
)
_INPUTS_PER_COMMAND = 1000


@dataclass(frozen=True)
class Coverage:
    """Each side of a condition counts as a branch, in the library and the harness."""

    branches_covered: int
    branches_total: int
    inputs_failed: int


def version() -> str:
    """Also checks that the judge's tools are installed."""
    clang = find_clang()
    clang.llvm_tool("llvm-cov")
    clang.llvm_tool("llvm-profdata")
    clang.require_runtime("profile")
    return f"llvm-cov {clang_version(clang.path)}"


def build(target: Target) -> Path:
    flags = ["-O0", *_COVERAGE_FLAGS, str(_replay_object())]
    return build_binary(target, "llvm-cov", find_clang().path, flags)


def measure(target: Target, inputs: Sequence[Path]) -> Coverage:
    """Replay `inputs`, each in a fresh process, and count what they cover together."""
    clang, binary = find_clang(), build(target)
    with tempfile.TemporaryDirectory() as scratch:
        raw, indexed = Path(scratch) / "raw", Path(scratch) / "merged.profdata"
        raw.mkdir()
        failed = 0
        # With no inputs it still runs once, as llvm-cov needs a profile.
        for start in range(0, max(len(inputs), 1), _INPUTS_PER_COMMAND):
            batch = inputs[start : start + _INPUTS_PER_COMMAND]
            env = {"LLVM_PROFILE_FILE": str(raw / f"{start}%c.profraw")}
            failed += int(run([binary, *batch], cwd=Path(scratch), env=env))
        run([clang.llvm_tool("llvm-profdata"), "merge", "-o", indexed, *raw.iterdir()])
        llvm_cov = clang.llvm_tool("llvm-cov")
        report = run([llvm_cov, "export", "-summary-only", f"-instr-profile={indexed}", binary])
    branches = json.loads(report)["data"][0]["totals"]["branches"]
    return Coverage(branches["covered"], branches["count"], failed)


def _replay_object() -> Path:
    """Compiled apart and without coverage, to keep its branches out of the count."""

    def compile_into(directory: Path) -> None:
        run([find_clang().path, "-O2", "-c", REPLAY_MAIN, "-o", directory / "replay.o"])

    directory = CACHE / "binaries" / f"replay-{digest(REPLAY_MAIN.read_text())}"
    return cached_directory(directory, compile_into) / "replay.o"
