"""Aiming a run at a change."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import pyfuzz
from pyfuzz.diff.code_lines import CodeLines
from pyfuzz.diff.git import read_edits
from pyfuzz.diff.outline import Outline
from pyfuzz.passes import llvm, pipelines
from tests.project import HEADERS, PYFUZZ, harness

HEADER = """#define LIMIT 8
#define TWICE (2 * LIMIT)
#ifdef FAST
#define STEP 2
#else
#define STEP 1
#endif
static const int floor_ =
    10;
enum kind {
  FIRST,
  SECOND,
};
struct item {
  int weight;
  char name[4];
};
int parse(const uint8_t *data, size_t size);
int other(const uint8_t *data, size_t size);
"""
LIBRARY = f"""{HEADERS}#include "lib.h"
static const int widths[] = {{
  1, 2,
  3, 4,
}};
volatile int sink;
int unused(int n) {{
  return n + 1; // dead
}}
#ifdef _WIN32
int windows(void) {{
  int size = 1;
}}
#endif
int parse(const uint8_t *data, size_t size) {{
  struct item item = {{0}};
  char buffer[16];
  /* A comment. */
  if (size > TWICE) return 0; // macro
  if (size == 0) return 0;
  sink = widths[data[0] & 3]; // table
  sink = item.name[0]; // field
  sink = STEP; // step
  sink = floor_; // floor
  sink = SECOND; // enumerator
  if (getenv("NO_SUCH_NAME")) {{ // gate
    buffer[0] = 1; // local
    sink = 2;
  }}
  return 1;
}}
int other(const uint8_t *data, size_t size) {{ return size > 3; }}
"""
BUGS = f"""{HEADERS}volatile int sink;
void old(const uint8_t *data, size_t size) {{ if (size && data[0] == 'K') abort(); }}
void new(const uint8_t *data, size_t size) {{ if (size && data[0] == 'N') sink = 1; }}
"""
ALL = "a.c", "b.c", "lib.c"


def git(*words):
    settings = "-c", "user.name=test", "-c", "user.email=test@invalid"
    subprocess.run(["git", *settings, *words], check=True, capture_output=True)


def edit(name, old, new):
    text = Path(name).read_text()
    assert text.count(old) == 1
    Path(name).write_text(text.replace(old, new))


@pytest.fixture
def project(project):
    project.write("lib.h", HEADER)
    project.write("lib.c", LIBRARY)
    project.write("a.c", harness("parse(data, size);", '#include "lib.h"'))
    project.write("b.c", harness("other(data, size);", '#include "lib.h"'))
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "First")
    git("checkout", "-b", "change")
    return project


def test_a_line_without_code_counts_through_the_code_around_or_using_it(project):
    changes = [
        ("lib.h", "LIMIT 8", "LIMIT 9", ["// macro"]),
        ("lib.h", "name[4]", "name[2]", ["// field"]),
        ("lib.h", "#ifdef FAST", "#ifndef FAST", ["// step"]),
        ("lib.h", "    10;", "    20;", ["// floor"]),
        ("lib.h", "  FIRST,\n", "", ["// enumerator"]),
        ("lib.c", "3, 4,", "3, 5,", ["// table"]),
        ("lib.c", "  1, 2,\n", "", ["// table"]),
        ("lib.c", "buffer[16]", "buffer[4]", ["// macro", "// local"]),
        ("lib.c", "  if (size == 0) return 0;\n", "", ["// table"]),
        ("lib.c", "    sink = 2;\n", "", ["// local"]),
        ("lib.c", "n + 1", "n + 2", ["// dead"]),
        ("lib.c", "A comment.", "A longer\n comment.", []),
        ("lib.c", "sink = 2;", "sink=2; // Why.", []),
        ("lib.c", "int size = 1", "int size = 2", []),
    ]
    for file, old, new, markers in changes:
        edit(file, old, new)
        opened = pyfuzz.Project.open(pyfuzz.TargetSpec(("lib.c",)))
        code = CodeLines(opened.first.program.sources, [listing(opened.first)])
        lines = sorted(line for _, line in code.touched_by(read_edits("main", opened)))
        assert lines == [project.line_of("lib.c", each) for each in markers], (old, new)
        git("checkout", ".")


def listing(target):
    """The table of its one source, made in this process since there are many."""
    (bitcode,) = target.builder.bitcode()
    return pipelines.listing(llvm.read_bitcode(bitcode.read_bytes(), keep_dead_code=True))


def test_a_run_tells_what_it_executed_and_what_stands_in_the_way(project):
    before = project.fuzz(*ALL, "--diff", "main", runs=2000)
    assert before["diff"] == {"lines": 0, "covered": 0, "uncovered": []}
    assert "Nothing executable has changed" in before.err
    edit("lib.c", "data[0] & 3", "data[0] & 1")
    git("commit", "-am", "Second")
    git("checkout", "main")
    edit("lib.c", "size > 3", "size > 4")  # What the other branch has done since does not count.
    git("commit", "-am", "Elsewhere")
    git("checkout", "change")
    edit("lib.c", "sink = 2", "sink = 3")
    edit("lib.c", "n + 1", "n + 2")

    run = project.fuzz(*ALL, "--diff", "main", runs=2000)
    dead, shut = run["diff"]["uncovered"]
    assert (run["diff"]["lines"], run["diff"]["covered"]) == (3, 1)
    assert (dead["line"], dead["blocker"]) == (project.line_of("lib.c", "// dead"), None)
    assert shut["blocker"]["line"] == project.line_of("lib.c", "// gate")
    assert run["targets"][1]["execs"] - before["targets"][1]["execs"] < 20
    said = project.text("run", "out", "--diff", "main", "--runs", 0).out
    assert "Executed 1 of 3 changed lines" in said
    edit("b.c", "other(data", "undefined(data")
    assert project.fuzz(*ALL, "--diff", "main", runs=0)["failed"][0]["name"] == "b"
    assert project.json("cmin", "out", "-o", "pruned").status == 2
    assert f"lib.c:{shut['line']} behind lib.c:{shut['blocker']['line']}" in said


def test_aiming_finds_a_change_among_many_inputs_sooner(project):
    cases = "".join(f"case {n}: if (data[1] == {n}) sink += {n}; break;\n" for n in range(200))
    body = f"if (size < 8) return 0;\nswitch (data[0]) {{\n{cases}}}"
    project.write("wide.c", harness(body, "volatile int sink;"))
    git("add", ".")
    git("commit", "-m", "Wide")
    seeds = project.seeds(*(bytes([n, n]) * 4 for n in range(200)))
    edit(
        "wide.c",
        "sink += 77;",
        "assert((data[2] * data[5] * data[7] + 9) % 251);",
    )

    def executions(output, *words):
        run = project.fuzz("wide.c", "-i", seeds, "-o", output, *words, runs=300_000)
        found = [re.search(r"execs:(\d+)", each["input"])[1] for each in run["findings"]]
        return min(map(int, found), default=300_000)

    assert 5 * executions("aimed", "--diff", "HEAD") < executions("plain")


def test_what_git_cannot_tell_is_explained(project, monkeypatch, tmp_path_factory):
    assert "does not know the revision" in project.fuzz(*ALL, "--diff=--output=x")["error"]
    git("commit", "--allow-empty", "-m", "Second")
    git("clone", "--depth=1", "--no-single-branch", project.root.as_uri(), "shallow")
    monkeypatch.chdir("shallow")
    assert "git fetch --unshallow" in project.fuzz(*ALL, "--diff", "origin/main")["error"]
    monkeypatch.chdir(tmp_path_factory.mktemp("plain"))
    Path("t.c").write_text(harness(""))
    assert "inside the project's git" in project.fuzz("t.c", "--diff", "main")["error"]


def test_the_script_for_ci_runs_as_it_stands(project, monkeypatch):
    page = (Path(__file__).parents[1] / "docs/pull-requests.md").read_text()
    script = re.search(r"```sh\n(.*?)```", page, re.S)[1].replace("--time 5m", "--runs 5000")
    monkeypatch.setenv("PATH", str(Path(PYFUZZ).parent), prepend=os.pathsep)
    project.write("src/lib.c", BUGS)
    for name, call in (("old", "old(data, size);"), ("new", "new(data, size);")):
        project.write(f"fuzz/{name}.c", harness(call, "void old(), new();"))
    for name, data in (
        ("regressions/one", "x"),
        ("known-bugs/old/bug", "K"),
        ("corpus/new/1", "N"),
    ):
        project.write(name, data)
    git("add", "src", "fuzz")
    git("commit", "-m", "Base")
    git("update-ref", "refs/remotes/origin/main", "HEAD")
    edit("src/lib.c", "sink = 1", "assert(size < 2)")

    assert subprocess.run(["sh", "-ec", script]).returncode == 1
    results = json.loads(Path("out.sarif").read_text())["runs"][0]["results"]
    assert sorted(each["baselineState"] for each in results) == ["new", "unchanged"]
    assert b"N" in {each.read_bytes() for each in Path("corpus/new").iterdir()}
    assert any(Path("corpus/old").iterdir())


@given(
    st.lists(st.sampled_from([*"{};=()[]\"'\\\n#, ", "/*", "*/", "//", "define", "struct", "x"]))
)
def test_any_text_has_an_outline_with_its_lines(pieces):
    text = "".join(pieces)
    outline = Outline(text.encode())
    assert len(outline.lines) == text.count("\n") + 1
    assert all(name in text for n in range(len(outline.lines)) for name in outline.declared(n))
