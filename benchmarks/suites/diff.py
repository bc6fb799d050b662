"""The time to one planted bug from a warm corpus, with `--diff` and without.

The bugs are those that a plain run finds last when all are planted, so they are deep, and the
choice owes nothing to aiming.
"""

import shutil
import statistics
import tempfile
from argparse import ArgumentParser, Namespace
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import pyfuzz
from benchmarks.bugs.edits import Edit, with_edits
from benchmarks.bugs.subjects import prepare_subject
from benchmarks.bugs.verdicts import Judge
from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.curve_monitor import Curve
from benchmarks.options import add_core, add_selection, add_time, at_least
from benchmarks.pinning import pinned
from benchmarks.recipes import Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce, run
from pyfuzz.compiler.builds import CMPLOG, EXACT
from pyfuzz.triage.finding import Finding

_CHANGES = {"expat": 2, "libyaml": 2, "libpng": 2, "pcre2": 4}
_WARMING_SECONDS, _SCREENING_SECONDS = 20, 30
_GIT = "git", "-c", "user.name=bench", "-c", "user.email=bench@invalid"


class _UntilMemoryError(Curve):
    """A library's own hangs and leaks do not count."""

    def show(self, stats: object, findings: list[Finding]) -> None:
        self.wants_stop |= any(each.fault.is_memory_error for each in findings)


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--targets", _CHANGES)
    add_time(parser, default=30)
    parser.add_argument("--repeats", type=at_least(1), default=1, metavar="N", help="seeds")
    add_core(parser)


def measure(options: Namespace) -> None:
    results, ratios = Results("diff", [], options.targets), []
    table = new_table(
        "Seconds to the bug", labels=("change",), figures=("plain", "--diff", "sooner")
    )
    for name in options.targets:
        sound = prepare(name)
        warm = _warm_start(sound, options.core)
        by_name = {edit.name: edit for edit in prepare_subject(f"{name}-planted").edits}
        for edit in map(
            by_name.__getitem__, (warm / "deepest").read_text().split()[: _CHANGES[name]]
        ):
            announce(f"Fuzzing {edit.name}")
            plain, aimed = _race(sound, edit, warm / "corpus", options)
            ratios.append(plain / aimed)
            results.save(**{edit.name: (plain, aimed)})
            table.add_row(edit.name, f"{plain:.2f}", f"{aimed:.2f}", f"{ratios[-1]:.1f}")
    table.caption = (
        f"The median is {statistics.median(ratios):.1f}. A miss counts as {options.time} s."
    )
    results.finish(table)


def _warm_start(sound: Target, core: int) -> Path:
    """It is cached. Delete benchmarks/cache/warm to choose again."""

    def fill(directory: Path) -> None:
        announce(f"Warming a corpus of {sound.name}, and looking for its deepest bugs")
        subject = prepare_subject(f"{sound.name}-planted")
        with (
            tempfile.TemporaryDirectory() as first,
            tempfile.TemporaryDirectory() as second,
            pinned(core),
        ):
            chosen = pyfuzz.CampaignOptions(
                (sound.seeds,), seconds=_WARMING_SECONDS, seed=100, jobs=1
            )
            warm = pyfuzz.fuzz(_built(sound), first, chosen).directory.corpus
            shutil.copytree(warm, directory / "corpus")
            chosen = replace(chosen, seeds=(warm,), seconds=_SCREENING_SECONDS)
            findings, judge = (
                pyfuzz.fuzz(_built(subject.target), second, chosen).findings,
                Judge(subject),
            )
            bugs = [judge.bug_of(each.input) for each in sorted(findings, key=lambda n: n.seconds)]
        planted = [each for each in dict.fromkeys(bugs) if each and "@" in each]
        (directory / "deepest").write_text("\n".join(reversed(planted)))

    return cached_directory(CACHE / "warm" / f"{sound.name}-{digest(sound.fingerprint)}", fill)


def _built(library: Target) -> pyfuzz.Target:
    target = pyfuzz.build(*library.arguments)
    target.sanitized_builds()
    target.build(CMPLOG, EXACT)
    target.builder.roles  # noqa: B018 - No build should disturb the runs.
    return target


def _race(sound: Target, edit: Edit, corpus: Path, options: Namespace) -> list[float]:
    """The median seconds of the plain run and of the aimed one."""
    repository = CACHE / "changes" / sound.name
    shutil.rmtree(repository, ignore_errors=True)
    shutil.copytree(sound.library, repository)
    for words in (["init"], ["add", "."], ["commit", "-m", "Sound"]):
        run([*_GIT, *words], cwd=repository)
    shutil.copy(with_edits(sound, [edit]).library / edit.file, repository)
    target = _built(replace(sound, library=repository))

    def seconds(diff: str | None, seed: int) -> float:
        chosen = pyfuzz.CampaignOptions(
            (corpus,), seconds=options.time, seed=seed, jobs=1, diff=diff
        )
        with tempfile.TemporaryDirectory() as output, chdir(repository), pinned(options.core):
            found = pyfuzz.fuzz(target, output, chosen, _UntilMemoryError()).findings
        times = [each.seconds for each in found if each.fault.is_memory_error]
        return max(min(times, default=float(options.time)), 0.01)

    seeds = range(1, options.repeats + 1)
    return [statistics.median(seconds(diff, seed) for seed in seeds) for diff in (None, "HEAD")]
