"""The programs suite: ordinary main() programs, beside AFL++'s fork server on the same core."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from benchmarks.fuzzers.aflplusplus import AflPlusPlus
from benchmarks.fuzzers.interface import Campaign, Fuzzer, Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.recipes import Target
from benchmarks.tools import announce

_MODES = ("auto", "fork")


@dataclass(frozen=True)
class Rate:
    """pyfuzz's speed on one program in one mode."""

    target: str
    mode_asked: str
    mode_reported: str | None
    executions_per_second: float
    fork_server_executions_per_second: float

    @property
    def ratio(self) -> float:
        return self.executions_per_second / self.fork_server_executions_per_second


def measure_rates(targets: Sequence[Target], settings: Settings, directory: Path) -> Iterator[Rate]:
    peer, by_mode = AflPlusPlus(), {mode: Pyfuzz(["--mode", mode]) for mode in _MODES}
    fuzzers: list[Fuzzer] = [peer, *by_mode.values()]
    for target in targets:
        for fuzzer in fuzzers:
            fuzzer.build(target, settings)
    for target in targets:
        home = directory / target.name
        theirs = _fuzz(peer, target, settings, home / peer.name).executions_per_second
        for mode, fuzzer in by_mode.items():
            ours = _fuzz(fuzzer, target, settings, home / f"{fuzzer.name}-{mode}")
            yield Rate(target.name, mode, ours.mode, ours.executions_per_second, theirs)


def mean_ratios(rates: Sequence[Rate]) -> dict[str, float]:
    """The geometric mean for each mode that was asked for."""
    return {
        mode: geometric_mean(rate.ratio for rate in rates if rate.mode_asked == mode)
        for mode in dict.fromkeys(rate.mode_asked for rate in rates)
    }


def _fuzz(fuzzer: Fuzzer, target: Target, settings: Settings, directory: Path) -> Campaign:
    announce(f"Fuzzing {target.name} with {directory.name} for {settings.seconds} s")
    directory.mkdir(parents=True)
    return fuzzer.fuzz(target, settings, directory)
