"""The passes that make each build, in order."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pyfuzz.passes.allocations import reuse_blocks
from pyfuzz.passes.comparisons import Flags, allow_forcing, find_comparisons, log_operands
from pyfuzz.passes.constants import watch_tables
from pyfuzz.passes.counters import CounterMap
from pyfuzz.passes.edges import Numbering, number_edges
from pyfuzz.passes.flow import Flow
from pyfuzz.passes.instrument import count_edges
from pyfuzz.passes.ir import Module
from pyfuzz.passes.lines import count_lines, find_lines
from pyfuzz.passes.table import COMPARISON, EdgeTable, MapSymbols
from pyfuzz.passes.tabulate import add_search_aids, mark_implied, tabulate


def fast(module: Module, symbols: MapSymbols) -> EdgeTable:
    """A byte for each edge that no others imply, and for each value read from a constant table."""
    numbering = number_edges(module)
    comparisons, flow = find_comparisons(module, numbering), Flow(module, numbering)
    implied, tight = flow.implied_edges(), flow.tight_edges()
    table = add_search_aids(mark_implied(tabulate(module, numbering), implied), module, comparisons)
    features = watch_tables(CounterMap(module, symbols.extras, 1, symbols.is_imported))
    allow_forcing(Flags(module, symbols.flags, symbols.is_imported), comparisons)
    counters = CounterMap(module, symbols.edges, 1, symbols.is_imported)
    count_edges(counters, numbering, implied, tight)
    reuse_blocks(module, symbols.is_imported)
    return replace(table, table_features=np.array(features))


def comparing(module: Module, symbols: MapSymbols) -> EdgeTable:
    """No counters, but a log of operands, under the fast build's numbers."""
    comparisons = find_comparisons(module, number_edges(module))
    flags = Flags(module, symbols.flags, symbols.is_imported)
    log_operands(flags, comparisons)
    allow_forcing(flags, comparisons)
    nothing = tabulate(Module(), Numbering())
    return replace(nothing, comparisons=np.zeros(len(comparisons), COMPARISON))


def exact(module: Module, symbols: MapSymbols) -> EdgeTable:
    """The same IDs, wide counters, and a probe on each line."""
    numbering, lines = number_edges(module), find_lines(module)
    table = tabulate(module, numbering, [(line.block, line.position) for line in lines])
    count_lines(CounterMap(module, symbols.extras, 4, symbols.is_imported), lines)
    count_edges(CounterMap(module, symbols.edges, 4, symbols.is_imported), numbering)
    return table


def listing(module: Module, _: MapSymbols) -> EdgeTable:
    """The lines and branches of one file, whether or not they get linked."""
    lines = [(line.block, line.position) for line in find_lines(module)]
    return tabulate(module, number_edges(module), lines)


def uncounted(_module: Module, _: MapSymbols) -> None:
    """For a file of the checking build that another pass has to change."""


@dataclass(frozen=True)
class Pipeline:
    instrument: Callable[[Module, MapSymbols], EdgeTable | None]
    is_whole_program: bool = False
    optimise: bool = False
    makes_code: bool = True


PIPELINES = {
    "fast": Pipeline(fast, is_whole_program=True, optimise=True),
    "comparing": Pipeline(comparing, is_whole_program=True),
    "exact": Pipeline(exact, is_whole_program=True),
    "listing": Pipeline(listing, makes_code=False),
    "uncounted": Pipeline(uncounted),
}
