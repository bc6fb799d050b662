"""Several harnesses in one run."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import pyfuzz
from pyfuzz.campaign.turns import Turns
from pyfuzz.compiler import modules
from tests.project import HEADERS, PYFUZZ, harness, wait_until

DECLARATIONS = "int parse(const uint8_t *, size_t);\nint render(const uint8_t *, size_t);\n"
LIBRARY = f"""{HEADERS}
int parse(const uint8_t *data, size_t size) {{
  if (size > 1 && data[0] == 'P' && data[1] == '!') abort(); // BUG
  return size > 2 && data[2] == 'x';
}}
int render(const uint8_t *data, size_t size) {{
  if (size > 0 && data[0] == 'R') *(volatile int *)0 = 1;
  return 0;
}}
int nobody_calls(int n) {{ return n ? 1 : 2; }}
"""
ALL = "a.c", "b.c", "c.c", "lib.c"
TOOLS = Path(PYFUZZ).parent


@pytest.fixture
def project(project, monkeypatch):
    project.write("lib.c", LIBRARY)
    project.write("a.c", harness("parse(data, size);", DECLARATIONS))
    project.write("b.c", harness("if (size) parse(data + 1, size - 1);", DECLARATIONS))
    project.write("c.c", harness("render(data, size);", DECLARATIONS))
    monkeypatch.setenv("PATH", str(TOOLS), prepend=os.pathsep)
    return project


def reached_by(run):
    return {each["kind"]: sorted(each["targets"]) for each in run["findings"]}


def names(run):
    return [each["name"] for each in run["targets"]]


def test_one_campaign_serves_every_command(project):
    run = project.fuzz(*ALL, "--sarif", "out.sarif")
    assert reached_by(run) == {"abort": ["a", "b"], "segv": ["c"]}
    assert (names(run), run["execs"]) == (["a", "b", "c"], 20_000)
    assert sum(each["execs"] for each in run["targets"]) == 20_000
    assert all(any(Path(each["corpus_dir"]).iterdir()) for each in run["targets"])
    assert len(json.loads(Path("out.sarif").read_text())["runs"][0]["results"]) == 2
    for command in ("status", "findings", "replay"):
        assert reached_by(project.json(command, "out")) == reached_by(run)
    assert project.json("status", "out")["targets"] == run["targets"]

    coverage = project.json("cov", "out")
    assert [each["function"] for each in coverage["unreachable"]] == ["nobody_calls"]
    assert coverage["functions"] == {"covered": 5, "total": 6}

    project.json("findings", "out", "--export", "known")
    assert sorted(each.parent.name for each in Path("known").glob("*/*"))[1:] == ["c"]
    again = project.fuzz("out", "--known", "known", "--stop-on-finding", runs=3000)
    assert (again.status, again["known_passing"], again["execs"]) == (0, [], 23_000)
    assert project.json("replay", *ALL, "-i", "known", "--sanitize", "none")["inputs"] == 2

    crash = next(each["input"] for each in run["findings"] if each["kind"] == "segv")
    assert project.json("tmin", "out", "-i", crash, "-o", "small")["kind"] == "segv"
    assert "takes one harness" in project.json("edges", "out")["error"]
    assert project.json("cmin", "out", "-o", "pruned")["features_lost"] == 0
    assert sorted(each.name for each in Path("pruned").iterdir()) == ["a", "b", "c"]


def test_harnesses_may_come_and_go(project):
    alone = project.fuzz("a.c", "lib.c")
    corpus = project.corpus()
    both = project.fuzz("c.c", "a.c", "lib.c", runs=5000)
    assert project.corpus("out/targets/a")[: len(corpus)] == corpus
    assert both["execs"] == alone["execs"] + 5000
    assert reached_by(project.fuzz("c.c", "lib.c", runs=0)) == {"segv": ["c"]}
    assert reached_by(project.fuzz("a.c", "c.c", "lib.c", runs=0)) == reached_by(both)


@pytest.mark.parametrize("fault", ['#include "gone.h"', "not C", "int gone(); int (*f)() = gone;"])
def test_a_harness_that_does_not_build_is_named_and_the_rest_run(project, fault):
    project.write("b.c", harness("f();", "extern int (*f)();\n" + fault))
    run = project.fuzz("b.c", "a.c", "lib.c", runs=0)
    assert (run.status, names(run), run["failed"][0]["name"]) == (2, ["a"], "b")
    assert "The harness b is left out" in run.err
    assert project.fuzz("b.c", "a.c", "lib.c").status == 1
    project.write("b.c", harness(""))
    assert names(project.fuzz("out", runs=0)) == ["b", "a"]


def test_an_error_in_shared_code_is_one_plain_error(project):
    project.write("lib.c", "not C")
    run = project.fuzz(*ALL)
    assert (run.status, Path("out").exists()) == (2, False)
    assert "Could not compile lib.c" in run["error"]


def test_a_file_that_only_calls_the_entry_point_is_shared(project):
    project.write("lib.c", LIBRARY + "int LLVMFuzzerTestOneInput(const uint8_t *, size_t);\n")
    assert list(pyfuzz.Project.open(pyfuzz.TargetSpec(("a.c", "lib.c"))).targets) == ["a"]
    project.write("x/a.c", harness(""))
    opened = pyfuzz.Project.open(pyfuzz.TargetSpec(("x/a.c", "a.c", "lib.c")))
    assert list(opened.targets) == ["x-a", f"{project.root.name}-a"]


def test_an_overrun_of_two_harnesses_copies_is_one_finding(project):
    project.write("over.c", "int over(char *p, long n) { return n > 1 && *p == 'O' ? p[n] : 0; }")
    body = "char *p = malloc(size); memcpy(p, data, size);\nover(p, size); free(p);"
    for name in ("a.c", "b.c"):
        project.write(name, harness(body, "int over(char *, long);"))
    run = project.json("replay", "a.c", "b.c", "over.c", "-i", project.seeds("Ox"),
                       "--sanitize", "address")  # fmt: skip
    assert reached_by(run) == {"heap-buffer-overflow": ["a", "b"]}


def test_two_harnesses_misuse_of_a_helper_is_two_findings(project):
    project.write("put.c", "void put(char *to, int n) { for (int i = 0; i < n; i++) to[i] = 1; }")
    for name, size in (("a.c", 4), ("b.c", 10)):
        project.write(name, harness(f"put(malloc({size}), 20);", "void put(char *, int);"))
    words = "a.c", "b.c", "put.c", "-i", project.seeds("x"), "--sanitize", "address"
    assert [each["targets"] for each in project.json("replay", *words)["findings"]] == [
        ["a"],
        ["b"],
    ]


def test_further_workers_take_turns_too(project):
    stats = Path("pyfuzz-out/a/targets/c/default/fuzzer_stats")
    with project.spawn("run", *ALL, "-j", 2, "--sanitize", "none", "--json") as process:
        wait_until(lambda: stats.exists() and "workers           : 2" in stats.read_text())
        wait_until(lambda: len(project.json("status", "pyfuzz-out/a")["findings"]) == 2)
        process.terminate()
        assert set(reached_by(json.loads(process.communicate()[0]))) == {"abort", "segv"}


def test_a_seeded_run_repeats(project):
    first, second = (project.fuzz(*ALL, "-o", name, runs=9000) for name in ("one", "two"))
    assert [each["execs"] for each in first["targets"]] == [n["execs"] for n in second["targets"]]
    assert project.corpus("one/targets/b") == project.corpus("two/targets/b")


def test_time_goes_to_the_harnesses_that_still_find_things():
    turns, spent = Turns(map(str, range(10))), dict.fromkeys(map(str, range(10)), 0)
    for _ in range(2000):
        spent[name := turns.choose()] += 1
        turns.record(name, 1, edges=name in "01" or spent[name] < 3)
    assert spent["0"] + spent["1"] > 1600
    assert min(spent.values()) > 20


def test_a_directory_of_binaries_is_its_harnesses(project):
    project.write("tool.c", "int main(void) { return 0; }")
    project.write("bin/c_seed_corpus/readme", "R")
    project.write("bin/c.options", "[libfuzzer]\ntimeout = 7\n")
    script = """pyfuzz-cc -c lib.c && pyfuzz-cc tool.c -o bin/tool
    for name in a c; do pyfuzz-cc -fsanitize=fuzzer $name.c lib.o -o bin/$name; done"""
    subprocess.run(["sh", "-ec", script], check=True)
    run = project.fuzz("bin")
    assert (names(run), reached_by(run)) == (["a", "c"], {"abort": ["a"], "segv": ["c"]})
    stored = [Path(f"out/targets/{n}/default/campaign.json").read_text() for n in "ac"]
    assert [json.loads(each)["target"]["run"]["timeout_ms"] for each in stored] == [1000, 7000]
    assert names(project.fuzz("bin/c", "bin/a", runs=0)) == ["c", "a"]
    assert "holds no harness" in project.fuzz("bin/c_seed_corpus")["error"]


def test_a_split_build_is_shared_and_outlasts_an_edit(project, monkeypatch):
    def passes(run):
        return len(re.findall(r"^run the fast passes", run.err, re.M)), run.err.count(
            "compile lib.c"
        )

    monkeypatch.setattr(modules, "MAX_REPEATED_BYTES", 0)
    project.write("lib.c", f"{LIBRARY}// {project.root}")
    project.write("broken.c", "int gone(void); int unused(void) { return gone(); }")
    subprocess.run(
        "pyfuzz-cc -c lib.c broken.c && ar rc lib.a lib.o broken.o", shell=True, check=True
    )
    words = "a.c", "c.c", "lib.a", "-v"
    run = project.fuzz(*words, sanitize="address")
    assert reached_by(run) == {"abort": ["a"], "segv": ["c"]}
    assert [each["edges_total"] for each in run["targets"]] == [10, 6]
    assert passes(run)[1] == 2  # Once as bitcode, and once with the sanitizer.

    project.write("c.c", harness("if (size > 9) render(data, size);", DECLARATIONS))
    assert passes(project.fuzz(*words, runs=0, sanitize="address")) == (1, 0)
    coverage = project.json("cov", "out")
    assert {each["function"] for each in coverage["unreachable"]} == {"nobody_calls", "unused"}


def database(*entries):
    records = [
        {"directory": str(Path("build").absolute()), "file": f"../{file}", "command": command}
        for file, flags in entries
        for command in [f"ccache /usr/bin/gcc {flags} -o {file}.o -c ../{file}"]
    ]
    return json.dumps(records)


def test_a_database_gives_each_file_its_flags(project):
    project.write("include/limit.h", "#define LIMIT WANTED\n")
    project.write("lib.c", '#include "limit.h"\n' + LIBRARY.replace("'R'", "LIMIT"))
    project.write("tool.c", "int render(); int main(void) { return render(); }")
    project.write("test/stub.c", "int render(void) { return 0; }")
    project.write("test/main.c", "int render(); int main(void) { return render(); }")
    project.write(
        "plugin.c", HEADERS + 'void __attribute__((constructor)) add(void) { puts("plug"); }'
    )
    flags = r"-I../include -DWANTED=\'Q\' -fconserve-stack -flto=auto -Werror"
    entries = [
        (name, "-O2") for name in ("test/stub.c", "test/main.c", "tool.c", "a.c", "c.c", "plugin.c")
    ]
    name = project.write(
        "build/compile_commands.json", database(*entries, ("lib.c", flags), ("gen.c", ""))
    )

    run = project.fuzz(name)
    assert (names(run), reached_by(run)) == (["a", "c"], {"abort": ["a"], "segv": ["c"]})
    assert Path(run["findings"][0]["input"]).read_bytes() == b"Q"
    assert "gen.c of compile_commands.json cannot be compiled" in run.err
    project.write("new.c", harness("render(data, size);", '#include "limit.h"\n' + DECLARATIONS))
    target = pyfuzz.Project.open(pyfuzz.TargetSpec((name, "new.c"))).first
    assert sorted(Path(each.name).name for each in target.program.parts) == [
        "lib.c",
        "new.c",
        "plugin.c",
    ]


def test_each_program_of_a_database_is_a_harness_with_all_its_sources(project):
    project.write("init.c", "int LLVMFuzzerInitialize(void) { return MODE; }")
    records = [
        {
            "directory": str(project.root),
            "file": file,
            "arguments": ["cc", f"-DMODE={mode}", "-o", output],
        }
        for mode, name in enumerate(("one", "two"))
        for file in ("a.c", "init.c")
        for output in [f"CMakeFiles/{name}.dir/{file}.o"]
    ]
    records.append({"directory": ".", "file": "lib.c", "command": "cc -o libx.a.p/lib.o"})
    name = project.write("compile_commands.json", json.dumps(records))
    targets = pyfuzz.Project.open(pyfuzz.TargetSpec((name,))).targets
    parts = {
        n: [(Path(it.name).name, it.flags) for it in targets[n].program.parts] for n in targets
    }
    assert parts == {
        name: [("a.c", flags), ("init.c", flags), ("lib.c", [])]
        for name, flags in (("one", ["-D", "MODE=0"]), ("two", ["-D", "MODE=1"]))
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "not a compilation database"), ("[]", "lists no C"), ('{"a": 1}', "not a compilation"),
     ('[{"file": "a.c"}]', "has no 'directory'"), (database(("moved.c", "")), "is not there")],
)  # fmt: skip
def test_a_bad_database_is_refused(project, text, cause):
    assert cause in project.fuzz(project.write("compile_commands.json", text))["error"]


@pytest.mark.skipif(not shutil.which("cmake", path=TOOLS), reason="needs cmake")
def test_the_cmake_module_adds_a_test_of_the_regressions(project):
    project.write("regressions/a/old", "P!")
    project.write("CMakeLists.txt", """cmake_minimum_required(VERSION 3.20)
project(sample C)
add_library(sample lib.c)
enable_testing()
find_package(pyfuzz REQUIRED)
pyfuzz_add_harness(a a.c LIBRARIES sample OPTIONS --sanitize none)
pyfuzz_add_harness(c c.c LIBRARIES sample)
""")  # fmt: skip
    configure = 'cmake -B build -G Ninja -Dpyfuzz_DIR="$(pyfuzz --cmake-dir)"'
    subprocess.run(f"{configure} && cmake --build build", shell=True, check=True)

    def outcomes():
        said = subprocess.run(["ctest", "--test-dir", "build"], capture_output=True, text=True)
        return re.findall(r"Test +#\d: \w \W+(\w+)", said.stdout)

    assert outcomes() == ["Failed", "Skipped"]
    project.write("lib.c", LIBRARY.replace("abort();", "return 0;"))
    assert outcomes() == ["Passed", "Skipped"]
