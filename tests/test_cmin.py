import itertools
import os
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyfuzz.corpus.cover import smallest_cover
from tests.project import harness, program

LETTERS = "for (size_t n = 0; n < size; n++) switch (data[n]) {" + "".join(
    f"case '{letter}': sink += {number}; break;" for number, letter in enumerate("abcdef", 1)
) + "}"  # fmt: skip
SINK = "volatile int sink;"


def as_arrays(sets):
    return [np.array(sorted(each), np.uint32) for each in sets]


@given(st.lists(st.tuples(st.sets(st.integers(0, 9), max_size=4), st.integers(0, 20)), max_size=11))
def test_the_cover_equals_brute_force(weighted):
    sets, weights = [each for each, _ in weighted], [weight for _, weight in weighted]

    def cost(chosen):
        covers = set().union(*(sets[n] for n in chosen)) == set().union(*sets)
        return not covers, len(chosen), sum(weights[n] for n in chosen)

    subsets = (itertools.combinations(range(len(sets)), size) for size in range(len(sets) + 1))
    cover = smallest_cover(as_arrays(sets), weights, seconds=60)
    assert cost(cover.chosen) == min(map(cost, itertools.chain(*subsets)))
    assert cover.is_smallest
    assert cover.is_lightest


def test_out_of_time_there_is_still_a_cover_and_a_bound():
    rng = random.Random(1)
    sets = [set(rng.sample(range(300), 10)) for _ in range(900)]
    cover = smallest_cover(as_arrays(sets), [1] * len(sets), seconds=0)
    assert set().union(*(sets[n] for n in cover.chosen)) == set().union(*sets)
    assert 0 < cover.lower_bound < len(cover.chosen)
    assert not cover.is_smallest


def kept(project):
    return sorted(path.read_bytes() for path in (project.root / "kept").iterdir())


@pytest.mark.parametrize("wrap", [harness, program])
def test_it_beats_the_greedy_choice(project, wrap):
    project.write("t.c", wrap(LETTERS, SINK))
    seeds = project.seeds("abde", "abc", "def", "cba" * 9, "a")
    run = project.json("cmin", "t.c", "-i", seeds, "-o", "kept", "--edges-only")

    assert kept(project) == [b"abc", b"def"]
    assert [run[key] for key in ("files_in", "files_out", "bytes_in", "bytes_out")] == [5, 2, 38, 6]
    assert run["edges_in"] == run["edges_out"] == 9
    assert run["proved_smallest"]


def test_hit_counts_are_features_too(project):
    project.write("t.c", harness(LETTERS, SINK))
    project.json("cmin", "t.c", "-i", project.seeds("a", "a" * 4, "a" * 5, "a" * 8), "-o", "kept")
    assert kept(project) == [b"a", b"a" * 4, b"a" * 8]


@pytest.mark.parametrize(("words", "count"), [([], 3), (["--edges-only"], 1)])
def test_values_read_from_a_table_are_features_too(project, words, count):
    table = "static const uint8_t classes[256] = {['a'] = 1, ['b'] = 2, ['c'] = 3, ['d'] = 3};"
    project.write("t.c", harness("if (size) sink = classes[*data];", SINK + table))
    run = project.json(
        "cmin", "t.c", "-i", project.seeds("a", "b", "c", "dd"), "-o", "kept", *words
    )
    assert len(kept(project)) == count
    assert b"dd" not in kept(project)
    assert run["features_lost"] == 0


def test_failing_and_awkward_inputs_are_named(project):
    body = "if (size == 2) abort();\nwhile (size == 3) {}\nif (size == 4) sink = data[4];\n"
    project.write("t.c", harness(body + LETTERS, SINK))
    project.seeds("", "ab", "abc", "abcd")
    project.write("seeds/new\nline \udcff*", "e")
    project.write("seeds/large", b"f" * (2 << 20))
    (project.root / "seeds/dangling").symlink_to("nowhere")
    run = project.json("cmin", "t.c", "-i", "seeds", "-o", "kept", "--timeout", 100)

    assert run["set_aside"] == {"seeds/001": "crash", "seeds/002": "timeout", "seeds/003": "crash"}
    assert "dangling" in run.err
    assert sorted(os.listdir("kept")) == ["large", "new_line _"]  # noqa: PTH208


def test_it_reads_other_fuzzers_directories_and_overwrites_nothing(project):
    project.write("t.c", harness(LETTERS, SINK))
    for name, data in {
        "fuzzer_stats": "f",
        "queue/x": "a",
        "queue/.state/y": "e",
        "crashes/z": "d",
    }.items():
        project.write(f"afl/main/{name}", data)
    project.write("libfuzzer/x", "b")
    project.write("kept/x", "mine")
    words = ["cmin", "t.c", "-i", "afl", "-i", "libfuzzer", "-o"]

    for _ in range(2):
        assert project.json(*words, "kept")["files_in"] == 2
        assert kept(project) == [b"a", b"b", b"mine"]
    assert project.json(*words, "libfuzzer/inner").status == 2


@pytest.mark.parametrize("working_calls", [1, 4])
def test_state_left_by_earlier_inputs_loses_nothing(project, working_calls):
    body = f"static int calls;\nif (calls++ >= {working_calls}) return 0;\n"
    project.write("t.c", harness(body + LETTERS, SINK))
    run = project.json("cmin", "t.c", "-i", project.seeds(*"aaaaaabcdef"), "-o", "kept")
    assert kept(project) == [letter.encode() for letter in "abcdef"]
    assert run["features_lost"] == 0


def test_a_campaign_is_enough(project):
    fuzzed = project.fuzz(project.write("t.c", harness(LETTERS, SINK)), runs=5000)
    (project.root / "t.c").unlink()
    run = project.json("cmin", "out", "-o", "kept")
    assert run["files_out"] < run["files_in"] == fuzzed["corpus_count"]
    assert run["edges_out"] == fuzzed["edges_covered"]
