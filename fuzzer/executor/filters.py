"""The seccomp filters that the runtime installs, in classic BPF."""

import errno
import os
import signal
import socket
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from pyfuzz.executor.native import lib
from pyfuzz.passes import processor
from pyfuzz.passes.processor import SYSCALLS

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _CALL_SITE, _ARGUMENTS = 0, 4, 8, 16
_ALLOW, _TRAP, _DENY = 0x7FFF0000, 0x00030000, 0x00050000 | errno.EACCES
_SKIP = 0x00050000  # The call does nothing, and succeeds.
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
    guarded = [call.number for call in processor.METADATA_CHANGES.values()]
    signalling = _for_calls(
        [SYSCALLS["kill"], SYSCALLS["rt_sigqueueinfo"]], _trap_if_handled(_DENY)
    )
    denied = [*processor.FORBIDDEN.values(), *[SYSCALLS["socket"]] * (not allow_network)]
    return [
        *_native_calls_only(_DENY),
        *_routing_sockets() * (is_server and not allow_network),
        *_for_calls(denied, deny),
        *_for_calls(guarded, _trap_if_handled(_SKIP)),
        *signalling * guard_signals,
        *_by_argument(SYSCALLS["ioctl"], 1, _IF_EQUAL, processor.CHATTR_IOCTLS, deny, allow),
        *allow,
    ]


@cache
def resetting() -> Program:
    """The filter of reset mode. It traps each call whose effect could outlast the input."""
    allow, trap, calls = _answer(_ALLOW), _trap_unless_own(), processor.TRACELESS
    files = _trap_unless_own(lib.USES_FILES)
    streams = _trap_unless_own(lib.USES_FILES | lib.CHANGES_STANDARD_STREAMS)
    signals = _trap_unless_own(lib.USES_FILES | lib.CHANGES_SIGNAL_MASK)

    return [
        *_native_calls_only(_TRAP),
        *_for_calls([calls[name] for name in _WITHOUT_FILES], allow),
        *_by_argument(calls["close"], 0, _IF_EQUAL, range(3), streams, files),
        *_by_argument(calls["fcntl"], 0, _IF_EQUAL, range(3), streams, files),
        *_by_argument(calls["ioctl"], 1, _IF_EQUAL, processor.ASKING_IOCTLS, allow, streams),
        *_for_calls([calls["dup2"], calls["dup3"]], streams),
        *_for_calls([calls["rt_sigprocmask"]], _trap_unless_own(lib.CHANGES_SIGNAL_MASK)),
        *_for_calls([calls[name] for name in _WITH_SIGPIPE], signals),
        *_for_calls([calls[name] for name in calls if name not in _WITHOUT_FILES], files),
        *_opens_for_writing(files),
        *_by_argument(SYSCALLS["tgkill"], 2, _IF_EQUAL, [signal.SIGABRT], allow, trap),
        *_by_argument(SYSCALLS["prlimit64"], 2, _IF_EQUAL, [0], allow, trap),
        *_by_argument(SYSCALLS["prctl"], 0, _IF_EQUAL, _HARMLESS_PRCTLS, allow, trap),
        *trap,
    ]


@cache
def watching() -> Program:
    """Trap each call that confinement might deny, so that the runtime sees its result."""
    watched = [call.number for call in processor.DIRECTORY_CHANGES.values()]
    watched += processor.FORBIDDEN.values()
    return [
        Step(_LOAD, 0, 0, _NUMBER),
        *_for_calls([*watched, SYSCALLS["socket"]], _trap_unless_own()),
        *_opens_for_writing(_answer(_ALLOW)),
        *_answer(_ALLOW),
    ]


def _routing_sockets() -> Program:
    """Servers list the interfaces through these. The runtime gives up the right to change them."""
    protocol = Step(_LOAD, 0, 0, _ARGUMENTS + 8 * 2)
    routing = [protocol, *_if_any(_IF_EQUAL, [socket.NETLINK_ROUTE], _answer(_ALLOW))]
    deny = _answer(_DENY)
    return _by_argument(SYSCALLS["socket"], 0, _IF_EQUAL, [socket.AF_NETLINK], routing + deny, deny)


def _answer(action: int) -> Program:
    return [Step(_RETURN, 0, 0, action)]


def _native_calls_only(otherwise: int) -> Program:
    """Answer calls of a foreign ABI with `otherwise`. For others, leave their number loaded."""
    return [
        Step(_LOAD, 0, 0, _ARCHITECTURE),
        Step(_IF_EQUAL, 0, 2, processor.AUDIT_ARCH),
        Step(_LOAD, 0, 0, _NUMBER),
        Step(_IF_AT_LEAST, 0, 1, processor.FIRST_FOREIGN_SYSCALL),
        *_answer(otherwise),
    ]


def _if_any(test: int, values: Iterable[int], body: Program) -> Program:
    """Run `body`, which must end in a return, if the test holds for any of the values."""
    *others, last = values
    jumps = [Step(test, len(others) - index, 0, value) for index, value in enumerate(others)]
    return [*jumps, Step(test, 0, len(body), last), *body]


def _for_calls(numbers: Iterable[int], body: Program) -> Program:
    return _if_any(_IF_EQUAL, numbers, body)


def _by_argument(
    number: int, place: int, test: int, values: Iterable[int], then: Program, otherwise: Program
) -> Program:
    load = Step(_LOAD, 0, 0, _ARGUMENTS + 8 * place)
    return _for_calls([number], [load, *_if_any(test, values, then), *otherwise])


def _trap_unless_own(habits: int = 0) -> Program:
    """Trap a call, unless it comes from the address where the runtime makes its own calls.

    The runtime allows it instead if the program is known to have these `habits`.
    """
    own = _if_any(_IF_EQUAL, [lib.OWN_CALL_SITE], _answer(_ALLOW))
    return [Step(_LOAD, 0, 0, _CALL_SITE), *own, *_answer(_TRAP | habits)]


def _trap_if_handled(otherwise: int) -> Program:
    """Trap only in the target. A program that it starts has no handler, so a trap would kill it."""
    ours = _if_any(_IF_EQUAL, [0, lib.OWN_LIBC], _trap_unless_own())
    return [Step(_LOAD, 0, 0, _CALL_SITE + 4), *ours, *_answer(otherwise)]


def _opens_for_writing(otherwise: Program) -> Program:
    trap = _trap_unless_own()
    return [
        step
        for call, place in processor.OPENS.items()
        for step in _by_argument(call.number, place, _IF_ANY_BIT, [_WRITING], trap, otherwise)
    ]
