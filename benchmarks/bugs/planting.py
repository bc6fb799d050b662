"""Drawing the edits for a library, and dropping those that are unreachable or too shallow.

pyfuzz has no part in the choice.
"""

import random
import re
import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.binaries import build_binary, build_helper
from benchmarks.bugs import switches
from benchmarks.bugs.edits import Edit, Kind, with_macros
from benchmarks.clang import find_clang
from benchmarks.fuzzers.interface import Settings
from benchmarks.judge import REPLAY_MAIN
from benchmarks.recipes import Target
from benchmarks.tools import BenchmarkError, announce, attempt, run

# Most weakened checks do no harm, since another check or some spare room stands behind them.
_DRAWN = {Kind.WEAKEN: 100, Kind.SHORTEN: 40, Kind.FREE: 80}
# Frees in one function would hide each other.
_FREES_PER_FUNCTION = 12
_SCREENING_SECONDS = 3
# Edits that cost more coverage than this keep the fuzzers from the code behind them.
_LEAST_COVERAGE_KEPT = 0.98
_BATCH = 8


def choose(target: Target, possible: Sequence[Edit], seed: int, scratch: Path) -> list[Edit]:
    reachable = _linked(target, _compiling(target, possible))
    drawn = draw(reachable, seed)
    screen = _Screen(target, drawn, seed, scratch)
    quiet = screen.without_those_that_a_corpus_triggers(drawn)
    deep = screen.without_those_that_fuzzing_triggers(quiet)
    announce(
        f"{target.name}: {len(possible)} possible edits, {len(reachable)} reachable, "
        f"{len(drawn)} drawn, {len(quiet)} pass the corpus, {len(deep)} pass fuzzing"
    )
    return sorted(deep)


def draw(edits: Sequence[Edit], seed: int) -> list[Edit]:
    drawn = []
    of_kind: Counter[Kind] = Counter()
    frees: Counter[str] = Counter()
    for edit in random.Random(seed).sample(sorted(edits), len(edits)):
        if edit.kind is Kind.FREE:
            frees[edit.function] += 1
            if frees[edit.function] > _FREES_PER_FUNCTION:
                continue
        of_kind[edit.kind] += 1
        if of_kind[edit.kind] <= _DRAWN[edit.kind]:
            drawn.append(edit)
    return drawn


def _compiling(target: Target, edits: Sequence[Edit]) -> list[Edit]:
    arguments = with_macros(target, edits, "1").arguments
    errors = attempt([find_clang().path, "-w", "-fsyntax-only", "-ferror-limit=0", *arguments])
    broken = set(re.findall(r"([^/\s]+:\d+):\d+: error", errors.stderr))
    return [edit for edit in edits if f"{edit.file}:{edit.line}" not in broken]


def _linked(target: Target, edits: Sequence[Edit]) -> list[Edit]:
    """Those in functions that the harness may call: each leaves a label, if the linker keeps it."""
    labelled = with_macros(target, edits, '({ __asm__ volatile("planted_" #n "_%=:" ::); 0; })')
    main = build_helper(REPLAY_MAIN, ".o", ["-c"])
    flags = ["-O0", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections", str(main)]
    binary = build_binary(labelled, "labels", find_clang().path, flags)
    symbols = run([find_clang().llvm_tool("llvm-nm"), binary])
    kept = set(map(int, re.findall(r"planted_(\d+)_", symbols)))
    return [edit for index, edit in enumerate(edits) if index in kept]


class _Screen:
    """Short runs of libFuzzer with ASan, with any of the drawn edits turned on."""

    def __init__(self, target: Target, drawn: Sequence[Edit], seed: int, scratch: Path) -> None:
        flags = ["-O1", "-fsanitize=fuzzer,address"]
        self._binary = build_binary(
            switches.switchable(target, drawn), "screening", find_clang().path, flags
        )
        self._drawn, self._seed, self._scratch = drawn, seed, scratch
        # libFuzzer would replace a seed with a shorter input, so the seeds stay apart.
        self._corpus = (scratch / "corpus", target.seeds)
        self._corpus[0].mkdir()

    def without_those_that_a_corpus_triggers(self, edits: Sequence[Edit]) -> list[Edit]:
        """The corpus is the seeds, and what a short run finds in the unedited library."""
        self._run([], f"-max_total_time={_SCREENING_SECONDS - 1}", *self._corpus)
        least = _LEAST_COVERAGE_KEPT * self._coverage([])
        if not least:
            raise BenchmarkError(f"{self._binary} fails with no edit turned on.")
        kept: list[Edit] = []

        def sift(batch: Sequence[Edit]) -> None:
            if self._coverage([*kept, *batch]) >= least:
                kept.extend(batch)
            elif len(batch) > 1:
                sift(batch[: len(batch) // 2])
                sift(batch[len(batch) // 2 :])

        for start in range(0, len(edits), _BATCH):
            sift(edits[start : start + _BATCH])
        return kept

    def without_those_that_fuzzing_triggers(self, edits: Sequence[Edit]) -> list[Edit]:
        """Fuzzes afresh from the seeds, and takes back the edit behind each failure."""
        shutil.rmtree(self._corpus[0])
        self._corpus[0].mkdir()
        kept, failing = list(edits), self._scratch / "failing"
        left = float(_SCREENING_SECONDS)
        while left > 0:
            start = time.monotonic()
            limit = f"-max_total_time={max(1, round(left) - 1)}"
            process = self._run(kept, limit, f"-exact_artifact_path={failing}", *self._corpus)
            if process.returncode == 0:
                break
            left -= time.monotonic() - start
            blamed = switches.last_needed(kept, lambda on: self._run(on, failing).returncode != 0)
            if blamed:
                kept.remove(blamed)
        return kept

    def _coverage(self, on: Sequence[Edit]) -> int:
        """The corpus's edges, or 0 if an input fails."""
        process = self._run(on, "-runs=0", *self._corpus)
        edges = re.search(r"DONE +cov: (\d+)", process.stderr)
        return int(edges[1]) if edges and process.returncode == 0 else 0

    def _run(self, on: Sequence[Edit], *arguments: str | Path) -> subprocess.CompletedProcess[str]:
        options = (f"-seed={self._seed}", f"-max_len={Settings.max_length}", "-timeout=1")
        env = switches.environment(self._drawn, set(on))
        env["ASAN_OPTIONS"] = "symbolize=0:detect_leaks=0:malloc_context_size=0"
        return attempt([self._binary, *options, *arguments], cwd=self._scratch, env=env)
