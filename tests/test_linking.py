"""Targets that depend on the linker, the assembler or the optimiser."""

import os
import subprocess
import sys
from ctypes.util import find_library
from pathlib import Path

import pytest

from pyfuzz.compiler.builds import CMPLOG, EXACT, FAST, SANITIZED
from pyfuzz.executor.executor import EVERY_OUTCOME, Executor
from tests.processors import pick
from tests.project import harness, program

STOPS = EVERY_OUTCOME._replace(stops=True)
ADDRESS = ("address",)
FAILS_ON_B = "if (size && data[0] == 'b') abort();"


def shell(script):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CC": "pyfuzz-cc"}
    done = subprocess.run(["sh", "-ec", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_only_b_fails(target, *kinds):
    for kind in kinds or (FAST, SANITIZED):
        with Executor(target.executable(kind)) as executor:
            passed = [not executor.run(data, STOPS).failed for data in (b"a", b"a", b"b")]
        assert passed == [True, True, False], kind.name


WRAPS = """#include <time.h>
time_t __real_time(time_t *);
time_t __wrap_time(time_t *out) { return -__real_time(out); }
int __wrap_open(const char *path, int flags) { abort(); }"""


def test_own_wrappers_run_before_the_runtimes(project):
    body = f"assert(time(NULL) == -1735689600); {FAILS_ON_B}"
    project.write("t.c", harness(body, WRAPS))
    assert_only_b_fails(project.target("t.c", "-Wl,--wrap,time,-wrap=open", sanitizers=ADDRESS))


def test_own_wrappers_through_pyfuzz_cc(project):
    project.write("t.c", harness(f"assert(time(NULL) < 0); {FAILS_ON_B}", WRAPS))
    shell("$CC -fsanitize=fuzzer t.c -Xlinker --wrap=time -Wl,--wrap=open -o t; ./t t.c")
    assert_only_b_fails(project.target("t"), FAST)


def test_own_wrappers_of_own_functions(project):
    before = """int __real_main(int, char **), __real_rand(void), is_wrapped;
      int __wrap_main(int argc, char **argv) { is_wrapped = 1; return __real_main(argc, argv); }
      int __wrap_rand(void) { return __real_rand() + 1; }"""
    project.write("t.c", program(f"assert(is_wrapped && rand() == 5); {FAILS_ON_B}", before))
    project.write("rand.c", "int rand(void) { return 4; }")
    assert_only_b_fails(project.target("t.c", "rand.c", "-Wl,--wrap=main,--wrap=rand"))


def test_a_table_between_start_and_stop_survives(project):
    entry = 'struct row { char key[3]; }; __attribute__((section("rows"))) '
    project.write("a.c", entry + '__attribute__((used)) static const struct row a = {"x"};')
    project.write("b.c", entry + 'const struct row b = {"b"};')
    body = """assert(__stop_rows - __start_rows == 2);
      for (int n = 0; n < 2; n++) assert(__start_rows[n].key[0] != *data);"""
    before = "extern const struct row { char key[3]; } __start_rows[], __stop_rows[];"
    project.write("t.c", harness(f"if (!size) return 0; {body}", before))
    assert_only_b_fails(project.target("t.c", "a.c", "b.c", sanitizers=ADDRESS))


def test_a_c99_inline_function_needs_no_definition_and_hides_no_bug(project):
    before = "inline void poke(char *row, int at) { row[at] = 1; }"
    body = "char *row = malloc(8); poke(row, size && *data == 'b' ? 8 : 0); free(row);"
    target = project.target(project.write("t.c", harness(body, before)), sanitizers=ADDRESS)
    assert_only_b_fails(target, SANITIZED)
    target.build(EXACT)


def test_an_immediate_operand_gets_its_constant(project):
    before = f"""static volatile int sink;
      static inline int shift(int value, int by) {{
        {"if (sink) sink++;" * 30}
        asm("{pick(x86_64="shl %1, %0", aarch64="lsl %w0, %w0, %1")}" : "+r"(value) : "I"(by));
        return value;
      }}
      static inline int twice(int value, int by) {{ return shift(shift(value, by), by); }}"""
    body = f"assert(twice(size, 1) == size * 4 && twice(size, 2) == size * 16); {FAILS_ON_B}"
    project.write("t.c", harness(body, before))
    target = project.target("t.c", sanitizers=("address", "undefined"))
    assert_only_b_fails(target, FAST, SANITIZED, EXACT, CMPLOG)


def test_prose_that_speaks_of_asm_is_not_taken_for_it(project):
    prose = "/* The asm " + "instructions differ between processors " * 20 + ". */"
    assert project.fuzz(project.write("t.c", harness("", prose)), runs=1).status == 0


def test_names_in_assembly_belong_to_their_file(project):
    add, repeat, counter = pick(
        x86_64=(r"add $AMOUNT, \\to", "loop loop", "c"),
        aarch64=(r"add \\to, \\to, AMOUNT", "subs %w1, %w1, 1; b.ne loop", "r"),
    )
    code = rf"""asm(".macro step to\n {add}\n.endm");
      int NAME(int count) {{
        int sum = 0;
        asm("loop: step %0; {repeat}\n.macro unused\n.endm"
            : "+r"(sum), "+{counter}"(count) :: "cc");
        return sum;
      }}"""
    for name, amount in (("one", "1"), ("ten", "10")):
        project.write(f"{name}.c", code.replace("NAME", name).replace("AMOUNT", amount))
    body = f"assert(one(2) + one(size + 1) + ten(3) + ten(1) == 43 + size); {FAILS_ON_B}"
    project.write("t.c", harness(body, "int one(int), ten(int);"))
    assert_only_b_fails(project.target("t.c", "one.c", "ten.c"), FAST, EXACT)


HEAP_USE = """char *volatile copy = strdup("text"), *volatile block = (char *)ALLOCATE(24);
  block = (char *)realloc(block, 40);
  block[size && *data == 'b' ? 40 : 39] = 1;
  free(copy), free(block);"""


@pytest.mark.parametrize(
    ("library", "flag", "function"),
    [("tcmalloc_minimal", "-l:{}", "malloc"), ("mimalloc", "{path}", "mi_malloc")],
)
def test_an_allocator_library_hides_no_heap_error(project, library, flag, function):
    if not (name := find_library(library)):
        pytest.skip(f"needs lib{library}")
    path = shell(f"$CC -print-file-name={name}").strip()
    body = f"{HEAP_USE} int *volatile number = new int; delete number;"
    project.write("t.cc", harness(body, 'extern "C" void *mi_malloc(size_t);'))
    words = "t.cc", flag.format(name, path=path), f"-DALLOCATE={function}"
    assert_only_b_fails(project.target(*words, sanitizers=ADDRESS))


def test_the_targets_own_allocator_hides_no_heap_error(project):
    allocator = """#include <string.h>
      static _Alignas(16) char arena[1 << 24], *next = arena;
      void *malloc(size_t size) { return (next += (size + 31) & ~15) - ((size + 15) & ~15); }
      void *calloc(size_t count, size_t size) { return malloc(count * size); }
      void *realloc(void *old, size_t n) { return memmove(malloc(n), old ?: arena, n); }
      void free(void *block) { if (block && (char *)block - arena >> 24) __builtin_trap(); }"""
    project.write("heap.c", allocator)
    project.write("t.c", harness(HEAP_USE))
    assert_only_b_fails(project.target("t.c", "heap.c", "-DALLOCATE=malloc", sanitizers=ADDRESS))


def test_a_version_script_does_not_keep_a_plugin_out(project):
    plugin = "int check(int n) { char *volatile row = malloc(1); row[n == 'b' ? 1 : 0] = 0; }"
    project.write("plugin.c", f"#include <stdlib.h>\n{plugin}")
    body = """void *plugin = dlopen("./plugin.so", RTLD_NOW);
      assert(plugin && !dlsym(RTLD_DEFAULT, "hidden"));
      ((int (*)(int))dlsym(plugin, "check"))(data[0]);"""
    project.write("t.c", program(body, "#include <dlfcn.h>\nint hidden;"))
    project.write("map", "V1 { global: main; local: *; };")
    shell("$CC -w -shared -fPIC plugin.c -o plugin.so")
    flags = "-D_GNU_SOURCE", "-rdynamic", "-Wl,--version-script,map"
    target = project.target("t.c", *flags, sanitizers=ADDRESS)
    target.find_plugins([b"a"])
    assert any(path.endswith("plugin.c") for path in target.fast.table.files)
    assert_only_b_fails(target)


@pytest.mark.parametrize("make", ["-c h.c; ar rc libh.a h.o", "-shared -fPIC h.c -o libh.so"])
def test_a_harness_in_a_library_is_found(project, make):
    inline = 'inline void say(void) { puts("ran"); }'
    project.write("h.c", harness(f"say(); {FAILS_ON_B}", inline))
    link = "$CC -fsanitize=fuzzer -L. -lh -Wl,-rpath,$PWD -o t"
    assert shell(f"$CC -O2 {make}; {link}; ./t h.c") == "ran\n"
    assert_only_b_fails(project.target("t"), FAST)
    assert_only_b_fails(project.target("-L.", "-lh"))


def test_an_ifunc_resolver_runs_before_the_sanitizers(project):
    test, extension = pick(
        x86_64=('(__builtin_cpu_init(), __builtin_cpu_supports("cmov"))', "popcnt"),
        aarch64=("is_there", "crc"),
    )
    before = f"""static int one(void) {{ return 1; }}
      static volatile int is_there = 1;
      static int has_it(void) {{ return {test}; }}
      static void *choose(void) {{ return has_it() ? one : NULL; }}
      int chosen(void) __attribute__((ifunc("choose")));
      __attribute__((target_clones("{extension}", "default"))) int cloned(void) {{ return 1; }}"""
    project.write("t.c", harness(f"assert(chosen() == cloned()); {FAILS_ON_B}", before))
    target = project.target("t.c", sanitizers=("address", "undefined", "memory"))
    assert_only_b_fails(target, FAST, *target.sanitized_builds())


def test_libcxx_has_the_same_clocks_and_its_strings_are_solved(project):
    if not find_library("c++"):
        pytest.skip("needs libc++")
    before = "".join(f"#include <{name}>\n" for name in ("chrono", "random", "string"))
    body = """using namespace std::chrono;
      static unsigned first = std::random_device()(), is_later;
      if (is_later++) assert(first == std::random_device()());
      assert(system_clock::to_time_t(system_clock::now()) == 1735689600);
      assert(steady_clock::now().time_since_epoch() < seconds(1));
      std::string text((const char *)data, size);
      if (text == "short one") abort();
      if (text == std::string("too long to lie in the string")) __builtin_trap();"""
    project.write("t.cc", harness(body, before))
    run = project.fuzz("t.cc", "--cflags=-stdlib=libc++", runs=5000)
    found = {Path(each["input"]).read_bytes() for each in run["findings"]}
    assert found == {b"short one", b"too long to lie in the string"}


def test_a_call_of_a_constant_address_is_a_finding(project):
    body = """if (size && *data == 'a') ((void (*)(void))0)();
      if (size && *data == 'b') return *((int *(*)(int))16)(1);
      if (size && *data == 'c') return *((int *(*)(int))0)(1);"""
    project.write("t.c", harness(body))
    run = project.fuzz("t.c", "-i", project.seeds("a", "b", "c", "d"), runs=10, sanitize="address")
    assert len(run["findings"]) == 3
