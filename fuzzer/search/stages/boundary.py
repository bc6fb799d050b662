"""Aiming the solver at bugs instead of new branches.

Both sides of a bounds check are soon covered, yet an error in it shows only at its boundary. So
each ordered comparison is tried there and one to each side. So is each `BOUND`, such as an index
against its array's length.
"""

import numpy as np

from pyfuzz.executor.channel import MAX_BATCH
from pyfuzz.passes.table import ComparisonKind, Mask, Records
from pyfuzz.search import tuning
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.cmplog import Log
from pyfuzz.search.stages.cmplog import CmpLogStage
from pyfuzz.search.stages.descent import DescentStage
from pyfuzz.search.state import State

_PREFIXES = 48


def boundary_sites(sites: Records) -> Mask:
    is_ordered = (sites["kind"] == ComparisonKind.INTEGER) & (sites["is_equality"] == 0)
    return np.array(is_ordered | (sites["kind"] == ComparisonKind.BOUND))


class BoundaryStage(CmpLogStage):
    name, share = "boundary", Share(tuning.BOUNDARY_SHARE, Pay.BY_WORK)

    @classmethod
    def applies(cls, state: State) -> bool:
        return state.has_checks and super().applies(state)

    def find_sites(self) -> tuple[Mask, Mask]:
        sites = self.state.table.comparisons
        return boundary_sites(sites), sites["kind"] == ComparisonKind.BOUND

    def edit(self, data: bytes, parent: int, log: Log, limit: int) -> int:
        """The input is also cut short, since the end of the input is a boundary too."""
        _, first = np.unique(log.entries["site"], return_index=True)  # No loop may fill the batch.
        edits = self.state.substitution.edits(data, log.where(np.sort(first)), limit, MAX_BATCH)
        prefixes = [data[:size] for size in range(min(len(data), limit))[-_PREFIXES:]]
        return self.state.runner.channel.load(edits + prefixes)


class BoundaryDescentStage(DescentStage):
    name, share = "approach", Share(tuning.BOUNDARY_DESCENT_SHARE, Pay.BY_WORK)
    follows = BoundaryStage.name

    @classmethod
    def applies(cls, state: State) -> bool:
        return BoundaryStage.applies(state)
