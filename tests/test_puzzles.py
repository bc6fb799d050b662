"""Each puzzle is solved from no seeds, and stays unsolved without the capability that it names."""

import zlib

import pytest

from tests.capabilities import (
    no_checksums,
    no_descent,
    no_input_to_state,
    no_programs_tokens,
    no_table_values,
)
from tests.project import harness, program

CRC = """
static uint32_t crc32(const uint8_t *data, size_t size) {
  uint32_t crc = ~0u;
  while (size--) {
    crc ^= *data++;
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xEDB88320 & -(crc & 1));
  }
  return ~crc;
}"""
WORD = b"r\xe9sum\x00-Of_16\x07byt"
STATES = ",".join(f"[{state}][{byte}] = {state + 1}" for state, byte in enumerate(WORD))

PUZZLES = {
    "64-bit magic": (
        "",
        "if (size >= 12 && *(uint64_t *)(data + 3) == 0x9A3F11D27E45C0DEu) abort();",
    ),
    "ten keywords": (
        """const char *words[] = {"alpha", "bravo", "charlie", "delta", "echo", "foxtrot", "golf",
                                  "hotel", "india", "juliett"};""",
        """for (int n = 0; n < 10; n++) {
             size_t length = strlen(words[n]);
             if (size < length || memcmp(data, words[n], length)) return 0;
             data += length, size -= length;
           }
           abort();""",
    ),
    "big-endian arithmetic": (
        "",
        """if (size < 6) return 0;
           uint32_t n = (uint32_t)data[2] << 24 | data[3] << 16 | data[4] << 8 | data[5];
           if ((n * 7 + 12345 ^ 0x55AA1234) == 0xC0FFEE11) abort();""",
    ),
    "division": ("", "if (size >= 4 && *(uint32_t *)data / 1000 - 5 == 1234567) abort();"),
    "decimal text": (
        "",
        """char text[32] = {0};
           if (size < 3 || size > 31 || memcmp(memcpy(text, data, size), "n=", 2)) return 0;
           if (strtol(text + 2, 0, 10) == -8675309421) abort();""",
    ),
    "hex text": (
        "",
        """char text[32] = {0};
           if (size < 32 && strtoul(memcpy(text, data, size), 0, 16) == 0xFEEDC0DE12) abort();""",
    ),
    "float": ("", "if (size >= 8 && *(double *)data == 2.718281828) abort();"),
    "float range": (
        "",
        """float x = size >= 4 ? *(float *)data * 3 : 0;
           if (x > 1000.25f && x < 1000.26f) abort();""",
    ),
    "nested lengths": (
        "",
        """if (size < 8 || (data[0] << 8 | data[1]) != size - 2) return 0;
           if (*(uint32_t *)(data + 2) + 6 != size || data[6] != size - 7) return 0;
           if (size > 100 && !memcmp(data + size - 4, "done", 4)) abort();""",
    ),
    "checksum": (
        CRC,
        """if (size < 16 || *(uint32_t *)data != crc32(data + 4, size - 4)) return 0;
           if (*(uint64_t *)(data + 6) == 0x1122334455667788) abort();""",
    ),
    "state machine": (
        f"static const uint8_t next[17][256] = {{{STATES}}};",
        """int state = 0;
           for (size_t n = 0; n < size && n < 16; n++) state = next[state][data[n]];
           if (state == 16) abort();""",
    ),
    "switch": (
        "",
        'if (size > 3) switch (*(int *)data) { case 5: puts(""); break; case -77123456: abort(); }',
    ),
    "odd widths": (
        """typedef long pair __attribute__((vector_size(16), aligned(1)));
           struct __attribute__((packed)) odd { uint64_t a : 24, b : 40; };""",
        """if (size < 40) return 0;
           const struct odd *odd = (void *)data;
           __int128 wide; memcpy(&wide, data + 8, 16);
           pair lanes = *(pair *)(data + 24);
           if (odd->a == 0xABCDEF && odd->b == 0x123456789A && (lanes > 0)[1] != 1)
             if (wide == ((__int128)0x1020304050607080 << 64 | 0x0102030405060708)) abort();""",
    ),
}


