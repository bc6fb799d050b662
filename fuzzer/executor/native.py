"""The runtime's types, and the few system calls that Python's library lacks."""

from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from _cffi_backend import __version__

from pyfuzz import runtime
from pyfuzz.cache import cached, digest
from pyfuzz.passes.processor import MACHINE, SYSCALLS

_PROTOTYPES = """
    long syscall(long number, long first, long second, long third, long fourth);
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

_FUTEX, _FUTEX_WAIT, _FUTEX_WAKE = SYSCALLS["futex"], 0, 1
_KEEP_SIZE_AND_PUNCH_HOLE, _SET_PARENT_DEATH_SIGNAL = 3, 1
_QUERY_PERSONALITY, _ADDR_NO_RANDOMIZE = 0xFFFFFFFF, 0x0040000


def system_call(name: str, *arguments: int | bytes) -> int:
    """Bytes are passed by their address."""
    buffers = [ffi.from_buffer(each) if isinstance(each, bytes) else each for each in arguments]
    words = [int(ffi.cast("long", each)) for each in buffers]
    return int(lib.syscall(SYSCALLS[name], *words, *[0] * (4 - len(words))))


def system_call_name(number: int) -> str:
    import system_calls  # Its tables take time to load.

    try:
        return str(system_calls.syscalls().get_name(number, MACHINE))
    except system_calls.NoSuchSystemCall:
        return f"system call {number}"


def futex_wake(address: int) -> None:
    lib.syscall(_FUTEX, address, _FUTEX_WAKE, 1, 0)


def futex_wait(address: int, value: int, seconds: float) -> None:
    """`seconds` must be less than 1."""
    timeout = ffi.new("long[]", (0, int(1e9 * seconds)))
    lib.syscall(_FUTEX, address, _FUTEX_WAIT, value, int(ffi.cast("long", timeout)))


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
