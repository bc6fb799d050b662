"""Speed on ordinary main() programs, beside AFL++'s fork server on the same core."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

from rich.table import Table

from benchmarks.fuzzers.aflplusplus import AflPlusPlus
from benchmarks.fuzzers.interface import Campaign, Fuzzer, Settings
from benchmarks.fuzzers.pyfuzz import Pyfuzz
from benchmarks.options import (
    add_pinned_run_options,
    add_selection,
    pinned_settings,
)
from benchmarks.recipes import PROGRAM_NAMES, Target, prepare
from benchmarks.results import Results, new_table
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


def define(parser: ArgumentParser) -> None:
    add_pinned_run_options(parser)
    add_selection(parser, "--targets", PROGRAM_NAMES)


def measure(options: Namespace) -> None:
    results = Results("programs", [Pyfuzz(), AflPlusPlus()], options.targets)
    settings, targets = pinned_settings(options), [prepare(name) for name in options.targets]
    rates: list[Rate] = []
    for rate in _measure_rates(targets, settings, results.directory):
        rates.append(rate)
        results.save(settings=settings, rates=rates, geometric_means=_mean_ratios(rates))
    results.finish(_rates_table(rates, settings))


def _measure_rates(
    targets: Sequence[Target], settings: Settings, directory: Path
) -> Iterator[Rate]:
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


def _mean_ratios(rates: Sequence[Rate]) -> dict[str, float]:
    """The geometric mean for each mode that was asked for."""
    return {
        mode: geometric_mean(rate.ratio for rate in rates if rate.mode_asked == mode)
        for mode in dict.fromkeys(rate.mode_asked for rate in rates)
    }


def _fuzz(fuzzer: Fuzzer, target: Target, settings: Settings, directory: Path) -> Campaign:
    announce(f"Fuzzing {target.name} with {directory.name} for {settings.seconds} s")
    directory.mkdir(parents=True)
    return fuzzer.fuzz(target, settings, directory)


def _rates_table(rates: Sequence[Rate], settings: Settings) -> Table:
    table = new_table(
        f"Executions/s in one {settings.seconds} s run each on core {settings.core}, no sanitizers",
        labels=("program", "--mode", "reported"),
        figures=("pyfuzz", "AFL++ fork server", "ratio"),
    )
    for rate in rates:
        table.add_row(
            rate.target,
            rate.mode_asked,
            rate.mode_reported,
            f"{rate.executions_per_second:,.0f}",
            f"{rate.fork_server_executions_per_second:,.0f}",
            f"{rate.ratio:.2f}",
        )
    table.add_section()
    for mode, mean in _mean_ratios(rates).items():
        table.add_row("geometric mean", mode, "", "", "", f"{mean:.2f}", style="bold")
    return table
