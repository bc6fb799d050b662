"""From the command line's words to a binary."""

import shutil
import subprocess
from pathlib import Path

import pytest

from pyfuzz.compiler import headers
from pyfuzz.compiler.program import NativeObject, Program, Source
from pyfuzz.compiler.toolchain import VERSIONS
from tests.project import harness, program

CRASHES_AT_LIMIT = harness("if (size == LIMIT) abort();", '#include "limit.h"')


def test_the_cache_follows_headers_and_flags(project):
    project.write("t.c", CRASHES_AT_LIMIT)
    project.write("late/limit.h", "#define LIMIT (1 + EXTRA)")
    (project.root / "early").mkdir()

    def crashing_size(extra):
        target = project.target(
            "t.c", "-Iearly", "-I", str(project.root / "late"), f"-DEXTRA={extra}"
        )
        with target.fast_executor() as executor:
            return next(size for size in range(9) if executor.run(bytes(size)).failed), target.fast

    size, build = crashing_size(0)
    assert (size, crashing_size(1)[0]) == (1, 2)
    assert crashing_size(0) == (1, build)
    project.write("late/limit.h", "#define LIMIT (3 + EXTRA)")
    assert crashing_size(0)[0] == 3
    project.write("early/limit.h", "#define LIMIT 5")
    assert crashing_size(0)[0] == 5


def test_ids_are_the_same_from_build_to_build(project, monkeypatch):
    project.write("t.c", program("if (size > 1 && data[0]) qsort(data, size, 1, (void *)strcmp);"))
    first = project.json("edges", "t.c")["edges"]
    monkeypatch.setenv("PYFUZZ_CACHE", str(project.root / "another cache"))
    assert project.json("edges", "t.c")["edges"] == first


def test_a_built_binary_is_a_target_without_its_sources(project, monkeypatch):
    project.write("my src/a #1/t.c", CRASHES_AT_LIMIT.replace("limit.h", "../inc/limit.h"))
    project.write("my src/inc/limit.h", "#pragma once\n#define LIMIT 3")
    assert project.json("build", "my src/a #1/t.c", "-o", "binary").status == 0
    shutil.rmtree("my src")
    monkeypatch.setenv("PYFUZZ_CACHE", str(project.root / "empty"))

    run = project.text("run", "binary", "--stop-on-finding", "--runs", 10_000)

    assert run.status == 1
    assert "if (size == LIMIT) abort();" in run.out
    assert subprocess.run(["./binary", project.write("in", "abc")]).returncode == 77


def test_c_cxx_assembly_and_bitcode_archives_mix(project):
    archived = """int puts(const char *);
      __attribute__((constructor)) void hello(void) { puts("once"); }
      int from_archive(int n) { return n > 1 ? 2 : 3; }"""
    project.write("a.c", archived)
    project.write("unused.c", "int missing(void); int unused(void) { return missing(); }")
    project.clang("-flto=thin", "-O1", "-c", "a.c", "unused.c")
    subprocess.run(["ar", "rcS", "lib.a", "a.o", "unused.o"], check=True)
    project.write("b.s", ".globl from_assembly\nfrom_assembly: jmp back_in_c\n")
    project.write("c.c", "int back_in_c(void) { return 4; }")
    declarations = 'extern "C" int from_archive(int), from_assembly();'
    project.write(
        "t.cc", program('printf("%d", from_archive(argc) + from_assembly());', declarations)
    )
    words = ["t.cc", "-std=c++17", "c.c", "-std=c11", "b.s", "lib.a"]

    assert project.json("build", *words, "-o", "binary").status == 0
    assert subprocess.check_output(["./binary"], input=b"") == b"once\n7"
    assert "from_archive" in {each["function"] for each in project.json("edges", *words)["edges"]}


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("int main(void) { return oops; }", "t.c:1:25: error: use of undeclared identifier 'oops'"),
        ('#include "nowhere.h"', "'nowhere.h' file not found"),
        ("int helper(void) { return 1; }", "no entry point"),
        ("int gone(void); int main(void) { return gone(); }", "undefined symbol: gone"),
        ("int main(void) { return 0; }", "never reads its input"),
        (
            harness("", "int LLVMFuzzerInitialize(int *c, char ***v) { abort(); }"),
            "before it takes",
        ),
    ],
)
def test_a_target_that_cannot_be_fuzzed_is_explained(project, code, words):
    run = project.text("run", project.write("t.c", code), "--runs", 10)
    assert (run.status, words in run.err) == (2, True), run.err
    assert not (project.root / "pyfuzz-out").exists()


