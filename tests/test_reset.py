"""Reset mode gives each input what a fresh process would."""

import random
from pathlib import Path

import psutil
import pytest

from pyfuzz.executor.executor import EVERY_OUTCOME
from tests.project import harness, program

INCLUDES = "#define _GNU_SOURCE\n" + "".join(
    f"#include <{name}.h>\n"
    for name in "errno fcntl locale pthread sys/mman sys/stat sys/time sys/wait".split()  # noqa: SIM905
)

# Each fails an assertion if it sees what an earlier input did.
STATES = {
    "globals": ("static int zero, one = 1;", "assert(!zero++ && one++ == 1);"),
    "thread locals": ("static __thread int calls;", "assert(!calls++);"),
    "heap": (
        "int *early; __attribute__((constructor)) void f(void) { early = calloc(999, 99); }",
        "assert(!early[size * 999]++); free(early); memset(malloc(40 << 20), 1, 9);",
    ),
    "mappings": (
        "",
        """int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
        assert(mmap((void *)(1l << 40), 4096, PROT_READ, flags, -1, 0) != MAP_FAILED);""",
    ),
    "descriptors": ("", 'assert(fileno(fopen("/dev/null", "r")) == 3); assert(!fclose(stdout));'),
    "early descriptors": (
        'static int fd; __attribute__((constructor)) void f(void) { fd = open("/bin/sh", 0); }',
        "char c; assert(read(fd, &c, 1) == 1 && c == 0x7f); close(fd);",
    ),
    "standard input": ("", "assert(feof(stdin) && ftell(stdin) == size); ungetc('x', stdin);"),
    "atexit": ('static int n; void bye(void) { assert(!n++); puts("bye"); }', "atexit(bye);"),
    "signals": (
        "void h(int n) {}",
        """assert(signal(SIGUSR1, h) == SIG_DFL && signal(SIGSEGV, h) == SIG_DFL);
        sigset_t all, old; sigfillset(&all); sigprocmask(SIG_BLOCK, &all, &old);
        assert(!sigismember(&old, SIGINT) && !alarm(99));""",
    ),
    "directory": (
        "",
        'assert(!mkdir("d", 0700) && !chdir("d") && access("../../d", 0) && umask(0777) != 0777);',
    ),
    "files": ("", 'assert(open("out", O_CREAT | O_EXCL | O_WRONLY, 0) >= 0);'),
    "environment": (
        "",
        'assert(!getenv("SEEN")); setenv("SEEN", "1", 1); assert(**argv); **argv = 0;',
    ),
    "rounding": (
        "#include <fenv.h>\n__attribute__((constructor)) void f(void) { fesetround(FE_UPWARD); }",
        "assert(fegetround() == FE_UPWARD); fesetround(FE_DOWNWARD);",
    ),
    "status flags": (
        "",
        "assert(!(fcntl(0, F_GETFL) & O_NONBLOCK)); fcntl(0, F_SETFL, O_NONBLOCK);",
    ),
    "errno": ("", "assert(errno != EDOM); errno = EDOM;"),
    "getopt": ("", """char *a[] = {"x", "-ab", 0}; assert(getopt(2, a, "ab") == 'a');"""),
    "strtok": (
        'static char t[] = "a b c"; __attribute__((constructor)) void f(void) { strtok(t, " "); }',
        """assert(*strtok(0, " ") == 'b');""",
    ),
    "rand": ("", "assert(rand() == 1804289383); srand(size + 2);"),
    "locale": ("", 'assert(!strcmp(setlocale(LC_ALL, 0), "C")); setlocale(LC_ALL, "C.UTF-8");'),
    "exits": (
        "static int n;",
        'assert(!n++); puts("x"); if (size == 1) exit(3); if (size) _exit(4);',
    ),
}
CXX_STATE = """
  static std::string once = std::to_string(++built);
  assert(built == 1 && once == "1" && std::cout.good() && std::cin.good());
  assert(!(std::cout.flags() & std::ios::hex));
  std::string word;
  std::cin >> word;
  std::cout << std::hex << 255 << word << std::endl;
  std::cout.setstate(std::ios::badbit);
  try { throw 1; } catch (int) { exit(0); }"""


def assert_like_fork(target):
    inputs = [b"", b"a", b"bb", b"a", b"cccc"] * 3
    seen = {}
    for mode in ("reset", "fork"):
        with target.fast_executor(mode, keep_output=True) as executor:
            outcomes = list(executor.run_all(inputs, EVERY_OUTCOME))
            output = executor.server.take_output()
            assert not any(each.failed for each in outcomes), output
            assert executor.channel.header.abandoned == 0
            assert bool(executor.channel.header.child) == (mode == "reset")
        seen[mode] = output, [(each.edges.tolist(), each.counts.tolist()) for each in outcomes]
    assert seen["reset"] == seen["fork"]


@pytest.mark.parametrize("state", STATES)
def test_state_is_put_back(project, state):
    before, body = STATES[state]
    assert_like_fork(project.target(project.write("t.c", INCLUDES + program(body, before))))


def test_cxx_state_is_put_back(project):
    code = program(CXX_STATE, "#include <iostream>\nstatic int built;")
    assert_like_fork(project.target(project.write("t.cc", code)))


def test_a_native_librarys_state_is_put_back(project):
    project.write("lib.c", "int calls(void) { static int n; return n++; }")
    project.clang("-shared", "-fPIC", "lib.c", "-o", "libn.so")
    code = program("assert(!calls());", "int calls(void);")
    assert_like_fork(project.target(project.write("t.c", code), "libn.so"))


