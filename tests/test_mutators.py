"""Each mutator must reach the outputs listed for it, and stay inside its buffer."""

import numpy as np
import pytest

from pyfuzz.search.corpus import pack
from pyfuzz.search.havoc import Batch, Material, Mutator, fill_batch
from pyfuzz.search.rng import seeded
from pyfuzz.search.spans import learn_spans, no_spans
from pyfuzz.search.vocabulary import Tokens, Vocabulary, cuts

COUNT = 4000


def mutants(deck, parent, limit, seed=0, other=b"uvwxyz"):
    corpus, spans = pack([parent, other]), no_spans()
    learn_spans(seeded(0), spans, corpus.data, len(parent), len(corpus.data))
    material = Material(corpus, Tokens(*[pack([b"KEY"])] * 3), spans, np.array(deck, np.uint8))
    batch = Batch(np.zeros(COUNT * limit + 9, np.uint8), *np.zeros((2, COUNT), np.uint32))
    parents, used = np.zeros(COUNT, np.int64), np.zeros(COUNT, np.uint32)
    assert fill_batch(seeded(seed), material, corpus, parents, limit, batch, used) == COUNT
    assert not batch.data[batch.offsets[-1] + limit :].any()
    spans = zip(batch.offsets, batch.sizes, strict=True)
    return [batch.data[start : start + size].tobytes() for start, size in spans]


@pytest.mark.parametrize(
    ("mutator", "parent", "wanted"),
    [
        (Mutator.FLIP_BIT, b"\0\0", [b"\x80\0", b"\0\x01"]),
        (Mutator.SET_RANDOM_BYTE, b"a", [b"\0", b"\xff", b"q"]),
        (Mutator.SET_INTERESTING, b"ab", [b"\xff\x7f", b"\x7f\xff", b"a\x80"]),
        (Mutator.ADD_SMALL, b"\xff\0", [b"\0\x01", b"\xfe\xff", b"\xff\x23"]),
        (Mutator.DELETE_BLOCK, b"abcd", [b"", b"ad", b"bcd", b"abc"]),
        (Mutator.COPY_BLOCK, b"abcd", [b"abab", b"bcdd"]),
        (Mutator.CLONE_BLOCK, b"abc", [b"abcabc", b"aabcbc", b"cabc"]),
        (Mutator.INSERT_BYTE, b"", [b"\0", b"\xff"]),
        (Mutator.INSERT_RUN, b"ab", [b"aaaab", b"abbbb"]),
        (Mutator.USERS_TOKEN, b"abcd", [b"KEYabcd", b"aKEY", b"abcdKEY"]),
        (Mutator.PROGRAMS_TOKEN, b"f(ab, c)", [b"f(KEY, c)", b"f(KEY ab, c)", b"f KEY"]),
        (Mutator.BORROW_PHRASE, b"(a(b))", [b"(a((a(b))))", b"(uvwxyz(b))"]),
        (Mutator.DELETE_PHRASE, b"if (a[1]) go", [b"if  go", b"if (a) go"]),
        (Mutator.RESIZE_RECORD, b"\3\2ab", [b"\5\4abbb", b"\2\1a"]),
        (Mutator.BORROW_RECORD, b"\0\0\0\1a", [b"\0\0\0\1a" * 2]),
        (Mutator.BORROW_BLOCK, b"ab", [b"azb", b"abxyz"]),
        (Mutator.SPLICE, b"abcd", [b"abwxyz", b"az"]),
        (Mutator.CHANGE_NUMBER, b"n=98;", [b"n=100;", b"n=65535;", b"n=0;"]),
    ],
)
def test_a_mutator_reaches(mutator, parent, wanted):
    assert set(wanted) <= set(mutants([mutator], parent, limit=16))


@pytest.mark.parametrize("limit", [1, 2, 7, 64])
@pytest.mark.parametrize("parent", [b"", b"1", b"9" * 30])
def test_mutants_keep_to_the_limit_and_follow_the_seed(parent, limit):
    deck = list(Mutator)
    made = mutants(deck, parent, limit)
    assert max(map(len, made)) == limit
    assert made == mutants(deck, parent, limit) != mutants(deck, parent, limit, seed=1)


def test_a_span_takes_the_place_of_one_between_the_same_tokens():
    other = b"SELECT f(1, 2) FROM u WHERE x=3 LIMIT 9"
    made = mutants([Mutator.REPLACE_SPAN], b"select a from t limit 1", 64, other=other)
    assert {b"select f(1, 2) from t limit 1", b"select a from u WHERE x=3 limit 1"} <= set(made)
    assert sum(each.lower().startswith(b"select ") for each in made) == COUNT


def test_only_the_words_that_a_find_has_gained_are_learned():
    vocabulary = Vocabulary([b"own"], [b"+", b"a message"])
    for _ in range(2):
        vocabulary.learn(b"drop table if t", b"drop table t")
    assert vocabulary.everyday_tokens == [b"own", b"+", b"if"]


def test_keywords_that_were_run_together_are_among_the_cuts():
    pieces = set(cuts([b"short", b"BEGINSERTABLEFTHENDEFERRABLELSEXCEPT"]))
    assert {b"BEGIN", b"INSERT", b"DEFERRABLE", b"EXCEPT"} <= pieces
    assert b"short" not in pieces
