"""What a known bug that half of all inputs hit costs in time to coverage."""

import tempfile
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

import pyfuzz
from benchmarks.curve_monitor import Curve
from benchmarks.options import add_core, add_selection, add_time, at_least
from benchmarks.pinning import pinned
from benchmarks.recipes import Target, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce

_WRAPPER = Path(__file__).resolve().parents[1] / "half_failing.c"
_SHARES = (0.9, 0.95, 0.99)


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--targets", ("expat", "libyaml", "pcre2"), ("expat", "libyaml"))
    add_time(parser, default=6)
    parser.add_argument("--repeats", type=at_least(1), default=3, metavar="N", help="seeds")
    add_core(parser)


def measure(options: Namespace) -> None:
    results = Results("known", [], options.targets)
    table = new_table(
        "With the bug, over without it", labels=("library",), figures=("time", "executions")
    )
    for name in options.targets:
        targets = [_build(prepare(name), is_buggy) for is_buggy in (False, True)]
        times: list[float] = []
        executions = []
        for seed in range(1, options.repeats + 1):
            announce(f"Fuzzing {name}, seed {seed}")
            sound, buggy = (_fuzz(each, prepare(name).seeds, seed, options) for each in targets)
            times += _slowdowns(sound, buggy)
            executions.append(buggy.points[-1].execs / sound.points[-1].execs)
        ratios = geometric_mean(times), geometric_mean(executions)
        results.save(**{name: ratios})
        table.add_row(name, *(f"{each:.2f}" for each in ratios))
    table.caption = "Time to 90, 95 and 99% of the edges that both gain, as a geometric mean."
    results.finish(table)


def _build(library: Target, is_buggy: bool) -> pyfuzz.Target:
    parity = sum(min(library.seeds.iterdir()).read_bytes()) % 2
    own = f'HARNESS="{library.own_sources[0]}"', f"SPARED={parity}", f"IS_BUGGY={is_buggy:d}"
    wrapped = replace(library, own_sources=(_WRAPPER,), defines=(*library.defines, *own))
    target = pyfuzz.build(*wrapped.arguments)
    target.sanitized_builds()
    return target


def _fuzz(target: pyfuzz.Target, seeds: Path, seed: int, options: Namespace) -> Curve:
    chosen, curve = pyfuzz.CampaignOptions((seeds,), (), options.time, seed=seed, jobs=1), Curve()
    with tempfile.TemporaryDirectory() as output, pinned(options.core):
        pyfuzz.fuzz(target, output, chosen, curve)
    return curve


def _slowdowns(sound: Curve, buggy: Curve) -> Sequence[float]:
    start = sound.points[0].edges_covered
    gain = min(each.points[-1].edges_covered for each in (sound, buggy)) - start
    levels = (start + share * gain for share in _SHARES)
    return [buggy.seconds_to(level) / sound.seconds_to(level) for level in levels]
