"""What real harnesses do is solved from no seeds, and is not without the capability named."""

from typing import NamedTuple

import pytest

from tests import capabilities as off
from tests.project import harness


class Puzzle(NamedTuple):
    body: str
    runs: int
    """A few times what it takes."""
    needs: tuple = ()
    before: str = ""
    flags: tuple = ()


CXX = "".join(
    f"#include <{name}>\n"
    for name in ("fuzzer/FuzzedDataProvider.h", "map", "string", "unordered_map")
)
PROVIDER = "FuzzedDataProvider in(data, size);"
TEXT = "std::string text(data, data + size);"


def table_of(kind, count):
    return f"""{TEXT}
      static const auto table = [] {{
        std::{kind}<std::string, int> all;
        for (int n = 0; n < {count}; n++)
          all["application/vnd.example.part-" + std::to_string(n * 7919) + "+xml"] = n;
        return all;
      }}();
      auto found = table.find(text);
      if (found != table.end() && found->second == 29) abort();"""


IN_CXX = {
    "provider": Puzzle(
        f"""{PROVIDER}
        int operation = in.ConsumeIntegralInRange<int>(0, 7);
        if (operation == 4 && in.ConsumeIntegral<int>() == 1234) abort();""",
        100_000,
        (off.no_descent, off.no_input_to_state),
    ),
    "provider's ranges": Puzzle(
        f"""{PROVIDER}
        std::string name = in.ConsumeRandomLengthString(20);
        int port = in.ConsumeIntegralInRange<int>(1000, 60000);
        long offset = in.ConsumeIntegralInRange<long>(-50000000000, 70000000000);
        double ratio = in.ConsumeFloatingPointInRange<double>(0, 100);
        if (name == "gateway" && port == 31337 && offset == -123456789 && ratio > 42.42)
          if (ratio < 42.43) abort();""",
        8_000_000,
        (off.no_descent,),
    ),
    "string with a NUL": Puzzle(
        rf"""{TEXT}
        static const auto wanted = std::string(300, 'k') + '\0' + std::to_string(987654321);
        if (text == wanted) abort();""",
        50_000,
        (off.no_input_to_state,),
    ),
    "map": Puzzle(table_of("map", 60), 4_000_000, (off.no_input_to_state,)),
    "hash map": Puzzle(table_of("unordered_map", 60), 4_000_000, (off.no_input_to_state,)),
    "hash map of numbers": Puzzle(
        """static const auto table = [] {
          std::unordered_map<uint64_t, int> all;
          for (int n = 0; n < 60; n++) all[(n + 1) * 0x9E3779B97F4A7C15u] = n;
          return all;
        }();
        auto found = table.find(size >= 8 ? *(uint64_t *)data : 0);
        if (found != table.end() && found->second == 29) abort();""",
        4_000_000,
        (off.no_input_to_state, off.no_descent),
    ),
}
IN_C = {
    "long memcmp": Puzzle(
        """static uint8_t key[3000];
        if (!key[1]) for (int n = 0; n < 3000; n++) key[n] = n * n * 31 + n / 7;
        if (size == sizeof key && !memcmp(data, key, size)) abort();""",
        1_000_000,
        (off.no_input_to_state,),
    ),
    "own strcmp": Puzzle(
        """char text[100] = {0}, wanted[100];
        snprintf(wanted, sizeof wanted, "%s-%x-%s", "session", 0xC0FFEE, "of the long key");
        if (size < 100 && is_same(memcpy(text, data, size), wanted)) abort();""",
        20_000,
        (off.no_input_to_state,),
        """#include <ctype.h>
        static int is_same(const char *a, const char *b) {
          while (*a && tolower(*a) == tolower(*b)) a++, b++;
          return tolower(*a) == tolower(*b);
        }""",
    ),
    "own hash table": Puzzle(
        """static struct { uint32_t hash; char key[24]; int value; } slots[64];
        static int is_filled;
        for (; is_filled < 40; is_filled++) {
          char key[24];
          snprintf(key, sizeof key, "option_%d", is_filled * 104729);
          unsigned at = hash(key) % 64;
          while (*slots[at].key) at = (at + 1) % 64;
          strcpy(slots[at].key, key), slots[at].hash = hash(key), slots[at].value = is_filled;
        }
        char text[24] = {0};
        if (size >= 24) return 0;
        uint32_t code = hash(memcpy(text, data, size));
        for (unsigned at = code % 64; *slots[at].key; at = (at + 1) % 64)
          if (slots[at].hash == code && !strcmp(slots[at].key, text) && slots[at].value == 17)
            abort();""",
        1_000_000,
        (off.no_input_to_state,),
        """static uint32_t hash(const char *text) {
          uint32_t sum = 2166136261;
          while (*text) sum = (sum ^ *text++) * 16777619;
          return sum;
        }""",
    ),
    "seven bits at a time": Puzzle(
        """uint64_t value = 0;
        if (size < 12) return 0;
        for (int n = 0; n < 6; n++) value = value << 7 | (data[11 - 2 * n] & 127);
        if (value == 0x2F00DFACE12) abort();""",
        2_000_000,
        (off.no_descent,),
    ),
    "varint": Puzzle(
        """uint64_t value = 0;
        for (size_t n = 1; n < size && n < 10; n++) {
          value |= (uint64_t)(data[n] & 127) << 7 * (n - 1);
          if (data[n] < 128) break;
        }
        if (value == 0x123456789AB) abort();""",
        20_000,
        (off.no_input_to_state, off.no_descent),
    ),
    "scanf": Puzzle(
        """char text[64] = {0};
        int major, minor;
        if (size < 64 && sscanf(memcpy(text, data, size), "version %d.%d", &major, &minor) == 2)
          if (major == 17 && minor == 4021) abort();""",
        100_000,
        (off.no_programs_tokens,),
    ),
    "two equations": Puzzle(
        """if (size < 4) return 0;
        int x = *(uint16_t *)data, y = *(uint16_t *)(data + 2);
        if (3 * x + 2 * y == 3 * 41234 + 2 * 27777 && x - 2 * y == 41234 - 2 * 27777) abort();""",
        6_000_000,
        (off.only_first_descents,),
    ),
    "a web of bytes": Puzzle(
        "if (size != 12) return 0;"
        + "".join(
            f"if ((uint8_t)(data[{a}] * 3 + (data[{b}] ^ data[{c}])) != "
            f"{(key[a] * 3 + (key[b] ^ key[c])) % 256}) return 0;\n"
            for key in [b"Tangled-keys"]
            for a, b, c in ((n, (n + 1) % 12, (n + 5) % 12) for n in range(8))
        )
        + "abort();",
        2_000_000,
        (off.only_first_descents,),
    ),
    "one place in an array": Puzzle(
        """static uint16_t owners[1 << 22];
        owners[0x2B3C4D * (size > 0)] = 77;
        if (size >= 4 && owners[(*(uint32_t *)data * 5 + 3) % (1 << 22)] == 77) abort();""",
        200_000,
        (off.no_descent, off.no_input_to_state),
    ),
    "independent conditions": Puzzle(
        """int met = 0;
        if (size < 32) return 0;
        for (int n = 0; n < 4; n++) if (data[n] == "K3y!"[n]) met++;
        if (*(uint32_t *)(data + 4) == 0xDEC0ADDE) met++;
        if (*(uint32_t *)(data + 8) * 3 == 0x12345678) met++;
        if (!memcmp(data + 12, "sesame", 6)) met++;
        if (*(uint16_t *)(data + 20) == 54321) met++;
        if (*(uint64_t *)(data + 24) == 0x1122334455667788) met++;
        if (met == 9) abort();""",
        4_000_000,
        (off.only_first_descents,),
    ),
    "conditions without branches": Puzzle(
        """const uint32_t *words = (const uint32_t *)data;
        if (size < 20) return 0;
        int is_right = words[0] == 0x01020304;
        is_right &= words[1] + 9 == 0xCAFEF00D;
        is_right &= words[2] * 7 == 0x7777777E;
        is_right &= words[3] == 0xA5A55A5A;
        is_right &= (words[4] ^ words[0]) == 0x600DD00D;
        if (is_right) abort();""",
        8_000_000,
        (off.only_first_descents,),
    ),
    "custom mutator": Puzzle(
        """static volatile uint64_t session = 0x1F2E3D4C5B6A7988;
        uint8_t plain[64] = {0};
        if (size > 64) return 0;
        toggle(memcpy(plain, data, size), size);
        if (*(uint64_t *)plain == session && !strcmp((char *)plain + 8, "open")) abort();""",
        100_000,
        (off.no_input_to_state,),
        """size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t limit);
        static void toggle(uint8_t *data, size_t size) { while (size--) data[size] ^= size + 0x55; }
        size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t limit, unsigned seed) {
          toggle(data, size);
          toggle(data, size = LLVMFuzzerMutate(data, size, limit));
          return size;
        }""",
    ),
}
PUZZLES = {
    **{name: each._replace(before=CXX) for name, each in IN_CXX.items()},
    **{
        f"{name}, libc++": IN_CXX[name]._replace(before=CXX, flags=("-stdlib=libc++",))
        for name in ("string with a NUL", "map", "hash map")
    },
    **IN_C,
}


