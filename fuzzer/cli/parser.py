"""The commands and their options."""

import argparse
import math
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pyfuzz import __version__
from pyfuzz.compiler.arguments import parse_arguments
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.options import MODES, RunOptions
from pyfuzz.search.tuning import DEFAULT_SCHEDULE, SCHEDULES

Number = TypeVar("Number", int, float)

_TARGET_HELP = (
    "C or C++ sources, objects and archives, with compiler flags (-I, -D, -l, -L, -std=, -m...); "
    "or a binary built by pyfuzz; or a campaign's directory"
)
_COMPILER_FLAGS = ("-I", "-D", "-U", "-l", "-L", "-std=", "-m", "-f", "-W", "-O", "-g", "-pthread")
_IR_FORMS = ("text", "bitcode")
_COMPILER_WORDS = ("-isystem", "-iquote", "-include")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PyfuzzError(f"{message}. `{self.prog} --help` lists the options.")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """The result's `target` holds the target's words, and `arguments` what follows `--`."""
    split = words.index("--") if "--" in words else len(words)
    own, compiler = _set_compiler_flags_aside(words[:split])
    parser = _parser()
    options, rest = parser.parse_known_args(own)
    unknown = [word for word in rest if word.startswith("-")]
    if not hasattr(options, "target"):
        unknown = [compiler.get(word, [word])[0] for word in rest]
    if unknown:
        raise PyfuzzError(
            f"`pyfuzz {options.command}` does not know {unknown[0]!r}. Compiler flags go in "
            "--cflags='...', and the target's own arguments after --."
        )
    if hasattr(options, "target"):
        target = [each for word in options.target + rest for each in compiler.get(word, [word])]
        options.target = target + options.cflags
        options.arguments = tuple(words[split + 1 :]) if "--" in words else None
    return options


def _set_compiler_flags_aside(words: Sequence[str]) -> tuple[list[str], dict[str, list[str]]]:
    """Put a placeholder for each, which argparse takes for a file, so that their order holds."""
    own: list[str] = []
    compiler: dict[str, list[str]] = {}
    remaining = iter(words)
    for word in remaining:
        if word == "--cflags":  # Its value starts with a dash.
            own.append(f"--cflags={next(remaining, '')}")
        elif word == "--emit-llvm" and not set(_IR_FORMS) & set(words):  # The next word is no form.
            own.append("--emit-llvm=text")
        elif word.startswith(_COMPILER_FLAGS) or word in _COMPILER_WORDS:
            takes_value = next(parse_arguments([word])).value == ""
            own.append(f"\0{len(compiler)}")
            compiler[own[-1]] = [word, next(remaining, "")] if takes_value else [word]
        else:
            own.append(word)
    return own, compiler


