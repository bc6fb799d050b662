"""A harness's binary takes libFuzzer's command line, and its sources stay with their owner."""

import re
import shutil
import subprocess
import zlib
from dataclasses import fields
from pathlib import Path

import pytest

from pyfuzz import runtime
from pyfuzz.cli.libfuzzer.flags import Flags
from pyfuzz.compiler.program import MAGIC
from pyfuzz.compiler.toolchain import find_toolchain
from tests.project import HEADERS, PYFUZZ, harness, program

PYFUZZ_CC = str(Path(PYFUZZ).with_name("pyfuzz-cc"))
TARGET = harness(
    """if (size && *data == 'A') sink++;
    if (size > 1 && *data == 'B') sink--;
    if (!getenv("BUGS") || !size) return 0;
    if (*data == 'O') sink = data[size];
    if (size == 9 && !memcmp(data, "abort now", 9)) abort();
    if (size == 9 && !memcmp(data, "exit here", 9)) exit(0);
    if (size == 9 && !memcmp(data, "leak some", 9)) kept = malloc(9), kept = 0;
    while (size == 9 && !memcmp(data, "hang here", 9)) sink++;""",
    "volatile int sink; void *volatile kept;",
)
SCRIPT = r"""
step() { name=$1; shift; "$@" > log 2>&1; echo "$name $?"; }
kinds() { ls "$1" | sed -E 's/[0-9a-f]{40}/SHA/' | sort -u; }
mkdir corpus found merged one two
printf A > one/a; printf A > two/a; printf BB > two/b; printf Overflow > big
step build $CC -w -fsanitize=fuzzer,address t.c -o t
step fuzz ./t corpus -runs=3000 -seed=1 -max_len=8 -print_final_stats=1 -no_such_flag=1
grep -c -e '^Done 3000 runs in' -e '^stat::number_of_executed_units: 3000' -e 'WARNING.*no_such' log
kinds corpus
step merge ./t -merge=1 one two; ls one | wc -l
step regression ./t -runs=0 one
step missing ./t absent
export BUGS=1
step find ./t corpus -seed=1 -max_len=8 -max_total_time=100 -artifact_prefix=found/
grep -c 'SUMMARY: AddressSanitizer: heap-buffer-overflow' log; kinds found
step reproduce ./t found/*
step passing ./t one/a
step minimize ./t -minimize_crash=1 -runs=2000 -exact_artifact_path=small big
test $(wc -c < small) -lt 8 && echo smaller
for bug in 'abort now' 'exit here' 'leak some' 'hang here'; do
  rm -rf seeds out; mkdir seeds out; printf "$bug" > seeds/it
  step "replay $bug" ./t -timeout=1 seeds/it
  step "run $bug" ./t -timeout=1 -runs=0 -artifact_prefix=out/ seeds; kinds out
done
"""


def run(*words, **options):
    return subprocess.run(words, capture_output=True, text=True, timeout=300, **options)


@pytest.mark.slow
def test_a_script_for_libfuzzer_gives_the_same_with_only_cc_changed(project, monkeypatch):
    transcripts = []
    for number, compiler in enumerate((find_toolchain().clang, PYFUZZ_CC)):
        project.write(f"{number}/t.c", TARGET)
        monkeypatch.setenv("CC", str(compiler))
        # Older sanitizers cannot start under every random layout of newer kernels.
        transcripts.append(run("setarch", "-R", "sh", "-c", SCRIPT, cwd=str(number)).stdout)
    assert "reproduce 1" in transcripts[0] and "timeout-SHA" in transcripts[0]
    assert transcripts[1] == transcripts[0]


@pytest.mark.slow
def test_jobs_log_apart_and_fork_can_go_on_past_crashes(project):
    project.write("t.c", harness("if (size == 1) abort();\nif (size == 2) *(int *)8 = 0;"))
    run(PYFUZZ_CC, "-fsanitize=fuzzer", "t.c", "-o", "t", check=True)
    run("./t", "-fork=1", "-ignore_crashes=1", "-runs=3000")
    assert len(list(Path().glob("crash-*"))) == 2
    assert run("./t", "-jobs=2", "-workers=2", "-runs=3000").returncode == 1
    assert all("SUMMARY" in Path(f"fuzz-{number}.log").read_text() for number in (0, 1))
    assert "-max_len" not in (usage := run("./t", "-help=1").stderr) and "max_len" in usage


def test_both_sides_know_the_same_flags():
    text = (runtime.DIRECTORY / "libfuzzer.c").read_text()
    listed = re.findall(r"\w+", re.search(r"supported\[\] =(.*?);", text, re.DOTALL)[1])
    assert sorted(listed) == sorted(each.name for each in fields(Flags))


def test_a_built_binary_fails_on_each_kind_of_finding_without_pyfuzz(project):
    body = """if (size == 1) sink = data[size];
      if (size == 2) sink = 2147483647 + (int)size;
      if (size == 3) kept = malloc(3), kept = 0;"""
    project.write("t.c", harness(body, "volatile int sink; void *volatile kept;"))
    project.json("build", "t.c", "-o", "built")
    # As on a machine that has no pyfuzz.
    own = Path(PYFUZZ).as_posix().encode()
    Path("built").write_bytes(Path("built").read_bytes().replace(own, b"/" * len(own)))
    project.seeds("a", "ab", "abc", "abcd")

    def alone(*words):
        return run(shutil.which("setarch"), "-R", "./built", *words, env={"PATH": "/nowhere"})

    assert [alone(f"seeds/00{number}").returncode for number in range(4)] == [1, 1, 77, 0]
    assert alone("-runs=0", "seeds").returncode != 0
    fuzzing = alone("-max_total_time=60")
    assert fuzzing.returncode == 2 and "needs pyfuzz" in fuzzing.stderr


