"""The commands and their options."""

import argparse
import math
import re
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from pyfuzz import __version__
from pyfuzz.compiler.arguments import parse_arguments
from pyfuzz.errors import PyfuzzError
from pyfuzz.executor.options import MODES, RunOptions
from pyfuzz.search.tuning import DEFAULT_SCHEDULE, SCHEDULES

_Options = argparse._ActionsContainer

_TARGET_HELP = (
    "C or C++ sources, objects and archives, with compiler flags (-I, -D, -l, -L, -std=, -m...); "
    "compile_commands.json; binaries built by pyfuzz, or their directory; or a campaign's "
    "directory. Each file with a harness is fuzzed, and shares the others"
)
_RUNNING_HELP = (
    "Its arguments follow --. There, @@ stands for the input's file; without @@, main() gets "
    "the input on standard input."
)
_COMPILER_FLAGS = ("-I", "-D", "-U", "-l", "-L", "-std=", "-m", "-f", "-W", "-O", "-g", "-pthread")
_UNITS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_NUMBER, _UNIT = r"((?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)", f"({'|'.join(_UNITS)})"
_DURATION = re.compile(f"{_NUMBER}|(?:{_NUMBER}{_UNIT})+")
_DURATION_PART = re.compile(f"{_NUMBER}{_UNIT}?")
_IR_FORMS = ("text", "bitcode")
_COMPILER_WORDS = ("-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-stdlib=")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise PyfuzzError(f"{message}. `{self.prog} --help` lists the options.")


