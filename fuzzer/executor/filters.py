"""The seccomp filters that the runtime installs, in classic BPF."""

import errno
import os
import signal
import socket
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from pyfuzz.executor import syscalls
from pyfuzz.executor.native import lib
from pyfuzz.passes.processors import PROCESSOR

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _CALL_SITE, _ARGUMENTS = 0, 4, 8, 16
_ALLOW, _TRAP, _DENY = 0x7FFF0000, 0x00030000, 0x00050000 | errno.EACCES
_SKIP = 0x00050000  # The call does nothing, and succeeds.
_FIRST_FOREIGN_NUMBER = 0x40000000  # A second ABI of the same processor starts here.
_HARMLESS_PRCTLS = (3, 4, 15, 16)  # Getting and setting "dumpable", and the thread's name.
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_WITHOUT_FILES = (
    *("write", "writev", "futex", "getrusage", "rt_sigreturn", "getpid", "gettid", "getrandom"),
    *("clock_gettime", "getuid", "geteuid", "getgid", "getegid"),
)
"""The usual calls that neither read the input's file nor make a descriptor."""
_WITH_SIGPIPE = ("pipe", "pipe2", "socket", "socketpair")
"""Its handler may end an input while the signal is blocked."""


class Step(NamedTuple):
    code: int
    skip_if_true: int
    skip_if_false: int
    value: int


Program = list[Step]


def confining(*, allow_network: bool, guard_signals: bool, is_server: bool) -> Program:
    allow, deny = _answer(_ALLOW), _answer(_DENY)
    return [
        *_native_calls_only(_DENY),
        *_routing_sockets() * (is_server and not allow_network),
        *_for_calls([*syscalls.FORBIDDEN, *["socket"] * (not allow_network)], deny),
        *_for_calls(syscalls.METADATA_CHANGES, _trap_if_handled(_SKIP)),
        *_for_calls(["kill", "rt_sigqueueinfo"], _trap_if_handled(_DENY)) * guard_signals,
        *_by_argument("ioctl", 1, _IF_EQUAL, syscalls.CHATTR_IOCTLS, deny, allow),
        *allow,
    ]


@cache
def resetting() -> Program:
    """The filter of reset mode. It traps each call whose effect could outlast the input."""
    allow, trap = _answer(_ALLOW), _trap_unless_own()
    files = _trap_unless_own(lib.USES_FILES)
    streams = _trap_unless_own(lib.USES_FILES | lib.CHANGES_STANDARD_STREAMS)
    signals = _trap_unless_own(lib.USES_FILES | lib.CHANGES_SIGNAL_MASK)

    return [
        *_native_calls_only(_TRAP),
        *_for_calls(_WITHOUT_FILES, allow),
        *_by_argument("close", 0, _IF_EQUAL, range(3), streams, files),
        *_by_argument("fcntl", 0, _IF_EQUAL, range(3), streams, files),
        *_by_argument("ioctl", 1, _IF_EQUAL, syscalls.ASKING_IOCTLS, allow, streams),
        *_for_calls(["dup2", "dup3"], streams),
        *_for_calls(["rt_sigprocmask"], _trap_unless_own(lib.CHANGES_SIGNAL_MASK)),
        *_for_calls(_WITH_SIGPIPE, signals),
        *_for_calls([name for name in syscalls.TRACELESS if name not in _WITHOUT_FILES], files),
        *_opens_for_writing(files),
        *_by_argument("tgkill", 2, _IF_EQUAL, [signal.SIGABRT], allow, trap),
        *_by_argument("prlimit64", 2, _IF_EQUAL, [0], allow, trap),
        *_by_argument("prctl", 0, _IF_EQUAL, _HARMLESS_PRCTLS, allow, trap),
        *trap,
    ]


