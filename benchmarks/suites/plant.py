"""Draw the planted bugs again, and rewrite their lists. The peers must then run again."""

import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from benchmarks.bugs import planting, subjects
from benchmarks.bugs.dialects import DIALECTS
from benchmarks.options import add_selection, at_least
from benchmarks.recipes import prepare


def define(parser: ArgumentParser) -> None:
    add_selection(parser, "--targets", DIALECTS)
    parser.add_argument("--seed", type=at_least(1), default=1, metavar="N", help="of the draw")


def measure(options: Namespace) -> None:
    for library in options.targets:
        sound = prepare(library)
        possible = subjects.all_edits(sound, options.seed)
        with tempfile.TemporaryDirectory() as scratch:
            chosen = planting.choose(sound, possible, options.seed, Path(scratch))
        subjects.save_list(library, options.seed, chosen)
