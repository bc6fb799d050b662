"""The user's own feedback leads to a bug that no edge leads to."""

import subprocess
from pathlib import Path

import pytest

from tests.capabilities import keep_stages
from tests.project import PYFUZZ, harness, program

# Without a branch, so that no hit count shows the progress.
COUNT = """unsigned right = 0;
  if (size < 12) return 0;
  for (unsigned n = 0; n < 12; n++) right += !((data[n] * 37u + n * 101u) % 251u);
  NOTE;
  if (right == 12) abort();"""
WALK = """unsigned at = 0;
  for (size_t n = 0; n < size && n < 24; n++) {
    at = (at + 1) * (data[n] % 16 == (at * at + 5) % 13);
    NOTE;
  }
  if (at == 16) abort();"""
# Only the edge of the right command, taken in the right state, is a step forward.
SESSION = """unsigned state = 0, is_armed = 0;
  for (size_t n = 0; n < size; n++) {
    NOTE;
    if (data[n] == 'g') state = (state + 1) * is_armed, is_armed = 0;
    else if (data[n] == 'a' + state % 5) is_armed = 1;
    else return 0;
    if (state == 40) abort();
  }"""
EXTRA = '__attribute__((section("__libfuzzer_extra_counters"))) static uint8_t seen[2][32];'

NOTES = {
    "seen[1][right] = 1": COUNT,
    "IJON_MAX(right)": COUNT,
    "IJON_MAX(right - 1e9)": COUNT,
    "IJON_MIN(-(int)right)": COUNT,
    "IJON_SET(ijon_hashint(right, 7))": COUNT,
    "IJON_INC(at)": WALK,
    "IJON_STATE(state)": SESSION,
}


@pytest.fixture(autouse=True)
def only_mutation(monkeypatch):
    keep_stages(monkeypatch, "havoc")


@pytest.mark.parametrize("note", NOTES)
def test_it_leads_the_search(project, note):
    project.write("t.c", harness(NOTES[note].replace("NOTE", note), EXTRA * ("seen" in note)))
    assert project.fuzz("t.c", "--stop-on-finding", runs=5_000_000).kinds == ["abort"]


@pytest.mark.parametrize("body", [COUNT, WALK], ids=["count", "walk"])
@pytest.mark.slow
def test_without_it_the_bug_stays_hidden(project, body):
    project.write("t.c", harness(body.replace("NOTE", "")))
    assert project.fuzz("t.c", runs=5_000_000).kinds == []


def test_an_edge_counts_anew_in_each_state(project):
    body = """if (size < 2) return 0;
      IJON_STATE(1 + data[0] % 4);
      if (data[1] & 1) puts("odd");"""
    project.fuzz(project.write("t.c", harness(body)))
    assert len({(each[0] % 4, each[1] & 1) for each in project.corpus() if len(each) > 1}) == 8


@pytest.mark.parametrize("mode", ["reset", "fork"])
def test_a_program_in_cxx_keeps_its_maximum(project, mode):
    project.write("t.cc", program("IJON_MAX(data[0]);"))
    project.fuzz("t.cc", "--mode", mode, runs=3000)
    firsts = [each[0] for each in project.corpus() if each]
    assert max(firsts) == 255
    assert len(firsts) < 40


def test_cmin_keeps_what_only_the_extra_counters_tell_apart(project):
    project.write("t.c", harness("if (size) seen[0][data[0] % 32] = 1;", EXTRA))
    seeds = project.seeds(b"\x01", b"\x02", b"\x22", b"\x03")
    project.text("cmin", "t.c", "-i", seeds, "-o", "kept")
    assert sorted(each.read_bytes()[0] % 32 for each in (project.root / "kept").iterdir()) == [
        1,
        2,
        3,
    ]


def test_the_sanitized_builds_take_them_too(project):
    body = "seen[0][size % 32]++; IJON_STATE(size); IJON_MIN(size); if (size == 3) abort();"
    project.write("t.c", harness(body, EXTRA))
    assert project.fuzz("t.c", sanitize=None).kinds == ["abort"]


def test_strict_builds_and_their_own_empty_macros_still_compile(project):
    project.write("t.c", "#define IJON_SET(x)\nint main(void) { IJON_SET(1); return 0; }\n")
    compiler = Path(PYFUZZ).with_name("pyfuzz-cc")
    assert not subprocess.call([compiler, "-std=c89", "-pedantic", "-Werror", "-c", "t.c"])
