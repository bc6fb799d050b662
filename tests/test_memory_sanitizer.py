"""Reads of uninitialised memory are found, and only where MemorySanitizer is right."""

import shutil

import pytest

import pyfuzz
from tests.project import harness, program

UNSET_FIELD = """if (size < 2) return 0;
  struct { int width, height; } *header = malloc(8);
  header->width = data[1];
  if (data[0] != 'S') header->height = 1;
  if (header->height > header->width) puts(""); // BUG
  free(header);"""

RUNTIME_HEADERS = "#include <sys/random.h>\n#include <sys/time.h>\n#include <time.h>\n"
POISON = "static void poison(void) { char unset[9999]; }"
WRITTEN_BY_THE_RUNTIME = """poison();
  time_t now; struct timeval day; struct timespec fine; char bytes[3]; struct sigaction old;
  time(&now); gettimeofday(&day, 0); clock_gettime(CLOCK_MONOTONIC, &fine); getrandom(bytes, 3, 0);
  poison(); sigaction(SIGSEGV, 0, &old); poison(); signal(SIGUSR1, SIG_IGN); poison(); usleep(1);
  poison(); fclose(fopen("/dev/urandom", "r"));
  if (now + day.tv_usec + fine.tv_nsec + bytes[2] + old.sa_flags + size == 1) puts("");
  if (size && data[size - 1] == 1) puts("");"""


def test_it_is_found_by_default_and_every_command_knows_it(project):
    project.write("t.c", harness(UNSET_FIELD))
    (finding,) = project.fuzz("t.c", runs=5000, sanitize=None)["findings"]
    kinds = ["use-of-uninitialized-value"]

    assert ([finding["kind"]], finding["reproducible"]) == (kinds, True)
    assert finding["frames"][0]["line"] == project.line_of("t.c")
    assert f"heap allocation at t.c:{project.line_of('t.c', 'malloc')}" in finding["message"]
    assert (project.root / finding["input"]).read_bytes() == b"S0"
    assert project.json("replay", "out").kinds == kinds
    for sanitize in (None, "address"):
        assert project.fuzz("out", runs=0, sanitize=sanitize).kinds == kinds
    data, fault = pyfuzz.minimize(pyfuzz.build("t.c", sanitize="memory"), b"Some more")
    assert (data, [fault.kind]) == (b"S0", kinds)
    if shutil.which("gdb"):
        with project.spawn("replay", "out", "-i", finding["input"], "--gdb", stdin=-1) as process:
            assert f"t.c:{project.line_of('t.c')}" in process.communicate("")[0]

    project.write("t.c", harness(UNSET_FIELD.replace("malloc(8)", "calloc(1, 8)")))
    assert project.fuzz("t.c", runs=0, sanitize=None).kinds == []


@pytest.mark.parametrize("wrap", [harness, program])
def test_what_the_runtime_writes_counts_as_set(project, wrap):
    project.write("t.c", wrap(WRITTEN_BY_THE_RUNTIME, RUNTIME_HEADERS + POISON))
    run = project.json("replay", "t.c", "-i", project.seeds("", "a", "abc"), "--sanitize=memory")
    assert run.kinds == []


@pytest.mark.parametrize(
    ("name", "before", "body", "reason"),
    [
        ("t.c", "", 'int n; asm("nop" : "=m"(n)); return n;', "inline assembly"),
        ("t.c", "", "char b[9]; syscall(0, 0, b, 9); return *b;", "calls syscall"),
        ("t.cc", "#include <string>", "return std::string(size, 1).find(2);", "C++ library"),
        ("t.c", "", 'int n; asm("nop" : "=r"(n)); return n + atoi("1");', ""),
    ],
)
def test_what_would_mislead_it_is_named(project, name, before, body, reason):
    obstacle = project.target(project.write(name, harness(body, before))).builder.memory_obstacle()
    assert reason in obstacle
    assert bool(reason) == bool(obstacle)


def test_native_code_turns_it_off_in_one_line_unless_it_was_asked_for(project):
    project.clang("-c", project.write("fill.c", "void fill(int *n) { *n = 1; }"))
    project.write("t.c", harness('int n; fill(&n); if (n) puts("");', "void fill(int *);"))
    words = "replay", "t.c", "fill.o", "-i", "t.c"
    run = project.json(*words)

    assert (run.kinds, run.err.count("unchecked: fill.o")) == ([], 1)
    assert "fill.o" in project.json(*words, "--sanitize", "memory")["error"]
