"""The fast build's checks fire on each kind of bad access, and on nothing else."""

import random

import pytest

from pyfuzz.executor.executor import EVERY_OUTCOME
from pyfuzz.executor.outcome import Status
from pyfuzz.passes.redzones import POISON
from tests.project import harness

STOPS = EVERY_OUTCOME._replace(stops=True)
OBJECTS = """
    static volatile char sink;
    static char global[10], *volatile escaped;
    static struct { char name[10]; int after; char trailing[1]; } *volatile record;"""
# With n at 9 each is sound, and with n at 10 it is not.
ACCESSES = {
    "heap read": "sink = escaped[n];",
    "heap write": "escaped[n] = 1;",
    "before a block": "sink = escaped[9 - n];",
    "stack": "char local[10] = {0}, *volatile at = local; sink = at[n];",
    "global": "char *volatile at = global; sink = at[n];",
    "member array": "record->name[n] = 1;",
    "input": "sink = ((volatile char *)data)[size + n - 10];",
    "memcpy": "char to[64]; memcpy(to, escaped, n + 1); sink = to[n];",
    "memset": "memset(escaped, 0, n + 1);",
    "strlen": "for (int i = 0; i < 10; i++) escaped[i] = i < n; sink = strlen(escaped);",
    "libc's write": 'char local[10]; sprintf(local, "%*d", n, 1); sink = *local;',
    "use after free": "char *volatile at = malloc(40); if (n > 9) free(at); sink = at[20];",
    "use after realloc": "char *volatile at = malloc(9); if (n > 9) escaped = realloc(at, 10);"
    "sink = *at;",
    "double free": "char *volatile at = malloc(40); free(at); if (n > 9) free(at);",
}
SOUND = f"""
    uint8_t local[40], *volatile at = local, *volatile block = malloc(size + 1);
    memset(at, {POISON}, 40);
    memcpy(at, data, size < 40 ? size : 40);
    memcpy(block, data, size);
    for (size_t n = 0; n < size; n++) sink = at[n % 40] + block[n] + data[n];
    free(block);
    record = malloc(sizeof *record + size);
    for (size_t n = 0; n < size; n++) record->trailing[n] = 1;
    free(record);"""
UNWINDS = """
    #include <setjmp.h>
    static jmp_buf point;
    static volatile char sink;
    [[clang::noinline]] static void dive(int depth, bool throws) {
      char local[24] = {1}, *volatile at = local;
      if (depth) dive(depth - 1, throws);
      else if (throws) throw 1;
      else longjmp(point, 1);
      sink = *at;
    }
    [[clang::noinline]] static void sweep() {
      char wide[2000], *volatile at = wide;
      for (int n = 0; n < 2000; n++) sink = at[n];
    }"""


def checked(project, name, code, **run):
    target = project.target(project.write(name, code), sanitizers=("address",), **run)
    return target.fast_executor()


def test_each_bad_access_fires_a_check_and_its_sound_twin_does_not(project):
    cases = "".join(f"case {n}: {{ {code} break; }}\n" for n, code in enumerate(ACCESSES.values()))
    body = f"""int n = data[1];
               escaped = malloc(10), record = malloc(sizeof *record);
               switch (*data) {{ {cases} }}"""
    with checked(project, "t.c", harness(body, OBJECTS)) as executor:
        fired = {
            name: [bool(executor.run(bytes([case, n]), STOPS).check) for n in (9, 10)]
            for case, name in enumerate(ACCESSES)
        }
    assert fired == {name: [False, True] for name in ACCESSES}


def test_data_that_looks_like_a_redzone_is_not_one(project):
    rng = random.Random(1)
    alphabet = [POISON] * 6 + [0, 0x5A]
    inputs = [bytes(rng.choices(alphabet, k=rng.randrange(200))) for _ in range(500)]
    inputs += [bytes([POISON]) * size for size in (*range(70), 5000)]
    with checked(project, "t.c", harness(SOUND, OBJECTS)) as executor:
        assert {(n.status, n.check) for n in executor.run_all(inputs, STOPS)} == {(Status.OK, 0)}