def test_build_never_overwrites_a_source(project):
    project.write("t.c", CRASHES_AT_LIMIT)
    project.write("limit.h", "#define LIMIT 1")
    assert project.json("build", "t.c", "-o", "limit.h").status == 2
    assert (project.root / "limit.h").read_text() == "#define LIMIT 1"


def test_a_newer_clang_is_refused(project):
    fake = project.root / project.write("clang", "#!/bin/sh\necho /opt/llvm/lib/clang/23\n")
    fake.chmod(0o755)
    run = project.text("doctor", "--clang", fake)
    assert run.status == 2
    assert "version 23" in run.err
    assert "apt-get install" in run.err


def test_doctor_runs_its_probe(project):
    run = project.json("doctor")
    assert (run.status, len(run["checks"])) == (0, 4)


def test_concatenated_artefacts_decode_as_one():
    source = Source("a.c", "/src", "c", ["-DX"], {"a.c": b"int a;", "\udcff.h": b"\n"})
    first, second = Program([source], []), Program([NativeObject("b.o", b"\0\n", True)], ["-lm"])
    joined = Program.decode(first.encode() + second.encode(), "binary")
    assert joined == Program(first.parts + second.parts, ["-lm"])


@pytest.mark.parametrize("version", [n for n in VERSIONS if shutil.which(f"ld.lld-{n}")])
@pytest.mark.slow
def test_each_installed_clang_passes_the_doctor(project, version):
    assert project.json("doctor", "--clang", version)["version"] == version


@pytest.mark.parametrize("change", ["t.c", "late/sub/v.h", "early/sub/v.h", "sub/v.h"])
def test_remembered_headers_never_hide_a_change(project, monkeypatch, change):
    monkeypatch.setattr(headers, "_SETTLING_NANOSECONDS", 0)
    project.write("t.c", harness("", '#include "sub/v.h"'))
    for name in ("late/sub/v.h", "early/sub/unused.h", "sub/unused.h", "late/new.h"):
        project.write(name, "")

    def files():
        run = project.text("edges", "t.c", "-Iearly", "-Ilate", "-v")
        paths = project.target("t.c", "-Iearly", "-Ilate").program.files
        return " -M " in run.err, {Path(path).name for path in paths}

    assert [files(), files()] == [(True, {"t.c", "v.h"}), (False, {"t.c", "v.h"})]
    project.write(
        change, harness("", '#include "new.h"') if change == "t.c" else '#include "new.h"'
    )
    assert "new.h" in files()[1]


@pytest.mark.parametrize(("test", "is_remembered"), [('"sub/v.h"', True), ("NAME", False)])
def test_a_header_that_is_only_tested_for_is_noticed(project, monkeypatch, test, is_remembered):
    monkeypatch.setattr(headers, "_SETTLING_NANOSECONDS", 0)
    lines = ['#define NAME "sub/v.h"', "#ifdef __has_include", f"#if __has_include({test})"]
    project.write("t.c", harness("", "\n".join([*lines, "#include NAME", "#endif", "#endif"])))
    project.write("more/sub/unused.h", "")
    asked = [" -M " in project.text("edges", "t.c", "-Imore", "-v").err for _ in range(2)]
    assert asked == [True, not is_remembered]
    project.write("more/sub/v.h", "")
    assert "v.h" in {Path(path).name for path in project.target("t.c", "-Imore").program.files}


COROUTINE = """
    #include <coroutine>
    struct Task {
      struct promise_type {
        using Handle = std::coroutine_handle<promise_type>;
        Task get_return_object() { return {Handle::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
      };
      std::coroutine_handle<> handle;
    };
    static Task read(const uint8_t *data, size_t size) {
      for (size_t n = 0; n < size; n++) {
        co_await std::suspend_always{};
        if (n == 1 && data[n] == 'x') abort(); // BUG
      }
    }"""


def test_coroutines_are_fuzzed_and_covered(project):
    body = "auto it = read(data, size).handle; while (!it.done()) it.resume(); it.destroy();"
    project.write("t.cc", harness(body, COROUTINE))
    (finding,) = project.fuzz("t.cc", "-std=c++20")["findings"]
    assert finding["frames"][0]["line"] == project.line_of("t.cc")
    assert project.json("cov", "out")["lines"]["covered"] > 5