NEEDS = {
    "64-bit magic": (50_000, no_input_to_state, no_programs_tokens, no_descent),
    "ten keywords": (2_000_000, no_input_to_state, no_descent, no_programs_tokens),
    "big-endian arithmetic": (600_000, no_descent),
    "division": (300_000, no_descent),
    "decimal text": (200_000, no_input_to_state),
    "hex text": (50_000, no_input_to_state),
    "float": (100_000, no_input_to_state, no_descent),
    "float range": (600_000, no_descent),
    "nested lengths": (400_000, no_input_to_state, no_descent),
    "checksum": (100_000, no_checksums, no_input_to_state),
    "state machine": (2_000_000, no_table_values, no_descent),
    "switch": (50_000, no_input_to_state, no_programs_tokens, no_descent),
    "odd widths": (100_000, no_input_to_state),
}
"""A few times the executions that it takes, and a switch for each capability that can solve it."""


def attempt(project, name, *words, runs):
    before, body = PUZZLES[name]
    return project.fuzz(project.write("t.c", harness(body, before)), *words, runs=runs)


@pytest.mark.parametrize("seed", [1, pytest.param(2, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PUZZLES)
def test_it_is_solved(project, name, seed):
    run = attempt(project, name, "--seed", seed, "--stop-on-finding", runs=NEEDS[name][0])
    assert [each["reproducible"] for each in run["findings"]] == [True]


@pytest.mark.parametrize("name", PUZZLES)
@pytest.mark.slow
def test_it_is_not_solved_without_its_capability(project, monkeypatch, name):
    runs, *switches = NEEDS[name]
    for switch in switches:
        switch(monkeypatch)
    run = attempt(project, name, runs=runs)
    assert (run.kinds, run["execs"]) == ([], runs)


@pytest.mark.parametrize(
    ("name", "spared"),
    [
        ("64-bit magic", no_input_to_state),
        ("64-bit magic", no_programs_tokens),
        ("float", no_input_to_state),
        ("switch", no_input_to_state),
    ],
)
@pytest.mark.slow
def test_one_capability_is_enough_where_several_can_solve_it(project, monkeypatch, name, spared):
    runs, *switches = NEEDS[name]
    for switch in switches:
        if switch is not spared:
            switch(monkeypatch)
    assert attempt(project, name, "--stop-on-finding", runs=runs).kinds == ["abort"]


def test_cxx_strings_are_solved(project):
    body = """std::string text((const char *)data, size);
      if (text.substr(0, 11) == "hello world" && std::string_view(text).substr(11) == "+farewell")
        abort();"""
    project.write("t.cc", program(body, "#include <string>\n#include <string_view>"))
    assert project.fuzz("t.cc", "-std=c++17", "--stop-on-finding", runs=200_000).kinds == ["abort"]


def test_every_saved_input_has_a_true_checksum(project):
    body = """if (size < 8 || *(uint32_t *)data != crc32(data + 4, size - 4)) return -1;
      for (size_t n = 4; n < size; n++)
        if (data[n] == 'a') puts(""); else if (data[n] > 200) putchar(1);"""
    project.write("t.c", harness(body, CRC))
    project.fuzz(
        "t.c", "-i", project.write("seed", zlib.crc32(b"seed").to_bytes(4, "little") + b"seed")
    )
    corpus = project.corpus()
    assert len(corpus) > 8
    assert all(int.from_bytes(each[:4], "little") == zlib.crc32(each[4:]) for each in corpus)


def test_hooks_read_no_further_than_the_call(project):
    body = """static char *page;
      if (!page) {
        page = mmap(0, 2 << 16, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(page + 65536, 65536, PROT_NONE);
      }
      memcpy(page + 65533, "aXY", 3);
      if (!strcmp(page + 65533, "abcdefgh") || !strncmp("azzzzzzzz", page + 65533, 9)) return 0;
      if (size > 7 && *(uint64_t *)data == 0x8899AABBCCDDEE11) abort();"""
    project.write("t.c", harness(body, "#include <sys/mman.h>"))
    assert project.fuzz("t.c", "--stop-on-finding", runs=100_000).kinds == ["abort"]


def test_the_solver_keeps_to_max_len_and_copes_with_nan(project):
    body = """if (size > 16) abort();
      if (size >= 8 && *(double *)data == 1e300) puts("");
      if (size > 4 && !memcmp(data, "word", 4) && data[size - 1] * 3 == 1000) puts("");"""
    seeds = project.seeds(b"\xff" * 8)
    run = project.fuzz(
        project.write("t.c", harness(body)), "-i", seeds, "--max-len", 16, runs=500_000
    )
    assert (run.status, run.kinds) == (0, [])