@pytest.mark.parametrize("call", ["exit(0)", "_exit(23)", 'errx(1, "no")'])
def test_a_harness_that_exits_is_a_finding(project, call):
    project.write("t.c", harness(f"if (size == 2) {call}; // BUG", "#include <err.h>"))
    (finding,) = project.fuzz("t.c", runs=2000)["findings"]
    assert (finding["kind"], finding["frames"][0]["line"]) == ("exit", project.line_of("t.c"))


def test_a_main_may_hand_over_its_own_callback(project):
    source = """int LLVMFuzzerRunDriver(int *, char ***, int (*)(const uint8_t *, size_t));
      static int is_ready;
      int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
        if (is_ready && size == 2) abort();
        return 0; }
      int main(int argc, char **argv) {
        is_ready = 1;
        return LLVMFuzzerRunDriver(&argc, &argv, LLVMFuzzerTestOneInput); }"""
    project.write("t.c", HEADERS + source)
    run(PYFUZZ_CC, "-fsanitize=fuzzer", "t.c", "-o", "t", check=True)
    assert run("./t", project.write("two", "ab")).returncode == 77
    fuzzed = project.fuzz("t", runs=500)
    assert (fuzzed.kinds, fuzzed["mode"]) == (["abort"], "persistent")


@pytest.mark.parametrize(("start", "stop"), [("", "__AFL_COVERAGE_OFF();"), ("_START_OFF", "")])
def test_afls_switches_leave_code_out(project, start, stop):
    body = f"{stop}\nif (size == 1) sink++;\n__AFL_COVERAGE_ON();\nif (size == 2) sink--;"
    project.write("t.c", harness(body, f"volatile int sink; __AFL_COVERAGE{start}();"))
    with project.target("t.c").fast_executor() as executor:
        paths = [executor.run(bytes(size)).features.tolist() for size in range(3)]
    assert paths[0] == paths[1] != paths[2]


def test_the_targets_own_sanitizer_options_lie_below_the_users(project, monkeypatch):
    before = 'const char *__asan_default_options(void) { return "detect_leaks=0"; } void *kept;'
    project.write("t.c", harness("kept = malloc(9), kept = 0;", before))
    words = "replay", "t.c", "-i", "t.c", "--sanitize", "address,leak"
    assert project.json(*words).kinds == []
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=1")
    assert project.json(*words).kinds == ["leak"]


def test_the_targets_own_suppressions_hold(project):
    before = """const char *__lsan_default_suppressions(void) { return "leak:intern\\n"; }
      void *kept; void intern(void) { kept = malloc(1), kept = 0; }"""
    project.write("t.c", harness("intern();\nkept = malloc(9), kept = 0; // BUG", before))
    (finding,) = project.json("replay", "t.c", "-i", "t.c")["findings"]
    assert finding["frames"][0]["line"] == project.line_of("t.c")


def test_the_options_file_beside_a_binary_is_read(project):
    project.write(
        "t.c", harness("if (size > 3) abort();\nkept = malloc(9), kept = 0;", "void *kept;")
    )
    run(PYFUZZ_CC, "-fsanitize=fuzzer", "t.c", "-o", "t", check=True)
    project.write("t.options", "\ufeff[libfuzzer]\r\nmax_len = 3\r\n[asan]\r\ndetect_leaks=0\r\n")
    assert project.fuzz("t", runs=2000, sanitize="address,leak").kinds == []
    project.write("t.options", "max_len = 3")
    assert "[libfuzzer]" in project.fuzz("t")["error"]


def texts_in(path):
    """Its bytes, and each of its records unpacked."""
    data = Path(path).read_bytes()
    starts = [each.end() + 12 for each in re.finditer(re.escape(MAGIC), data)]
    return data + b"".join(zlib.decompressobj().decompress(data[start:]) for start in starts)


@pytest.mark.parametrize("embeds", [False, True])
def test_source_text_leaves_only_when_asked(project, monkeypatch, embeds):
    project.write("tree/t.c", program("if (size == 2) abort(); // A trade secret."))
    flag = ["--embed-sources"] * embeds
    monkeypatch.setenv("PYFUZZ_STORE", str(project.root / "store"))
    monkeypatch.setenv("PYFUZZ_EMBED_SOURCES", str(int(embeds)))
    run(PYFUZZ_CC, "tree/t.c", "-o", "wrapped", check=True)
    project.json("build", "tree/t.c", "-o", "built", "--sanitize", "none", *flag)
    project.fuzz("tree/t.c", *flag, runs=500)
    made = ["wrapped", "built", "out/default/program"]
    assert [b"trade secret" in texts_in(each) for each in made] == [embeds] * 3

    shutil.rmtree("tree")
    words = "-i", project.seeds("ab"), "--sanitize", "none"
    assert project.json("replay", "wrapped", *words).kinds == ["abort"]
    shutil.rmtree("store", ignore_errors=True)
    for target in ("wrapped", "built", "out"):
        elsewhere = project.json("replay", target, *words)
        assert elsewhere.kinds == ["abort"] if embeds else "--embed-sources" in elsewhere["error"]
    assert project.json("findings", "out").kinds == ["abort"]
