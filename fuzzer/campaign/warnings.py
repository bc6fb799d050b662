"""Telling early, and once each, why a campaign is unlikely to get far."""

import numpy as np

from pyfuzz.campaign.stats import Stats
from pyfuzz.jit import Integers
from pyfuzz.passes.frontier import find_gates
from pyfuzz.passes.table import EdgeTable
from pyfuzz.search.engine import Search

_SAME_PATH_EXECUTIONS = 200_000
_SETTLING_SECONDS = 3
_SLOW_RATE = 200
_UNSTABLE_SHARE = 0.1
_SHALLOW_SHARE, _SMALLEST_PROGRAM, _IDLE_SECONDS = 0.03, 100, 2


class Warnings:
    def __init__(self, table: EdgeTable, search: Search) -> None:
        self._table, self._search = table, search
        self._told: set[str] = set()

    def due(self, stats: Stats, seconds: float, executions: int) -> list[str]:
        """`seconds` and `executions` are this run's."""
        has_settled = seconds >= _SETTLING_SECONDS
        is_stuck = has_settled and stats.seconds - stats.last_find > _IDLE_SECONDS
        is_shallow = stats.edges_covered < _SHALLOW_SHARE * stats.edges_total
        conditions = {
            self._one_path: stats.corpus_count == 1
            and not stats.crashes
            and executions > _SAME_PATH_EXECUTIONS,
            self._slow: has_settled and executions < _SLOW_RATE * seconds and not stats.hangs,
            self._unstable: stats.edges_unstable > _UNSTABLE_SHARE * stats.edges_covered,
            self._rejecting: is_stuck and is_shallow and stats.edges_total >= _SMALLEST_PROGRAM,
        }
        due = [
            warn for warn, holds in conditions.items() if holds and warn.__name__ not in self._told
        ]
        self._told.update(warn.__name__ for warn in due)
        return [warn() for warn in due]

    def _one_path(self) -> str:
        return (
            "Every input so far has taken the same path. Does the target read its input, and are "
            "the sources of the code that it calls part of the target?"
        )

    def _slow(self) -> str:
        loops = self._places(self._search.feedback.looping)
        return (
            f"The target is slow: under {_SLOW_RATE} executions a second. Move set-up out of the "
            f"harness, remove sleeps, or lower --max-len.{f' It loops at {loops}.' * bool(loops)}"
        )

    def _unstable(self) -> str:
        return (
            f"The target is unstable: one input takes different paths at "
            f"{self._places(self._search.feedback.unstable)}. Look for threads or leftover state; "
            "--mode reset clears the latter."
        )

    def _rejecting(self) -> str:
        gates = find_gates(self._table, self._search.feedback.covered)
        best = gates.edges[np.argsort(-gates.edges_behind)[:1]]
        where = "".join(f" Most of its code lies behind {self._table.place(n)}." for n in best)
        return f"The target rejects nearly every input.{where} Give it valid seeds with -i."

    def _places(self, ids: Integers) -> str:
        return ", ".join(list(dict.fromkeys(map(self._table.place, ids[:20])))[:3])
