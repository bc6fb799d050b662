"""The search finds bugs that no new edge leads to, within a budget of executions."""

import pytest

from tests.project import harness
from tests.test_puzzles import CRC

SINK = "static volatile int sink;"
BUGS = {
    "the boundary of a covered comparison": (
        SINK,
        """static int *values; static volatile uint32_t count = 91237;
           if (!values) values = calloc(count, sizeof *values);
           if (size < 4 || *(uint32_t *)data > count) return 0;
           sink = values[*(uint32_t *)data]; // BUG""",
    ),
    "an index under arithmetic": (
        f"{SINK} static char table[60000];",
        """if (size < 4) return 0;
           sink = table[(*(uint32_t *)data ^ 0x5A5A5A5A) % 60001]; // BUG""",
    ),
    "a divisor": (
        SINK,
        """if (size < 4) return 0;
           sink = 1000 / (*(uint32_t *)data - 0x7E57AB1Eu); // BUG""",
    ),
    "a buffer that fills a byte at a time": (
        SINK,
        """char *volatile text = malloc(3000); size_t used = 0;
           for (size_t n = 0; n < size && data[n] == 'q' && used <= 3000; n++)
             text[used++] = 1; // BUG
           free(text);""",
    ),
    "a table that fills only with distinct keys": (
        "",
        """char *keys[700]; size_t count = 0;
           for (size_t at = 0, end; at < size; at = end + 1) {
             for (end = at; end < size && data[end] >= 'A' && data[end] <= 'z';) end++;
             if (end == at || end == size || data[end] != ';') break;
             char *key = strndup((char *)data + at, end - at); size_t n = 0;
             while (n < count && strcmp(keys[n], key)) n++;
             if (n < count) free(key); else keys[count++] = key; // BUG
           }
           while (count) free(keys[--count]);""",
    ),
    "recursion without a limit": (
        """static size_t nest(const uint8_t *at, size_t left) {
             volatile char frame[64] = {0};
             return left && *at == '(' ? nest(at + 1, left - 1) + frame[0] : 0; // BUG
           }""",
        "nest(data, size);",
    ),
    "code behind a large allocation": (
        "",
        """volatile char *window = malloc(32 << 20);
           *window = 1;
           if (size > 8 && data[0] * 7 % 251 == 20 && !memcmp(data + 1, "flush", 5)) abort(); // BUG
           free((char *)window);""",
    ),
    "code behind a large copy": (
        "static char *volatile window;",
        """if (size < 2 || *data != 'W') return 0;
           window = memset(malloc(40 << 20), 1, 40 << 20);
           free(window);
           if (data[1] > 200) abort(); // BUG""",
    ),
}


@pytest.mark.parametrize("name", BUGS)
def test_it_is_found_from_nothing(project, name):
    before, body = BUGS[name]
    project.write("t.c", harness(body, before))
    run = project.fuzz("t.c", "--stop-on-finding", runs=2_000_000, sanitize="address,undefined")
    assert [each["frames"][0]["line"] for each in run["findings"]] == [project.line_of("t.c")]
    assert run["checked_execs"] > 0


def test_a_hang_in_half_of_all_inputs_does_not_hide_what_lies_behind_it(project):
    body = """if (size && *data & 1) for (volatile int spin = 1; spin;) {}
              if (size > 8 && data[1] * 7 % 251 == 20 && !memcmp(data + 2, "deep", 4)) abort();"""
    project.write("t.c", harness(body))
    run = project.fuzz("t.c", "--timeout", 200, runs=200_000, sanitize="address")
    assert run.kinds == ["abort", "timeout"]
    assert all(each["frames"][0]["line"] for each in run["findings"])


@pytest.mark.slow
def test_filling_a_vast_block_within_the_limit_is_no_hang(project):
    body = """if (size < 4) return 0;
              size_t length = (data[0] + 1ul) << 22;
              free(block = memset(malloc(length), 1, length));"""
    project.write("t.c", harness(body, "static char *volatile block;"))
    assert project.fuzz("t.c", "--timeout", 500, runs=3000, sanitize="address").kinds == []


def test_early_frees_are_told_apart_by_where_they_free(project):
    helpers = f"""{SINK}
        __attribute__((noinline)) static void free_block(void *block) {{ free(block); }}"""
    body = """if (size < 2) return 0;
              char *volatile block = calloc(8, 1);
              if (*data == 'a') free_block(block);
              if (*data == 'b') free_block(block);
              if (data[1] == 'r') sink = *block;
              free_block(block);"""
    project.write("t.c", harness(body, helpers))
    run = project.fuzz("t.c", "-i", project.seeds(b"ar", b"br", b"a.", b"b."), sanitize="address")
    assert run.kinds == ["double-free"] * 2  # The later read has the same fix as the later free.


def test_a_checksum_is_learnt_from_a_value_that_reads_the_same_both_ways(project):
    body = """if (size < 8 || *(uint32_t *)data != crc32(data + 4, size - 4)) return 0;
              char *row = calloc(300, 1);
              sink = row[(data[4] << 8 | data[5]) % 301];
              free(row);"""
    project.write("t.c", harness(body, CRC + SINK))
    words = "t.c", "-i", project.seeds(b"\xff" * 8), "--stop-on-finding"
    assert project.fuzz(*words, runs=2_000_000, sanitize="address").kinds == [
        "heap-buffer-overflow"
    ]
