"""Print a target's compiler arguments."""

import shlex
from argparse import ArgumentParser, Namespace

from benchmarks.bugs.subjects import PLANTED, prepare_subject
from benchmarks.recipes import RECIPES


def define(parser: ArgumentParser) -> None:
    parser.add_argument("target", choices=[*RECIPES, *PLANTED])
    parser.add_argument(
        "--without",
        action="append",
        default=[],
        metavar="EDIT",
        help="take back a planted edit; may be repeated",
    )


def measure(options: Namespace) -> None:
    print(shlex.join(prepare_subject(options.target, options.without).target.arguments))
