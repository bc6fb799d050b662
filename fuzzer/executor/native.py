"""The runtime's types, and the few system calls that Python's library lacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cffi

from pyfuzz import runtime

ffi: Any = cffi.FFI()
ffi.cdef(
    (runtime.DIRECTORY / "channel.h").read_text()
    + """
    struct timespec { long tv_sec, tv_nsec; };
    long syscall(long number, uint32_t *word, long operation, long value, struct timespec *timeout);
    int fallocate(int descriptor, int mode, long offset, long length);
    int personality(unsigned long persona);
    """
)
lib: Any = ffi.dlopen(None)

_SYS_FUTEX = 202  # On x86-64.
_FUTEX_WAIT, _FUTEX_WAKE = 0, 1
_KEEP_SIZE_AND_PUNCH_HOLE = 3
_QUERY_PERSONALITY, _ADDR_NO_RANDOMIZE = 0xFFFFFFFF, 0x0040000


def futex_wake(word: Any) -> None:
    lib.syscall(_SYS_FUTEX, word, _FUTEX_WAKE, 1, ffi.NULL)


def futex_wait(word: Any, value: int, timeout: Any) -> None:
    lib.syscall(_SYS_FUTEX, word, _FUTEX_WAIT, value, timeout)


def punch_hole(descriptor: int, offset: int, length: int) -> None:
    lib.fallocate(descriptor, _KEEP_SIZE_AND_PUNCH_HOLE, offset, length)


@contextmanager
def fixed_addresses() -> Iterator[None]:
    """Programs that this thread starts meanwhile get the same addresses on every run.

    That makes runs repeatable, and older sanitizer runtimes need it on newer kernels.
    """
    persona = lib.personality(_QUERY_PERSONALITY)
    lib.personality(persona | _ADDR_NO_RANDOMIZE)
    try:
        yield
    finally:
        lib.personality(persona)
