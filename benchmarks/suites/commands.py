"""Every command and API function, cold and warm, on small inputs and on ten times as much."""

import secrets
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.corpora import campaign_corpus, padded_corpus
from benchmarks.fuzzers import pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.options import add_selection
from benchmarks.recipes import HARNESSES, UNTUNED, Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce, run
from pyfuzz import api
from pyfuzz.campaign.options import CampaignOptions
from pyfuzz.target import Target as Built

_FILES, _BYTES, _RUNS = 1000, 10_000, 50_000
_REPEATS = 3


@dataclass(frozen=True)
class Load:
    corpus: Path
    input: Path
    runs: int


@dataclass(frozen=True)
class Case:
    words: str
    call: Callable[[Built, Load, Path], object] | None = None
    """The same through the API, on a target that is at hand."""


_CASES = (
    Case("--help"),
    Case("doctor"),
    Case("build {target} -o {out}"),
    Case("edges {target}"),
    Case(
        "run {target} -i {corpus} -o {out} --runs {runs}",
        lambda it, load, out: api.fuzz(it, out, CampaignOptions((load.corpus,), runs=load.runs)),
    ),
    Case("status {campaign}"),
    Case("findings {campaign}"),
    Case(
        "showmap {target} -i {input}",
        lambda it, load, _: api.run_input(it, load.input.read_bytes()),
    ),
    Case(
        "replay {target} -i {input}",
        lambda it, load, _: api.check_input(it, load.input.read_bytes()),
    ),
    Case("replay {target} -i {corpus}"),
    Case(
        "tmin {target} -i {input} -o {out}",
        lambda it, load, _: api.minimize(it, load.input.read_bytes()),
    ),
    Case(
        "cmin {target} -i {corpus} -o {out}",
        lambda it, load, _: api.minimize_corpus(it, [load.corpus]),
    ),
    Case(
        "cov {target} -i {corpus} --html {out}", lambda it, load, _: api.coverage(it, [load.corpus])
    ),
)


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--targets", HARNESSES | UNTUNED, default=UNTUNED)


def measure(options: Namespace) -> None:
    results, tables = Results("commands", [pyfuzz.Pyfuzz()], options.targets), []
    for target in map(prepare, options.targets):
        table = new_table(
            f"{target.name}: seconds, for {_FILES:,} files, {_BYTES:,} bytes or {_RUNS:,} runs",
            labels=("command",),
            figures=("cold", "warm", "warm, 10x", "API", "API, 10x"),
        )
        with tempfile.TemporaryDirectory() as scratch:
            for name, seconds in _time_all(target, Path(scratch)).items():
                results.save(**{f"{target.name}: {name}": seconds})
                table.add_row(name, *(f"{each:.2f}" for each in seconds))
        table.caption = f"Cold: the target is new to the cache. The rest are medians of {_REPEATS}."
        tables.append(table)
    results.finish(*tables)


def _time_all(target: Target, scratch: Path) -> dict[str, list[float]]:
    entries, campaign = campaign_corpus(target, _FILES), scratch / "campaign"
    longest = max(map(Path.read_bytes, inputs_in(entries)), key=len)
    loads = []
    for scale in (1, 10):
        (path := scratch / f"input-{scale}").write_bytes((longest * _BYTES)[: scale * _BYTES])
        loads.append(Load(padded_corpus(entries, scale * _FILES), path, scale * _RUNS))
    built = api.build(*target.arguments)
    api.fuzz(built, campaign, CampaignOptions((entries,), runs=_RUNS))

    def command(case: Case, load: Load, flags: list[str], out: Path) -> None:
        words = [str(pyfuzz.executable())]
        for word in case.words.split():
            filled = word.format(**vars(load), out=out, campaign=campaign, target="")
            words += [*target.arguments, *flags] if word == "{target}" else [filled]
        run(words, statuses=pyfuzz.RUN_STATUSES)

    seconds = {}
    for case in _CASES:
        name = " ".join(word for word in case.words.split()[:4] if word not in ("{target}", "-o"))
        announce(f"Timing {name} on {target.name}")
        flags = [f"-DNEW_TO_THE_CACHE={secrets.randbits(64)}"]
        cold = _time(partial(command, case, loads[0], flags), repeats=1)
        seconds[name] = [cold, *(_time(partial(command, case, load, flags)) for load in loads)]
        if case.call:
            seconds[name] += (_time(partial(case.call, built, load)) for load in loads)
    return seconds


def _time(action: Callable[[Path], object], repeats: int = _REPEATS) -> float:
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as scratch:
            start = time.monotonic()
            action(Path(scratch, "out"))
            times.append(time.monotonic() - start)
    return median(times)
