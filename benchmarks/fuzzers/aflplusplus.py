"""AFL++ at its fastest: LTO instrumentation, persistent mode, and CmpLog.

A program with a main() gets the fork server, and no CmpLog to slow that down.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from benchmarks.binaries import build_binary
from benchmarks.clang import clang_version
from benchmarks.fuzzers.interface import Campaign, Settings
from benchmarks.inputs import seconds_to_write
from benchmarks.pinning import run_pinned
from benchmarks.project_builds import Compilers, build
from benchmarks.recipes import ProjectTarget, Target
from benchmarks.tools import require, run

_ENVIRONMENT = {
    "AFL_NO_AFFINITY": "1",  # Or it would move to a core of its own choice.
    "AFL_NO_UI": "1",
    # These two checks ask for changes to the system's settings.
    "AFL_SKIP_CPUFREQ": "1",
    "AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES": "1",
}
# AFL++ 4.04c may count a vectorized choice outside its map, and so crash on a sound input.
_NO_VECTORS = (
    *("-fno-vectorize", "-fno-slp-vectorize"),
    *("-Wl,-mllvm,-vectorize-loops=false", "-Wl,-mllvm,-vectorize-slp=false"),
)


class AflPlusPlus:
    name = "afl++"

    def __init__(self, *, asan_only: bool = False) -> None:
        """With `asan_only`, a sanitized run leaves out UBSan."""
        self._asan_only = asan_only

    def version(self) -> str:
        usage = run([require("afl-fuzz", "afl++"), "-h"], statuses=(0, 1))
        release = re.search(r"afl-fuzz\+\+([\w.]+)", usage)
        compiler = clang_version(require("afl-clang-lto", "afl++"))
        return f"AFL++ {release[1] if release else '(unknown version)'} with clang {compiler}"

    def build(self, target: Target, settings: Settings) -> None:
        self._main_binary(target, settings.sanitize)
        self._cmplog_options(target)

    def fuzz(self, target: Target, settings: Settings, directory: Path) -> Campaign:
        output = directory / "out"
        command: list[str | Path] = [
            require("afl-fuzz", "afl++"),
            *("-i", target.seeds),
            *("-o", output),
            *("-V", str(settings.seconds)),
            *("-G", str(settings.max_length)),
            *("-s", str(settings.seed)),
            *(["-x", str(settings.dictionary)] if settings.dictionary else []),
            *self._cmplog_options(target),
            *("--", self._main_binary(target, settings.sanitize)),
            *target.program_arguments,
        ]
        transcript = run_pinned(command, settings.core, directory, env=_ENVIRONMENT)
        stats = _read_stats(output / "default" / "fuzzer_stats")
        executions = int(stats["execs_done"])
        # `run_time` is cut to whole seconds; the rate is not.
        seconds = executions / float(stats["execs_per_sec"])
        queue = output / "default" / "queue"
        found_after = _before_trimming(seconds_to_write(queue, transcript.started_at))
        return Campaign(executions, seconds, queue, found_after)

    def _main_binary(self, target: Target, sanitize: bool) -> Path:
        if sanitize and self._asan_only:
            return asan_binary(target)
        if sanitize:
            sanitizers = {"AFL_USE_ASAN": "1", "AFL_USE_UBSAN": "1"}
            return _compile(target, f"{self.name}-sanitized", sanitizers)
        return plain_binary(target)

    def _cmplog_options(self, target: Target) -> list[str | Path]:
        if target.has_main:
            return []
        return ["-c", cmplog_binary(target)]


def plain_binary(target: Target) -> Path:
    return _compile(target, AflPlusPlus.name, {})


def asan_binary(target: Target) -> Path:
    return _compile(target, f"{AflPlusPlus.name}-asan", {"AFL_USE_ASAN": "1"}, *_NO_VECTORS)


def cmplog_binary(target: Target) -> Path:
    """This build only logs operands, so it needs no sanitizers."""
    return _compile(target, f"{AflPlusPlus.name}-cmplog", {"AFL_LLVM_CMPLOG": "1"}, *_NO_VECTORS)


def _compile(target: Target, label: str, env: dict[str, str], *flags: str) -> Path:
    if isinstance(target, ProjectTarget):
        return build(target.project, Compilers(label, _build_variables() | env)).product
    compiler = require("afl-clang-lto++" if target.is_cxx else "afl-clang-lto", "afl++")
    # The wrapper answers -fsanitize=fuzzer by linking its persistent driver.
    driver = [] if target.has_main else ["-fsanitize=fuzzer"]
    return build_binary(target, label, compiler, ["-O2", *driver, *flags], env)


def _build_variables() -> dict[str, str]:
    """Its objects are bitcode, which only LLVM's archiver is sure to index."""
    compiler = require("afl-clang-lto", "afl++")
    major = clang_version(compiler).partition(".")[0]
    return {
        "CC": str(compiler),
        "CXX": f"{compiler}++",
        "AR": str(require(f"llvm-ar-{major}", f"llvm-{major}")),
        "RANLIB": str(require(f"llvm-ranlib-{major}", f"llvm-{major}")),
    }


def _before_trimming(written_after: Mapping[Path, float]) -> dict[Path, float]:
    """When each input was first written: trimming rewrites it, often much later.

    A name holds that time by AFL++'s own clock, and the untrimmed inputs show that clock's lag.
    """
    named_times = {
        path: int(match[1]) / 1000
        for path in written_after
        if (match := re.search(r",src:.*,time:(\d+)", path.name))
    }
    lag = min((written_after[path] - named for path, named in named_times.items()), default=0)
    return {**written_after, **{path: named + lag for path, named in named_times.items()}}


def _read_stats(path: Path) -> dict[str, str]:
    pairs = (line.partition(":") for line in path.read_text().splitlines())
    return {key.strip(): value.strip() for key, _, value in pairs}
