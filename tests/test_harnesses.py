"""Harnesses that were written for libFuzzer or AFL++, and mutators in Python."""

import subprocess
import sys
from pathlib import Path

import pytest

from pyfuzz.search.havoc import Havoc
from tests.project import HEADERS, harness

SUM = """
static uint32_t sum(const uint8_t *data, size_t size) {
  uint32_t total = 7;
  while (size--) total = total * 31 + *data++;
  return total;
}"""
CHECKED = """
  if (size < 6 || sum(data + 4, size - 4) != *(uint32_t *)data) return 0;
  if (data[4] == 'h') if (data[5] == 'i') abort();"""
CUSTOM = """
size_t LLVMFuzzerMutate(uint8_t *, size_t, size_t);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed) {
  size = LLVMFuzzerMutate(data + 4, size < 4 ? 0 : size - 4, 8);
  *(uint32_t *)data = sum(data + 4, size);
  return size + 4;
}"""


@pytest.mark.parametrize("mode", ["persistent", "reset"])
def test_a_custom_mutator_can_use_ours(project, mode):
    project.write("t.c", harness(CHECKED, SUM + CUSTOM))
    run = project.fuzz("t.c", "--mode", mode, "--stop-on-finding", runs=100_000)
    assert Path(run["findings"][0]["input"]).read_bytes()[4:6] == b"hi"


KERNELS_AFTER_LOADING = """
import sys
from numba.core.dispatcher import Dispatcher
from pyfuzz.cli.main import execute
from pyfuzz.search.kernels import load_kernels

def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("pyfuzz.")]
    kernels = [n for module in modules for n in vars(module).values() if isinstance(n, Dispatcher)]
    return {(each.__name__, signature) for each in kernels for signature in each.signatures}

load_kernels()
loaded = compiled()
assert "fill_batch" in dict(loaded)
for name in sys.argv[1:]:
    assert execute(["run", name, "--runs", "3000", "--seed", "1", "--sanitize", "none"]) == 0
assert compiled() == loaded, compiled() - loaded
"""


def test_no_kernel_is_compiled_once_the_clock_runs(project):
    """In a new process, since this one has the kernels of earlier tests."""
    body = "if (size > 4 && data[4] == 'x') puts(\"\");"
    project.write("custom.c", harness(body, SUM + CUSTOM))
    project.write("plain.c", harness(body))
    command = [sys.executable, "-c", KERNELS_AFTER_LOADING, "custom.c", "plain.c"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("LLVMFuzzerCustomMutator", "uint8_t *data, size_t size"),
        ("LLVMFuzzerCustomCrossOver", "uint8_t *a, size_t m, uint8_t *b, size_t n, uint8_t *data"),
    ],
)
def test_a_crash_in_a_custom_mutator_is_an_error_and_no_finding(project, name, parameters):
    before = f"""size_t {name}({parameters}, size_t limit, unsigned seed) {{
      static int calls;
      if (++calls == 50) *(volatile int *)0 = 0; // BUG
      return *data = 1;
    }}"""
    run = project.fuzz(project.write("t.c", harness("", before)), "-i", project.seeds("parent"))

    assert run.status == 2
    assert f"{name} failed" in run["error"]
    assert f"t.c:{project.line_of('t.c')}" in run["error"]
    assert project.json("findings", "out").kinds == project.fuzz("t.c", runs=0).kinds == []
    assert not any(project.root.glob("out/default/crashes/id*"))


def test_a_custom_cross_over_gets_two_parents(project):
    before = """size_t LLVMFuzzerCustomCrossOver(const uint8_t *a, size_t m, const uint8_t *b,
        size_t n, uint8_t *out, size_t limit, unsigned seed) {
      return snprintf((char *)out, limit, "<%.*s|%.*s>", (int)m, a, (int)n, b); }"""
    body = 'if (size > 8 && sum(data, size) == sum((uint8_t *)"<one|two>", 9)) abort();'
    project.write("t.c", harness(body, SUM + before))
    assert project.fuzz("t.c", "-i", project.seeds("one", "two"), runs=5000).kinds == ["abort"]


def test_initialize_gets_the_arguments_once(project):
    before = """static int calls, wanted;
      int LLVMFuzzerInitialize(int *argc, char ***argv) {
        calls++; wanted = atoi((*argv)[1]); return 0; }"""
    project.write("t.c", harness("if (calls != 1 || size == wanted) abort();", before))
    (finding,) = project.fuzz("t.c", "--", "5", runs=2000)["findings"]
    assert Path(finding["input"]).read_bytes() == b"00000"


