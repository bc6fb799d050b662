"""Showing where the fuzzer is stuck."""

from collections.abc import Sequence

from rich.text import Text

from pyfuzz.cli.terminal import Terminal, styled
from pyfuzz.report.blockers import Blocker
from pyfuzz.report.text import SourceTexts, plural, short_path

_MAX_LINE_LENGTH = 100


def show_blockers(blockers: Sequence[Blocker], sources: SourceTexts, terminal: Terminal) -> None:
    if blockers:
        terminal.show("", styled("Blockers: branches that were reached, but never taken", "bold"))
    for each in blockers:
        where = f"{short_path(each.file)}:{each.line} in {each.function}"
        behind = f"  {plural(each.edges_behind, 'edge')} behind "
        never = f", which never goes to line {each.target_line}" * (each.target_line != each.line)
        code = sources.line(each.file, each.line)[:_MAX_LINE_LENGTH]
        terminal.show(
            Text.assemble((behind, "cyan"), styled(where + never)), styled(f"      {code}")
        )
        if each.inputs and each.nearest_input:
            nearest = short_path(each.nearest_input)
            terminal.show(
                styled(f"      {plural(each.inputs, 'input')}; nearest: {nearest}", "dim")
            )
