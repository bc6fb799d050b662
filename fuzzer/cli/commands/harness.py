"""The command that writes harnesses."""

import shlex
import textwrap
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pyfuzz import api
from pyfuzz.cli.main import Result
from pyfuzz.cli.paths import open_target
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.errors import PyfuzzError
from pyfuzz.harness.output import Harnesses, describe_dropped
from pyfuzz.report.text import plural, short_path

_MAX_NAMES, _WIDTH = 6, 100


def harness(options: Namespace, terminal: Terminal) -> Result:
    if any(each.is_file() for each in (options.output, *options.output.parents)):
        raise PyfuzzError(f"-o {options.output} cannot be a directory. Choose another name.")
    target = open_target(options, terminal)
    made = api.write_harnesses(target, options.output, options.api, options.inputs)
    if made.headers and not options.api:
        terminal.show(*_wrapped("The public headers seem to be", map(short_path, made.headers)), "")
    for each in made.files:
        terminal.show(styled(short_path(each.file), "bold"), *_wrapped("  calls", each.functions))
    terminal.show(*_skipped(made, options.verbose))
    if made.dropped:
        terminal.show("", "These fail on nearly any input, by pyfuzz's misuse or by a shallow bug:")
    for dropped, path in made.dropped:
        terminal.show(*describe_dropped(dropped), f"    input: {short_path(path)}")
    has_own_flags = any(each.suffix in (".c", ".cc", ".cpp", ".cxx") for each in target.spec.files)
    words = [short_path(made.files[0].file), *options.target, *made.flags * (not has_own_flags)]
    terminal.show("", f"To fuzz with one:\n  pyfuzz run {shlex.join(words)}")
    return Result(made.as_json())


def _skipped(made: Harnesses, is_whole: bool) -> Iterator[str]:
    by_reason = defaultdict(list)
    for name, reason in made.skipped.items():
        by_reason[reason].append(name)
    if by_reason:
        hint = " (-v lists all)" * (not is_whole and max(map(len, by_reason.values())) > _MAX_NAMES)
        yield f"\nSkipped {plural(len(made.skipped), 'function')}{hint}:"
    for reason, names in sorted(by_reason.items(), key=lambda each: (-len(each[1]), each[0])):
        shown = names if is_whole else names[:_MAX_NAMES]
        more = [f"and {len(names) - len(shown):,} more"] * (shown != names)
        yield from _wrapped(f"  {reason}:", [*shown, *more])


def _wrapped(label: str, names: Iterable[str]) -> list[str]:
    text = f"{label} {', '.join(names)}"
    return textwrap.wrap(
        text, _WIDTH, subsequent_indent="      ", break_long_words=False, break_on_hyphens=False
    )
