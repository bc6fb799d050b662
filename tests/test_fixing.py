"""From a report to a fix: what is said at each step is true."""

import json
import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyfuzz.cli.parser import _COMMANDS, parse
from pyfuzz.corpus.inputs import portable_name
from pyfuzz.triage.known import MAX_KNOWN
from tests.project import PYFUZZ, harness, program, wait_until

BUGS = [
    "if (size == 1) return data[size];",
    "if (size == 2) { char *p = malloc(2); free(p); *p = 0; }",
    "if (size == 3) abort();",
]
FOURTH = "if (size == 4) *(volatile int *)8 = 0;"


def write_bugs(project, *lines):
    return project.write("t.c", harness("\n".join(lines)))


def fuzz(project, *words, output="out"):
    return project.fuzz("t.c", "-o", output, *words, runs=3000, sanitize=None)


def sarif(key):
    results = json.loads(Path("out.sarif").read_text())["runs"][0]["results"]
    return {each["partialFingerprints"]["pyfuzzFindingId/v1"]: each[key] for each in results}


def test_the_whole_loop(project):
    write_bugs(project, *BUGS)
    ids = {each["id"] for each in fuzz(project)["findings"]}
    project.json("findings", "out", "--export", "known")
    assert len(ids) == 3 and {path.name for path in Path("known").iterdir()} == ids

    run = fuzz(project, "--known", "known", "--stop-on-finding", output="second")
    assert (run.status, run["execs"]) == (0, 3000)
    assert [each["known"] for each in run["findings"]] == [True] * 3
    assert project.json("replay", "t.c", "--known", "known", "-i", "known").status == 0

    write_bugs(project, "\n\n", FOURTH, *BUGS)
    run = fuzz(project, "--known", "known", "--sarif", "out.sarif", output="third")
    (new,) = [each for each in run["findings"] if not each["known"]]
    assert (run.status, new["kind"]) == (1, "segv")
    assert sarif("baselineState") == dict.fromkeys(ids, "unchanged") | {new["id"]: "new"}

    write_bugs(project)
    replayed = project.json("replay", "third", "--known", "known")
    assert (replayed.status, len(replayed["gone"]), len(replayed["known_passing"])) == (0, 4, 3)
    assert all(f"known/{name} no longer fails" in replayed.err for name in ids)
    assert project.json("findings", "third").status == 0
    assert project.json("replay", "t.c", "-i", "known").status == 0


def test_a_finding_that_needs_earlier_inputs_is_exported_as_a_folder(project):
    write_bugs(
        project, "static int armed;", "if (size == 1 && armed) abort();", "armed |= size == 7;"
    )
    (finding,) = project.fuzz("t.c", runs=2000)["findings"]
    for _ in range(2):
        project.json("findings", "out", "--export", "known")
    assert [path.name for path in Path("known").iterdir()] == [finding["id"] + ".sequence"]
    assert "abort" in project.text("replay", "t.c", "-i", "known").out
    assert project.fuzz("t.c", "-o", "next", "--known", "known", runs=2000).status == 0


@pytest.mark.parametrize("content", [b"", b"other"])
def test_a_damaged_input_never_counts_as_fixed(project, content):
    write_bugs(project, BUGS[2])
    (finding,) = fuzz(project)["findings"]
    Path(finding["input"]).write_bytes(content)
    replayed = project.json("replay", "out")
    assert (replayed.status, replayed["gone"]) == (1, [])
    assert "cannot count as fixed" in replayed.err
    assert project.json("replay", "t.c", "-i", "out/default/crashes").status == 1
    assert project.json("findings", "out", "--export", "known").status == 2
    assert project.json("run", "out", "--runs", 0).kinds == ["abort"]


