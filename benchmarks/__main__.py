"""The command line."""

import argparse
import shlex

from benchmarks.recipes import RECIPES, prepare

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("command", choices=["sources"])
parser.add_argument("target", choices=RECIPES)
print(shlex.join(prepare(parser.parse_args().target).arguments))
