"""Results as tables."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from rich import box
from rich.table import Column, Table

from benchmarks import cmin, curves, lines, programs, project_trials, search, tmin
from benchmarks.comparison import Ratio
from benchmarks.fuzzers.interface import Settings
from benchmarks.speed import Trial
from benchmarks.startup import REPEATS, ColdBuild, Wait
from benchmarks.stopwatch import MEMORY_SAMPLE_SECONDS, Cost

# A run shorter than this share of its time was stopped by a finding.
_FULL_RUN_SHARE = 0.9
_MEMORY_CAPTION = (
    f"Memory: resident, summed over the process tree every {MEMORY_SAMPLE_SECONDS * 1000:.0f} ms."
)


def trials_table(trials: Sequence[Trial], settings: Settings) -> Table:
    table = _table(
        f"One {settings.seconds} s run each on core {settings.core}, {_sanitizers(settings)}, "
        f"inputs up to {settings.max_length:,} bytes",
        labels=("target", "fuzzer"),
        figures=("executions/s", "corpus", "mean length", "branches"),
    )
    for _, group in groupby(trials, key=lambda trial: trial.target):
        for trial in group:
            table.add_row(
                trial.target,
                trial.fuzzer,
                f"{trial.executions_per_second:,.0f}",
                f"{trial.corpus_count:,}",
                f"{trial.corpus_mean_length:,.1f}",
                f"{trial.coverage.branches_covered:,}",
            )
        table.add_section()
    table.caption = "\n".join(
        [
            "Mean length: bytes per file of the final corpus, not per execution.",
            "Branches: covered by the final corpus, replayed on an llvm-cov build.",
            *(warning for trial in trials for warning in _trial_warnings(trial, settings)),
        ]
    )
    return table


def ratios_table(ratios: Sequence[Ratio], mean: float | None) -> Table:
    table = _table(
        "pyfuzz's executions/s over the faster peer's",
        labels=("target", "faster peer"),
        figures=("ratio",),
    )
    for ratio in ratios:
        table.add_row(ratio.target, ratio.faster_peer, f"{ratio.value:.2f}")
    if mean is not None:
        table.add_section()
        table.add_row("geometric mean of the libraries", "", f"{mean:.2f}", style="bold")
    return table


def waits_table(waits: Sequence[Wait]) -> Table:
    table = _table(
        f"From the command to the first execution, median of {REPEATS}",
        labels=("case",),
        figures=("no sanitizers", "default sanitizers"),
    )
    for wait in waits:
        seconds = (wait.unsanitized_seconds, wait.sanitized_seconds)
        table.add_row(wait.case, *(f"{value:.2f} s" for value in seconds))
    table.caption = (
        "No sanitizers: until `pyfuzz run --runs 1` exits.\n"
        "Default sanitizers: until the first file is in the queue."
    )
    return table


def cold_build_table(build: ColdBuild) -> Table:
    table = _table(
        "Building SQLite with a cold cache, once",
        labels=("command",),
        figures=("time", "ratio", "peak memory"),
    )
    costs = {"pyfuzz build": build.pyfuzz, "clang -O2 -g -flto -fuse-ld=lld": build.plain}
    for command, cost in costs.items():
        table.add_row(
            command,
            f"{cost.seconds:.1f} s",
            f"{cost.seconds / build.plain.seconds:.2f}",
            _peak_memory(cost),
        )
    table.caption = _MEMORY_CAPTION
    return table


def tmin_table(comparisons: Sequence[tmin.Comparison]) -> Table:
    table = _table(
        f"Minimizing a crash of {tmin.INPUT_BYTES:,} bytes, median of {tmin.REPEATS}",
        labels=("target", "tool"),
        figures=("time", "speed-up", "bytes", "needed", "crashes"),
    )
    for comparison in comparisons:
        for tool, cut in (("pyfuzz", comparison.pyfuzz), ("afl-tmin", comparison.afl_tmin)):
            table.add_row(
                comparison.target,
                tool,
                f"{cut.seconds:.2f} s",
                f"{comparison.afl_tmin.seconds / cut.seconds:.2f}",
                f"{cut.bytes_out:,}",
                f"{comparison.bytes_needed}",
                "yes" if cut.still_crashes else "NO",
            )
        table.add_section()
    table.caption = "Crashes: the result, run on AFL++'s build."
    return table


def reductions_table(reductions: Sequence[cmin.Reduction]) -> Table:
    table = _table(
        "Minimizing campaign corpora, once each",
        labels=("target", "tool"),
        figures=("files", "kept", "time", "lines lost"),
    )
    for _, group in groupby(reductions, key=lambda reduction: reduction.target):
        for reduction in group:
            table.add_row(
                reduction.target,
                reduction.minimizer,
                f"{reduction.files_in:,}",
                f"{reduction.files_out:,}",
                f"{reduction.seconds:.2f} s",
                f"{reduction.lines_lost:,}",
            )
        table.add_section()
    table.caption = "Lines lost: by llvm-cov, covered by the corpus and not by the files kept."
    return table


def scaling_table(steps: Sequence[cmin.ScalingStep]) -> Table:
    table = _table(
        "pyfuzz cmin on SQLite's corpus and mutations of it, once each",
        labels=(),
        figures=("files", "kept", "time", "ratio", "peak memory"),
    )
    for step in steps:
        table.add_row(
            f"{step.files_in:,}",
            f"{step.files_out:,}",
            f"{step.cost.seconds:.1f} s",
            f"{step.cost.seconds / steps[0].cost.seconds:.2f}",
            _peak_memory(step.cost),
        )
    table.caption = _MEMORY_CAPTION
    return table


def agreements_table(agreements: Sequence[lines.Agreement]) -> Table:
    table = _table(
        "Lines that both pyfuzz cov and llvm-cov count",
        labels=("target",),
        figures=("lines", "only pyfuzz covers", "only llvm-cov covers", "agreement"),
    )
    for agreement in agreements:
        table.add_row(
            agreement.target,
            f"{agreement.counted_by_both:,}",
            f"{agreement.covered_only_by_pyfuzz:,}",
            f"{agreement.covered_only_by_llvm_cov:,}",
            f"{agreement.share:.2%}",
        )
    table.caption = "The differing lines are in TARGET-differences.txt, beside the results."
    return table


def html_table(report: lines.HtmlReport) -> Table:
    table = _table(
        "pyfuzz cov --html on SQLite, already built, once",
        labels=(),
        figures=("inputs", "time", "peak memory"),
    )
    table.add_row(f"{report.inputs:,}", f"{report.cost.seconds:.1f} s", _peak_memory(report.cost))
    table.caption = _MEMORY_CAPTION
    return table


def rates_table(rates: Sequence[programs.Rate], settings: Settings) -> Table:
    table = _table(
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
    for mode, mean in programs.mean_ratios(rates).items():
        table.add_row("geometric mean", mode, "", "", "", f"{mean:.2f}", style="bold")
    return table


def projects_table(trials: Sequence[project_trials.Trial]) -> Table:
    table = _table(
        "CPU time to configure and build, once each",
        labels=("project", "config.h"),
        figures=("clang", "pyfuzz-cc", "ratio", "reused"),
    )
    for trial in trials:
        same = f"{trial.config_headers} identical" if trial.config_headers else "none"
        table.add_row(
            trial.project,
            "\n".join(f"{name} DIFFERS" for name in trial.differing_headers) or same,
            f"{trial.plain_cpu_seconds:.1f} s",
            f"{trial.wrapped_cpu_seconds:.1f} s",
            f"{trial.ratio:.2f}",
            "yes" if trial.reused else "no",
        )
    table.caption = "Reused builds come from the cache; --fresh redoes them."
    return table


def growth_table(trials: Sequence[project_trials.Trial], settings: Settings) -> Table:
    table = _table(
        f"One {settings.seconds} s run each on core {settings.core}, {_sanitizers(settings)}",
        labels=("project", "mode"),
        figures=("executions/s", "edges of the seed", "edges in the end"),
    )
    for trial in trials:
        counts = (trial.executions_per_second, trial.seed_edges, trial.final_edges)
        table.add_row(trial.project, trial.mode, *(f"{count:,.0f}" for count in counts))
    return table


def starts_table(starts: Sequence[project_trials.Start]) -> Table:
    table = _table(
        f"CPU time on an empty program, median of {project_trials.START_REPEATS}",
        labels=("step",),
        figures=("clang", "pyfuzz-cc", "added"),
    )
    for start in starts:
        times = (start.plain, start.wrapped, start.wrapped - start.plain)
        table.add_row(start.step, *(f"{seconds * 1000:.0f} ms" for seconds in times))
    return table


def series_table(all_series: Sequence[curves.Series], plan: search.Plan) -> Table:
    table = _table(
        f"Branches {plan.seconds} s after the process started, over {plan.repeats} runs",
        labels=("target", "fuzzer"),
        figures=("seeds", "median", "lowest", "highest", "runs reused"),
    )
    for _, group in groupby(all_series, key=lambda series: series.target):
        for series in group:
            finals = series.by_checkpoint[-1]
            counts = (series.medians[0], series.medians[-1], min(finals), max(finals))
            table.add_row(
                series.target,
                series.fuzzer,
                *(f"{count:,.0f}" for count in counts),
                f"{sum(curve.reused for curve in series.curves)}",
            )
        table.add_section()
    table.caption = "\n".join(
        [
            "Reused runs come from the cache; --fresh redoes them.",
            "The curves are in search.png and search.svg, beside the results.",
            *(warning for series in all_series for warning in _series_warnings(series, plan)),
        ]
    )
    return table


def speed_ups_table(results: Sequence[curves.SpeedUp]) -> Table:
    table = _table(
        f"The medians' time to {curves.GOAL_SHARE:.0%} of the better peer's gain",
        labels=("target", "peer"),
        figures=("peer", "pyfuzz", "speed-up", "misses", "branches"),
    )
    for result in results:
        table.add_row(
            result.target,
            result.better_peer,
            f"{result.peer_seconds:.2f} s",
            _or_miss(result.pyfuzz_seconds, " s"),
            _or_miss(result.value),
            f"{result.runs_missed}",
            f"{result.final_branches_ratio - 1:+.1%}",
        )
    table.add_section()
    mean = _or_miss(curves.mean_speed_up(results))
    table.add_row("geometric mean", "", "", "", mean, style="bold")
    table.caption = (
        "Misses: pyfuzz's runs that never got there.\n"
        "Branches: pyfuzz's final median against the peer's."
    )
    return table


def versions_table(versions: Mapping[str, str]) -> Table:
    table = _table("Versions", labels=("name", "version"))
    for name, version in versions.items():
        table.add_row(name, version)
    return table


def _trial_warnings(trial: Trial, settings: Settings) -> list[str]:
    run = f"{trial.fuzzer} on {trial.target}"
    return _warnings(run, trial.seconds, settings.seconds, trial.coverage.inputs_failed)


def _series_warnings(series: curves.Series, plan: search.Plan) -> list[str]:
    warnings = []
    for seed, curve in enumerate(series.curves, start=1):
        run = f"{series.fuzzer} on {series.target}, seed {seed}"
        warnings += _warnings(run, curve.fuzzing_seconds, plan.seconds, curve.inputs_failed)
    return warnings


def _warnings(run: str, seconds: float, planned_seconds: int, inputs_failed: int) -> list[str]:
    warnings = []
    if seconds < _FULL_RUN_SHARE * planned_seconds:
        warnings.append(f"stopped after {seconds:.1f} s")
    if inputs_failed:
        warnings.append(f"inputs that crashed or hung in replay: {inputs_failed}")
    return [f"{run}: {warning}." for warning in warnings]


def _sanitizers(settings: Settings) -> str:
    return "with sanitizers" if settings.sanitize else "no sanitizers"


def _or_miss(value: float | None, unit: str = "") -> str:
    return "miss" if value is None else f"{value:.2f}{unit}"


def _peak_memory(cost: Cost) -> str:
    return f"{cost.peak_resident_bytes / 1e6:,.0f} MB"


def _table(title: str, *, labels: Sequence[str], figures: Sequence[str] = ()) -> Table:
    return Table(
        *labels,
        *(Column(figure, justify="right") for figure in figures),
        title=title,
        title_justify="left",
        caption_justify="left",
        box=box.HORIZONTALS,
        min_width=76,
    )
