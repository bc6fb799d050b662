"""`pyfuzz run`, from the command to the campaign's directory."""

import json
import os
import re
import signal
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from pyfuzz.corpus.inputs import MAX_INPUT_BYTES
from tests.project import harness, program, wait_until

NESTED = """
  if (size >= 4 && data[0] == 'F')
    if (data[1] == 'U')
      if (data[2] == 'Z')
        if (data[3] == '!')
          *(int *)0 = 1; // BUG
"""
COUNTS_LETTERS = harness(
    "for (size_t n = 0; n < size; n++) if (data[n] == 'a') sink++; else if (data[n] > 'x') sink--;",
    "volatile int sink;",
)


@pytest.mark.parametrize("wrap", [program, harness])
def test_a_null_write_behind_four_checks_is_found_with_no_seeds(project, wrap):
    run = project.fuzz(project.write("t.c", wrap(NESTED)), "--stop-on-finding", runs=500_000)
    (finding,) = run["findings"]

    assert (run.status, finding["kind"]) == (1, "segv")
    assert finding["frames"][0]["line"] == project.line_of("t.c")
    assert Path(finding["input"]).read_bytes() == b"FUZ!"
    assert re.search(r"out/default/crashes/id:000000,sig:11,", finding["input"])


def test_the_same_seed_gives_the_same_corpus(project):
    project.write("t.c", COUNTS_LETTERS)
    runs = [project.fuzz("t.c", "-o", name, "--seed", seed) for name, seed in ("a1", "b1", "c2")]

    assert project.corpus("a") == project.corpus("b") != project.corpus("c")
    assert [run["execs"] for run in runs] == [20_000] * 3
    assert runs[0]["edges_covered"] == runs[0]["edges_total"]


def test_the_directory_has_afls_layout(project):
    project.write("$(t).c", COUNTS_LETTERS)
    run = project.fuzz("$(t).c", "-i", project.write("my seed", "abc"))
    names = sorted(os.listdir(run["corpus_dir"]))  # noqa: PTH208
    stats = (project.root / "out/default/fuzzer_stats").read_text()

    assert names[0] == "id:000000,time:0,execs:0,orig:my_seed"
    assert len(names) == run["corpus_count"] > 5
    for number, name in enumerate(names[1:], 1):
        assert re.fullmatch(rf"id:{number:06},src:\d{{6}},time:\d+,execs:\d+,op:\w+", name)
    assert re.search(r"^execs_done +: 20000$", stats, re.MULTILINE)
    assert not set("$()`'\"") & set(stats)
    assert (project.root / "out/default/plot_data").read_text().startswith("# relative_time")


def test_running_again_resumes(project):
    project.write("t.c", COUNTS_LETTERS)
    project.fuzz("t.c", "-i", project.seeds("abc"), runs=2000)
    before = project.corpus()
    run = project.fuzz("out", "-i", "seeds", runs=3000)

    assert project.corpus()[: len(before)] == before
    assert project.corpus().count(b"abc") == 1
    assert run["execs"] == 5000


def test_a_directory_that_is_no_campaign_is_left_alone(project):
    project.write("out/notes.txt", "mine")
    run = project.fuzz(project.write("t.c", COUNTS_LETTERS))
    assert run.status == 2
    assert [path.name for path in (project.root / "out").iterdir()] == ["notes.txt"]


def test_a_dictionary_opens_a_keyword(project):
    """The program holds only the keyword's hash, so neither its tokens nor its operands help."""
    keyword, total = b"open sesame", 0
    for byte in keyword:
        total = (total * 1_000_003 ^ byte) % 2**64
    body = f"""uint64_t total = 0;
      for (size_t n = 0; n < size && n < {len(keyword)}; n++) total = total * 1000003 ^ data[n];
      if (total == {total}u) abort();"""
    project.write("t.c", harness(body))
    assert project.fuzz("t.c", "-o", "plain").kinds == []
    assert project.fuzz(
        "t.c", "-x", project.write("words", b'"%s"' % keyword), runs=2000
    ).kinds == ["abort"]


def test_max_len_holds_and_the_length_grows_to_it(project):
    project.write(
        "t.c", harness("if (size > 3000) abort();\nif (size > 2900) sink++;", "int sink;")
    )
    run = project.fuzz("t.c", "--max-len", 3000, runs=300_000)
    assert run.kinds == []
    assert max(map(len, project.corpus())) > 2900


def test_finds_are_trimmed(project):
    project.write("t.c", harness("if (size && data[0] == 'k') puts(\"\");"))
    project.fuzz("t.c", "-i", project.seeds("x" * 300))
    assert all(len(data) < 30 for data in project.corpus()[1:])
    assert any(data.startswith(b"k") for data in project.corpus())


def test_unstable_edges_are_noticed_and_not_chased(project):
    body = "static int calls;\nfor (int n = ++calls % 200 * 7 % 23; n; n--) sink++;"
    run = project.fuzz(
        project.write("t.c", harness(body, "volatile int sink;")), "--mode", "persistent"
    )
    assert run["edges_unstable"] >= 1
    assert run["corpus_count"] <= 3


def test_an_input_that_the_harness_rejects_stays_out(project):
    project.fuzz(project.write("t.c", harness('if (size > 2) return -1;\nif (size) puts("");')))
    assert max(map(len, project.corpus())) in (1, 2)


@pytest.mark.parametrize(("wrap", "kinds"), [(program, []), (harness, ["exit"] * 3)])
def test_exiting_is_a_finding_only_in_a_harness(project, wrap, kinds):
    body = "if (size == 1) exit(1);\nif (size == 2) exit(23);\nif (size == 3) _exit(86);"
    seeds = project.seeds("a", "ab", "abc")
    run = project.fuzz(project.write("t.c", wrap(body)), "-i", seeds, runs=200, sanitize=None)
    assert (run.status, run.kinds) == (int(bool(kinds)), kinds)