@cache
def watching() -> Program:
    """Trap each call that confinement might deny, so that the runtime sees its result."""
    watched = [*syscalls.DIRECTORY_CHANGES, *syscalls.FORBIDDEN, "socket"]
    return [
        Step(_LOAD, 0, 0, _NUMBER),
        *_for_calls(watched, _trap_unless_own()),
        *_opens_for_writing(_answer(_ALLOW)),
        *_answer(_ALLOW),
    ]


def _routing_sockets() -> Program:
    """Servers list the interfaces through these. The runtime gives up the right to change them."""
    protocol = Step(_LOAD, 0, 0, _ARGUMENTS + 8 * 2)
    routing = [protocol, *_if_any(_IF_EQUAL, [socket.NETLINK_ROUTE], _answer(_ALLOW))]
    deny = _answer(_DENY)
    return _by_argument("socket", 0, _IF_EQUAL, [socket.AF_NETLINK], routing + deny, deny)


def _answer(action: int) -> Program:
    return [Step(_RETURN, 0, 0, action)]


def _native_calls_only(otherwise: int) -> Program:
    """Answer calls of a foreign ABI with `otherwise`. For others, leave their number loaded."""
    return [
        Step(_LOAD, 0, 0, _ARCHITECTURE),
        Step(_IF_EQUAL, 0, 2, PROCESSOR.audit_arch),
        Step(_LOAD, 0, 0, _NUMBER),
        Step(_IF_AT_LEAST, 0, 1, _FIRST_FOREIGN_NUMBER),
        *_answer(otherwise),
    ]


def _if_any(test: int, values: Iterable[int], body: Program) -> Program:
    """Run `body`, which must end in a return, if the test holds for any of the values."""
    *others, last = values
    jumps = [Step(test, len(others) - index, 0, value) for index, value in enumerate(others)]
    return [*jumps, Step(test, 0, len(body), last), *body]


def _for_calls(names: Iterable[str], body: Program) -> Program:
    return _if_any(_IF_EQUAL, [syscalls.NUMBERS[each] for each in syscalls.present(names)], body)


def _by_argument(
    name: str, place: int, test: int, values: Iterable[int], then: Program, otherwise: Program
) -> Program:
    load = Step(_LOAD, 0, 0, _ARGUMENTS + 8 * place)
    return _for_calls([name], [load, *_if_any(test, values, then), *otherwise])


def _trap_unless_own(habits: int = 0) -> Program:
    """Trap a call, unless it comes from the address where the runtime makes its own calls.

    The runtime allows it instead if the program is known to have these `habits`.
    """
    own = _if_any(_IF_EQUAL, [lib.OWN_CALL_SITE], _answer(_ALLOW))
    return [Step(_LOAD, 0, 0, _CALL_SITE), *own, *_answer(_TRAP | habits)]


def _trap_if_handled(otherwise: int) -> Program:
    """Trap only in the target. A program that it starts has no handler, so a trap would kill it.

    Such a program's libc lies elsewhere, though on some processors within the same 4 GB.
    """
    trap, rest = _trap_unless_own(), _answer(otherwise)
    in_libc = [
        Step(_LOAD, 0, 0, _CALL_SITE),
        Step(_IF_AT_LEAST, 0, 1 + len(trap), lib.OWN_LIBC_START),
        Step(_IF_AT_LEAST, len(trap), 0, lib.OWN_LIBC_END),
        *trap,
        *rest,
    ]
    return [
        Step(_LOAD, 0, 0, _CALL_SITE + 4),
        *_if_any(_IF_EQUAL, [0], trap),
        *_if_any(_IF_EQUAL, [lib.OWN_LIBC_UPPER], in_libc),
        *rest,
    ]


def _opens_for_writing(otherwise: Program) -> Program:
    trap = _trap_unless_own()
    return [
        step
        for name in syscalls.present(syscalls.OPENS)
        for step in _by_argument(
            name, syscalls.OPENS[name].path + 1, _IF_ANY_BIT, [_WRITING], trap, otherwise
        )
    ]
