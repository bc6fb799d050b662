"""Compiler flags work as with clang, or are refused by name. So does the C library."""

import os
import re
import subprocess

import pytest

from pyfuzz import runtime
from pyfuzz.compiler import flags
from pyfuzz.compiler.builds import FAST
from pyfuzz.compiler.toolchain import find_toolchain
from pyfuzz.errors import PyfuzzError
from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.platforms import OLDEST_GLIBC
from tests.processors import OTHER_MACHINE
from tests.project import harness
from tests.test_linking import FAILS_ON_B, assert_only_b_fails, shell


@pytest.fixture
def words(project):
    """Flags without any of which t.c does not compile."""
    project.write("common.h", '#include "inner.h"\n#define SAME same')
    project.write("inner.h", "template <class T> T same(T it) { return it; }")
    project.clang("-x", "c++-header", "common.h", "-o", "made.pch")
    project.write("more", "'-DCHECK=assert(SAME(size) == size)'")
    project.write("t.c", harness(f"CHECK; {FAILS_ON_B}"))
    return "-include-pch made.pch --serialize-diagnostics t.dia @more -x c++"


def test_flags_in_cflags(project, words):
    assert_only_b_fails(project.target("t.c", *words.split()), FAST)


def test_flags_to_pyfuzz_cc(project, words):
    shell(f"$CC {words} -c t.c; $CC -fsanitize=fuzzer t.o -o t; rm *.h *.pch t.dia")
    assert_only_b_fails(project.target("t"), FAST)


def test_a_precompiled_header_without_its_text_is_refused(project, words):
    (project.root / "common.h").unlink()
    with pytest.raises(PyfuzzError, match="-include-pch"):
        project.target("t.c", *words.split())


def test_libfuzzers_flag_brings_libm(project):
    project.write("t.c", harness('printf("%.0f", cbrt(size * 0 + 27));', "#include <math.h>"))
    assert shell("$CC -fsanitize=fuzzer t.c -o t; ./t t.c") == "3"


@pytest.mark.parametrize(
    "flag", ["-m32", "--target=x86_64-linux-musl", f"-target {OTHER_MACHINE}-linux"]
)
def test_another_platform_is_refused(project, flag):
    project.write("t.c", "int LLVMFuzzerTestOneInput(char *data, long size) { return 0; }")
    assert flag in shell(f"$CC {flag} -c t.c; ! $CC {flag} -fsanitize=fuzzer t.o 2>&1")
    for words in (["t.c", *flag.split()], ["t.o"]):
        with pytest.raises(PyfuzzError, match=flag):
            project.target(*words).build(FAST)


@pytest.mark.parametrize(("libc", "named"), [(None, "musl"), ("glibc 2.17", "2.17")])
def test_another_c_library_is_refused(monkeypatch, libc, named):
    monkeypatch.setattr(os, "confstr", lambda _: libc)
    with pytest.raises(PyfuzzError, match=named):
        find_toolchain()


def test_the_runtime_needs_nothing_from_a_later_glibc(project):
    toolchain = find_toolchain()
    nm, sources = toolchain.tool("llvm-nm"), runtime.sources(PROCESSOR.machine)
    sources += runtime.DIRECTORY.glob("preload/*.c")
    project.clang(*flags.RUNTIME, "-O0", '-DPYFUZZ_COMMAND=""', "-c", *sources)
    used = re.findall(r" U (?:__real_)?(\w+)", shell(f"{nm} *.o"))
    libc = shell(f"{toolchain.clang} -print-file-name=libc.so.6").strip()
    listing = subprocess.check_output([nm, "-D", libc], text=True)
    versions = re.findall(r" (\w+)@+GLIBC_(\d+)\.(\d+)", listing)
    old = {name for name, *version in versions if tuple(map(int, version)) <= OLDEST_GLIBC}
    later = {name for name, *_ in versions} - old
    # Older headers define the stat functions inline, and newer ones rename some others.
    assert not {n for n in later.intersection(used) if not re.search("stat(at)?(64)?$|^__isoc", n)}