def test_the_input_can_be_a_file_among_the_arguments(project):
    body = """
      FILE *file = fopen(argv[2] + 5, "r"), *settings = fopen(argv[1], "r");
      if (fgetc(file) == fgetc(settings)) abort();"""
    project.write("t.c", program(body))
    project.write("settings.txt", "q")
    run = project.fuzz("t.c", "--stop-on-finding", "--", "settings.txt", "--in=@@")
    assert Path(run["findings"][0]["input"]).read_bytes() == b"q"


@pytest.mark.parametrize(("condition", "seed"), [("size == 0", None), ("size < 20", "tiny")])
def test_fuzzing_goes_on_when_every_seed_crashes(project, condition, seed):
    project.write("t.c", harness(f"if ({condition}) abort();\nif (data[0] == 'x') *(int *)0 = 0;"))
    run = project.fuzz("t.c", *(["-i", project.seeds(seed)] if seed else []), runs=10_000)
    assert run.kinds == ["abort", "segv"]
    (aborted,) = (each for each in run["findings"] if each["kind"] == "abort")
    assert Path(aborted["input"]).read_bytes() == b""


def test_a_target_that_always_crashes_is_one_finding(project):
    assert project.fuzz(project.write("t.c", harness("abort();")), runs=200).kinds == ["abort"]


def test_awkward_seeds_are_used_or_named(project):
    seeds = project.root / "seeds"
    good = {
        "empty": b"",
        "large": b"L" * (2 << 20),
        "a b*": b"1",
        "new\nline": b"2",
        "\udcff": b"3",
    }
    for name, data in good.items():
        project.write(f"seeds/deep/{name}", data)
    (seeds / "dangling").symlink_to("nowhere")
    (seeds / "loop").symlink_to(".")
    os.mkfifo(seeds / "pipe\x1b[31m")
    with (seeds / "huge").open("wb") as file:
        file.truncate(MAX_INPUT_BYTES + 1)

    run = project.fuzz(project.write("t.c", harness("")), "-i", "seeds", runs=100)

    assert sorted(project.corpus()) == sorted(good.values())
    for words in (
        "dangling: it links to nothing",
        "huge: it is over the limit",
        "pipe\\x1b[31m: it",
    ):
        assert words in run.err


def test_no_core_is_dumped_even_to_a_handler(project):
    body = "struct rlimit core; getrlimit(RLIMIT_CORE, &core);\nif (core.rlim_cur > 1) abort();"
    body += "\nif (core.rlim_cur == 0 && core.rlim_max) abort();"
    project.write("t.c", harness(body, "#include <sys/resource.h>"))
    assert project.fuzz("t.c", runs=10).kinds == []


@contextmanager
def start_fuzzing(project, code):
    words = project.write("t.c", code), "-o", "out", "--json", "--sanitize=none"
    with project.spawn("run", *words) as process:
        wait_until((project.root / "out/default/fuzzer_stats").exists)
        yield process


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_cleanly(project, stop):
    with start_fuzzing(project, COUNTS_LETTERS) as process:
        second = project.fuzz("t.c")
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(stop)
        out, _ = process.communicate()

    assert "Another pyfuzz is running" in second.err
    assert process.returncode == 0
    assert json.loads(out)["corpus_count"] == len(project.corpus())
    assert not any(child.is_running() for child in children)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run"], "No target"),
        (["run", "nothing.c"], "Cannot read"),
        (["run", "t.c", "-i", "nothing"], "nothing does not exist"),
        (["run", "t.c", "--time", "soon"], "needs a time"),
        (["run", "t.c", "--sanitize", "adress"], "does not know 'adress'"),
        (["run", "t.c", "--frobnicate"], "--cflags"),
        (["run", "/bin/true"], "not built by pyfuzz"),
        (["run", "."], "not a campaign"),
        (["replay", "t.c"], "with -i"),
    ],
)
def test_wrong_usage_says_what_to_do(project, words, message):
    project.write("t.c", COUNTS_LETTERS)
    run = project.text(*words)
    assert (run.status, message in run.err) == (2, True), run.err


def test_targets_that_share_a_name_do_not_share_a_campaign(project):
    first, second = (project.write(f"{folder}/t.c", COUNTS_LETTERS) for folder in "xy")
    runs = [project.json("run", name, "--runs", 0) for name in (first, second, first)]
    assert [Path(run["corpus_dir"]).parts[-3] for run in runs] == ["t", "t-2", "t"]
    assert "is a campaign of" in project.json("run", second, "-o", "pyfuzz-out/t")["error"]


def test_one_large_seed_does_not_make_all_inputs_large(project):
    project.write(
        "t.c", harness("if (size > 1 && data[size / 2] == 'x' && data[1] > 200) puts(\"\");")
    )
    project.write(
        "m.py",
        "log = open('sizes', 'w', buffering=1)\n"
        "def post_process(data):\n"
        "  return print(len(data), file=log) or data",
    )
    project.fuzz("t.c", "-i", project.seeds("a", bytes(8 << 20)), "--mutator", "m.py", runs=3000)
    sizes = list(map(int, (project.root / "sizes").read_text().split()))
    assert len(sizes) > 2000
    assert sum(size > 1 << 20 for size in sizes) < 10


def test_the_way_to_a_crash_is_not_called_a_blocker(project):
    project.write("t.c", harness('if (size == 3) {\n *(int *)0 = 0;\n if (*data) puts("");\n }'))
    run = project.text("run", "t.c", "--runs", 2000, "--sanitize", "none")
    assert "segv" in run.out
    assert "never goes" not in run.out
