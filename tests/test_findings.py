"""Each kind of bug is found, named, placed, and reported once."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from tests.project import harness, program

BUGS = {
    "heap": ("heap-buffer-overflow", "char *p = malloc(8);\np[8] = 1; // BUG\nfree(p);"),
    "stack": ("stack-buffer-overflow", "char b[4];\nb[3 + size] = 1; // BUG"),
    "global": ("global-buffer-overflow", "static int g[4];\ng[3 + size] = 1; // BUG"),
    "past the input": ("heap-buffer-overflow", "uint8_t next = data[size]; // BUG"),
    "use after free": ("heap-use-after-free", "char *p = malloc(8); free(p);\n*p = 1; // BUG"),
    "double free": ("double-free", "char *p = malloc(8); free(p);\nfree(p); // BUG"),
    "signed": ("signed-integer-overflow", "int n = 2147483647;\nn += data[0]; // BUG"),
    "division": ("fpe", "int n = 1 / (data[0] - 'B'); // BUG"),
    "null": ("segv", "int *p = 0;\n*p = 1; // BUG"),
    "null call": ("segv", "void (*f)(void) = 0;\nf(); // BUG"),
    "recursion": ("stack-overflow", "return 1 + LLVMFuzzerTestOneInput(data, size); // BUG"),
    "assertion": ("abort", "assert(size == 0); // BUG"),
    "leak": ("leak", 'char *p = strdup("lost"); // BUG\np = 0;'),
    "loop": ("timeout", "for (;;) {} // BUG"),
    "huge": ("out-of-memory", "free(malloc(3ull << 30)); // BUG"),
    "unread copy": ("stack-buffer-overflow", 'char b[4], *s = "too long";\nstrcpy(b, s); // BUG'),
}


def the_finding(project, run, name="t.c"):
    (finding,) = run["findings"]
    assert run.status == 1
    assert finding["frames"][0]["file"] == str(project.root / name)
    assert finding["frames"][0]["line"] == project.line_of(name)
    return finding


@pytest.mark.parametrize("bug", BUGS)
def test_default_options_find(project, bug):
    kind, body = BUGS[bug]
    project.write("t.c", harness(f"if (size && data[0] == 'B') {{\n{body}\n}}"))
    run = project.fuzz("t.c", "--timeout", 200, runs=5000, sanitize=None)
    finding = the_finding(project, run)
    assert (finding["kind"], finding["reproducible"]) == (kind, True)
    assert Path(finding["input"]).read_bytes() == b"B"


@pytest.mark.parametrize("bug", ["heap", "leak", "signed", "loop"])
def test_main_programs_give_the_same_findings(project, bug):
    kind, body = BUGS[bug]
    project.write("t.c", program(f"if (size && data[0] == 'B') {{\n{body}\n}}"))
    run = project.fuzz("t.c", "--timeout", 200, "-i", project.seeds("B"), runs=50, sanitize=None)
    assert the_finding(project, run)["kind"] == kind


def test_an_overflow_that_depends_only_on_a_length(project):
    body = "char b[200];\nif (size) memset(b, 0, data[0]); // BUG"
    run = project.json(
        "run", project.write("t.c", harness(body)), "--stop-on-finding", "--time", 60
    )
    assert the_finding(project, run)["kind"] == "stack-buffer-overflow"


def test_an_uncaught_exception_is_placed_at_its_throw(project):
    body = 'if (size == 2) throw std::runtime_error("no good"); // BUG'
    project.write("t.cc", harness(body, "#include <stdexcept>"))
    finding = the_finding(project, project.fuzz("t.cc", runs=300, sanitize=None), "t.cc")
    assert finding["kind"] == "abort"
    assert "no good" in finding["message"]


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (
            "stack-overflow",
            "volatile char b[99];\nb[1] = LLVMFuzzerTestOneInput(data, size); // BUG",
        ),
        ("out-of-memory", "for (;;) memset(kept = malloc(1 << 20), 1, 1 << 20); // BUG"),
        ("timeout", "pause(); // BUG"),
    ],
)
def test_limits_hold_without_sanitizers(project, kind, body):
    project.write("t.c", harness(f"if (size == 1) {{\n{body}\n}}", "void *volatile kept;"))
    timeout = 100 if kind == "timeout" else 5000
    run = project.fuzz("t.c", "--memory", 64, "--timeout", timeout, runs=100)
    assert the_finding(project, run)["kind"] == kind


THREE_BUGS = """
static void overflow(int n) { char *p = malloc(4); p[4 + n % 8] = 0; free(p); }
static void stop(int n) { if (n >= 0) abort(); }
static void null(int n) { *(volatile int *)(long)(n & 64) = 1; }
static void descend(const uint8_t *data, size_t size, int depth) {
  if (!size || depth > 5) return;
  switch (*data % 16) {
    case 0: overflow(depth); break;
    case 1: overflow(size); break;
    case 2: stop(depth); break;
    case 3: if (depth) stop(1); else null(0); break;
    case 4: null(size); break;
    case 5: case 6: descend(data + 1, size - 1, depth + 1); break;
    case 7: descend(data + 1, size - 1, depth + 2); break;
  }
}"""


def test_three_bugs_along_many_paths_are_three_findings(project):
    project.write("t.c", harness("descend(data, size, 0);", THREE_BUGS))
    run = project.fuzz("t.c", runs=10_000, sanitize=None)
    assert run.kinds == ["abort", "heap-buffer-overflow", "segv"]
    assert len(list((project.root / "out/default/crashes").iterdir())) == 3
    assert max(finding["count"] for finding in run["findings"]) > 50


@pytest.mark.parametrize(("shallow", "kind"), [("abort()", "abort"), ("for (;;)", "timeout")])
def test_a_shallow_bug_does_not_hide_a_deeper_one(project, shallow, kind):
    body = f"if (size < 3) return 0;\nif (data[0] % 10 == 0) {shallow};\n"
    body += "if (data[1] == 'o') if (data[2] == 'k') *(int *)0 = 0;"
    run = project.fuzz(project.write("t.c", harness(body)), "--timeout", 200, runs=5000)
    assert run.kinds == sorted([kind, "segv"])


def test_undefined_behaviour_does_not_hide_the_memory_error_behind_it(project):
    body = "int n = 2147483647;\nn += 1 + (int)size;\nif (size == 3) n = data[3];"
    run = project.fuzz(project.write("t.c", harness(body)), runs=2000, sanitize=None)
    assert run.kinds == ["heap-buffer-overflow", "signed-integer-overflow"]


def test_handlers_and_masks_hide_no_crash_or_hang(project):
    body = """
      sigset_t all; sigfillset(&all);
      signal(SIGSEGV, quit); signal(SIGALRM, SIG_IGN); signal(SIGCHLD, SIG_IGN);
      if (size > 1) sigprocmask(SIG_BLOCK, &all, 0);
      if (size == 1) *(int *)0 = 1;
      if (size == 2) *(int *)8 = 1;
      while (size == 3) {}"""
    project.write("t.c", harness(body, "static void quit(int signal) { _exit(0); }"))
    seeds = project.seeds("a", "ab", "abc")
    run = project.fuzz("t.c", "-i", seeds, "--timeout", 100, runs=10, sanitize=None)
    assert run.kinds == ["segv", "segv", "timeout"]
    assert all(finding["frames"] for finding in run["findings"])


def test_a_handler_that_mends_its_fault_is_no_finding(project):
    before = """#include <sys/mman.h>
      static char *page;
      static void mend(int signal) { mprotect(page, 4096, PROT_READ | PROT_WRITE); }"""
    body = """signal(SIGSEGV, mend);
      page = mmap(0, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      *(volatile char *)page = 1; munmap(page, 4096);"""
    assert project.fuzz(project.write("t.c", harness(body, before)), runs=500).kinds == []


@pytest.mark.parametrize(
    "body",
    [
        "static int armed;\nif (size == 1 && armed) abort(); // BUG\nif (size == 7) armed = 1;",
        "static int calls;\nif (++calls == 300) abort(); // BUG",
    ],
)
def test_a_crash_that_needs_earlier_inputs_keeps_them(project, body):
    project.write("t.c", harness(body))
    finding = the_finding(project, project.fuzz("t.c", "--mode", "persistent", runs=2000))
    earlier = list(Path(finding["earlier_inputs"]).iterdir())

    assert not finding["reproducible"]
    assert len(earlier) == (1 if "armed" in body else 299)
    assert project.json("replay", "out", "-i", finding["input"]).kinds == ["abort"]
    assert project.json("replay", "t.c", "-i", finding["input"]).kinds == []


def test_the_report_shows_the_bug_and_its_commands_work(project):
    body = r"""puts("hello \033[2J");
if (size == 2) abort(); // [bold]BUG
if (size == 3) *(int *)0 = 0;"""
    project.write("t.c", harness(body))
    project.fuzz("t.c", runs=500)
    report = project.text("findings", "out", "--sarif", "out.sarif")
    commands = [
        line.split(None, 2)[2] for line in report.out.splitlines() if "pyfuzz replay" in line
    ]
    replayed = project.text(*shlex.split(commands[0]))
    results = json.loads((project.root / "out.sarif").read_text())["runs"][0]["results"]
    places = {each["ruleId"]: each["locations"][0]["physicalLocation"] for each in results}

    assert report.status == replayed.status == 1
    assert "| if (size == 2) abort(); // [bold]BUG" in report.out
    assert "'00'  (2 bytes)" in report.out
    assert places["abort"]["artifactLocation"]["uri"] == "t.c"
    assert places["abort"]["region"]["startLine"] == project.line_of("t.c")
    assert "hello \\x1b[2J" in project.text("replay", "out", "-i", "t.c").err


def test_after_a_fix_the_campaign_says_what_is_gone(project):
    project.write("t.c", harness("if (size == 2) abort();\nif (size == 3) *(int *)0 = 0;"))
    project.fuzz("t.c", runs=500)
    project.write("t.c", harness("\n\n\nif (size == 3) *(int *)0 = 0;"))
    replayed = project.json("replay", "out")

    assert (replayed.kinds, [each["kind"] for each in replayed["gone"]]) == (["segv"], ["abort"])
    assert project.fuzz("out", runs=500).kinds == project.json("findings", "out").kinds == ["segv"]


def test_a_fixed_bug_that_comes_back_by_another_input_is_open_again(project):
    kinds = []
    for size in (2, 999_999, 5):
        project.write("t.c", harness(f"if (size == {size}) abort();"))
        kinds.append(project.fuzz("t.c", "--max-len", 9, runs=500).kinds)
    assert kinds == [["abort"], [], ["abort"]]
    assert project.json("findings", "out").kinds == ["abort"]


def test_a_findings_input_that_now_shows_another_bug_is_a_new_finding(project):
    project.write("t.c", harness("if (size == 2) abort();"))
    assert project.fuzz("t.c", runs=500).kinds == ["abort"]
    project.write("t.c", harness("if (size == 2) *(int *)0 = 0;"))
    assert project.fuzz("t.c", runs=0).kinds == ["segv"]


def test_each_crash_is_counted_once_however_often_the_counts_are_saved(project):
    """The run takes over a second, so they are saved in its course and at its end."""
    project.write("t.c", harness("if (size == 9) abort();\nusleep(5000);"))
    seeds = project.seeds("", *(letter * 9 for letter in "abc"))
    run = project.fuzz("t.c", "-i", seeds, "--max-len", 4, runs=400)
    assert [each["count"] for each in run["findings"]] == [3]


def test_a_new_hang_is_not_taken_for_a_repeat_of_a_frequent_one(project):
    project.write("t.c", harness("while (size == 2) {}\nwhile (size == 3) {}"))
    seeds = project.seeds("", "aa", "bb", "ccc")
    assert project.fuzz("t.c", "-i", seeds, "--timeout", 50, runs=0).kinds == ["timeout"] * 2


def test_a_run_that_ends_in_an_error_keeps_the_crashes_that_it_had(project):
    project.write("t.c", harness("if (size == 2) abort();"))
    project.write("m.py", "def post_process(data): raise ValueError")
    assert project.fuzz("t.c", "-i", project.seeds("a", "ab"), "--mutator", "m.py").status == 2
    assert project.json("findings", "out").kinds == ["abort"]


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
def test_gdb_stops_at_the_bug(project):
    project.write("t.c", harness("return data[size]; // BUG"))
    with project.spawn("replay", "t.c", "-i", "t.c", "--gdb", stdin=-1) as process:
        out, _ = process.communicate("")
    assert f"t.c:{project.line_of('t.c')}" in out


def test_tmin_keeps_the_bug_that_it_started_with(project):
    body = """
      if (size < 3) abort();
      const uint8_t *at = memchr(data, '<', size - 1);
      if (at && at[1] == '!' && data[size - 1] == '>') *(int *)0 = 0;"""
    project.write("t.c", harness(body))
    project.write("big", b"x" * 60_000 + b"<!" + b"y" * 40_000 + b">")
    run = project.json("tmin", "t.c", "-i", "big", "-o", "small")
    assert (run["bytes_in"], run["bytes_out"]) == (100_003, 3)
    assert (project.root / "small").read_bytes() == b"<!>"
    assert project.json("tmin", "t.c", "-i", "big", "-o", "big").status == 2


@pytest.mark.parametrize("other_bug", ["", "if (size < 9) free(block);"])
def test_tmin_keeps_an_overflow_whose_check_may_serve_another_bug(project, other_bug):
    body = f"""char *volatile block = malloc(4);
      {other_bug}
      block[size && data[size - 1] == '!' ? 4 : 0] = 1;
      free(block);"""
    project.write("t.c", harness(body))
    run = project.json("tmin", "t.c", "-i", project.write("big", "x" * 999 + "!"), "-o", "small")
    assert run["kind"] == "heap-buffer-overflow"
    assert (project.root / "small").read_bytes() == b"0" * 8 * bool(other_bug) + b"!"


def test_tmin_keeps_the_edges_of_an_input_that_ends_well(project):
    body = """static int warm; if (!warm++) sink++;
      for (size_t n = 0; n < size; n++)
        if (data[n] == 'a') sink++; else if (data[n] == 'b') sink--;"""
    project.write("t.c", harness(body, "volatile int sink;"))
    project.json("tmin", "t.c", "-i", project.write("big", "xxaaxxbbxx" * 50), "-o", "small")
    assert sorted((project.root / "small").read_bytes()) == sorted(b"0ab")


def test_bugs_that_share_a_helper_or_a_function_are_told_apart(project):
    before = """void die(const char *why) { abort(); }
      void *xmalloc(size_t n) { return malloc(n); }"""
    body = """if (size == 1) die("one");
      if (size == 2) die("two");
      if (size == 3) xmalloc(3);
      if (size == 4) xmalloc(4);
      while (size == 5) {}
      while (size == 6) {}"""
    seeds = project.seeds(*(bytes(size) for size in range(7)))
    project.write("t.c", harness(body, before))
    run = project.fuzz("t.c", "-i", seeds, "--timeout", 100, runs=0, sanitize=None)
    assert run.kinds == sorted(2 * ["abort", "leak", "timeout"])


def test_laxer_settings_fix_nothing(project):
    project.write("t.c", harness("if (size == 2) return data[2];"))
    assert project.fuzz("t.c", runs=500, sanitize=None).kinds == ["heap-buffer-overflow"]
    assert project.fuzz("t.c", runs=10).kinds == ["heap-buffer-overflow"]
    assert project.json("replay", "out").kinds == ["heap-buffer-overflow"]


def test_an_assertions_words_survive_a_flood_of_output(project):
    body = 'for (int n = 0; n < 3000; n++) printf("%1000d", n);\nassert(!"enough");'
    run = project.json("replay", project.write("t.c", harness(body)), "-i", "t.c")
    assert "enough" in run["findings"][0]["message"]
    assert "bytes left out" in run.err


def test_outputs_replace_neither_inputs_nor_links(project):
    project.write("t.c", harness("abort();"))
    words = ["replay", "t.c", "-i", project.seeds("a"), "--sarif"]
    (project.root / "link").symlink_to("real")
    assert [project.json(*words, name).status for name in ("t.c", "seeds/000", "link")] == [2, 2, 1]
    assert (project.root / "link").is_symlink()
    assert "abort" in (project.root / "real").read_text()
