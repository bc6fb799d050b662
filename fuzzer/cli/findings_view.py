"""How findings look on the terminal."""

import shlex
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from pyfuzz.cli.terminal import styled
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.corpus.cases import read_case
from pyfuzz.report.text import plural, preview, short_path
from pyfuzz.triage.fault import Fault, Severity
from pyfuzz.triage.finding import Finding
from pyfuzz.triage.symbolizer import Frame

_CONTEXT_LINES = 2
_MAX_FRAMES, _MAX_OBJECT_FRAMES = 8, 3
_MAX_LINE_LENGTH = 160
_MAX_OUTPUT_LINES = 4
_MAX_ROWS = 15
"""With the lines around it, the list then fits a screen of 24."""
_ACCESSES = {Severity.WRITE: " write", Severity.READ: " read"}


def headline(fault: Fault) -> Text:
    frame = fault.culprit
    place = f" in {frame.function} at {short_path(frame.file)}:{frame.line}" if frame else ""
    return Text.assemble(styled(fault.kind, "bold red"), styled(place, "bold"))


def count_findings(findings: Sequence[Finding]) -> str:
    known = sum(each.known for each in findings)
    return plural(len(findings), "finding") + f" ({known:,} known)" * bool(known)


def short_list(findings: Sequence[Finding]) -> list[RenderableType]:
    """One row for each of the gravest. New ones are never left out in favour of known ones."""
    shown = sorted(findings, key=lambda each: each.known)[:_MAX_ROWS]
    grid = Table.grid(padding=(0, 1))
    grid.add_column(justify="right", min_width=3)
    grid.add_column(no_wrap=True, min_width=max((len(_kind(each)) for each in shown), default=0))
    grid.add_column(overflow="ellipsis", max_width=120)
    for number, finding in enumerate(findings, start=1):
        if finding in shown:
            frame = finding.fault.culprit
            place = styled(_short_place(frame) if frame else "")
            place.no_wrap = True
            grid.add_row(
                f"{number}.", styled(_kind(finding), "" if finding.known else "red"), place
            )
    more = len(findings) - len(shown)
    return [grid, *[f"    and {more:,} more"] * bool(more)] if shown else []


def full_reports(
    findings: Sequence[Finding],
    sources: SourceTexts,
    target_words: Callable[[Finding], Sequence[str]],
    verbose: bool,
    names_harnesses: bool,
) -> Iterator[Text]:
    """`target_words` name the target in the replay commands that are shown, and may hold `--`."""
    for number, finding in enumerate(findings, start=1):
        yield Text()
        yield Text.assemble(f"{number}. ", headline(finding.fault), "  (known)" * finding.known)
        lines = list(_describe(finding.fault, sources, verbose))
        lines += [_row("harness", ", ".join(finding.targets))] * names_harnesses
        lines += _inputs(finding, list(target_words(finding)))
        yield from (Text.assemble("   ", line) for line in lines)
        for line in finding.fault.details.splitlines() if verbose else ():
            yield styled(f"   {line}", "dim")


def _kind(finding: Finding) -> str:
    fault = finding.fault
    access = _ACCESSES.get(fault.severity, "") * fault.is_bad_access
    return fault.kind + access + " (known)" * finding.known


def _place(frame: Frame) -> str:
    return f"{frame.function}  {short_path(frame.file)}:{frame.line}"


def _short_place(frame: Frame) -> str:
    return f"{frame.file.rpartition('/')[2]}:{frame.line} {frame.function}"


def _describe(fault: Fault, sources: SourceTexts, verbose: bool) -> Iterator[Text]:
    yield styled(fault.message)
    yield from _source_lines(fault.culprit, sources)
    depth, object_depth = (None, None) if verbose else (_MAX_FRAMES, _MAX_OBJECT_FRAMES)
    yield from _stack("stack", fault.frames, depth and max(depth, fault.cause.culprit + 1))
    yield from _stack("freed", fault.freed, object_depth)
    if fault.allocated != fault.frames:
        yield from _stack("allocated", fault.allocated, object_depth)
    output = fault.output.splitlines()
    for index, line in enumerate(output if verbose else output[-_MAX_OUTPUT_LINES:]):
        yield _row("output" * (index == 0), line[:_MAX_LINE_LENGTH])


def _stack(label: str, frames: Sequence[Frame], limit: int | None) -> Iterator[Text]:
    stack = [(frame, len(list(repeats))) for frame, repeats in groupby(frames)]
    for index, (frame, depth) in enumerate(stack[:limit]):
        yield _row(label * (index == 0), _place(frame) + "  (recursing)" * (depth > 1))


def _inputs(finding: Finding, target_words: list[str]) -> Iterator[Text]:
    data = read_case(finding.input).data
    yield _row("input", f"{preview(data)}  ({plural(len(data), 'byte')})")
    stacks = f", with at least {len(finding.faults)} stacks" * bool(finding.variants)
    yield _row("hit", plural(finding.count, "time") + stacks)
    yield _row("id", finding.id)
    if finding.earlier_inputs:
        earlier = short_path(finding.earlier_inputs)
        yield _row("needs", f"the inputs in {earlier} before it; replay runs them")
    elif not finding.reproducible and not finding.input.is_dir():
        yield _row("note", "the input did not fail again by itself")

    split = target_words.index("--") if "--" in target_words else len(target_words)
    head = ["pyfuzz", "replay", *target_words[:split], "-i", short_path(finding.input)]
    yield _row("replay", shlex.join([*head, *target_words[split:]]))
    yield _row("debug", shlex.join([*head, "--gdb", *target_words[split:]]))


def _source_lines(frame: Frame | None, sources: SourceTexts) -> Iterator[Text]:
    if not frame or not (here := frame.line):
        return
    lines = sources.lines(frame.file)
    yield Text()
    for number in range(max(1, here - _CONTEXT_LINES), min(len(lines), here + _CONTEXT_LINES) + 1):
        marker, style = (">", "bold") if number == here else (" ", "dim")
        code = lines[number - 1].expandtabs(4)[:_MAX_LINE_LENGTH]
        yield styled(f"{marker} {number:5} | {code}", style)
    yield Text()


def _row(label: str, value: str) -> Text:
    return Text.assemble((f"{label:<10}", "cyan"), styled(value))
