"""The command line."""

import argparse
import os
import shlex
import sys
from collections.abc import Callable, Collection, Sequence

from benchmarks import suites
from benchmarks.fuzzers import FUZZERS
from benchmarks.fuzzers.interface import Settings
from benchmarks.recipes import HARNESSES, RECIPES, prepare
from benchmarks.tools import BenchmarkError

_DEFAULT_SUITE = "speed"


def main(arguments: Sequence[str]) -> int:
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = [_DEFAULT_SUITE, *arguments]
    options = _parser().parse_args(arguments)
    try:
        options.action(options)
    except BenchmarkError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _run_speed(options: argparse.Namespace) -> None:
    settings = Settings(options.time, options.core, options.seed, options.sanitize)
    suites.run_speed(options.targets, [FUZZERS[name] for name in options.fuzzers], settings)


def _print_sources(options: argparse.Namespace) -> None:
    print(shlex.join(prepare(options.target).arguments))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure pyfuzz.")
    commands = parser.add_subparsers(required=True, metavar="SUITE")

    speed = commands.add_parser(
        "speed",
        help="executions a second and coverage, beside libFuzzer and AFL++ (the default)",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    speed.set_defaults(action=_run_speed)
    _add_speed_options(speed)

    startup = commands.add_parser("startup", help="time to the first execution, and to build")
    startup.set_defaults(action=lambda _options: suites.run_startup())

    tmin = commands.add_parser("tmin", help="minimizing a crash, beside afl-tmin")
    tmin.set_defaults(action=lambda _options: suites.run_tmin())

    sources = commands.add_parser("sources", help="print a target's compiler arguments")
    sources.set_defaults(action=_print_sources)
    sources.add_argument("target", choices=RECIPES)
    return parser


def _add_speed_options(parser: argparse.ArgumentParser) -> None:
    cores = sorted(os.sched_getaffinity(0))
    # libFuzzer cannot stop after one second, and takes seed 0 to mean a random seed.
    parser.add_argument(
        "--time", type=_at_least(2), default=20, metavar="SECONDS", help="for each run"
    )
    parser.add_argument("--seed", type=_at_least(1), default=1, metavar="N", help="random seed")
    for flag, known in (("--targets", list(HARNESSES)), ("--fuzzers", list(FUZZERS))):
        parser.add_argument(
            flag,
            type=_names_from(known),
            default=",".join(known),
            metavar="A,B",
            help="any of these",
        )
    parser.add_argument(
        "--core", type=int, choices=cores, default=cores[-1], metavar="N", help="core to fuzz on"
    )
    parser.add_argument(
        "--sanitize",
        action="store_true",
        help="ASan and UBSan for the peers, and its default sanitizers for pyfuzz",
    )


def _at_least(minimum: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if int(text) < minimum:
            raise argparse.ArgumentTypeError(f"must be at least {minimum}")
        return int(text)

    return integer


def _names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        chosen = list(dict.fromkeys(text.split(",")))
        for name in chosen:
            if name not in known:
                raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(known)}")
        return chosen

    return names


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
