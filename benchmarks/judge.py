"""One measure of coverage for all fuzzers: llvm-cov's branches, on a build of its own."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks import lcov
from benchmarks.binaries import build_binary, build_helper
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
    # Compiled apart and without coverage, to keep its branches out of the count.
    replay_object = build_helper(REPLAY_MAIN, ".o", ["-c"])
    flags = ["-O0", *_COVERAGE_FLAGS, str(replay_object)]
    return build_binary(target, "llvm-cov", find_clang().path, flags)


class Tally:
    """The coverage of a growing set of inputs. Each runs once, in a fresh process."""

    def __init__(self, target: Target, scratch: Path) -> None:
        self._binary = build(target)
        self._scratch = scratch
        self._profile = scratch / "merged.profdata"
        self._inputs_failed = 0
        self._replay([])  # llvm-cov needs a profile even for no inputs.

    def add(self, inputs: Sequence[Path]) -> None:
        for start in range(0, len(inputs), _INPUTS_PER_COMMAND):
            self._replay(inputs[start : start + _INPUTS_PER_COMMAND])

    def coverage(self) -> Coverage:
        branches = json.loads(self._export("-summary-only"))["data"][0]["totals"]["branches"]
        return Coverage(branches["covered"], branches["count"], self._inputs_failed)

    def lines(self) -> dict[lcov.Line, bool]:
        return lcov.parse(self._export("-format=lcov"))

    def _replay(self, inputs: Sequence[Path]) -> None:
        raw = self._scratch / "batch.profraw"
        env = {"LLVM_PROFILE_FILE": str(raw.with_stem(f"{raw.stem}%c"))}
        self._inputs_failed += int(run([self._binary, *inputs], cwd=self._scratch, env=env))
        earlier = [self._profile] if self._profile.exists() else []
        run([find_clang().llvm_tool("llvm-profdata"), "merge", "-o", self._profile, raw, *earlier])
        raw.unlink()

    def _export(self, option: str) -> str:
        llvm_cov = find_clang().llvm_tool("llvm-cov")
        return run([llvm_cov, "export", option, f"-instr-profile={self._profile}", self._binary])


@contextmanager
def tally_of(target: Target, inputs: Sequence[Path]) -> Iterator[Tally]:
    with tempfile.TemporaryDirectory() as scratch:
        tally = Tally(target, Path(scratch))
        tally.add(inputs)
        yield tally


def measure(target: Target, inputs: Sequence[Path]) -> Coverage:
    with tally_of(target, inputs) as tally:
        return tally.coverage()


def measure_lines(target: Target, inputs: Sequence[Path]) -> dict[lcov.Line, bool]:
    with tally_of(target, inputs) as tally:
        return tally.lines()
