"""The runtime's types, and the few system calls that Python's library lacks."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from _cffi_backend import __version__

from pyfuzz import runtime
from pyfuzz.cache import cached, digest
from pyfuzz.executor.syscalls import NUMBERS

_PROTOTYPES = """
    long syscall(long number, long, long, long, long, long, long);
    int fallocate(int descriptor, int mode, long offset, long length);
    int prctl(int option, unsigned long value);
    int personality(unsigned long persona);
"""


def _load_types() -> Any:
    """Parsing C takes a tenth of a short command's time, so the result is cached."""
    declarations = (runtime.DIRECTORY / "channel.h").read_text() + _PROTOTYPES

    def parse(directory: Path) -> None:
        import cffi

        builder = cffi.FFI()
        builder.cdef(declarations)
        builder.set_source("types", None)
        with redirect_stdout(None):
            builder.emit_python_code(str(directory / "types.py"))

    namespace: dict[str, Any] = {}
    path = cached(digest(declarations, __version__), parse) / "types.py"
    if not (path.exists() and path.stat().st_size):  # A power cut leaves it so.
        parse(path.parent)
    exec(path.read_text(), namespace)
    return namespace["ffi"]


ffi = _load_types()
lib: Any = ffi.dlopen(None)

_FUTEX, _FUTEX_WAIT, _FUTEX_WAKE_OP, _OPERAND_SHIFT = NUMBERS["futex"], 0, 5, 12
_KEEP_SIZE_AND_PUNCH_HOLE, _SET_PARENT_DEATH_SIGNAL = 3, 1
_QUERY_PERSONALITY, _ADDR_NO_RANDOMIZE = 0xFFFFFFFF, 0x0040000


def system_call(name: str, *arguments: int | bytes) -> int:
    """Bytes are passed by their address."""
    buffers = [ffi.from_buffer(each) if isinstance(each, bytes) else each for each in arguments]
    words = [int(ffi.cast("long", each)) for each in buffers]
    return int(lib.syscall(NUMBERS[name], *words, *[0] * (6 - len(words))))


def futex_set(address: int, value: int) -> None:
    """Store a small value and wake a waiter. Unlike a plain store, it follows all earlier ones."""
    lib.syscall(_FUTEX, address, _FUTEX_WAKE_OP, 1, 0, address, value << _OPERAND_SHIFT)


def futex_wait(address: int, value: int, seconds: float) -> bool:
    """Tells whether the kernel has seen it change or be woken, and so has ordered what came before.

    `seconds` must be less than 1.
    """
    timeout = ffi.new("long[]", (0, int(1e9 * seconds)))
    failed = lib.syscall(_FUTEX, address, _FUTEX_WAIT, value, int(ffi.cast("long", timeout)), 0, 0)
    return not failed or ffi.errno == errno.EAGAIN


def punch_hole(descriptor: int, offset: int, length: int) -> None:
    lib.fallocate(descriptor, _KEEP_SIZE_AND_PUNCH_HOLE, offset, length)


def signal_when_orphaned(signal: int) -> None:
    lib.prctl(_SET_PARENT_DEATH_SIGNAL, signal)


@contextmanager
def fixed_addresses() -> Iterator[None]:
    """Turn address randomisation off for the programs that this thread starts within the block.

    That makes runs repeatable, and older sanitizer runtimes need it on newer kernels.
    """
    persona = max(lib.personality(_QUERY_PERSONALITY), 0)  # A container may deny the call.
    lib.personality(persona | _ADDR_NO_RANDOMIZE)
    try:
        yield
    finally:
        lib.personality(persona)