def test_every_way_of_reading_sees_the_input(project):
    body = """
      int fd = open(argv[1], O_RDONLY); struct stat status; fstat(fd, &status);
      std::string first(status.st_size, 0), second(first);
      assert(read(fd, &first[0], first.size() + 1) == status.st_size);
      FILE *file = fopen(argv[1], "r"); fseek(file, 0, SEEK_END);
      assert(ftell(file) == status.st_size); rewind(file);
      fread(&second[0], 1, first.size(), file);
      std::ifstream stream(argv[1]);
      std::string third(std::istreambuf_iterator<char>(stream), {});
      char *mapped = (char *)mmap(0, status.st_size + 1, PROT_READ, MAP_PRIVATE, fd, 0);
      assert(first == second && first == third && !memcmp(mapped, first.data(), first.size()));
      fwrite(first.data(), 1, first.size(), stdout);
      if (first.size() == 3) remove(argv[1]);
      if (first.size() == 4) fputs("longer", fopen(argv[1], "a"));"""
    code = INCLUDES + program(body, "#include <fstream>\n#include <string>")
    target = project.target(project.write("t.cc", code), arguments=("@@",))
    with target.fast_executor(keep_output=True) as executor:
        for size in (9, 0, 70_000, 3, 1, 4, 5, 4096):
            data = random.Random(size).randbytes(size)
            assert not executor.run(data).failed, executor.server.take_output()
            assert executor.server.take_output() == data
        assert executor.channel.header.abandoned == 0


def test_leaks_and_large_tables_cost_nothing_lasting(project):
    body = """
      memset(malloc(5000), 1, 5000); fopen("/dev/null", "r"); dup(0);
      *(char *)mmap(0, 8192, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
      assert(!table[(data[0] << 8 | data[1]) << 10]++);"""
    target = project.target(project.write("t.c", INCLUDES + program(body, "char table[64 << 20];")))
    inputs = [random.Random(n).randbytes(2) for n in range(3000)]
    with target.fast_executor() as executor:
        executor.run(b"")
        worker = psutil.Process(executor.channel.header.child)
        descriptors, memory = worker.num_fds(), worker.memory_info()
        assert not list(executor.run_all(inputs))
        assert worker.num_fds() == descriptors
        assert worker.memory_info().vms == memory.vms
        assert worker.memory_info().rss < memory.rss + (4 << 20)


THREAD = "pthread_t t; pthread_create(&t, 0, idle, 0); pthread_join(t, 0);"
IDLE = "void *idle(void *p) { return 0; }"


@pytest.mark.parametrize(
    ("body", "mode", "reason"),
    [
        ("", "reset", ""),
        (f'if (!strcmp((char *)data, "xxxxx")) {{ {THREAD} }}', "reset", ""),
        (THREAD, "fork", "starts threads"),
        ("if (!fork()) _exit(0); wait(0);", "fork", "processes"),
    ],
)
def test_auto_falls_back_with_a_reason(project, body, mode, reason):
    project.write("t.c", INCLUDES + program(body + "if (*data == 'x') abort();", IDLE))
    run = project.fuzz("t.c", "-i", project.seeds("a", "xxxxx"), runs=300)
    assert (run["mode"], run.kinds) == (mode, ["abort"])
    assert reason in run.err


def test_auto_notices_state_that_nothing_resets(project):
    body = 'if (seen_before()) puts(""); // BUG'
    before = """static int seen_before(void) {
        int old = fcntl(own, F_GETSIG); fcntl(own, F_SETSIG, 9); return old; }"""
    opened = 'int own; __attribute__((constructor)) void f(void) { own = open("/dev/zero", 0); }\n'
    run = project.fuzz(project.write("t.c", INCLUDES + program(body, opened + before)), runs=300)
    assert run["mode"] == "fork"
    assert f"t.c:{project.line_of('t.c')}" in run.err


def test_a_harness_that_keeps_state_is_noticed_and_can_be_reset(project):
    body = 'static int calls;\nif (++calls > 2) puts(""); // BUG\nif (calls > 500) abort();'
    project.write("t.c", harness(body))
    assert "--mode reset" in project.fuzz("t.c", runs=400).err
    run = project.fuzz("t.c", "--mode", "reset", runs=2000)
    assert (run["mode"], run.kinds) == ("reset", [])


@pytest.mark.parametrize("mode", ["persistent", "reset", "fork"])
def test_threads_started_at_initialisation_work(project, mode):
    before = """static int request[2], reply[2];
      void *serve(void *p) { for (char c;; write(reply[1], &c, 1)) read(request[0], &c, 1); }
      __attribute__((constructor)) void start(void) {
        pthread_t t; pipe(request); pipe(reply); pthread_create(&t, 0, serve, 0); }"""
    body = "char c = size; write(request[1], &c, 1); read(reply[0], &c, 1); if (c == 2) abort();"
    project.write("t.c", INCLUDES + harness(body, before))
    assert project.fuzz("t.c", "--mode", mode, runs=200).kinds == ["abort"]


def test_the_input_never_touches_a_disk(project):
    with project.target(project.write("t.c", program(""))).fast_executor() as executor:
        assert executor.server.input_path.is_relative_to(Path("/dev/shm"))


def test_a_crash_that_only_a_reset_causes_is_no_finding(project):
    opened = 'int own; __attribute__((constructor)) void f(void) { own = open("/dev/zero", 0); }'
    body = "if (fcntl(own, F_GETSIG)) abort();\nif (size == 3) fcntl(own, F_SETSIG, 9);"
    run = project.fuzz(project.write("t.c", INCLUDES + program(body, opened)), runs=1000)
    assert (run["mode"], run.kinds) == ("fork", [])
