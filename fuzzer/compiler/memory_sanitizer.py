"""Telling whether MemorySanitizer would be right about a program.

It takes memory to be uninitialised until it has seen a write. So all code that writes to the
program's memory must be compiled with it, or be a function of libc that it intercepts.
"""

import ctypes
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from pyfuzz import runtime
from pyfuzz.compiler.commands import Command, Commands
from pyfuzz.compiler.program import NativeObject, Program
from pyfuzz.compiler.toolchain import Toolchain, demangle
from pyfuzz.passes.processors import PROCESSOR

_NAME = r'@"?(?:\\01)?(?P<name>[\w.$]+)"?'
_IMPORTED_FUNCTION = re.compile(
    rf"^(?:declare|define available_externally) (?P<result>[^@\n]*){_NAME}\((?P<parameters>.*)",
    re.MULTILINE,
)
_EXPORTED = re.compile(rf"^define (?!available_externally|internal)[^@\n]*{_NAME}", re.MULTILINE)
_POINTER = re.compile(r"\*|\bptr\b|\.\.\.")
_ASSEMBLY = re.compile(r' asm (?:\w+ )*"(?P<code>[^"]+)", "(?P<constraints>[^"]*)"')
_LIBRARY_FLAG = re.compile(r"-l(?!(?:c|m|dl|rt|pthread|stdc\+\+)$).+|[^-].*\.(?:a|so[.\d]*)")

_HARMLESS = re.compile(
    # These write nothing that the program reads, or only static memory, which counts as set.
    r"""llvm\..* | __pyfuzz_.* | LLVMFuzzerMutate | __(?:[alm]san|sanitizer)_.*
    | __cpu_indicator_init
    | __assert_fail | __errno_location | __ctype_\w+_loc | localeconv | perror | atexit
    | (?:_|__sig|sig)?setjmp | (?:_|sig)?longjmp
    | ato(?:f|i|l|ll) | bsearch | nanf? | r?index | strchrnul | rawmemchr | strcoll | basename
    | f?(?:get|put)c(?:har)?(?:_unlocked)? | ungetc | f(?:eof|error|ileno)(?:_unlocked)? | clearerr
    | fseeko?(?:64)? | ftello?(?:64)? | rewind | v?dprintf | tmpfile(?:64)? | v?(?:err|warn)x?
    | (?:open|openat|creat)(?:64)? | access | unlink | remove | rename | mkdir | rmdir | chdir
    | munmap | mprotect | madvise | closedir | getopt | signal | __sysv_signal | nanosleep
    | pthread_(?:once|(?:mutex|cond|rwlock)_(?:init|destroy|\w*lock|wait|signal|broadcast))
    | pthread_[gs]etspecific
    | _Z(?:n[wa]m|d[la]Pv)\w* | _ZNSt8ios_base4Init[CD]1Ev | _ZSt9terminatev
    | _ZSt\d+__throw_bad_(?:alloc|array_new_length)v | __gxx_personality_v0 | __dynamic_cast
    | __cxa_(?:guard_\w+|pure_virtual|(?:begin|end)_catch|(?:re)?throw|\w+_exception)""",
    re.VERBOSE,
)
_UNSEEN = {"dlopen", "ioctl", "prctl", "ptrace", "swapcontext"}
"""These are intercepted, but what they lead to is not all followed."""


def find_obstacle(
    programs: Sequence[Program],
    modules: Callable[[], list[Path]],
    toolchain: Toolchain,
    commands: Commands,
) -> str:
    """The first reason against it, or nothing. `modules` gives each program's linked bitcode."""
    archives = list(toolchain.resources.glob(f"lib/*/libclang_rt.msan-{PROCESSOR.machine}.a"))
    archives += toolchain.resources.glob(f"lib/{PROCESSOR.machine}-*/libclang_rt.msan.a")
    if not archives:
        return f"{toolchain.clang} has no MemorySanitizer"
    for part in (part for program in programs for part in program.parts):
        if isinstance(part, NativeObject):
            return f"{Path(part.name).name} was not built from source by pyfuzz"
        if any(re.match(r"-fno-sanitize=.*\b(memory|all)\b", flag) for flag in part.flags):
            return f"{Path(part.name).name} is compiled with -fno-sanitize"

    def disassemble(module: Path) -> str:
        command: Command = [toolchain.clang, "-w", "-S", "-emit-llvm", "-x", "ir", module, "-o-"]
        return commands.run("read the whole program", command).decode(errors="replace")

    text = "".join(map(disassemble, modules()))
    if "\nmodule asm " in text or any(map(_writes_memory, _ASSEMBLY.finditer(text))):
        return "it has inline assembly that may write to memory"
    flags = [flag for program in programs for flag in program.link_flags]
    libraries = ", ".join(dict.fromkeys(filter(_LIBRARY_FLAG.fullmatch, flags)))
    return next(_unseen_calls(text, archives[0], libraries, toolchain), "")


def _writes_memory(assembly: re.Match[str]) -> bool:
    """Results in registers count as set."""
    constraints = assembly["constraints"].split(",")
    has_input = any(not each.startswith(("=", "~")) for each in constraints)
    is_indirect = any(each.startswith("=") and "*" in each for each in constraints)
    return is_indirect or (has_input and "~{memory}" in constraints)


def _unseen_calls(text: str, archive: Path, libraries: str, toolchain: Toolchain) -> Iterator[str]:
    intercepted = re.findall(rb"\0__interceptor_(\w+)(?=\0)", archive.read_bytes())
    wrappers = "".join(path.read_text() for path in runtime.DIRECTORY.glob("*.c"))
    seen = {*map(bytes.decode, intercepted), *re.findall(r"\b__wrap_(\w+)\(", wrappers)} - _UNSEEN
    seen.update(each["name"] for each in _EXPORTED.finditer(text))
    libc = ctypes.CDLL("libm.so.6")  # Its look-ups go on into libc.
    for function in _IMPORTED_FUNCTION.finditer(text):
        name = function["name"]
        if name in seen or _HARMLESS.fullmatch(name):
            continue
        if hasattr(libc, name):
            if _POINTER.search(function["result"] + function["parameters"]):
                yield f"it calls {name}, whose writes MemorySanitizer does not follow"
        elif name.startswith(("_ZSt", "_ZNS", "_ZNKS", "__cxa")):
            yield "it uses the C++ library, which is not built with MemorySanitizer"
        elif "extern_weak" not in function["result"] or libraries:
            name = demangle([name], toolchain)[0].partition("(")[0]
            where = f" ({libraries})" * bool(libraries)
            yield f"it calls {name}, from a library that pyfuzz did not build{where}"
