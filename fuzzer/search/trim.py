"""Cutting a find down to what makes it new. Short entries run faster and mutate better.

Finds come by the thousand, so this takes two batches: one that tries each block by itself, and
one that leaves out ever more of those that could go.
"""

from collections.abc import Sequence
from functools import lru_cache

from pyfuzz.executor.outcome import Reporting
from pyfuzz.search.feedback import Feedback, Novelty
from pyfuzz.search.runner import Runner

_FINEST_FRACTION = 16
_LARGE_BYTES, _LARGE_TRIES = 1 << 16, 2
"""All cuts of a larger input would not fit in a batch, so it is halved first."""
Span = tuple[int, int]


def trim(
    data: bytes,
    novelty: Novelty,
    errors: int,
    runner: Runner,
    feedback: Feedback,
    forced: Sequence[int],
) -> bytes:
    def keeps_features(candidates: list[bytes]) -> list[bool]:
        runner.run(candidates, Reporting.FAILURES, forced)
        channel, count = runner.channel, runner.executor.completed
        is_as_clean = channel.readings["errors"][:count] <= errors
        return list((is_as_clean & (channel.novelty[:count] == len(novelty.features))).tolist())

    if len(data) < 2 or runner.limits.interrupted():
        return data
    with feedback.only_novel(novelty):
        while len(data) > _LARGE_BYTES:
            cuts = (data[:start] + data[end:] for start, end in _blocks(len(data))[:_LARGE_TRIES])
            cut = next((each for each in cuts if keeps_features([each]) == [True]), None)
            if cut is None or runner.limits.interrupted():
                return data
            data = cut
        blocks = _blocks(len(data))
        verdicts = keeps_features([data[:start] + data[end:] for start, end in blocks])
        spare = [block for block, kept in zip(blocks, verdicts, strict=False) if kept]
        shorter = _without_more_and_more(data, spare)
        if len(shorter) > 1:
            verdicts = [True, *keeps_features(shorter[1:])]
            shorter = [each for each, kept in zip(shorter, verdicts, strict=False) if kept]
    return shorter[-1] if shorter else data


@lru_cache(maxsize=1024)
def _blocks(length: int) -> list[Span]:
    """Halves, quarters and so on, each from the end to the start."""
    blocks: list[Span] = []
    size = 1 << max(length - 1, 0).bit_length() >> 1
    while size > length // _FINEST_FRACTION // 2:
        blocks += ((max(end - size, 0), end) for end in range(length, 0, -size))
        size //= 2
    return blocks


def _without_more_and_more(data: bytes, blocks: list[Span]) -> list[bytes]:
    """The input with one more block removed each time. A block inside a removed one is skipped."""
    removed: list[Span] = []
    results = []
    for start, end in blocks:
        shift = 0
        for first, last in removed:
            if first <= start < last:
                break
            shift += (last - first) * (last <= start)
        else:
            removed.append((start, end))
            data = data[: start - shift] + data[end - shift :]
            results.append(data)
    return results
