"""Which sanitizers check a target, and how their runtimes are set up."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pyfuzz.errors import PyfuzzError

DEFAULT = ("address", "undefined", "leak", "memory")
"""With this choice, `memory` is left out if it would report false errors."""
UNINITIALIZED = "use-of-uninitialized-value"
_KNOWN = (*DEFAULT, "thread")
_VARIABLES = ("ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS", "MSAN_OPTIONS", "TSAN_OPTIONS")

# Reports are read by pyfuzz, and its runtime handles signals and asks for leak checks.
_REQUIRED = {
    "stack_trace_format": "#%n %m+%o",
    "print_summary": 1,
    "color": "never",
    "log_path": "stderr",
    "strip_path_prefix": "",
    "abort_on_error": 0,
    "leak_check_at_exit": 0,
    "allow_user_segv_handler": 1,
    "disable_coredump": 0,
} | {f"handle_{name}": 0 for name in ("segv", "sigbus", "sigill", "sigfpe", "sigtrap", "abort")}


_SUPPRESSING = {"suppressions", "print_suppressions"}

Options = Mapping[str, Mapping[str, str]]
"""For each of the sanitizers' variables."""

PROBING = dict.fromkeys(_VARIABLES, 'suppressions="":detect_leaks=0')
"""For a run that only asks for the target's own options, which may name a file."""
_DEFAULTS = re.compile(r"^==pyfuzz== __(\w+)_default_(\w+)\n(.*?)\n==pyfuzz== end$", re.M | re.S)


def parse_choice(text: str) -> tuple[str, ...]:
    """The value of `--sanitize`."""
    names = {name.strip() for name in text.split(",")}
    if names == {"none"}:
        return ()
    if unknown := names - set(_KNOWN):
        raise PyfuzzError(
            f"--sanitize does not know {min(unknown)!r}. Give `none`, or a comma-separated list "
            f"of: {', '.join(_KNOWN)}."
        )
    if "thread" in names and names & {"address", "leak"}:
        raise PyfuzzError(
            "The thread sanitizer cannot share a build with `address` or `leak`. "
            "Use --sanitize thread,undefined in a run of its own."
        )
    return tuple(name for name in _KNOWN if name in names)


def environment(
    sanitizers: Sequence[str],
    memory_mb: int,
    symbolizer: Path,
    layers: Sequence[Options],
    home: Path,
    *,
    thorough: bool,
) -> dict[str, str]:
    """pyfuzz's options, merged key by key with each of the target's layers, and then the user's.

    Thorough runs record whole allocation stacks and keep freed blocks apart for longer. Bulk work
    is up to twice as fast when those blocks and the frames of returned calls fit in the cache.
    """
    users = {name: _users_options(name, layers, home) for name in _VARIABLES}
    common = {
        # Suppressions name functions. Otherwise pyfuzz symbolizes, once for each address.
        "symbolize": int(any(_SUPPRESSING & each.keys() for each in users.values())),
        "external_symbolizer_path": symbolizer,
        "max_allocation_size_mb": memory_mb,
        "detect_leaks": int("leak" in sanitizers),
        "fast_unwind_on_malloc": int(not thorough),
        "malloc_context_size": 30 if thorough else 8,
    }
    own = {
        "ASAN_OPTIONS": {
            "quarantine_size_mb": 64 if thorough else 4,
            "detect_stack_use_after_return": 1,
            "max_uar_stack_size_log": 20 if thorough else 16,
        },
        "UBSAN_OPTIONS": {"print_stacktrace": 1, "report_error_type": 1},
        "TSAN_OPTIONS": {"halt_on_error": 1, "atexit_sleep_ms": 0},
    }
    # Each runtime reads the common options again from its own variable, and the last one wins.
    for options in users.values():
        # Suppressions need names, whatever else is said.
        common |= {n: options[n] for n in common.keys() & options.keys() if n != "symbolize"}
    if "leak" not in sanitizers:
        common["detect_leaks"] = 0
    merged = {name: own.get(name, {}) | users[name] | common | _REQUIRED for name in _VARIABLES}
    return {
        name: ":".join(f'{key}="{value}"' for key, value in options.items())
        for name, options in merged.items()
    }


def read_defaults(report: str) -> Options:
    """What a watched run says of `__asan_default_options` and its kin."""
    found: dict[str, dict[str, str]] = {}
    for tool, kind, text in _DEFAULTS.findall(report):
        options = found.setdefault(f"{tool.upper()}_OPTIONS", {})
        options |= _parse(text) if kind == "options" else {"print_suppressions": "0"}
    return found


def _users_options(variable: str, layers: Sequence[Options], home: Path) -> dict[str, str]:
    options: dict[str, str] = {}
    given = [(layer.get(variable, {}), home) for layer in layers]
    for layer, start in (*given, (_parse(os.getenv(variable, "")), Path.cwd())):
        options |= layer
        if path := layer.get("suppressions"):
            options["suppressions"] = str(start / path)  # The target runs elsewhere.
    if (path := options.get("suppressions")) and not Path(path).is_file():
        raise PyfuzzError(f"{variable} names the suppression file {path}, which is not there.")
    return options


def _parse(text: str) -> dict[str, str]:
    pairs = re.findall(r"""(\w+)=("[^"]*"|'[^']*'|[^:,\s]*)""", text)
    return {key: value[1:-1] if value.startswith(("'", '"')) else value for key, value in pairs}
