"""The tables of the `bugs` suite."""

import math
from collections.abc import Sequence
from statistics import geometric_mean

from rich.table import Table

from benchmarks.bugs import scores
from benchmarks.bugs.scores import OURS, SHALLOW_SECONDS, Series
from benchmarks.fuzzers.libfuzzer import LibFuzzer
from benchmarks.results import new_table


def times(all_series: Sequence[Series], title: str) -> Table:
    fuzzers = _fuzzers(all_series)
    table = new_table(f"Median seconds to each bug, {title}", labels=("bug",), figures=fuzzers)
    table.columns[0].overflow = "fold"
    for target, group in _by_target(all_series).items():
        table.add_row(target, style="bold")
        bugs = {bug for series in group.values() for bug in series.bugs}
        first = {bug: min(series.seconds_to(bug) for series in group.values()) for bug in bugs}
        for bug in sorted(bugs, key=lambda bug: (first[bug], bug)):
            table.add_row(bug, *(_time(group[f], bug) if f in group else "" for f in fuzzers))
        table.add_section()
    table.caption = "In brackets: the trials that found it, unless all did."
    return table


def counts(all_series: Sequence[Series]) -> Table:
    fuzzers = _fuzzers(all_series)
    table = new_table(
        "Bugs in the median trial, and (in any)", labels=("target",), figures=(*fuzzers, "by any")
    )

    def cells(rows: Sequence[Series]) -> list[str]:
        columns = ([series for series in rows if series.fuzzer == name] for name in fuzzers)
        known = {(series.target, bug) for series in rows for bug in series.bugs}
        return [*map(_count, columns), str(len(known))]

    for target, group in _by_target(all_series).items():
        table.add_row(target, *cells(list(group.values())))
    table.add_section()
    table.add_row("all", *cells(all_series), style="bold")
    return table


def rates(all_series: Sequence[Series]) -> Table:
    fuzzers = _fuzzers(all_series)
    table = new_table(
        "Checked executions a second, and (the peers' seconds to build)",
        labels=("target",),
        figures=fuzzers,
    )
    for target, group in _by_target(all_series).items():
        table.add_row(target, *(_rate(group[f]) if f in group else "" for f in fuzzers))
    return table


def summary(all_series: Sequence[Series], title: str) -> Table:
    table = new_table(f"pyfuzz against the peers, {title}", labels=("figure", "value"))
    totals = dict.fromkeys(_fuzzers(all_series), 0.0)
    for series in all_series:
        totals[series.fuzzer] += scores.median_count(series)
    ours = totals.pop(OURS, None)
    if ours is None or not totals:
        return table
    best = max(totals, key=lambda fuzzer: totals[fuzzer])
    ratio = f": {ours / totals[best]:.2f} times" if totals[best] else ""
    table.add_row("Bugs, against the best peer", f"{ours:g} to {best}'s {totals[best]:g}{ratio}")
    result = scores.compare(all_series)
    table.add_row("Missed, by medians", _listed(result.missed))
    table.add_row("Found by a peer once, and never by pyfuzz", _listed(result.never_found))
    if mean := result.mean_speed_up:
        table.add_row(
            f"Sooner, where the first peer needs over {SHALLOW_SECONDS:g} s",
            f"{mean:.2f} times (geometric mean of {len(result.speed_ups)}, without the missed)",
        )
    if result.lateness:
        bug, late = max(result.lateness.items(), key=lambda pair: pair[1])
        table.add_row("Worst lateness elsewhere", f"{late:+.2f} s, {bug}")
    if ratios := scores.checked_ratios(all_series, LibFuzzer.name).values():
        table.add_row(
            "Checked executions, over libFuzzer's",
            f"{geometric_mean(ratios):.2f} times (geometric mean; the least is {min(ratios):.2f})",
        )
    return table


def _fuzzers(all_series: Sequence[Series]) -> list[str]:
    return list(dict.fromkeys(series.fuzzer for series in all_series))


def _by_target(all_series: Sequence[Series]) -> dict[str, dict[str, Series]]:
    groups: dict[str, dict[str, Series]] = {}
    for series in all_series:
        groups.setdefault(series.target, {})[series.fuzzer] = series
    return groups


def _time(series: Series, bug: str) -> str:
    seconds, found = series.seconds_to(bug), series.trials_with(bug)
    share = f" ({found}/{len(series.trials)})" if 0 < found < len(series.trials) else ""
    return ("-" if math.isinf(seconds) else f"{seconds:.2f}") + share


def _count(column: Sequence[Series]) -> str:
    in_any = sum(len(series.bugs) for series in column)
    return f"{sum(map(scores.median_count, column)):g} ({in_any})" if column else ""


def _rate(series: Series) -> str:
    rate = "-" if series.checked_per_second is None else f"{series.checked_per_second:,.0f}"
    return f"{rate} ({series.build_seconds:.1f})" if series.build_seconds else rate


def _listed(bugs: Sequence[str]) -> str:
    return "\n".join([str(len(bugs)), *bugs])