def attempt(project, name, *words):
    puzzle = PUZZLES[name]
    source = "t.c" if name in IN_C else "t.cc"
    project.write(source, harness(puzzle.body, puzzle.before))
    return project.fuzz(source, *puzzle.flags, *words, runs=puzzle.runs)


@pytest.mark.parametrize("name", PUZZLES)
@pytest.mark.slow
def test_it_is_solved(project, name):
    assert attempt(project, name, "--stop-on-finding").kinds == ["abort"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PUZZLES if PUZZLES[name].needs])
def test_it_is_not_solved_without_its_capability(project, monkeypatch, name):
    for switch in PUZZLES[name].needs:
        switch(monkeypatch)
    assert attempt(project, name).kinds == []


def test_the_solver_works_under_post_process(project):
    body = """if (size < 14 || data[0] != (uint8_t)(size + data[size - 1])) return 0;
      if (*(uint32_t *)(data + 1) * 3 == 0xABCDEF12 && *(uint64_t *)(data + 5) == key) abort();"""
    project.write("t.c", harness(body, "volatile uint64_t key = 0x1F2E3D4C5B6A7988;"))
    mend = "bytes([(len(data) + data[-1]) % 256]) + data[1:] if len(data) > 1 else data"
    project.write("mend.py", f"def post_process(data):\n    return {mend}\n")
    run = project.fuzz("t.c", "--mutator", "mend.py", "--stop-on-finding", runs=200_000)
    assert run.kinds == ["abort"]


def test_a_start_without_seeds_is_post_processed_too(project):
    project.write("t.c", harness('if (size < 4 || memcmp(data, "HDR:", 4)) abort();'))
    project.write("mend.py", "def post_process(data):\n    return b'HDR:' + data[4:]\n")
    assert project.fuzz("t.c", "--mutator", "mend.py", runs=5000).kinds == []


def test_a_long_chain_of_table_lookups_builds(project):
    body = "uint8_t h = size;" + "h = box[h & 63];" * 200 + "if (size && h == data[0]) abort();"
    project.write("t.c", harness(body, "static const uint8_t box[64] = {9, 3, 7};"))
    assert project.fuzz("t.c", runs=5000).kinds == ["abort"]
