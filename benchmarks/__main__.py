"""The command line."""

import argparse
import shlex
import sys
from collections.abc import Callable, Collection, Sequence

from benchmarks import suites
from benchmarks.cmin import SCALING_TARGET
from benchmarks.corpora import CAMPAIGN_FILES, CAMPAIGN_TARGETS
from benchmarks.fuzzers import FUZZERS
from benchmarks.fuzzers.interface import Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.lines import HTML_TARGET
from benchmarks.pinning import usable_cores
from benchmarks.projects import PROJECTS
from benchmarks.recipes import EMPTY_TARGET, HARNESSES, PROGRAM_NAMES, RECIPES, prepare
from benchmarks.search import Plan
from benchmarks.tools import BenchmarkError

_DEFAULT_SUITE = "speed"
_QUICK_SEARCH = {"time": 10, "repeats": 3}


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


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Measure pyfuzz.")
    commands = parser.add_subparsers(required=True, metavar="SUITE")
    for name, define, summary in (
        ("speed", _define_speed, "executions a second and coverage, beside the peers (default)"),
        ("startup", _define_startup, "time to the first execution, and to build"),
        ("tmin", _define_tmin, "minimizing a crash, beside afl-tmin"),
        ("cmin", _define_cmin, "minimizing corpora, beside afl-cmin and libFuzzer's merge"),
        ("lines", _define_lines, "covered lines against llvm-cov's, and the HTML report's time"),
        ("programs", _define_programs, "speed on main() programs, beside AFL++'s fork server"),
        ("projects", _define_projects, "real projects built with pyfuzz-cc, beside plain clang"),
        ("search", _define_search, "branches against time over repeated runs, beside the peers"),
        ("sources", _define_sources, "print a target's compiler arguments"),
    ):
        formatter = argparse.ArgumentDefaultsHelpFormatter
        define(commands.add_parser(name, help=summary, formatter_class=formatter))
    return parser


def _define_speed(parser: argparse.ArgumentParser) -> None:
    def run(options: argparse.Namespace) -> None:
        settings = Settings(options.time, options.core, options.seed, options.sanitize)
        suites.run_speed(options.targets, [FUZZERS[name] for name in options.fuzzers], settings)

    parser.set_defaults(action=run)
    _add_pinned_run_options(parser)
    _add_selection(parser, "--targets", HARNESSES)
    _add_selection(parser, "--fuzzers", FUZZERS)
    parser.add_argument(
        "--sanitize",
        action="store_true",
        help="ASan and UBSan for the peers, and its default sanitizers for pyfuzz",
    )


def _define_startup(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=lambda _options: suites.run_startup())


def _define_tmin(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=lambda _options: suites.run_tmin())


def _define_cmin(parser: argparse.ArgumentParser) -> None:
    def run(options: argparse.Namespace) -> None:
        suites.run_cmin(options.targets, [FUZZERS[name] for name in options.fuzzers], options.files)

    parser.set_defaults(action=run)
    _add_selection(parser, "--targets", (*CAMPAIGN_TARGETS, SCALING_TARGET))
    _add_selection(parser, "--fuzzers", FUZZERS)
    _add_corpus_size(parser)


def _define_lines(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=lambda options: suites.run_lines(options.targets, options.files))
    _add_selection(parser, "--targets", (*CAMPAIGN_TARGETS, HTML_TARGET))
    _add_corpus_size(parser)


def _define_programs(parser: argparse.ArgumentParser) -> None:
    def run(options: argparse.Namespace) -> None:
        settings = Settings(options.time, options.core, options.seed, sanitize=False)
        suites.run_programs(options.targets, settings)

    parser.set_defaults(action=run)
    _add_pinned_run_options(parser)
    _add_selection(parser, "--targets", PROGRAM_NAMES)


def _define_projects(parser: argparse.ArgumentParser) -> None:
    def run(options: argparse.Namespace) -> None:
        settings = Settings(options.time, options.core, options.seed, options.sanitize)
        suites.run_projects(options.targets, settings, fresh=options.fresh)

    parser.set_defaults(action=run)
    _add_pinned_run_options(parser, seconds=5)
    _add_selection(parser, "--targets", PROJECTS)
    parser.add_argument("--sanitize", action="store_true", help="with the default sanitizers")
    parser.add_argument("--fresh", action="store_true", help="redo the cached builds")


def _define_search(parser: argparse.ArgumentParser) -> None:
    def run(options: argparse.Namespace) -> None:
        if options.quick:
            vars(options).update(_QUICK_SEARCH)
        fuzzers = FUZZERS | {Pyfuzz.name: Pyfuzz(options.pyfuzz_args)}
        plan = Plan(options.time, options.repeats, options.jobs, options.fresh)
        suites.run_search(options.targets, [fuzzers[name] for name in options.fuzzers], plan)

    parser.set_defaults(action=run)
    _add_time(parser, default=60)
    parser.add_argument(
        "--repeats", type=_at_least(1), default=5, metavar="N", help="runs, with seeds 1 to N"
    )
    quick = " ".join(f"--{name} {value}" for name, value in _QUICK_SEARCH.items())
    parser.add_argument("--quick", action="store_true", help=f"short for {quick}")
    _add_selection(parser, "--targets", [name for name in HARNESSES if name != EMPTY_TARGET])
    _add_selection(parser, "--fuzzers", FUZZERS)
    parser.add_argument(
        "--jobs",
        type=int,
        choices=range(1, len(usable_cores()) + 1),
        default=1,
        metavar="N",
        help="runs at once, each on a core of its own",
    )
    parser.add_argument("--fresh", action="store_true", help="redo the peers' cached runs")
    parser.add_argument(
        "--pyfuzz-args",
        type=shlex.split,
        default=[],
        metavar="TEXT",
        help="more options for pyfuzz run, as in --pyfuzz-args='--mode fork'",
    )


def _define_sources(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=lambda options: print(shlex.join(prepare(options.target).arguments)))
    parser.add_argument("target", choices=RECIPES)


def _add_pinned_run_options(parser: argparse.ArgumentParser, seconds: int = 20) -> None:
    cores = usable_cores()
    _add_time(parser, default=seconds)
    # libFuzzer takes seed 0 to mean a random seed.
    parser.add_argument("--seed", type=_at_least(1), default=1, metavar="N", help="random seed")
    parser.add_argument(
        "--core", type=int, choices=cores, default=cores[-1], metavar="N", help="core to fuzz on"
    )


def _add_time(parser: argparse.ArgumentParser, default: int) -> None:
    # libFuzzer cannot stop after one second.
    parser.add_argument(
        "--time", type=_at_least(2), default=default, metavar="SECONDS", help="for each run"
    )


def _add_selection(parser: argparse.ArgumentParser, flag: str, known: Collection[str]) -> None:
    parser.add_argument(
        flag, type=_names_from(known), default=",".join(known), metavar="A,B", help="any of these"
    )


def _add_corpus_size(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--files",
        type=_at_least(1),
        default=CAMPAIGN_FILES,
        metavar="N",
        help="the least number of files in a campaign corpus",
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
