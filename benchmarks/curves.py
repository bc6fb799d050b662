"""Branches against time, and the speed-up that such curves show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import geometric_mean, median

import numpy as np

from benchmarks.fuzzers.pyfuzz import Pyfuzz

GOAL_SHARE = 0.99
_CHECKPOINTS = 48
_FIRST_CHECKPOINT_SECONDS = 0.05


@dataclass(frozen=True)
class Curve:
    """One run's branches at each checkpoint."""

    branches: Sequence[int]
    fuzzing_seconds: float
    executions: int
    inputs_failed: int
    reused: bool = False


@dataclass(frozen=True)
class Series:
    """One fuzzer's runs on one target."""

    target: str
    fuzzer: str
    times: Sequence[float]
    curves: Sequence[Curve]

    @property
    def by_checkpoint(self) -> list[tuple[int, ...]]:
        return list(zip(*(curve.branches for curve in self.curves), strict=True))

    @property
    def medians(self) -> list[float]:
        return [median(counts) for counts in self.by_checkpoint]

    @property
    def goal(self) -> float:
        """The branches at which the median has most of its gain over the seeds."""
        start, *_, end = self.medians
        return start + GOAL_SHARE * (end - start)

    def seconds_to(self, goal: float) -> float | None:
        """When the median reaches `goal`, interpolated between checkpoints."""
        for (early, low), (late, high) in pairwise(zip(self.times, self.medians, strict=True)):
            if low < goal <= high:
                return early + (late - early) * (goal - low) / (high - low)
        return None


@dataclass(frozen=True)
class SpeedUp:
    target: str
    better_peer: str
    goal_branches: float
    peer_seconds: float
    pyfuzz_seconds: float | None  # None if the median never gets there.
    runs_missed: int
    final_branches_ratio: float

    @property
    def value(self) -> float | None:
        return self.peer_seconds / self.pyfuzz_seconds if self.pyfuzz_seconds else None


def checkpoints(seconds: int) -> list[float]:
    """Zero, which stands for the seeds alone, and then log-spaced times up to `seconds`."""
    return [0.0, *map(float, np.geomspace(_FIRST_CHECKPOINT_SECONDS, seconds, _CHECKPOINTS))]


def speed_ups(all_series: Sequence[Series]) -> list[SpeedUp]:
    """One for each target on which pyfuzz ran and a peer gained something."""
    peers = [series for series in all_series if series.fuzzer != Pyfuzz.name]
    results = []
    for ours in (series for series in all_series if series.fuzzer == Pyfuzz.name):
        rivals = [series for series in peers if series.target == ours.target]
        better = max(rivals, key=_merit, default=None)
        if better and (peer_seconds := better.seconds_to(better.goal)):
            results.append(
                SpeedUp(
                    target=ours.target,
                    better_peer=better.fuzzer,
                    goal_branches=better.goal,
                    peer_seconds=peer_seconds,
                    pyfuzz_seconds=ours.seconds_to(better.goal),
                    runs_missed=sum(final < better.goal for final in ours.by_checkpoint[-1]),
                    final_branches_ratio=ours.medians[-1] / better.medians[-1],
                )
            )
    return results


def mean_speed_up(results: Sequence[SpeedUp]) -> float | None:
    """None after any miss: leaving the target out would flatter the mean."""
    values = [result.value for result in results if result.value is not None]
    return geometric_mean(values) if values and len(values) == len(results) else None


def _merit(series: Series) -> tuple[float, float]:
    """More branches in the end, and then the sooner."""
    return series.medians[-1], -(series.seconds_to(series.goal) or math.inf)
