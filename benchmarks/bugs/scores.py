"""From the times of single trials to medians, and to how pyfuzz compares with the peers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import geometric_mean, median, median_low

OURS = "pyfuzz"
# A bug that a peer finds within this time is compared by difference, and any other by ratio.
SHALLOW_SECONDS = 2.0


@dataclass(frozen=True)
class Series:
    """One fuzzer's trials on one target."""

    target: str
    fuzzer: str
    trials: Sequence[Mapping[str, float]]  # Seconds to each bug.
    checked_per_second: float | None
    build_seconds: float = 0.0

    def seconds_to(self, bug: str) -> float:
        """The median, which is infinite unless at least half of the trials found it."""
        return median_low(trial.get(bug, math.inf) for trial in self.trials)

    def trials_with(self, bug: str) -> int:
        return sum(bug in trial for trial in self.trials)

    @property
    def bugs(self) -> set[str]:
        """Those that any trial found."""
        return {bug for trial in self.trials for bug in trial}


@dataclass(frozen=True)
class Comparison:
    """pyfuzz against whichever peer has the lowest median for each bug."""

    missed: list[str]  # Found by a peer's median, and not by pyfuzz's.
    never_found: list[str]  # Found in some trial of a peer, and in none of pyfuzz.
    speed_ups: dict[str, float]  # Of the deeper bugs that both found.
    lateness: dict[str, float]  # Of the shallow bugs that both found, in seconds.

    @property
    def mean_speed_up(self) -> float | None:
        return geometric_mean(self.speed_ups.values()) if self.speed_ups else None


def compare(all_series: Sequence[Series]) -> Comparison:
    result = Comparison([], [], {}, {})
    for ours in (series for series in all_series if series.fuzzer == OURS):
        peers = [s for s in all_series if s.target == ours.target and s.fuzzer != OURS]
        for bug in sorted({bug for peer in peers for bug in peer.bugs}):
            name = f"{ours.target}: {bug}"
            theirs, own = min(peer.seconds_to(bug) for peer in peers), ours.seconds_to(bug)
            if bug not in ours.bugs:
                result.never_found.append(name)
            if math.isinf(theirs):
                continue
            if math.isinf(own):
                result.missed.append(name)
            elif theirs > SHALLOW_SECONDS:
                result.speed_ups[name] = theirs / own
            else:
                result.lateness[name] = own - theirs
    return result


def median_count(series: Series) -> float:
    return median(len(trial) for trial in series.trials)


def checked_ratios(all_series: Sequence[Series], peer: str) -> dict[str, float]:
    """By target: pyfuzz's checked executions a second over `peer`'s."""
    rates = {(series.target, series.fuzzer): series.checked_per_second for series in all_series}
    return {
        target: rate / theirs
        for (target, fuzzer), rate in rates.items()
        if fuzzer == OURS and rate and (theirs := rates.get((target, peer)))
    }
