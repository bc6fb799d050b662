"""Line coverage while a campaign runs, from the edges alone."""

import numpy as np

from pyfuzz.compiler.toolchain import Toolchain
from pyfuzz.passes.table import EdgeTable, Mask


class LineCounter:
    """It supposes that every call returns, and knows only linked code. `cov` is exact."""

    def __init__(self, table: EdgeTable, toolchain: Toolchain) -> None:
        is_own = np.array([not toolchain.is_system_file(each) for each in table.files])
        lines = table.lines[is_own[table.lines["file"]] & (table.lines["line"] > 0)]
        places = lines["file"].astype(np.int64) << 32 | lines["line"]
        distinct, self._numbers = np.unique(places, return_inverse=True)
        self._table, self._blocks, self.total = table, lines["block"], len(distinct)
        self._edges = self._covered = 0

    def covered(self, taken: Mask) -> int:
        if (edges := int(taken.sum())) != self._edges:
            is_reached = np.zeros(self.total, np.bool_)
            is_reached[self._numbers[self._table.reached_blocks(taken)[self._blocks]]] = True
            self._edges, self._covered = edges, int(is_reached.sum())
        return self._covered
