"""The command line."""

import argparse
import importlib
import pkgutil
import sys
from collections.abc import Sequence

from benchmarks import suites
from benchmarks.tools import BenchmarkError

_DEFAULT_SUITE = "speed"


def main(arguments: Sequence[str]) -> int:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = [_DEFAULT_SUITE, *arguments]
    options = _parser().parse_args(arguments)
    try:
        options.measure(options)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure pyfuzz.")
    commands = parser.add_subparsers(required=True, metavar="SUITE")
    for _, name, _ in pkgutil.iter_modules(suites.__path__):
        suite = importlib.import_module(f"{suites.__name__}.{name}")
        command = commands.add_parser(
            name,
            help=str(suite.__doc__).splitlines()[0],
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        suite.define(command)
        command.set_defaults(measure=suite.measure)
    return parser


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
