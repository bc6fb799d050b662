import re
import shutil
import subprocess

import pytest

from tests.project import harness, program

PARSER = """static int unused(int n) {
  return n + 1; // dropped
}
int exported(int n) { return n ? 1 : 2; }
static void deep(int n) {
  switch (n) { case 1: puts("1"); break; case 2: puts("2"); break; case 3: puts("3"); }
}
static void shared(int n) { if (n == 7) puts("7"); if (n == 8) puts("8"); if (n == 9) puts("9"); }
static void leave(void) { if (stdout) exit(0); }
"""
BODY = """  if (size == 0) return 0; // never empty
  if (data[0] == 'D') deep(size); // BUG
  if (data[0] == 'S') shared(1);
  if (data[0] == 'T') shared(2);
  if (data[0] == 'x') {
    leave(); // exits
    puts("after exit");
  }
  if (data[0] == 'c') {
    raise(SIGSEGV); // crashes
    puts("after crash");
  }
  for (size_t n = 0; n < size; n++)
    putchar('.'); // each byte"""


def lcov_lines(project):
    text = (project.root / "out.info").read_text()
    return {int(line): int(count) for line, count in re.findall(r"^DA:(\d+),(\d+)", text, re.M)}


@pytest.mark.parametrize("wrap", [harness, program])
def test_lines_are_true_to_the_source(project, wrap):
    project.write("t.c", wrap(BODY, PARSER))
    seeds = project.seeds("x", "c", "abc", "z" * 200)
    run = project.json("cov", "t.c", "-i", seeds, "--lcov", "out.info")
    lines = lcov_lines(project)
    expected = {"dropped": 0, "exported": 0, "never empty": 4, "exits": 1, "after exit": 0,
                "crashes": 1, "after crash": 0, "each byte": 203}  # fmt: skip

    assert {words: lines[project.line_of("t.c", words)] for words in expected} == expected
    assert run["lines"] == {"covered": sum(map(bool, lines.values())), "total": len(lines)}
    assert run["functions"] == {"covered": 2, "total": 6}
    assert run["branches"] == {"covered": 11, "total": 28}
    assert [each["function"] for each in run["unreachable"]] == ["unused", "exported"]


def test_blockers_are_ranked_by_what_only_they_lead_to(project):
    project.write("t.c", harness(BODY, PARSER))
    first, *others = project.json("cov", "t.c", "-i", project.seeds("abc", "a", ""))["blockers"]

    assert (first["line"], first["edges_behind"]) == (project.line_of("t.c"), 5)
    assert (first["inputs"], first["nearest_input"]) == (2, "seeds/001")
    assert sorted(each["edges_behind"] for each in others) == [1, 1, 1, 3]


def test_a_run_ends_with_its_top_blockers(project):
    project.write("t.c", harness('if (getenv("NO_SUCH_NAME")) deep(size); // BUG', PARSER))
    run = project.text("run", "t.c", "--runs", 100, "--sanitize", "none")
    assert f"5 edges behind t.c:{project.line_of('t.c')}" in run.out


def test_templates_are_summed_and_system_headers_left_out(project):
    project.write("twice.h", "template <class T, class U> T twice(T x, U) {\n  return x + x;\n}\n")
    body = "std::vector<int> v(size);\nreturn twice(v.size(), 1) + twice(1.0, 1);"
    project.write("t.cc", harness(body, '#include <vector>\n#include "twice.h"'))
    run = project.json("cov", "t.cc", "-i", project.seeds("a"), "--lcov", "out.info")
    record = (project.root / "out.info").read_text().split("twice.h")[1]

    assert [each["file"] for each in run["files"]] == [
        str(project.root / n) for n in ("t.cc", "twice.h")
    ]
    assert run["functions"] == {"covered": 2, "total": 2}
    assert re.search(r"^FNDA:2,.*twice<", record, re.M)
    assert "\nDA:2,2\n" in record
    assert len(project.json("cov", "t.cc", "-i", "seeds", "--system-headers")["files"]) > 2


def test_unstable_lines_are_named_but_set_up_code_is_not(project):
    body = 'static int calls;\nif (!calls++) puts("");\nif (calls % 2) puts(""); // BUG'
    project.write("t.c", harness(body))
    run = project.json("cov", "t.c", "-i", project.seeds("a"), "--mode", "persistent")
    assert [each["line"] for each in run["unstable"]] == [project.line_of("t.c")]


def test_fail_under_sets_the_exit_status(project):
    words = ["cov", project.write("t.c", harness(BODY, PARSER)), "-i", project.seeds("a")]
    assert [project.text(*words, "--fail-under", n).status for n in (10, 90)] == [0, 1]


@pytest.mark.skipif(not shutil.which("genhtml"), reason="needs lcov")
def test_genhtml_accepts_the_tracefile(project):
    project.write("t.c", harness(BODY, PARSER))
    run = project.json("cov", "t.c", "-i", project.seeds("a", "D"), "--lcov", "out.info")
    command = ["genhtml", "--branch-coverage", "out.info", "-o", "pages"]
    said = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "({covered} of {total} lines)".format(**run["lines"]) in said.stdout
    assert "({covered} of {total} branches)".format(**run["branches"]) in said.stdout


def test_a_relative_line_directive_starts_beside_its_source(project):
    name = project.root / project.write("gen/t.c", harness("", '#line 7 "grammar.y"'))
    run = project.json("cov", name, "-i", project.seeds("a"))
    assert [each["file"] for each in run["files"]] == [str(name.with_name("grammar.y"))]
