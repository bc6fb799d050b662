"""libFuzzer, with its default options or with value profile."""

import re
import shutil
from pathlib import Path

from benchmarks.binaries import build_binary, build_helper
from benchmarks.clang import clang_version, find_clang
from benchmarks.fuzzers.interface import Campaign, Settings
from benchmarks.inputs import seconds_to_write
from benchmarks.pinning import run_pinned
from benchmarks.recipes import Target
from benchmarks.tools import BenchmarkError

# Success, a sanitizer's report, a timeout, out of memory, a crash. libFuzzer stops at a finding.
_STATUSES = (0, 1, 70, 71, 77)
_KEEP_FILES = Path(__file__).resolve().with_name("keep_files.c")


class LibFuzzer:
    name = "libfuzzer"

    def __init__(self, *, value_profile: bool = False) -> None:
        self._value_profile = value_profile
        if value_profile:
            self.name = f"{self.name}-vp"

    def version(self) -> str:
        clang = find_clang()
        clang.require_runtime("fuzzer")
        return f"libFuzzer of clang {clang_version(clang.path)}"

    def build(self, target: Target, settings: Settings) -> None:
        binary(target, settings.sanitize)
        _environment(settings)

    def fuzz(self, target: Target, settings: Settings, directory: Path) -> Campaign:
        corpus = directory / "corpus"
        shutil.copytree(target.seeds, corpus, copy_function=shutil.copyfile)
        command: list[str | Path] = [
            binary(target, settings.sanitize),
            # It stops once the whole seconds elapsed exceed the limit, which is a second late.
            f"-max_total_time={settings.seconds - 1}",
            f"-max_len={settings.max_length}",
            f"-seed={settings.seed}",
            f"-use_value_profile={self._value_profile:d}",
            "-print_final_stats=1",
            *([f"-dict={settings.dictionary}"] if settings.dictionary else []),
            corpus,
        ]
        env = _environment(settings)
        transcript = run_pinned(command, settings.core, directory, env=env, statuses=_STATUSES)
        executions = re.search(r"stat::number_of_executed_units: *(\d+)", transcript.stderr)
        if executions is None:
            raise BenchmarkError(f"libFuzzer printed no statistics. Its logs are in {directory}")
        found_after = seconds_to_write(corpus, transcript.started_at)
        return Campaign(int(executions[1]), transcript.seconds, corpus, found_after)


def binary(target: Target, sanitize: bool) -> Path:
    label = f"{LibFuzzer.name}-sanitized" if sanitize else LibFuzzer.name
    sanitizers = "fuzzer,address,undefined" if sanitize else "fuzzer"
    return build_binary(target, label, find_clang().path, ["-O2", f"-fsanitize={sanitizers}"])


def _environment(settings: Settings) -> dict[str, str]:
    if not settings.keep_replaced_inputs:
        return {}
    return {"LD_PRELOAD": str(build_helper(_KEEP_FILES, ".so", ["-shared", "-fPIC"]))}
