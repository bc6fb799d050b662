"""pyfuzz-cc in real builds."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pyfuzz.compiler.sections import embedded_program
from pyfuzz.compiler.toolchain import find_toolchain
from tests.project import harness, program

LIBRARY = """
int parse(const unsigned char *data, unsigned long size) {
  if (size > 1 && data[0] == 'o') if (data[1] == 'k') return data[size]; // BUG
  return 0;
}
"""
DECLARED = "int parse(const unsigned char *, unsigned long);"
TOOL = program(
    "uint8_t *copy = malloc(size); parse(memcpy(copy, data, size), size); free(copy);", DECLARED
)


@pytest.fixture
def shell(project):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CC": "pyfuzz-cc", "CXX": "pyfuzz-c++"}

    def run(script, **more):
        done = subprocess.run(
            ["sh", "-ec", script], env=environment | more, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    project.write("src/parse.c", LIBRARY)
    project.write("src/tool.c", TOOL)
    return run


def assert_is_a_target(project, binary):
    """A copy of the binary alone is fuzzed, sanitized and reported on."""
    line = project.line_of("src/parse.c")
    shutil.copy(binary, "copy")
    shutil.rmtree("src")
    run = project.fuzz("copy", "-i", project.seeds("oj"), runs=5000, sanitize=None)
    (finding,) = run["findings"]
    assert (finding["kind"], finding["frames"][0]["line"]) == ("heap-buffer-overflow", line)
    files = {Path(each["file"]).name: each for each in project.json("cov", "out")["files"]}
    assert files["parse.c"]["branches"] == {"covered": 6, "total": 6}


BUILDS = {
    "make": """cd src; echo '-c -MD -MF parse.d -Werror -O2 parse.c' > args; $CC @args
        grep -q parse.c parse.d; ar rcT libp.a parse.o; $CC -c tool.c; $CC -r tool.o -o part.o
        $CXX -flto part.o -L. -lp -Wl,--gc-sections -s -o tool""",
    "shared": """cd src; echo 'V1 { global: parse; local: *; };' > map
        $CC -shared -fPIC parse.c -Wl,--version-script,map -Wl,-soname,libp.so.1 -o libp.so.1
        ln -s libp.so.1 libp.so; $CC tool.c -L. -lp '-Wl,-rpath,$ORIGIN' -o tool""",
    "cmake": """cd src; printf '%s\\n' 'cmake_minimum_required(VERSION 3.16)' 'project(p C CXX)' \
        'add_library(p SHARED parse.c)' 'add_executable(tool tool.c)' \
        'target_precompile_headers(tool PRIVATE <stdio.h>)' \
        'target_link_libraries(tool p)' > CMakeLists.txt; cmake -G Ninja . && ninja""",
    "meson": """cd src; printf '%s\\n' "project('p', 'c')" "p = static_library('p', 'parse.c')" \
        "executable('tool', 'tool.c', link_with: p)" > meson.build
        meson setup build; ninja -C build; cp build/tool .""",
    "autotools": """cd src; printf '%s\\n' 'AC_INIT([p], [1])' 'AM_INIT_AUTOMAKE([foreign])' \
        'LT_INIT' 'AC_CONFIG_HEADERS([config.h])' 'AC_CHECK_FUNCS([strlcpy memmem no_such])' \
        'AC_CONFIG_FILES([Makefile])' AC_OUTPUT > configure.ac
        printf '%s\\n' 'lib_LTLIBRARIES = libp.la' 'libp_la_SOURCES = parse.c' \
        'bin_PROGRAMS = tool' 'tool_LDADD = libp.la' > Makefile.am
        autoreconf -i; mkdir plain; (cd plain; CC=$CLANG ../configure); ./configure; make
        cmp config.h plain/config.h""",
}


@pytest.mark.parametrize(
    "kind",
    [pytest.param(n, marks=[pytest.mark.slow] * (n in ("autotools", "meson"))) for n in BUILDS],
)
def test_a_build_needs_only_cc_and_cxx(project, shell, kind):
    if kind == "autotools" and not (shutil.which("autoreconf") and shutil.which("libtoolize")):
        pytest.skip("needs autoconf, automake and libtool")
    shell(BUILDS[kind] + "\necho fine | ./tool", CLANG=str(find_toolchain().clang))
    if kind == "autotools":
        assert project.json("edges", "src/tool").status == 0
    assert_is_a_target(project, "src/.libs/tool" if kind == "autotools" else "src/tool")


def test_objects_from_other_compilers_and_assembly_come_along(project, shell):
    project.write("src/tool.c", TOOL.replace("  return 0;\n}", "return one() - two() + 1;}")
                  .replace(DECLARED, DECLARED + "int one(), two();"))  # fmt: skip
    project.write("src/one.S", "#define N 1\n.globl one\none: mov $N, %eax\nret\n")
    project.write("src/two.c", "int two(void) { return 2; }")
    shell("cd src; gcc -c two.c; $CC -c parse.c; ar rc lib.a two.o parse.o; $CC tool.c one.S lib.a")
    assert_is_a_target(project, "src/a.out")


@pytest.mark.parametrize(
    ("flags", "sections"), [("-m32", 1), ("-target powerpc64-linux-gnu", 1), ("", 66_000)]
)
@pytest.mark.slow
def test_any_kind_of_object_takes_the_artefact(project, shell, flags, sections):
    project.write("many.c", "".join(f"int v{n} = 1;" for n in range(sections)))
    linker = find_toolchain().tool("ld.lld")
    assert not shell(f"$CC {flags} -fdata-sections -c many.c; {linker} -e0 many.o -o linked")
    assert embedded_program(Path("linked").read_bytes(), "linked") is not None


@pytest.mark.parametrize(
    "command",
    [
        "--version",
        "-dumpmachine",
        "-E -P src/parse.c",
        "-M src/parse.c",
        "-Werror -c -x assembler /dev/null -o /dev/null",
        "-Werror -fno-such-flag -c src/parse.c",
        "-c missing.c",
        "src/parse.c",
        "-static src/parse.c src/tool.c",
    ],
)
def test_it_answers_as_clang_does(project, shell, command):
    script = (
        f"$CC {command} 2>&1 | sed 's/-[0-9a-f]*[.]o//g'; $CC {command} >/dev/null 2>&1 || echo $?"
    )
    assert shell(script) == shell(script, CC=str(find_toolchain().clang))


@pytest.mark.parametrize("engine", ["-fsanitize=fuzzer", "-lFuzzingEngine"])
def test_an_oss_fuzz_build_script_works(project, shell, engine):
    body = """
      #ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
      std::string text = FuzzedDataProvider(data, size).ConsumeRemainingBytesAsString();
      if (text == "from the zip, from the dict") abort();
      puts(text.c_str());
      #endif"""
    project.write("src/fuzz.cc", harness(body, "#include <fuzzer/FuzzedDataProvider.h>"))
    project.write("out-dir/fuzz.dict", '", from the dict"')
    shutil.make_archive("out-dir/fuzz_seed_corpus", "zip", project.seeds("from the zip"))
    script = """$CXX $CXXFLAGS -c src/fuzz.cc; $CXX $CXXFLAGS fuzz.o $ENGINE -o out-dir/fuzz
        out-dir/fuzz -runs=1 seeds/000"""
    said = shell(script, CXXFLAGS="-O1 -fsanitize=address,fuzzer-no-link", ENGINE=engine)
    assert said.startswith("from the zip\nRunning: ")
    assert project.fuzz("out-dir/fuzz", runs=20_000).kinds == ["abort"]


