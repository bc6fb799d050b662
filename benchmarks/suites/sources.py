"""Print a target's compiler arguments."""

import shlex
from argparse import ArgumentParser, Namespace

from benchmarks.recipes import RECIPES, prepare


def define(parser: ArgumentParser) -> None:
    parser.add_argument("target", choices=RECIPES)


def measure(options: Namespace) -> None:
    print(shlex.join(prepare(options.target).arguments))
