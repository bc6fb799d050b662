"""Cutting a find down to what makes it new. Short entries run faster and mutate better."""

from pyfuzz.corpus.shrink import cut
from pyfuzz.executor.outcome import Reporting
from pyfuzz.search.coverage import Coverage, Features
from pyfuzz.search.runner import Runner

_FINEST_FRACTION = 16


def trim(data: bytes, features: Features, runner: Runner, coverage: Coverage) -> bytes:
    def judge(candidates: list[bytes]) -> int | None:
        if runner.executor.interrupted():
            return None
        runner.run(candidates, Reporting.FAILURES)
        novelty = runner.channel.novelty[: runner.executor.completed].tolist()
        return novelty.index(len(features.edges)) if len(features.edges) in novelty else None

    with coverage.only_novel(features):
        return cut(data, judge, smallest_block=max(1, len(data) // _FINEST_FRACTION))
