"""Confining a target to its scratch directory with Landlock and seccomp, which need no root."""

import errno
import os
import re
import struct
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from pyfuzz.errors import PyfuzzError
from pyfuzz.executor import filters, syscalls
from pyfuzz.executor.native import ffi, lib, system_call
from pyfuzz.executor.options import SOCKET, RunOptions

_QUERY_VERSION, _PATH_BENEATH = 1, 1
_SECCOMP_HAS_ACTION, _SECCOMP_TRAP = 2, 0x00030000
_WRITE_FILE, _TRUNCATE, _SCOPE_SIGNALS = 1 << 1, 1 << 14, 1 << 1
_MAKE_DEVICES = 1 << 6 | 1 << 11
_RIGHTS_SINCE = {1: _WRITE_FILE | 0x1FF0, 2: 1 << 13, 3: _TRUNCATE}
"""Landlock's rights to change files, by the version of Landlock that added them."""
_SIGNALS_SINCE, _PTRACE_ATTACH = 6, 16
_HARMLESS_DEVICES = (Path("/dev/null"), Path("/dev/zero"), Path("/dev/full"))
_DENIAL = re.compile(r"^==pyfuzz== denied (\d+) (.*)$", re.MULTILINE)


@cache
def landlock_version() -> int:
    return max(0, system_call("landlock_create_ruleset", 0, 0, _QUERY_VERSION))


@cache
def has_seccomp() -> bool:
    return system_call("seccomp", _SECCOMP_HAS_ACTION, 0, struct.pack("I", _SECCOMP_TRAP)) == 0


def may_trace() -> bool:
    """Whether a process may stop its own threads, as the leak check does."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    level = int(scope.read_text()) if scope.exists() else 0
    system_call("ptrace", _PTRACE_ATTACH, -1)  # No process has that number.
    return ffi.errno == errno.ESRCH and level < (3 if os.geteuid() == 0 else 2)


def shortcomings(options: RunOptions) -> str | None:
    """Return a warning if this kernel lacks a part of the confinement."""
    unguarded = [
        *["writing and deleting your files (no Landlock)"] * (not landlock_version()),
        *["using the network and changing permissions (no seccomp)"] * (not has_seccomp()),
    ]
    if not options.confined or not unguarded:
        return None
    harms = ", or from ".join(unguarded)
    return f"This kernel cannot keep the target from {harms}. Use a container."


def describe_denial(report: str) -> str | None:
    """Describe the first denied call that a watched run recorded, and the flag that allows it."""
    denial = _DENIAL.search(report)
    if denial is None:
        return None
    call, path = syscalls.name_of(int(denial[1])), denial[2]
    if call == "socket":
        return "pyfuzz kept the target from opening a socket. --allow-network lets it."
    if path:
        return (
            f"pyfuzz denied {call}, and so kept the target from changing {path}. "
            "--allow-write DIRECTORY lets it."
        )
    return f"pyfuzz kept the target from calling {call}. --no-confine lets it."


def confinement_settings(options: RunOptions, scratch: Path) -> dict[str, Any]:
    """Fill in a `struct confinement`. The caller closes its `ruleset`, unless that is -1."""
    writable = [scratch.resolve(), *(Path(each).resolve() for each in options.writable)]
    is_filtered = options.confined and has_seccomp()
    guards_signals = is_filtered and landlock_version() < _SIGNALS_SINCE
    paths = b"\0".join(map(bytes, writable)) + b"\0\0"
    if len(paths) > lib.MAX_PATH:
        raise PyfuzzError(
            "The paths of --allow-write are too long together. Name a parent of them."
        )
    places = syscalls.OPENS | syscalls.DIRECTORY_CHANGES | syscalls.METADATA_CHANGES
    file_calls = [
        (syscalls.NUMBERS[name], *places[name], is_filtered and name in syscalls.METADATA_CHANGES)
        for name in syscalls.present(places)
    ]
    is_server = options.input_via == SOCKET
    program = filters.confining(
        allow_network=options.allow_network, guard_signals=guards_signals, is_server=is_server
    )
    return {
        "filter": filter_settings(program if is_filtered else []),
        "guards_signals": guards_signals,
        "guards_routes": is_filtered and is_server and not options.allow_network,
        "writable": paths,
        "file_calls": file_calls,
        "file_call_count": len(file_calls),
        "ruleset": _ruleset(writable) if options.confined and landlock_version() else -1,
    }


def filter_settings(program: filters.Program) -> dict[str, Any]:
    return {"length": len(program), "code": program}


def _ruleset(writable: Iterable[Path]) -> int:
    version = landlock_version()
    rights = sum(each for since, each in _RIGHTS_SINCE.items() if version >= since)
    handled = struct.pack("QQQ", rights, 0, _SCOPE_SIGNALS if version >= _SIGNALS_SINCE else 0)
    ruleset = system_call("landlock_create_ruleset", handled, len(handled), 0)
    if ruleset < 0:
        raise PyfuzzError("Landlock refuses to confine the target. --no-confine runs it without.")
    for path in filter(Path.exists, (*writable, *_HARMLESS_DEVICES)):
        granted = rights & (~_MAKE_DEVICES if path.is_dir() else _WRITE_FILE | _TRUNCATE)
        descriptor = os.open(path, os.O_PATH)
        rule = struct.pack("=Qi", granted, descriptor)
        system_call("landlock_add_rule", ruleset, _PATH_BENEATH, rule, 0)
        os.close(descriptor)
    return ruleset