CHECK = "if (size > 1 && data[0] == 'h') if (data[1] == 'i') abort();"
AFL_PROGRAMS = {
    "buffer": f"""__AFL_FUZZ_INIT();
      namespace tools {{ struct Runner {{ void run() {{
        __AFL_INIT();
        unsigned char *data = __AFL_FUZZ_TESTCASE_BUF;
        while (__AFL_LOOP(1000)) {{ int size = __AFL_FUZZ_TESTCASE_LEN;
          assert(!data[size]); {CHECK} }}
      }} }}; }}
      int main() {{ tools::Runner().run(); }}""",
    "read": f"""int main() {{
        char data[9];
        for (int n = 0; __AFL_LOOP(100); assert(++n <= 100)) {{
          int size = fread(data, 1, 9, stdin); {CHECK}
        }}
      }}""",
    "deferred": f"""int main() {{
        usleep(2000);
        #if defined(__AFL_HAVE_MANUAL_CONTROL) && __AFL_COMPILER
        __AFL_INIT();
        #endif
        char data[9]; int size = read(0, data, 9); {CHECK}
      }}""",
}


@pytest.mark.parametrize(
    ("name", "chosen", "mode"),
    [
        ("buffer", "auto", "persistent"),
        ("buffer", "reset", "reset"),
        ("read", "auto", "persistent"),
        ("deferred", "auto", "reset"),
    ],
)
def test_afls_macros_work(project, name, chosen, mode):
    project.write("t.cc", HEADERS + AFL_PROGRAMS[name])
    run = project.fuzz("t.cc", "--mode", chosen, "--stop-on-finding", runs=200_000, sanitize=None)
    project.json("build", "t.cc", "-o", "binary")

    assert (run["mode"], run.kinds) == (mode, ["abort"])
    statuses = [subprocess.run(["./binary"], input=each).returncode for each in (b"ho", b"hi")]
    assert statuses == [0, -6]


MENDS = """
def post_process(data):
    total = 7
    for byte in data[4:]:
        total = (total * 31 + byte) % 2**32
    return total.to_bytes(4, "little") + data[4:]
"""


def test_a_post_processor_mends_what_is_run_and_saved(project):
    project.write("t.c", harness(CHECKED, SUM))
    run = project.fuzz(
        "t.c", "--mutator", project.write("m.py", MENDS), "--stop-on-finding", runs=300_000
    )
    assert project.json("replay", "t.c", "-i", run["findings"][0]["input"]).kinds == ["abort"]


def test_a_post_processor_follows_the_harnesss_own_mutator(project):
    before = """size_t LLVMFuzzerCustomMutator(char *data, size_t size, size_t limit, unsigned n) {
      return sprintf(data, "custom"); }"""
    project.write("t.c", harness('if (size > 2) puts("");', before))
    project.write("m.py", "def post_process(data): return b'<' + data + b'>'")
    project.fuzz("t.c", "--mutator", "m.py", runs=200)
    assert project.corpus() == [b"<>", b"<custom>"]


def test_havoc_learns_under_a_post_processor(project, monkeypatch):
    rewarded, learn = [], Havoc.learn

    def watched(havoc, count, rewards):
        rewarded.extend(rewards)
        learn(havoc, count, rewards)

    monkeypatch.setattr(Havoc, "learn", watched)
    project.write("t.c", harness(CHECKED, SUM))
    project.fuzz("t.c", "--mutator", project.write("m.py", MENDS), runs=2000)
    assert len(rewarded) == len(list(project.root.glob("out/default/queue/*havoc*"))) > 0


def test_a_python_mutator_takes_turns_with_ours(project):
    mutator = "def init(seed): global word; word = b'%d!' % seed\n"
    mutator += "def fuzz(data, other, max_size): return word * 9"
    project.write(
        "t.c",
        harness('if (size == 18 && sum(data, 18) == sum("1!1!1!1!1!1!1!1!1!", 18)) abort();', SUM),
    )
    assert project.fuzz("t.c", "--mutator", project.write("m.py", mutator), runs=200).kinds == [
        "abort"
    ]


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("x = 1", "must define fuzz"),
        ("def fuzz(a, b, c):\n  1 / 0", "m.py:2: ZeroDivisionError"),
        ("def post_process(a): return 'text'", "must return bytes"),
    ],
)
def test_a_broken_mutator_is_named(project, code, words):
    run = project.fuzz(project.write("t.c", harness("")), "--mutator", project.write("m.py", code))
    assert words in run["error"]
