from hypothesis import given
from hypothesis import strategies as st

from pyfuzz.corpus.shrink import Shrinker, cut, shrink


def judge_by(holds):
    return lambda candidates: next((n for n, each in enumerate(candidates) if holds(each)), None)


@given(st.binary(max_size=300), st.binary(max_size=300), st.binary(max_size=300))
def test_only_what_matters_is_left(before, between, after):
    data = before + b"KEY" + between + b"!" + after
    assert shrink(data, judge_by(lambda each: b"!" in each.partition(b"KEY")[2])) == b"KEY!"


@given(st.binary(min_size=9, max_size=200))
def test_bytes_that_only_fill_space_become_zeros(data):
    assert shrink(data, judge_by(lambda each: len(each) > 8)) == b"0" * 9


def test_lists_are_cut_too():
    items = [b"%d" % n for n in range(1000)]
    judge = judge_by(lambda each: {b"7", b"700"} <= set(each))
    assert Shrinker(items, cut).finish(judge) == [b"7", b"700"]


def test_an_input_that_cannot_shrink_takes_few_candidates():
    data, sizes = b"A" * (1 << 18), []
    assert shrink(data, judge_by(lambda each: sizes.append(len(each)))) == data
    assert len(sizes) < len(data) / 32
