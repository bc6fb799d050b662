"""The parts of the search that get through a parser, each shown by leaving it out."""

from pyfuzz.search import tuning, worker
from tests.capabilities import keep_stages
from tests.project import harness


def leave_out(monkeypatch, *names):
    keep_stages(monkeypatch, *{each.name for each in worker.STAGES} - set(names))


def test_a_keyword_tested_byte_by_byte_is_followed_at_once(project, monkeypatch):
    tests = " && ".join(f"text[{n}] == {byte}" for n, byte in enumerate(b"<!DECLARATION"))
    body = f"""uint8_t text[64] = {{0}};
      if (size < 64 && memcpy(text, data, size) && {tests}) abort();"""
    project.write("t.c", harness(body))
    assert project.fuzz("t.c", runs=1000).kinds == ["abort"]
    leave_out(monkeypatch, "frontier")
    assert project.fuzz("t.c", "-o", "without", runs=1000).kinds == []


def test_a_table_driven_parser_is_offered_every_token(project, monkeypatch):
    words = [f"w{n * 7919 % 1000:03}" for n in range(400)]
    sentence = [int(word[1:]) for word in words[5::40]]
    steps = ",".join(f"[{state}][{word}] = {state + 1}" for state, word in enumerate(sentence))
    body = """char text[128] = {0};
      int state = 0;
      if (size >= 128) return 0;
      for (char *word = strtok(memcpy(text, data, size), " "); word; word = strtok(0, " "))
        state = next[state][(unsigned)atoi(word + (strlen(word) == 4)) % 1000];
      if (state == 10) abort();"""
    project.write("t.c", harness(body, f"static const uint8_t next[11][1000] = {{{steps}}};"))
    project.write("t.dict", "".join(f'"{word}"\n' for word in words))
    assert project.fuzz("t.c", "-x", "t.dict", runs=60_000).kinds == ["abort"]
    leave_out(monkeypatch, "tokens")
    assert project.fuzz("t.c", "-x", "t.dict", "-o", "without", runs=60_000).kinds == []


def test_inputs_with_fewer_errors_lead_to_what_errors_switch_off(project, monkeypatch):
    """The seed has no error. The rare kind of input has six, and each is mended by itself."""
    body = """errors = 0;
      if (size != 7) return 0;
      if (data[0] == 'k') is_rare = 1, puts(""); else is_rare = 0;
      for (int n = 1; n < 7; n++) if (data[n] != 'a' + n * (1 + 20 * is_rare)) errors++;
      if (is_rare & !errors) abort();"""
    project.write("t.c", harness(body, "static volatile int errors, is_rare;"))
    words = "t.c", "-i", project.seeds(b"abcdefg"), "--max-len", 7
    keep_stages(monkeypatch, "havoc")
    monkeypatch.setattr(tuning, "COUNTS_PATIENCE", 10**9)
    monkeypatch.setattr(tuning, "ERRORS_DELAY", 0)
    assert project.fuzz(*words, "--stop-on-finding", runs=3_000_000).kinds == ["abort"]
    monkeypatch.setattr(tuning, "ERRORS_DELAY", 10**18)
    assert project.fuzz(*words, "-o", "without", runs=3_000_000).kinds == []


def test_a_long_loop_costs_more_than_a_short_one_even_without_checks(project):
    body = "for (volatile unsigned n = 0; n < size * 10000; n++);"
    with project.target(project.write("t.c", harness(body))).fast_executor() as executor:
        short, long = (executor.run(bytes(size)).fuel for size in (1, 100))
    assert 90 < long / short < 110


def test_the_seeds_hit_counts_are_not_found_again_once_counts_matter(project):
    project.write("t.c", harness("for (size_t n = 0; n < size; n++) putchar(0);"))
    seeds = [bytes(size) for size in (0, 1, 2, 3, 4, 8, 16, 32, 128)]
    project.fuzz("t.c", "-i", project.seeds(*seeds), runs=50_000)
    assert sorted(project.corpus()) == seeds
