"""The time to one planted bug from a warm corpus, with `--diff` and without.

The bug is a null write, on a line that a plain run from the warm corpus reaches, but not in its
first seconds. So the choice owes nothing to aiming.
"""

import json
import random
import re
import shutil
import statistics
import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import chdir
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path

import pyfuzz
from benchmarks.bugs.edits import ENCODING, Edit, Kind, with_edits
from benchmarks.cache import CACHE, cached_directory, digest
from benchmarks.options import add_core, add_selection, add_time, at_least
from benchmarks.pinning import pinned
from benchmarks.recipes import Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce, run
from pyfuzz.campaign.stats import Monitor, Stats
from pyfuzz.compiler.builds import CMPLOG, EXACT
from pyfuzz.report.coverage import Coverage
from pyfuzz.triage.finding import Finding

_CHANGES = {"expat": 3, "libpng": 3, "pcre2": 4}
_WARMING_SECONDS, _SCREENING_SECONDS, _SHALLOW_SECONDS = 20, 30, 5
_NULL_WRITE = "if ((*(volatile char *)0 = 0)) {{}} else "
_STATEMENT = re.compile(r"(?:return\b|goto |break;|[\w.>*-]+ ?[|+-]?= |\w+\().*;")
_GIT = "git", "-c", "user.name=bench", "-c", "user.email=bench@invalid"


class _UntilFound(Monitor):
    """A library's own bugs do not count."""

    def __init__(self, edit: Edit, limit: float) -> None:
        self._place, self.seconds = (Path(edit.file).name, edit.line), limit

    def show(self, stats: Stats, findings: list[Finding]) -> None:
        for finding in findings:
            if self._place in ((Path(n.file).name, n.line) for n in finding.fault.frames[:1]):
                self.seconds, self.wants_stop = finding.seconds, True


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
        corpus = _cached(sound, "corpus", partial(_warm, sound, options.core))
        choose = partial(_choose, sound, corpus, options.core)
        chosen = json.loads((_cached(sound, "deep", choose) / "edits.json").read_text())
        for edit in (Edit(*each) for each in chosen[: _CHANGES[name]]):
            announce(f"Fuzzing {edit.name}")
            plain, aimed = _race(sound, edit, corpus, options)
            ratios.append(plain / aimed)
            results.save(**{edit.name: (plain, aimed)})
            table.add_row(edit.name, f"{plain:.2f}", f"{aimed:.2f}", f"{ratios[-1]:.1f}")
    table.caption = (
        f"The median is {statistics.median(ratios):.1f}. A miss counts as {options.time} s."
    )
    results.finish(table)


def _cached(sound: Target, label: str, fill: Callable[[Path], None]) -> Path:
    """Delete benchmarks/cache/warm to choose again."""
    return cached_directory(
        CACHE / "warm" / f"{sound.name}-{digest(sound.fingerprint)}" / label, fill
    )


def _warm(sound: Target, core: int, directory: Path) -> None:
    announce(f"Warming a corpus of {sound.name}")
    chosen = pyfuzz.CampaignOptions((sound.seeds,), seconds=_WARMING_SECONDS, seed=100, jobs=1)
    with tempfile.TemporaryDirectory() as output, pinned(core):
        corpus = pyfuzz.fuzz(_built(sound), output, chosen).directory.corpus
        shutil.copytree(corpus, directory, dirs_exist_ok=True)


def _choose(sound: Target, corpus: Path, core: int, directory: Path) -> None:
    announce(f"Looking for deep lines in {sound.name}")
    target = _built(sound)
    chosen = pyfuzz.CampaignOptions((corpus,), seconds=_SCREENING_SECONDS, seed=100, jobs=1)
    with tempfile.TemporaryDirectory() as output, pinned(core):
        queue = list(pyfuzz.fuzz(target, output, chosen).directory.corpus.iterdir())
        stamps = {path: int(re.findall(r",time:(\d+)", path.name)[0]) for path in queue}
        early = [path for path in queue if stamps[path] < 1000 * _SHALLOW_SECONDS]
        edits = _on_new_lines(sound, *(pyfuzz.coverage(target, each) for each in (early, queue)))
    (directory / "edits.json").write_text(json.dumps(list(map(astuple, edits))))


def _on_new_lines(sound: Target, before: Coverage, after: Coverage) -> list[Edit]:
    """In a random order, and at most one for each function."""
    edits = {}
    for old, new in zip(before.files, after.files, strict=True):
        path = Path(new.path)
        text = path.read_text(ENCODING).split("\n")
        for function in new.functions.values() if sound.library in path.parents else ():
            for line in sorted(n for n in function.lines if new.lines[n] and not old.lines[n]):
                code, above = text[line - 1].strip(), text[line - 2].strip()
                if _STATEMENT.fullmatch(code) and above.endswith(("{", ")", ":", ";")):
                    place = str(path.relative_to(sound.library)), line, 1
                    edits[place] = Edit(*place, Kind.NULL, function.name, _NULL_WRITE)
                    break
    return random.Random(1).sample(sorted(edits.values()), len(edits))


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
    shutil.copy(with_edits(sound, [edit]).library / edit.file, repository / edit.file)
    target = _built(replace(sound, library=repository))

    def seconds(diff: str | None, seed: int) -> float:
        chosen = pyfuzz.CampaignOptions(
            (corpus,), seconds=options.time, seed=seed, jobs=1, diff=diff
        )
        monitor = _UntilFound(edit, options.time)
        with tempfile.TemporaryDirectory() as output, chdir(repository), pinned(options.core):
            result = pyfuzz.fuzz(target, output, chosen, monitor)
        monitor.show(result.stats, result.findings)
        return max(monitor.seconds, 0.01)

    seeds = range(1, options.repeats + 1)
    return [statistics.median(seconds(diff, seed) for seed in seeds) for diff in (None, "HEAD")]
