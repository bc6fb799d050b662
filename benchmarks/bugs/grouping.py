"""How well pyfuzz's findings match the bugs that the judge sees in their inputs."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from rich.table import Table

from benchmarks.bugs.verdicts import Judge
from benchmarks.results import new_table


class Grouping(NamedTuple):
    findings: int
    """Those that are memory errors by the judge."""
    bugs: int
    shared: int
    """The findings whose inputs show more than one bug."""


def judge_grouping(trials: Sequence[Path], judge: Judge) -> Grouping:
    """Summed over the trials."""
    findings = bugs = shared = 0
    for trial in trials:
        listed = json.loads((trial / "stdout.log").read_text())["findings"]
        inputs = ([each["input"], *each.get("other_inputs", ())] for each in listed)
        verdicts = ({judge.bug_of(Path(path)) for path in paths} - {None} for paths in inputs)
        shown = list(filter(None, verdicts))
        findings += len(shown)
        bugs += len(set().union(*shown))
        shared += sum(len(each) > 1 for each in shown)
    return Grouping(findings, bugs, shared)


def grouping_table(groupings: Mapping[str, Grouping]) -> Table:
    figures = "findings", "bugs", "for each bug", "shared"
    table = new_table("pyfuzz's findings, over all trials", labels=("target",), figures=figures)
    for target, (findings, bugs, shared) in groupings.items():
        table.add_row(
            target, str(findings), str(bugs), f"{findings / max(bugs, 1):.2f}", str(shared)
        )
    return table
