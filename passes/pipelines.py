"""The passes that make each build, in order."""

from collections.abc import Callable
from dataclasses import dataclass

from pyfuzz.passes.counters import CounterMap, count_edges
from pyfuzz.passes.edges import number_edges
from pyfuzz.passes.ir import Module
from pyfuzz.passes.lines import count_lines, find_lines
from pyfuzz.passes.table import EdgeTable, MapSymbols
from pyfuzz.passes.tabulate import tabulate


def fast(module: Module, symbols: MapSymbols) -> EdgeTable:
    """A byte for each edge."""
    numbering = number_edges(module)
    table = tabulate(module, numbering)
    count_edges(CounterMap(module, symbols.edges, 1, symbols.is_imported), numbering)
    return table


def exact(module: Module, symbols: MapSymbols) -> EdgeTable:
    """The same IDs, wide counters, and a probe on each line."""
    numbering, lines = number_edges(module), find_lines(module)
    table = tabulate(module, numbering, [(line.block, line.position) for line in lines])
    count_lines(CounterMap(module, symbols.lines, 4, symbols.is_imported), lines)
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
    "exact": Pipeline(exact, is_whole_program=True),
    "listing": Pipeline(listing, makes_code=False),
    "uncounted": Pipeline(uncounted),
}