def test_an_input_that_runs_on_into_another_bug_leaves_that_its_own_id(project):
    write_bugs(project, "if (size == 2) abort();", "if (size == 2 || size == 3) abort();")
    first, second = sorted(fuzz(project)["findings"], key=lambda each: each["frames"][0]["line"])
    write_bugs(project, "if (size == 2 || size == 3) abort();")
    assert [each["id"] for each in project.json("replay", "out")["gone"]] == [first["id"]]
    assert [each["id"] for each in project.json("findings", "out")["findings"]] == [second["id"]]


def test_a_report_has_the_object_and_the_last_output(project):
    body = """char *p = malloc(24); // MADE
      free(p); // FREED
      printf("about to");
      p[5] = 0;"""
    run = project.json("replay", write_bugs(project, body), "-i", "t.c")
    (finding,) = run["findings"]
    assert finding["message"] == "write of size 1 at offset 5 of a heap block of size 24"
    assert finding["allocated"][0]["line"] == project.line_of("t.c", "MADE")
    assert finding["freed"][0]["line"] == project.line_of("t.c", "FREED")
    assert finding["output"] == "about to"
    shown = project.text("replay", "t.c", "-i", "t.c")
    assert not re.search(r"target\+0x", shown.err + shown.out)


def test_a_threads_write_to_read_only_memory_is_no_stack_overflow(project):
    before = """#include <pthread.h>
      #include <sys/mman.h>
      static void *work(void *page) { *(volatile char *)page = 1; return 0; }"""
    body = """void *page = mmap(0, 1 << 22, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      pthread_t thread; pthread_create(&thread, 0, work, page); pthread_join(thread, 0);"""
    project.write("t.c", harness(body, before))
    (finding,) = project.json("replay", "t.c", "-i", "t.c", "--sanitize", "none")["findings"]
    assert (finding["kind"], "writing" in finding["message"]) == ("segv", True)


def test_a_denied_system_call_is_named(project):
    project.write(
        "t.c",
        program(
            "if (shmget(0, 0, 0) < 0 && errno == EACCES) abort();",
            "#include <errno.h>\n#include <sys/shm.h>",
        ),
    )
    assert "shmget" in project.json("replay", "t.c", "-i", "t.c")["findings"][0]["message"]


@pytest.mark.skipif(not shutil.which("gdb"), reason="needs gdb")
@pytest.mark.parametrize(
    "bug", ["return data[size];", "assert(!size);", "return 1 << (size + 40);"]
)
def test_gdb_stops_in_the_users_frame(project, bug):
    write_bugs(project, "int mine = 12345;", bug)
    with project.spawn("replay", "t.c", "-i", "t.c", "--gdb", stdin=-1) as process:
        assert "= 12346" in process.communicate("print mine + 1\n")[0]


def test_a_finding_is_synced_before_it_is_announced(project, monkeypatch):
    synced, announced = [], []
    monkeypatch.setattr(os, "fsync", lambda n: synced.append(Path(f"/proc/self/fd/{n}").readlink()))
    monkeypatch.setattr("pyfuzz.cli.views.headline", lambda _: announced.append(list(synced)) or "")
    write_bugs(project, BUGS[2])
    project.json("run", "t.c", "--sanitize", "none", "-j", 1, "--stop-on-finding")
    names = {path.name for path in announced[0]}
    assert names >= {"crashes", "findings", ".input.draft", ".crashes-000000.json.draft"}


@pytest.mark.parametrize("compiler", ["pyfuzz-cc", "clang"])
def test_an_object_that_is_older_than_its_source_is_named(project, compiler):
    project.write("lib.c", "void abort(void); void work(void) { abort(); }")
    project.write("t.c", harness("work();", "void work(void);"))
    if compiler == "clang":
        project.clang("-c", "lib.c")
    else:
        subprocess.run([Path(PYFUZZ).with_name(compiler), "-c", "lib.c"], check=True)
    words = "replay", "t.c", "lib.o", "-i", "t.c", "--sanitize", "none"
    assert "has changed since" not in project.json(*words).err
    project.write("lib.c", "void work(void) {}")
    os.utime("lib.o", (0, 0))
    assert "lib.c has changed since" in project.json(*words).err