def _at_least(minimum: int, kind: type[Number], maximum: float = 2**63) -> Callable[[str], Number]:
    def convert(text: str) -> Number:
        try:
            value = kind(text)
        except ValueError:
            value = kind(minimum - 1)
        if not (math.isfinite(value) and minimum <= value <= maximum):
            noun = "a whole number" if kind is int else "a number"
            bound = f"from {minimum} to {maximum:,}" if maximum < 2**63 else f"of {minimum} or more"
            raise argparse.ArgumentTypeError(f"needs {noun} {bound}, not {text!r}")
        return value

    return convert


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pyfuzz",
        description="A coverage-guided fuzzer for C and C++. Start with: pyfuzz run target.c",
        epilog="Exit status: 0 nothing found, 1 findings, 2 wrong usage or a tool error.",
    )
    parser.add_argument("--version", action="version", version=f"pyfuzz {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, *option_groups) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        for add_options in option_groups:
            add_options(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.add_argument("-v", "--verbose", action="store_true", help="show each build step")
    return parser


def _toolchain(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--clang", metavar="VERSION|PATH", help="the clang to use")


def _target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", nargs="*", metavar="TARGET", help=_TARGET_HELP)
    group = parser.add_argument_group("building the target")
    group.add_argument(
        "--cflags", type=shlex.split, action="extend", default=[], metavar="FLAGS",
        help="any other compiler or linker flags",
    )  # fmt: skip
    group.add_argument("--clang", metavar="VERSION|PATH", help="the clang to use")
    for name, verb in (("include", "count only"), ("exclude", "do not count")):
        group.add_argument(
            f"--{name}", action="append", metavar="PATTERN",
            help=f"{verb} these files or functions; may be repeated",
        )  # fmt: skip
    group.add_argument(
        "--pass", dest="passes", action="append", metavar="FILE.py",
        help="run a pass of your own on the linked module; may be repeated",
    )  # fmt: skip
    group.add_argument(
        "--real-entropy", action="store_true", default=None,
        help="give the target real random bytes and the real time; findings may not replay",
    )  # fmt: skip


def _running(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "running the target",
        "Its arguments follow --. There, @@ stands for the input's file; without @@, main() gets "
        "the input on standard input.",
    )
    group.add_argument(
        "--timeout", type=_at_least(1, int, 2**31), metavar="MS",
        help=f"longer is a hang (default {RunOptions.timeout_ms})",
    )  # fmt: skip
    group.add_argument(
        "--memory", type=_at_least(1, int, 2**31), metavar="MB",
        help=f"more is a finding (default {RunOptions.memory_mb})",
    )  # fmt: skip
    group.add_argument("--mode", choices=MODES, help="how each input gets a clean state")
    group.add_argument(
        "--sanitize", metavar="LIST|none",
        help="of address, undefined, leak and thread (default: the first three)",
    )  # fmt: skip
    group.add_argument(
        "--allow-write", type=Path, action="append", metavar="PATH",
        help="let it change this file or directory; may be repeated",
    )  # fmt: skip
    flag: dict[str, Any] = {"action": "store_true", "default": None}
    group.add_argument("--allow-network", help="let it open sockets", **flag)
    group.add_argument("--no-confine", help="let it do all that you can do", **flag)


def _inputs(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i", dest="inputs", type=Path, action="append", default=[], metavar="PATH",
        help="an input, or a directory of them; may be repeated",
    )  # fmt: skip


def _one_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-i", dest="input", type=Path, required=True, metavar="FILE")


def _output_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-o", dest="output", type=Path, required=True, metavar="FILE")


def _campaign(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR", help="a campaign's directory")


def _sarif(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--sarif", type=Path, metavar="FILE", help="write the findings as SARIF")


def _run(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", dest="output", type=Path, metavar="DIR", help="default: pyfuzz-out/<target name>")
    add("-x", dest="dictionaries", type=Path, action="append", default=[], metavar="DICT",
        help="a dictionary of tokens; may be repeated")  # fmt: skip
    add(
        "-j",
        dest="jobs",
        type=_at_least(1, int, 4096),
        metavar="N",
        help="workers (default: all cores)",
    )
    add("--ray", metavar="ADDRESS", help="run the further workers on this Ray cluster")
    add("--time", type=_at_least(0, float), metavar="SECONDS", help="stop after this much fuzzing")
    add("--runs", type=_at_least(0, int), metavar="N", help="stop after this many executions")
    add("--seed", type=_at_least(0, int), metavar="N", help="for a run that repeats")
    add("--max-len", type=_at_least(1, int, 1 << 28), metavar="BYTES", help="the longest mutant")
    add("--schedule", choices=SCHEDULES, default=DEFAULT_SCHEDULE,
        help=f"which corpus entries get more time (default {DEFAULT_SCHEDULE})")  # fmt: skip
    add("--mutator", type=Path, metavar="FILE.py", help="a mutator or post-processor of your own")
    add("--stop-on-plateau", type=_at_least(0, float), metavar="SECONDS",
        help="stop after this long without a new edge")  # fmt: skip
    add("--stop-on-finding", action="store_true", help="stop at the first bug")


def _build(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--emit-llvm", choices=_IR_FORMS, nargs="?",
        help="also write the module before and after the passes (default: as text)",
    )  # fmt: skip


def _replay(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--gdb", action="store_true", help="open the one input in gdb")


def _cmin(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", dest="output", type=Path, required=True, metavar="DIR")
    add("--edges-only", action="store_true", help="ignore hit counts")
    add("--solver-time", type=_at_least(0, float), default=1.0, metavar="SECONDS",
        help="how long to look for the very smallest set (default 1)")  # fmt: skip


def _cov(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--html", type=Path, metavar="DIR", help="write a static site")
    add("--lcov", type=Path, metavar="FILE", help="write an lcov tracefile")
    add("--fail-under", type=_at_least(0, float, 100), metavar="PERCENT",
        help="exit with 1 if fewer lines are covered")  # fmt: skip
    add("--system-headers", action="store_true", help="count their code too")


_COMMANDS: dict[str, tuple[Any, ...]] = {
    "run": ("fuzz a target", _target, _inputs, _run, _sarif, _running),
    "build": ("build a binary that is a target by itself", _target, _output_file, _build),
    "replay": ("run inputs once each", _target, _inputs, _replay, _sarif, _running),
    "status": ("show a running or ended campaign", _campaign),
    "findings": ("show a campaign's bugs", _campaign, _sarif),
    "cov": ("report coverage, and where the fuzzer is stuck", _target, _inputs, _cov, _running),
    "cmin": ("minimize a corpus", _target, _inputs, _cmin, _running),
    "tmin": ("minimize an input", _target, _one_input, _output_file, _running),
    "edges": ("list a target's edges", _target),
    "showmap": ("show the edges that one input takes", _target, _one_input, _running),
    "doctor": ("check the toolchain", _toolchain),
}
