"""pyfuzz's speed relative to its peers."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.recipes import EMPTY_TARGET
from benchmarks.speed import Trial


@dataclass(frozen=True)
class Ratio:
    """pyfuzz's executions a second over those of the faster peer."""

    target: str
    faster_peer: str
    value: float


def speed_ratios(trials: Sequence[Trial]) -> list[Ratio]:
    """A ratio for each target on which both pyfuzz and a peer ran."""
    peers = [trial for trial in trials if trial.fuzzer != Pyfuzz.name and trial.executions]
    ratios = []
    for ours in (trial for trial in trials if trial.fuzzer == Pyfuzz.name and trial.executions):
        if rivals := [trial for trial in peers if trial.target == ours.target]:
            faster = max(rivals, key=lambda trial: trial.executions_per_second)
            value = ours.executions_per_second / faster.executions_per_second
            ratios.append(Ratio(ours.target, faster.fuzzer, value))
    return ratios


def mean_over_libraries(ratios: Sequence[Ratio]) -> float | None:
    """The geometric mean without the empty target, which only measures a fuzzer's overhead."""
    values = [ratio.value for ratio in ratios if ratio.target != EMPTY_TARGET]
    return geometric_mean(values) if values else None
