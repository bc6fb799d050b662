"""The compiler flags of each build. They follow the user's own, and so win over them."""

from collections.abc import Sequence

from pyfuzz.passes.processors import PROCESSOR


def _runtime_call(result: str, name: str, parameter: str = "void", argument: str = "") -> str:
    """An expression that needs no header, in C and inside C++ classes and namespaces."""
    declaration = f'extern {result} {name}({parameter}) __asm__("{name}");'
    return f"(__extension__({{ {declaration} {name}({argument}); }}))"


def _ijon_call(name: str, parameters: str, arguments: str) -> str:
    """Its first argument tells the macro's uses apart."""
    site = "sizeof __FILE__ << 40 | __LINE__ * 1024ul | __builtin_COLUMN()"
    parameters = f"unsigned long, {parameters}"
    return _runtime_call("void", f"__pyfuzz_ijon_{name}", parameters, f"{site}, {arguments}")


_IJON = {
    "IJON_SET(x)": _ijon_call("set", "unsigned long, int", "(unsigned long)(x), 0"),
    "IJON_INC(x)": _ijon_call("set", "unsigned long, int", "(unsigned long)(x), 1"),
    "IJON_STATE(x)": _runtime_call(
        "void", "__pyfuzz_ijon_state", "unsigned long", "(unsigned long)(x)"
    ),
    "IJON_MAX(x)": _ijon_call("max", "double", "(double)(x)"),
    "IJON_MIN(x)": _ijon_call("max", "double", "-(double)(x)"),
    "ijon_hashint(a,b)": "((unsigned)(a) * 0x9E3779B1u + (unsigned)(b))",
}

FUZZING_DEFINES = [
    *(f"-D{macro}={text}" for macro, text in _IJON.items()),
    "-Wno-macro-redefined",  # Annotated code defines these as nothing for other compilers.
    "-DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION=1",
    "-D__AFL_COMPILER=1",
    "-D__AFL_HAVE_MANUAL_CONTROL=1",
    "-D__AFL_FUZZ_INIT()=extern int __pyfuzz_afl_unused;",
    "-D__AFL_COVERAGE()=extern int __pyfuzz_afl_unused;",
    "-D__AFL_COVERAGE_START_OFF()=__attribute__((weak)) int __pyfuzz_afl_starts_off = 1;",
    *(
        f"-D__AFL_COVERAGE_{name.upper()}()={_runtime_call('void', f'__pyfuzz_afl_{name}')}"
        for name in ("on", "off", "discard", "skip")
    ),
    f"-D__AFL_INIT()={_runtime_call('void', '__pyfuzz_afl_init')}",
    f"-D__AFL_LOOP(n)={_runtime_call('int', '__pyfuzz_afl_loop', 'unsigned', 'n')}",
    f"-D__AFL_FUZZ_TESTCASE_BUF={_runtime_call('unsigned char *', '__pyfuzz_afl_buffer')}",
    f"-D__AFL_FUZZ_TESTCASE_LEN={_runtime_call('unsigned', '__pyfuzz_afl_length')}",
]

_COMMON = [
    *FUZZING_DEFINES,
    *("-w", "-fno-sanitize=all", "-fasynchronous-unwind-tables"),
    "-U_FORTIFY_SOURCE",  # Its checked copies hide accesses from ASan.
    # Without these two, null writes and endless loops are deleted, counters and all.
    "-fno-delete-null-pointer-checks",
    "-fno-finite-loops",
]

BITCODE = [
    *_COMMON,
    *("-O2", "-gline-tables-only", "-flto=full", "-Xclang", "-disable-llvm-passes"),
    *("-Xclang", "-disable-lifetime-markers"),  # Their clean-up code is switches nobody wrote.
]

LISTING = [*BITCODE, "-Xclang", "-femit-all-decls"]

COROUTINES = ["-w", "-c", "-O0", "-flto=full", "-x", "ir"]

AS_TEXT = ["-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"]
"""Stops after the front end, so that the IR can be edited."""

OPTIMISER = ["-O1", "-mllvm", "-inlinehint-threshold=5000", "-mllvm", "-inline-threshold=1000"]
"""UBSan's checks make functions larger, and those that were inlined must still be."""

RUNTIME = [
    *("-O2", "-Wall", "-Wextra", "-Werror", "-fPIE", "-fno-omit-frame-pointer"),
    f"-DMAX_PAGE_BYTES={PROCESSOR.max_page_bytes}",
]

PRELOAD = [
    *("-O1", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-fvisibility=hidden", "-pthread"),
    *("-fno-builtin", "-U_FORTIFY_SOURCE", "-fuse-ld=lld", "-Wl,-Bsymbolic"),
    "-Wno-unused-parameter",  # Each of its functions takes six, whatever libc's own does.
]

_CHOSEN_BY_PYFUZZ = {"address", "leak", "memory", "thread", "fuzzer", "fuzzer-no-link", "undefined"}


def sanitizer_flags(sanitizers: Sequence[str]) -> list[str]:
    return [f"-fsanitize={','.join(sanitizers)}"] if sanitizers else []


def sanitized(sanitizers: Sequence[str], users_flags: Sequence[str]) -> list[str]:
    """Unoptimised by choice, since an optimiser deletes many bugs before a sanitizer sees them."""
    flags = [*_COMMON, "-O0", "-g", "-gno-split-dwarf", "-fno-lto"]
    flags += ["-fno-omit-frame-pointer", *sanitizer_flags(sanitizers)]
    if "memory" in sanitizers:
        # Only a use counts, as before clang 16. Origins say where the value came from.
        flags += ["-fno-sanitize-memory-param-retval", "-fsanitize-memory-track-origins=1"]
        flags.append("-fno-sanitize-recover=memory")
    if "undefined" in sanitizers:
        # vptr needs type information in every file, and callbacks of a near type are everywhere.
        flags += ["-fno-sanitize=vptr,function", "-fsanitize-recover=all", "-fno-sanitize-trap=all"]
        for flag in users_flags:
            if flag.startswith("-fsanitize="):
                extra = set(flag.partition("=")[2].split(",")) - _CHOSEN_BY_PYFUZZ
                flags += sanitizer_flags(sorted(extra))
        flags.append("-fno-sanitize-recover=address,memory")
    if not PROCESSOR.traps_division:  # As passes/divisions.py does for the other builds.
        flags += ["-fsanitize=integer-divide-by-zero", "-fsanitize-trap=integer-divide-by-zero"]
    return flags + [flag for flag in users_flags if flag.startswith("-fno-sanitize=")]
