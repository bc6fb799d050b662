"""Calling each kernel once, before the clock starts. The first call on a machine compiles it."""

import subprocess
import sys
from contextlib import ExitStack

import numpy as np

from pyfuzz.executor.channel import COMPARISON
from pyfuzz.interpreter import tune_python
from pyfuzz.passes import table
from pyfuzz.search.cmplog import Log
from pyfuzz.search.corpus import Corpus
from pyfuzz.search.havoc import Batch, Havoc
from pyfuzz.search.jit import cache_directory
from pyfuzz.search.messages import Entry
from pyfuzz.search.operands import Edits, Sites, write_operands
from pyfuzz.search.rng import draw, seeded
from pyfuzz.search.scheduler import Scheduler
from pyfuzz.search.stages.sanitized import RarePaths
from pyfuzz.search.vocabulary import Vocabulary


def _mutators() -> None:
    Havoc(seeded(0), Corpus(), Vocabulary([])).mutate(np.zeros(1, np.uint8), 0)


def _solver() -> None:
    data, batch, numbers = np.zeros(1, np.uint8), Batch.with_room(1, 1), np.zeros(1, np.int64)
    sites = Sites(np.zeros(0, table.COMPARISON), numbers, np.zeros(0, np.bool_))
    log = Log(np.zeros(0, COMPARISON), data)
    write_operands(seeded(0), log, sites, Edits(data, batch, numbers, 0, data))


def _book_keeping() -> None:
    rng, counts = seeded(0), np.zeros(1, np.uint32)
    draw(rng)
    scheduler = Scheduler(corpus := Corpus(), feature_count=1)
    scheduler.consider(corpus.add(Entry(b""), work=1), counts)
    scheduler.prefer(np.zeros(1))
    scheduler.charge(scheduler.pick(rng, 1), counts, counts, 1)
    Havoc(rng, corpus, Vocabulary([])).study(0)
    RarePaths().find(np.zeros(0, np.uint64), counts)


_GROUPS = (_mutators, _solver, _book_keeping)


def load_kernels(cores: int = 1) -> None:
    """On a first run, other processes compile some into the cache meanwhile."""
    is_first = not any(cache_directory().glob("*/*.nbc"))
    others = range(1, len(_GROUPS)) if is_first and cores > 1 else ()
    with ExitStack() as compilers:
        for number in others:
            command = [sys.executable, "-Pm", __name__, str(number)]
            compilers.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        _GROUPS[0]()
    for group in _GROUPS[1:]:
        group()


if __name__ == "__main__":
    tune_python()
    _GROUPS[int(sys.argv[1])]()