def test_frames_that_were_unwound_leave_no_redzones(project):
    body = """try { if (!setjmp(point)) dive(10, size); } catch (int) {}
              sweep();"""
    with checked(project, "t.cc", harness(body, UNWINDS)) as executor:
        assert [n.status for n in executor.run_all([b"", b"t"] * 2, STOPS)] == [Status.OK] * 4


@pytest.mark.parametrize("bug", ["sink = escaped[10];", "*(volatile int *)8 = 0;"])
def test_a_known_failure_needs_no_new_process(project, bug):
    body = f"escaped = malloc(10); if (size) {bug}"
    with checked(project, "t.c", harness(body, OBJECTS)) as executor:
        *_, last = outcomes = list(executor.run_all([b"x"] * 100 + [b""], STOPS))
        assert [each.failed for each in outcomes] == [True] * 100 + [False]
        assert last.earlier_inputs > 90
        assert executor.channel.failure_sites["count"].sum() == 100


def test_state_that_a_stopped_input_left_behind_causes_no_failure(project):
    body = """static int is_busy;
              assert(!is_busy);
              is_busy = 1, escaped = malloc(10);
              if (size) sink = escaped[10];
              is_busy = 0;"""
    with checked(project, "t.c", harness(body, OBJECTS)) as executor:
        statuses = [each.status for each in executor.run_all([b"x", b""] * 20, STOPS)]
    assert statuses == [Status.TRIPPED, Status.OK] * 20


def test_fuel_stops_an_endless_loop_but_not_a_pass_over_a_long_input(project):
    body = "for (size_t n = 0; n < size; n += data[n]) sink = 1;"
    with checked(project, "t.c", harness(body, OBJECTS)) as executor:
        outcomes = executor.run_all([b"\0", b"\1" * 100_000], STOPS._replace(fuel=1000))
        assert [each.status for each in outcomes] == [Status.OVERSIZED, Status.OK]


@pytest.mark.slow
def test_a_check_that_asan_never_confirms_is_muted_and_the_search_goes_on(project):
    body = """char *volatile block = malloc(10);
              sink = peek(block + 10);
              free(block);
              if (size > 8 && data[0] * 7 % 251 == 20 && data[1] * 11 % 251 == 30)
                if (data[2] * 13 % 251 == 40 && !memcmp(data + 3, "deep", 4)) abort();"""
    peek = """static volatile char sink;
              __attribute__((no_sanitize("address")))
              char peek(volatile char *at) { return *at; }"""
    project.write("t.c", harness(body, peek))
    run = project.json("run", "t.c", "--time", 60, "--stop-on-finding", "--sanitize", "address")
    assert run.kinds == ["abort"]
    assert run["muted_checks"] == 1
    assert "muted" in run.err


def test_an_alarm_that_needs_an_earlier_input_is_confirmed(project):
    body = """static size_t used;
              if (!escaped) escaped = malloc(2);
              if (size) escaped[used++ % 3] = 1;"""
    project.write("t.c", harness(body, OBJECTS))
    run = project.fuzz("t.c", runs=1000, sanitize="address")
    assert run.kinds == ["heap-buffer-overflow"]
    assert run["findings"][0]["earlier_inputs"]


def test_a_lock_that_a_stopped_input_holds_costs_one_timeout(project):
    body = """static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
              pthread_mutex_lock(&lock);
              escaped = malloc(10), sink = escaped[10];
              pthread_mutex_unlock(&lock);"""
    code = harness(body, f"#include <pthread.h>\n{OBJECTS}")
    with checked(project, "t.c", code, timeout_ms=100) as executor:
        statuses = [each.status for each in executor.run_all([b""] * 20, STOPS)]
    assert statuses.count(Status.TIMEOUT) == 1


def test_the_checks_cause_no_hang_and_use_no_memory_of_note(project):
    body = f"""for (int round = 0; round < 2; round++) {{
                 escaped = memset(malloc(150 << 20), {POISON}, 150 << 20);
                 for (int n = 0; n < 1 << 22; n++) sink = escaped[n];
                 free(escaped);
               }}"""
    code = harness(body, f"{OBJECTS} struct machine {{ int n; char ram[64 << 20]; }} machine;")
    with checked(
        project, "t.c", code.replace("free(", "sink = machine.ram[size]++; free("), memory_mb=256
    ) as executor:
        assert executor.run(b"").status is Status.OK
        assert executor.executable.path.stat().st_size < 1 << 20
