"""Cutting a find down to what makes it new. Short entries run faster and mutate better.

Finds come by the thousand, so this takes two batches: one that tries each block by itself, and
one that leaves out ever more of those that could go.
"""

from pyfuzz.executor.outcome import Reporting
from pyfuzz.search.coverage import Coverage, Features
from pyfuzz.search.runner import Runner

_FINEST_FRACTION = 16
Span = tuple[int, int]


def trim(data: bytes, features: Features, runner: Runner, coverage: Coverage) -> bytes:
    def keeps_features(candidates: list[bytes]) -> list[bool]:
        runner.run(candidates, Reporting.FAILURES)
        novelty = runner.channel.novelty[: runner.executor.completed].tolist()
        return [each == len(features.edges) for each in novelty]

    blocks = _blocks(len(data))
    if not blocks or runner.executor.interrupted():
        return data
    with coverage.only_novel(features):
        verdicts = keeps_features([data[:start] + data[end:] for start, end in blocks])
        spare = [block for block, kept in zip(blocks, verdicts, strict=False) if kept]
        shorter = _without_more_and_more(data, spare)
        if len(shorter) > 1:
            verdicts = [True, *keeps_features(shorter[1:])]
            shorter = [each for each, kept in zip(shorter, verdicts, strict=False) if kept]
    return shorter[-1] if shorter else data


def _blocks(length: int) -> list[Span]:
    """Halves, quarters and so on, each from the end to the start."""
    blocks: list[Span] = []
    size = 1 << max(length - 1, 0).bit_length() >> 1
    while size > length // _FINEST_FRACTION // 2:
        blocks += ((max(end - size, 0), end) for end in range(length, 0, -size))
        size //= 2
    return blocks


def _without_more_and_more(data: bytes, blocks: list[Span]) -> list[bytes]:
    removed: list[Span] = []
    results = []
    for start, end in blocks:
        if not any(first <= start < last for first, last in removed):
            removed = sorted([*removed, (start, end)])
            bounds = [0, *(at for span in removed for at in span), len(data)]
            results.append(
                b"".join(data[a:b] for a, b in zip(bounds[::2], bounds[1::2], strict=True))
            )
    return results
