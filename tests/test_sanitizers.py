"""Choosing and configuring the sanitizers, and runs that repeat."""

from pathlib import Path

import pytest

from pyfuzz.compiler.builds import FAST, SANITIZED
from pyfuzz.executor.executor import Executor
from tests.processors import only_on, pick
from tests.project import harness

TWO_BUGS = harness(
    "if (size == 1) lose();\nif (size == 2) return wrap(2147483647);",
    "void lose(void) { void *volatile p = malloc(9); p = 0; }\nint wrap(int n) { return n + 1; }",
)


def replay(project, *words):
    return project.json(
        "replay", project.write("t.c", TWO_BUGS), "-i", project.seeds("a", "ab"), *words
    )


@pytest.mark.parametrize(
    ("choice", "kinds"),
    [("none", []), ("address", []), ("leak", ["leak"]), ("undefined", ["signed-integer-overflow"])],
)
def test_sanitize_picks_the_set(project, choice, kinds):
    assert replay(project, "--sanitize", choice).kinds == kinds


def test_the_users_options_and_suppressions_are_honoured(project, monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0:log_path=elsewhere:exitcode=0")
    assert replay(project).kinds == ["signed-integer-overflow"]
    monkeypatch.delenv("ASAN_OPTIONS")
    monkeypatch.setenv("LSAN_OPTIONS", "suppressions=" + project.write("leaks", "leak:lose\n"))
    assert replay(project).kinds == ["signed-integer-overflow"]
    monkeypatch.setenv("UBSAN_OPTIONS", "suppressions=ub")
    project.write("ub", "signed-integer-overflow:wrap\n")
    assert replay(project).kinds == []


@pytest.mark.parametrize(
    "flag", ["-fsanitize-ignorelist=list", "-fno-sanitize=signed-integer-overflow"]
)
def test_the_users_compiler_exemptions_are_honoured(project, flag):
    project.write("list", "src:t.c\n")
    assert replay(project, "--cflags", flag).kinds == ["leak"]


def test_thread_finds_a_race(project):
    before = "#include <pthread.h>\nint n; void *bump(void *p) { n++; usleep(9999); return 0; }"
    body = "pthread_t a, b; pthread_create(&a, 0, bump, 0); pthread_create(&b, 0, bump, 0);"
    project.write("t.c", harness(body + "pthread_join(a, 0); pthread_join(b, 0);", before))
    assert project.json("replay", "t.c", "-i", "t.c", "--sanitize", "thread").kinds == ["data-race"]


FLAGS = pick(x86_64=["-mrdrnd", "-mrdseed"], aarch64=["-march=armv8.5-a+rng"])
INSTRUCTIONS = pick(
    x86_64="""#include <x86intrin.h>
      static uint64_t from_processor() {
        unsigned long long wide = 0; unsigned narrow = 0, core;
        while (!_rdrand64_step(&wide) || !_rdseed32_step(&narrow)) {}
        return wide ^ narrow ^ __rdtsc() ^ __rdtscp(&core);
      }""",
    aarch64=r"""#include <arm_acle.h>
      static uint64_t from_processor() {
        uint64_t first, second, third, ticks, later;
        while (__rndr(&first) || __rndrrs(&second)) {}
        asm volatile("mrs %0, s3_3_c2_c4_0" : "=r"(third) :: "cc");
        asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
        asm volatile("isb\n\tmrs %x0, CNTVCT_EL0" : "=r"(later) :: "memory");
        return first ^ second ^ third ^ ticks ^ later ^ __arm_rsr64("cntvct_el0");
      }""",
)
ENTROPY = f"""{INSTRUCTIONS}
#include <chrono>
#include <random>
#include <sys/random.h>
#include <time.h>
static unsigned long long draw() {{
  unsigned long long bytes, device;
  getrandom(&bytes, 8, 0);
  FILE *file = fopen("/dev/urandom", "r"); fread(&device, 8, 1, file); fclose(file);
  auto before = std::chrono::steady_clock::now();
  if (std::chrono::steady_clock::now() <= before) *(int *)0 = 0;
  return from_processor() ^ bytes ^ device ^ time(0) ^ rand() ^ clock() ^
         std::random_device()() ^ std::chrono::system_clock::now().time_since_epoch().count();
}}"""


def test_each_input_draws_the_same_in_every_build(project):
    project.write("t.cc", harness('printf("%llx", draw());', ENTROPY))
    target = project.target("t.cc", *FLAGS, sanitizers=("address",))
    draws = []
    for kind in (FAST, SANITIZED):
        with Executor(target.executable(kind), keep_output=True) as executor:
            for data in (b"a", b"b"):
                assert not executor.run(data).failed
                draws.append(executor.server.take_output())
    assert draws[0]
    assert draws == draws[:1] * 4


def test_a_crash_that_depends_on_random_bytes_replays(project):
    body = "if (size && data[0] == (from_processor() & 255)) abort();"
    project.write("t.c", harness(body, INSTRUCTIONS))
    (finding,) = project.fuzz("t.c", *FLAGS, runs=5000)["findings"]
    assert finding["reproducible"]
    assert project.json("replay", "t.c", *FLAGS, "-i", finding["input"]).kinds == ["abort"]


@only_on("x86_64", "its target uses AVX2")
@pytest.mark.skipif("avx2" not in Path("/proc/cpuinfo").read_text(), reason="needs AVX2")
def test_real_entropy_keeps_the_instructions(project):
    body = """unsigned long long n; while (!_rdrand64_step(&n)) {}
      __m256i twice = _mm256_add_epi64(_mm256_set1_epi64x(n), _mm256_set1_epi64x(size));
      printf("%x\\n", _mm256_movemask_epi8(_mm256_shuffle_epi8(twice, twice)) ^ (int)n);"""
    project.write("t.c", harness(body, "#include <immintrin.h>"))
    words = ["replay", "t.c", "-mrdrnd", "-mavx2", "-i", "t.c", "--real-entropy"]
    runs = [project.json(*words) for _ in range(2)]
    assert [run.status for run in runs] == [0, 0]
    assert runs[0].err.splitlines()[-1] != runs[1].err.splitlines()[-1]


def test_threads_can_wait_for_one_another(project):
    body = """auto answer = std::async(std::launch::async, [] { return usleep(5000); });
      assert(answer.wait_for(std::chrono::seconds(10)) == std::future_status::ready);"""
    project.write("t.cc", harness(body, "#include <future>"))
    assert project.json("replay", "t.cc", "-i", "t.cc").kinds == []


def test_a_file_with_such_instructions_is_sanitized_among_others(project):
    project.write("a.c", "int a[2]; int at(int n) { return a[n] + !__builtin_readcyclecounter(); }")
    project.write("t.c", harness("return at(2) + b[0];", "int at(int), b[2];"))
    assert project.json("replay", "t.c", "a.c", "-i", "t.c").kinds == ["global-buffer-overflow"]
