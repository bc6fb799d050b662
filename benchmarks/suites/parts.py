"""The edges that the search reaches with each of its parts left out."""

import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from statistics import mean
from unittest.mock import patch

import numpy as np

import pyfuzz
from benchmarks.fuzzers.interface import Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.inputs import inputs_in
from benchmarks.options import add_selection, add_time, at_least
from benchmarks.recipes import LIBRARIES, prepare
from benchmarks.results import Results, new_table
from benchmarks.tools import announce
from pyfuzz.compiler.builds import CMPLOG, FAST
from pyfuzz.search import havoc, tuning, worker
from pyfuzz.search.havoc import Mutator
from pyfuzz.search.kernels import load_kernels
from pyfuzz.search.messages import SEED, Entry, Request, WorkerConfig

_NOTHING, _TABLE_VALUES = "nothing", "table-values"
_SLICE_SECONDS = 0.25


def _without_stage(name: str) -> AbstractContextManager[object]:
    return patch.object(worker, "STAGES", [each for each in worker.STAGES if each.name != name])


def _without_mutators(*mutators: Mutator) -> AbstractContextManager[object]:
    return patch.dict(havoc.WEIGHTS, dict.fromkeys(mutators, 0))


_PARTS: dict[str, Callable[[], AbstractContextManager[object]]] = {
    _NOTHING: nullcontext,
    **{name: partial(_without_stage, name) for name in ("frontier", "solve", "descend", "tokens")},
    "spans": partial(_without_mutators, Mutator.REPLACE_SPAN),
    "learned-words": partial(_without_mutators, Mutator.LEARNED_TOKEN),
    "dictionary": partial(_without_mutators, Mutator.PROGRAMS_TOKEN),
    "records": partial(_without_mutators, Mutator.RESIZE_RECORD, Mutator.BORROW_RECORD),
    _TABLE_VALUES: nullcontext,
    "errors": partial(patch.object, tuning, "ERRORS_DELAY", float("inf")),
    "late-counts": partial(patch.object, tuning, "COUNTS_PATIENCE", -1),
}


def define(parser: ArgumentParser) -> None:
    add_time(parser, default=8)
    parser.add_argument("--repeats", type=at_least(1), default=3, metavar="N")
    add_selection(parser, "--targets", LIBRARIES)
    add_selection(parser, "--parts", _PARTS)


def measure(options: Namespace) -> None:
    results, edges = Results("parts", [Pyfuzz()], options.targets), dict[str, list[float]]()
    load_kernels()
    for name in options.targets:
        target = prepare(name)
        built = pyfuzz.build(*target.arguments, sanitize="none")
        builds = {kind.name: built.executable(kind) for kind in (FAST, CMPLOG)}
        only_edges = replace(builds[FAST.name], scanned_features=built.fast.features.edge_features)
        seeds = [Entry(path.read_bytes(), SEED) for path in inputs_in(target.seeds)]
        for part in options.parts:
            announce(f"Fuzzing {name} without {part}")
            chosen = builds | {FAST.name: only_edges} if part == _TABLE_VALUES else builds
            configs = [WorkerConfig(chosen, n, Settings.max_length) for n in range(options.repeats)]
            with _PARTS[part]():
                counts = [_edges(config, seeds, options.time) for config in configs]
            edges.setdefault(part, []).append(mean(counts))
            results.save(edges=edges)
    table = new_table(f"Edges in {options.time} s", labels=["without"], figures=options.targets)
    for part, means in edges.items():
        table.add_row(part, *(f"{each:,.0f}" for each in means))
    results.finish(table)


def _edges(config: WorkerConfig, seeds: list[Entry], seconds: int) -> int:
    with ExitStack() as resources:
        searcher, end = worker.Worker(config, resources), time.monotonic() + seconds
        entries = searcher.work(Request(seeds)).entries
        while time.monotonic() < end:
            entries += searcher.work(Request(seconds=_SLICE_SECONDS)).entries
    features = config.builds[FAST.name].features
    assert features is not None
    return int(features.edges_taken(np.concatenate([n.novelty.features for n in entries])).sum())