@pytest.mark.parametrize(
    "damage", [b"", b"\xff\0junk\n", b"exact_run_time : nan\nexecs_done : -\n"]
)
def test_damaged_stats_are_rebuilt(project, damage):
    write_bugs(project)
    project.fuzz("t.c", runs=500)
    Path("out/default/fuzzer_stats").write_bytes(damage)
    with Path("out/default/plot_data").open("ab") as plot:
        plot.write(b"\xff" + b", x" * 12 + b"\n")
    assert project.json("status", "out")["execs"] == 500
    assert project.fuzz("t.c", runs=500)["execs"] == 1000


def test_known_inputs_past_the_limits_are_refused_in_little_memory(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    write_bugs(project)
    project.seeds(*["x"] * (MAX_KNOWN + 1), folder="many")
    os.truncate(project.write("vast", ""), 8 << 30)
    for path, words in (("many", "limit is 10,000"), ("vast", "256 MiB"), ("absent", "--export")):
        with project.spawn("replay", "t.c", "--known", path, preexec_fn=limit) as process:
            assert words in process.communicate()[1]
        assert process.returncode == 2


@given(st.binary(min_size=1).map(os.fsdecode) | st.sampled_from(["con", "NUL.txt", "a.", "id:0,"]))
def test_exported_names_are_portable(name):
    safe = portable_name(name)
    assert re.fullmatch(r'[^\x00-\x1f<>:"/\\|?*.][^\x00-\x1f<>:"/\\|?*]*(?<![. ])', safe)
    assert safe.upper().partition(".")[0] not in ("CON", "NUL")
    assert len(safe.encode()) <= 130


def test_cmin_writes_names_that_differ_in_more_than_case(project):
    project.write("t.c", harness("if (size == 1) sink++;", "volatile int sink;"))
    project.write("in/id:a", "1"), project.write("in/ID:A", "22")
    project.json("cmin", "t.c", "-i", "in", "-o", "small", "--sanitize", "none")
    assert sorted(path.name.lower() for path in Path("small").iterdir()) == ["id_a", "id_a.2"]


def test_times_take_units(project):
    options = parse(["run", "--time", "1h30m", "--timeout", "2s", "--stop-on-plateau", "200ms"])
    assert (options.seconds, options.timeout, options.plateau) == (5400, 2000, 0.2)
    options = parse(["run", "--time", "1.5", "--timeout", "70"])
    assert (options.seconds, options.timeout) == (1.5, 70)
    assert "90s" in project.text("run", "--time", "5 minutes").err


@pytest.mark.parametrize("command", _COMMANDS)
def test_each_help_has_an_example_that_parses(project, command):
    example = project.text(command, "--help").out.partition("example:\n")[2].split()
    assert parse(example[1:]).command == command


def test_the_screen_shows_time_left_lines_and_the_newest_finding(project, monkeypatch):
    shown = []
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("rich.live.Live.start", bool)
    monkeypatch.setattr("pyfuzz.cli.views.Panel", lambda grid, **_: shown.append(grid))
    write_bugs(project, BUGS[2])
    project.json("run", "t.c", "--sanitize", "none", "-j", 1, "--time", "1h", "--stop-on-finding")
    rows = dict(zip(*(map(str, column.cells) for column in shown[-1].columns), strict=True))
    assert "left" in rows["time"] and "%" in rows["lines"] and "abort" in rows["newest"]


def test_a_stop_request_does_not_wait_for_a_long_timeout(project):
    write_bugs(project, "if (size > 1) pause();")
    words = "run", "t.c", "--timeout", "1h", "--sanitize", "none", "-o", "out", "-j", 1
    with project.spawn(*words, "-i", project.seeds("a")) as process:
        wait_until(Path("out/default/fuzzer_stats").exists)
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[1]