class _Formatter(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """An example keeps its lines, so that it can be copied."""
        return text if "\n" in text else super()._fill_text(text, width, indent)


class _Printing(argparse.Action):
    """argparse's own action for the version would wrap a long path."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(self.const)
        parser.exit()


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
    """Replace each flag with a placeholder that argparse takes for a file, to keep their order."""
    own: list[str] = []
    compiler: dict[str, list[str]] = {}
    remaining = iter(words)
    for word in remaining:
        if word == "--cflags":  # Its value starts with a dash.
            own.append(f"--cflags={next(remaining, '')}")
        elif word == "--emit-llvm" and not set(_IR_FORMS) & set(words):  # The next word is no form.
            own.append("--emit-llvm=text")
        elif word.startswith(_COMPILER_FLAGS + _COMPILER_WORDS):
            takes_value = next(parse_arguments([word])).value == ""
            own.append(f"\0{len(compiler)}")
            compiler[own[-1]] = [word, next(remaining, "")] if takes_value else [word]
        else:
            own.append(word)
    return own, compiler


def _at_least[Number: (int, float)](
    minimum: int, kind: type[Number], maximum: float = 2**63
) -> Callable[[str], Number]:
    def convert(text: str) -> Number:
        try:
            value = kind(text)
        except ValueError:
            value = kind(minimum - 1)
        if not minimum <= value <= maximum:
            noun = "a whole number" if kind is int else "a number"
            bound = f"from {minimum} to {maximum:,}" if maximum < 2**63 else f"of {minimum} or more"
            raise argparse.ArgumentTypeError(f"needs {noun} {bound}, not {text!r}")
        return value

    return convert


def _duration(bare_unit: str, least: float = 0, most: float = 1e9) -> Callable[[str], float]:
    """The limits and the result are in `bare_unit`, which a number without a unit has too."""

    def convert(text: str) -> float:
        parts = _DURATION_PART.findall(text) if _DURATION.fullmatch(text) else []
        milliseconds = sum(float(number) * _UNITS[unit or bare_unit] for number, unit in parts)
        if not parts or not least <= milliseconds / _UNITS[bare_unit] <= most:
            raise argparse.ArgumentTypeError(
                f"needs a time from {least:g} to {most:,.0f} {bare_unit}, such as 200ms, 90s, 5m "
                f"or 2h, not {text!r}"
            )
        return milliseconds / _UNITS[bare_unit]

    return convert


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pyfuzz",
        description="A coverage-guided fuzzer for C and C++. Start with: pyfuzz run target.c",
        epilog="Exit status: 0 nothing found, 1 findings, 2 wrong usage or a tool error.",
    )
    parser.add_argument("--version", action="version", version=f"pyfuzz {__version__}")
    folder = str(Path(__file__).parents[1] / "compiler")
    text = "print where the CMake module is, for pyfuzz_DIR"
    parser.add_argument("--cmake-dir", action=_Printing, const=folder, nargs=0, help=text)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, (summary, *option_groups) in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"example:\n  pyfuzz {name} {_EXAMPLES[name]}".rstrip(),
            formatter_class=_Formatter,
            allow_abbrev=False,
        )
        for add_options in option_groups:
            add_options(command)
        command.add_argument("--json", action="store_true", help="print one JSON object")
        command.add_argument("-v", "--verbose", action="store_true", help="show each build step")
    return parser


def _add(parser: _Options, usage: str, text: str | None = None, **settings: Any) -> None:
    """`usage` is a flag and its value's name. A final `...` means that it may be repeated."""
    flag, _, metavar = usage.removesuffix("...").partition(" ")
    if usage.endswith("..."):
        text, settings["action"] = f"{text}; may be repeated", "append"
    if metavar:
        settings["metavar"] = metavar
    elif "choices" not in settings:
        settings["action"] = "store_true"
    parser.add_argument(flag, help=text, **settings)


def _option(usage: str, text: str | None = None, **settings: Any) -> Callable[[_Options], None]:
    return partial(_add, usage=usage, text=text, **settings)


_clang = _option("--clang VERSION|PATH", "the clang to use")
_input = _option("-i FILE", dest="input", type=Path, required=True)
_output = _option("-o FILE", dest="output", type=Path, required=True)
_campaign = _option("directory DIR", "a campaign's directory", type=Path)
_sarif = _option("--sarif FILE", "write the findings as SARIF", type=Path)
_export = _option("--export DIR", "write one minimized input for each finding", type=Path)
_known = _option(
    "--known PATH...",
    "inputs that are known to fail, whose bugs do not count",
    type=Path,
    default=[],
)
_embed = _option("--embed-sources", "include a copy of the sources, for use on other machines")
_sanitize = _option(
    "--sanitize LIST|none", "of address, undefined, leak, memory (the default four), thread"
)
_api = _option(
    "--api HEADER...", "a library's public header (default: worked out)", type=Path, default=[]
)
_folder = _option("-o DIR", dest="output", type=Path, required=True)
_gdb = _option("--gdb", "open the one input in gdb")
_inputs = _option(
    "-i PATH...", "an input, or a directory of them", dest="inputs", type=Path, default=[]
)


def _target(parser: argparse.ArgumentParser) -> None:
    _add(parser, "target TARGET", _TARGET_HELP, nargs="*")
    group = parser.add_argument_group("building the target")
    add = partial(_add, group)
    text = "any other compiler or linker flags"
    add("--cflags FLAGS", text, type=shlex.split, action="extend", default=[])
    _clang(group)
    add("--include PATTERN...", "count only these files or functions")
    add("--exclude PATTERN...", "do not count these files or functions")
    add("--pass FILE.py...", "run a pass of your own on the linked module", dest="passes")
    text = "give the target real random bytes and the real time; findings may not replay"
    add("--real-entropy", text, default=None)


def _running(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("running the target", _RUNNING_HELP)
    add = partial(_add, group)
    add("--input-via HOW", "stdin, file, file:NAME, arg, env:NAME or socket (default: as it seems)")
    limit = _at_least(1, int, 2**31)
    text, milliseconds = (
        f"longer is a hang (default {RunOptions.timeout_ms})",
        _duration("ms", 1, 2**31),
    )
    add("--timeout MS", f"{text}; also as 5s", type=lambda each: math.ceil(milliseconds(each)))
    add("--memory MB", f"more is a finding (default {RunOptions.memory_mb})", type=limit)
    add("--mode", "how each input gets a clean state", choices=MODES)
    _sanitize(group)
    add("--allow-write PATH...", "let it change this file or directory", type=Path)
    add("--allow-network", "let it open sockets")
    add("--no-confine", "let it do all that you can do")


def _run(parser: argparse.ArgumentParser) -> None:
    add, count, seconds = partial(_add, parser), _at_least(0, int), _duration("s")
    add("-o DIR", "default: pyfuzz-out/<target name>", dest="output", type=Path)
    add("-x DICT...", "a dictionary of tokens", dest="dictionaries", type=Path, default=[])
    add("-j N", "workers (default: all cores)", dest="jobs", type=_at_least(1, int, 4096))
    add("--ray ADDRESS", "run the further workers on this Ray cluster")
    add(
        "--time SECONDS",
        "stop after this much fuzzing; also as 5m or 2h",
        dest="seconds",
        type=seconds,
    )
    add("--runs N", "stop after this many executions", type=count)
    add("--seed N", "for a run that repeats", type=count)
    add("--max-len BYTES", "the longest mutant", dest="max_length", type=_at_least(1, int, 1 << 28))
    text = f"which corpus entries get more time (default {DEFAULT_SCHEDULE})"
    add("--schedule", text, choices=SCHEDULES, default=DEFAULT_SCHEDULE)
    add("--grammar FILE", "the inputs' grammar, in Lark's EBNF", type=Path)
    add("--mutator FILE.py", "a mutator or post-processor of your own", type=Path)
    text = "stop after this long without a new edge"
    add("--stop-on-plateau SECONDS", text, dest="plateau", type=seconds)
    add("--diff REVISION", "aim at what has changed since the merge base with this git revision")
    add("--stop-on-finding", "stop at the first bug")


def _build(parser: argparse.ArgumentParser) -> None:
    text = "also write the module before and after the passes (default: as text)"
    _add(parser, "--emit-llvm", text, choices=_IR_FORMS, nargs="?")


def _cmin(parser: argparse.ArgumentParser) -> None:
    _folder(parser)
    _add(parser, "--edges-only", "ignore hit counts")
    text = "how long to look for the very smallest set (default 1)"
    _add(parser, "--solver-time SECONDS", text, type=_duration("s"), default=1.0)


def _cov(parser: argparse.ArgumentParser) -> None:
    add, percent = partial(_add, parser), _at_least(0, float, 100)
    add("--html DIR", "write a static site", type=Path)
    add("--lcov FILE", "write an lcov tracefile", type=Path)
    add("--fail-under PERCENT", "exit with 1 if fewer lines are covered", type=percent)
    add("--system-headers", "count their code too")


_COMMANDS: dict[str, tuple[Any, ...]] = {
    "run": ("fuzz a target", _target, _inputs, _run, _api, _known, _embed, _sarif, _running),
    "harness": ("write harnesses for a library", _target, _api, _inputs, _folder),
    "build": (
        "build a binary that is a target by itself",
        _target,
        _output,
        _build,
        _sanitize,
        _embed,
    ),
    "replay": ("run inputs once each", _target, _inputs, _known, _gdb, _sarif, _running),
    "status": ("show a running or ended campaign", _campaign),
    "findings": ("show a campaign's bugs", _campaign, _export, _sarif),
    "cov": ("report coverage, and where the fuzzer is stuck", _target, _inputs, _cov, _running),
    "cmin": ("minimize a corpus", _target, _inputs, _cmin, _running),
    "tmin": ("minimize an input", _target, _input, _output, _running),
    "edges": ("list a target's edges", _target),
    "showmap": ("show the edges that one input takes", _target, _input, _running),
    "doctor": ("check the toolchain", _clang),
}
_EXAMPLES = {
    "run": "harness.c parser.c -Iinclude -i seeds --time 5m",
    "harness": "parser.c -Iinclude --api include/parser.h -o fuzz",
    "build": "harness.c parser.c -Iinclude -o fuzz_parser",
    "replay": "harness.c parser.c -Iinclude -i regressions --known known-bugs",
    "status": "pyfuzz-out/harness",
    "findings": "pyfuzz-out/harness --export known-bugs",
    "cov": "pyfuzz-out/harness --html report",
    "cmin": "pyfuzz-out/harness -o smallest",
    "tmin": "harness.c parser.c -Iinclude -i crash -o smaller",
    "edges": "harness.c parser.c -Iinclude",
    "showmap": "harness.c parser.c -Iinclude -i seeds/first",
    "doctor": "--clang 19",
}