@pytest.mark.slow
def test_each_shared_library_has_ids_of_its_own(project, shell):
    for name in "abc":
        code = "int check(int n) { static volatile int sink; if (n == 'x') sink++; return sink; }"
        project.write(
            f"{name}/{name}.c", code.replace("check", "linked" if name == "c" else "check")
        )
    body = """linked(data[1]);
      if (data[0] == 'a' || data[0] == 'b') {
        void *plugin = dlopen(data[0] == 'a' ? "./a/plugin.so" : "b/plugin.so", RTLD_NOW);
        ((int (*)(int))dlsym(plugin, "check"))(data[1]);
      }"""
    project.write("t.c", program(body, "#include <dlfcn.h>\nint linked(int);"))
    shell("""for n in a b c; do $CC -shared -fPIC $n/$n.c -o $n/plugin.so; done
        mv c/plugin.so libc2.so; $CC t.c -L. -lc2 -ldl -o tool""")

    run = project.fuzz("tool", runs=60_000)
    edges = project.json("edges", "out")["edges"]
    maps = [
        project.json("showmap", "out", "-i", project.write("in", n))["edges"] for n in ("ax", "bx")
    ]
    files = {str(each["id"]): Path(each["file"]).name for each in edges}

    assert run["edges_covered"] == run["edges_total"] == len(edges) == len(files)
    assert [{files[edge] for edge in each} for each in maps] == [
        {"t.c", "c.c", n} for n in ("a.c", "b.c")
    ]
    assert project.json("cov", "out")["functions"] == {"covered": 4, "total": 4}
