"""What a main() does before it turns to its input is done once, and no input can tell."""

import psutil
import pytest

from pyfuzz.executor.executor import EVERY_OUTCOME, BatchOptions
from pyfuzz.executor.outcome import Status
from tests.processors import LATE_SNAPSHOTS
from tests.project import HEADERS
from tests.test_reset import INCLUDES

MODES = pytest.mark.parametrize("mode", ["reset", "fork"])
INPUTS = [b"", b"a", b"bb", b"a", b"cccc"] * 2
READS = {
    "stdio": "size = fread(data, 1, 99, stdin);",
    "descriptor": "size = read(0, data, 99);",
    "file": 'size = fread(data, 1, 99, fopen(argv[1], "r"));',
    "size first": """struct stat s; stat(argv[1], &s);
        size = read(open(argv[1], O_RDONLY), data, s.st_size);""",
}


def target_of(project, start, read=READS["stdio"], body="", before=""):
    code = f"""{INCLUDES}{HEADERS}{before}
      int main(int argc, char **argv) {{
        char data[100] = ""; size_t size;
        {start}
        {read}
        {body}
        if (size > 1) puts(data);
      }}"""
    return project.target(project.write("t.c", code), arguments=("@@",) * ("argv[1]" in read))


def observe(target, mode, is_late=True):
    with target.fast_executor(mode, keep_output=True) as executor:
        if is_late:
            executor.allow_late_forks()
        outcomes = list(executor.run_all(INPUTS, EVERY_OUTCOME))
        output = executor.server.take_output()
    assert not any(each.failed for each in outcomes), output
    return output, [(each.edges.tolist(), each.counts.tolist()) for each in outcomes]


@LATE_SNAPSHOTS
@pytest.mark.parametrize("read", READS)
def test_the_start_runs_once_and_each_input_has_its_coverage(project, read):
    start = 'for (int n = 0; n < 3 + argc; n++) write(1, "*", !n);'
    target = target_of(project, start, READS[read])
    fresh_output, fresh_coverage = observe(target, "fork", is_late=False)
    assert fresh_output.count(b"*") == len(INPUTS)
    for mode in ("reset", "fork"):
        output, coverage = observe(target, mode)
        assert output.count(b"*") <= 2  # Reset mode starts anew on learning that it uses files.
        assert output.replace(b"*", b"") == fresh_output.replace(b"*", b"")
        assert coverage == fresh_coverage


STARTS = {
    "open file": (
        'int fd = open("/bin/sh", O_RDONLY);',
        "char c; assert(read(fd, &c, 1) == 1 && c == 0x7f);",
    ),
    "process ID": ("pid_t own = getpid();", "assert(own == getpid());"),
    "shared memory": (
        "int *n = mmap(0, 4, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);",
        "assert(!(*n)++);",
    ),
    "written file": ('close(creat("made", 0600));', 'assert(!unlink("made"));'),
    "ignored children": ("signal(SIGCHLD, SIG_IGN);", "assert(signal(SIGCHLD, 0) == SIG_IGN);"),
    "signal to the parent": ("", "kill(getppid(), SIGKILL);"),
}


@pytest.mark.parametrize("case", STARTS)
def test_inputs_do_not_share_what_the_start_made(project, case):
    target = target_of(project, STARTS[case][0], body=STARTS[case][1])
    fresh = observe(target, "fork", is_late=False)
    assert observe(target, "reset") == observe(target, "fork") == fresh


@LATE_SNAPSHOTS
@MODES
def test_crashes_and_hangs_are_seen_and_leave_no_process(project, mode):
    target = target_of(project, "", body="if (*data == 'c') abort(); while (*data == 'h') pause();")
    with target.fast_executor(mode) as executor:
        executor.allow_late_forks()
        options = BatchOptions(timeout_seconds=0.2)
        statuses = [executor.run(data, options).status for data in (b"a", b"c", b"h", b"a")]
        assert statuses == [Status.OK, Status.CRASH, Status.TIMEOUT, Status.OK]
        assert executor.uses_snapshot
        processes = psutil.Process(executor.server.pid).children(recursive=True)
    assert processes
    assert not any(each.is_running() for each in processes)


@MODES
def test_a_crash_before_the_first_read_is_a_crash(project, mode):
    with target_of(project, "if (argc) abort();").fast_executor(mode) as executor:
        executor.allow_late_forks()
        assert executor.run(b"a").status is Status.CRASH


@pytest.mark.parametrize("mode", ["auto", "fork"])
def test_each_input_starts_afresh_if_a_constructor_reads_it(project, mode):
    before = """char first;
      __attribute__((constructor)) void peek(void) { pread(0, &first, 1, 0); }"""
    target_of(project, "", body="if (first == 'x') abort();", before=before)
    assert project.fuzz("t.c", "--mode", mode, runs=3000).kinds == ["abort"]


@MODES
def test_a_constructors_read_is_noticed_without_access_times(project, mode):
    before = """char first;
      __attribute__((constructor)) void peek(void) {
        read(0, &first, 1);
        futimens(0, (struct timespec[]){{0, 0}, {0, UTIME_OMIT}});
      }"""
    target = target_of(project, "", body="if (first == 'x') abort();", before=before)
    with target.fast_executor(mode) as executor:
        executor.allow_late_forks()
        assert [each.index for each in executor.run_all([b"a", b"x", b"a"])] == [1]


def test_a_lock_that_is_held_while_the_input_is_read_hides_no_bug(project):
    before = "pthread_mutex_t m = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;"
    body = "if (*data == 'x') { pthread_mutex_lock(&m); if (data[1] == 'y') abort(); }"
    target_of(project, "pthread_mutex_lock(&m);", body=body, before=before)
    words = "--mode", "fork", "--timeout", "200ms", "--stop-on-finding"
    assert project.fuzz("t.c", *words, runs=20_000).kinds == ["abort"]


def test_freeing_what_the_start_has_mapped_keeps_reset_mode(project):
    target = target_of(project, "char *volatile big = malloc(64 << 20);", body="free(big);")
    with target.fast_executor("reset") as executor:
        assert not list(executor.run_all(INPUTS))
        assert executor.channel.header.abandoned == 0
