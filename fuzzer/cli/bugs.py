"""Showing findings to a developer."""

import json
import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from rich.text import Text

from pyfuzz.cli.outputs import write_output
from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.compiler.program import Program
from pyfuzz.report.sarif import to_sarif
from pyfuzz.report.text import SourceTexts, plural, preview, short_path
from pyfuzz.triage.fault import Fault
from pyfuzz.triage.finding import Finding

_CONTEXT_LINES = 2
_MAX_FRAMES = 8
_MAX_LINE_LENGTH = 160


def headline(fault: Fault) -> Text:
    text = styled(fault.kind, "bold red")
    for frame in fault.frames[:1]:
        place = f" in {frame.function} at {short_path(frame.file)}:{frame.line}"
        text = Text.assemble(text, styled(place, "bold"))
    return text


def report_findings(
    findings: Sequence[Finding],
    program: Program,
    target_words: Sequence[str],
    sarif: Path | None,
    terminal: Terminal,
    verbose: bool,
) -> None:
    """`target_words` name the target in a replay command, and may hold `--`."""
    sources = SourceTexts(program)
    for number, finding in enumerate(findings, start=1):
        terminal.show("", Text.assemble(f"{number}. ", headline(finding.fault)))
        for line in _describe(finding, sources, list(target_words), verbose):
            terminal.show(Text.assemble("   ", line))
    if sarif:
        document = json.dumps(to_sarif(findings, Path.cwd()), indent=1)
        write_output(sarif, document.encode())


def _describe(
    finding: Finding, sources: SourceTexts, target_words: list[str], verbose: bool
) -> Iterator[Text]:
    fault = finding.fault
    yield styled(fault.message)
    yield from _source_lines(fault, sources)
    stack = [(frame, len(list(repeats))) for frame, repeats in groupby(fault.frames)]
    for index, (frame, depth) in enumerate(stack if verbose else stack[:_MAX_FRAMES]):
        place = f"{frame.function}  {short_path(frame.file)}:{frame.line}"
        yield _row("stack" * (index == 0), place + "  (recursing)" * (depth > 1))

    data = finding.input.read_bytes()
    yield _row("input", f"{preview(data)}  ({plural(len(data), 'byte')})")
    yield _row("hit", plural(finding.count, "time"))
    if finding.earlier_inputs:
        earlier = short_path(finding.earlier_inputs)
        yield _row("needs", f"the inputs in {earlier} before it; replay runs them")
    elif not finding.reproducible:
        yield _row("note", "the input did not fail again by itself")

    split = target_words.index("--") if "--" in target_words else len(target_words)
    head = ["pyfuzz", "replay", *target_words[:split], "-i", short_path(finding.input)]
    yield _row("replay", shlex.join([*head, *target_words[split:]]))
    yield _row("debug", shlex.join([*head, "--gdb", *target_words[split:]]))
    if verbose:
        yield from (styled(line, "dim") for line in fault.details.splitlines())


def _source_lines(fault: Fault, sources: SourceTexts) -> Iterator[Text]:
    if not fault.frames or not (here := fault.frames[0].line):
        return
    lines = sources.lines(fault.frames[0].file)
    yield Text()
    for number in range(max(1, here - _CONTEXT_LINES), min(len(lines), here + _CONTEXT_LINES) + 1):
        marker, style = (">", "bold") if number == here else (" ", "dim")
        code = lines[number - 1].expandtabs(4)[:_MAX_LINE_LENGTH]
        yield styled(f"{marker} {number:5} | {code}", style)
    yield Text()


def _row(label: str, value: str) -> Text:
    return Text.assemble((f"{label:<8}", "cyan"), styled(value))
