"""The options that several suites take."""

import argparse
import shlex
from collections.abc import Callable, Collection

from benchmarks.corpora import CAMPAIGN_FILES
from benchmarks.fuzzers.interface import Settings
from benchmarks.pinning import usable_cores


def add_pinned_run_options(parser: argparse.ArgumentParser, seconds: int = 20) -> None:
    add_time(parser, default=seconds)
    # libFuzzer takes seed 0 to mean a random seed.
    parser.add_argument("--seed", type=at_least(1), default=1, metavar="N", help="random seed")
    add_core(parser)


def add_core(parser: argparse.ArgumentParser) -> None:
    cores = usable_cores()
    parser.add_argument(
        "--core", type=int, choices=cores, default=cores[-1], metavar="N", help="core to fuzz on"
    )


def add_pyfuzz_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--pyfuzz-args",
        type=shlex.split,
        default=[],
        metavar="TEXT",
        help="more options for pyfuzz run, as in --pyfuzz-args='--mode fork'",
    )


def pinned_settings(options: argparse.Namespace) -> Settings:
    return Settings(options.time, options.core, options.seed, getattr(options, "sanitize", False))


def add_time(parser: argparse.ArgumentParser, default: int) -> None:
    # libFuzzer cannot stop after one second.
    parser.add_argument(
        "--time", type=at_least(2), default=default, metavar="SECONDS", help="for each run"
    )


def add_selection(
    parser: argparse.ArgumentParser,
    flag: str,
    known: Collection[str],
    default: Collection[str] = (),
) -> None:
    parser.add_argument(
        flag,
        type=_names_from(known),
        default=",".join(default or known),
        metavar="A,B",
        help=f"any of {', '.join(known)}",
    )


def add_corpus_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--files",
        type=at_least(1),
        default=CAMPAIGN_FILES,
        metavar="N",
        help="the least number of files in a campaign corpus",
    )


def at_least(minimum: int) -> Callable[[str], int]:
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
