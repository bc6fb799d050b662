"""How blockers, and the coverage of a change, look on the terminal."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from rich.text import Text

from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.compiler.sources import SourceTexts
from pyfuzz.diff.change import ChangeCoverage
from pyfuzz.diff.code_lines import Place
from pyfuzz.report.blockers import Blocker
from pyfuzz.report.text import plural, short_path

_MAX_CODE_LENGTH, _MAX_OBSTACLES, _MAX_RANGES = 100, 5, 8


def show_blockers(blockers: Sequence[Blocker], sources: SourceTexts, terminal: Terminal) -> None:
    if blockers:
        terminal.show("", styled("Blockers: branches that were reached, but never taken", "bold"))
    for each in blockers:
        _show(plural(each.edges_behind, "edge"), each, sources, terminal)


def show_change(change: ChangeCoverage, sources: SourceTexts, terminal: Terminal) -> None:
    lines = plural(len(change.covered) + len(change.uncovered), "changed line")
    terminal.show("", styled(f"Executed {len(change.covered):,} of {lines}", "bold"))
    if change.covered:
        terminal.show(f"  {_ranges(change.covered)}")
    behind: dict[Blocker | None, list[Place]] = defaultdict(list)
    for place, blocker in change.uncovered.items():
        behind[blocker].append(place)
    largest = sorted(behind.items(), key=lambda each: -len(each[1]))
    for blocker, places in largest[:_MAX_OBSTACLES]:
        if blocker:
            _show(_ranges(places), blocker, sources, terminal)
        else:
            terminal.show(
                Text.assemble(
                    styled(f"  {_ranges(places)}", "cyan"), ": no branch of any harness leads there"
                )
            )
    if rest := [place for _, places in largest[_MAX_OBSTACLES:] for place in places]:
        terminal.show(f"  Nor {_ranges(rest)}. --json has the obstacle to each.")


def _show(what: str, blocker: Blocker, sources: SourceTexts, terminal: Terminal) -> None:
    where = f"{short_path(blocker.file)}:{blocker.line} in {blocker.function}"
    where += f", which never goes to line {blocker.target_line}" * (
        blocker.target_line != blocker.line
    )
    code = sources.line(blocker.file, blocker.line)[:_MAX_CODE_LENGTH]
    terminal.show(
        Text.assemble(styled(f"  {what} behind ", "cyan"), styled(where)), f"      {code}"
    )
    if blocker.advice:
        terminal.show(f"      {blocker.advice}")
    if blocker.inputs and blocker.nearest_input:
        inputs, nearest = plural(blocker.inputs, "input"), short_path(blocker.nearest_input)
        terminal.show(styled(f"      {inputs}; nearest: {nearest}", "dim"))


def _ranges(places: Iterable[Place]) -> str:
    spelt = []
    for (file, _), group in groupby(enumerate(sorted(places)), lambda n: (n[1][0], n[1][1] - n[0])):
        first, *others = (line for _, (_, line) in group)
        spelt.append(f"{short_path(file)}:{first}" + "".join(f"-{n}" for n in others[-1:]))
    return ", ".join(spelt[:_MAX_RANGES]) + " and more" * bool(spelt[_MAX_RANGES:])
