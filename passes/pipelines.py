"""The passes that make each build, in order."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pyfuzz.passes.allocations import reuse_blocks
from pyfuzz.passes.annotations import find_annotations
from pyfuzz.passes.bounds import check_indexes, find_bounds
from pyfuzz.passes.comparisons import Comparison, find_comparisons
from pyfuzz.passes.constants import watch_tables
from pyfuzz.passes.counters import CounterMap
from pyfuzz.passes.edges import Numbering, number_edges
from pyfuzz.passes.flow import Flow
from pyfuzz.passes.instrument import count_edges
from pyfuzz.passes.ir import Module
from pyfuzz.passes.lines import count_lines, find_lines
from pyfuzz.passes.operands import Flags, allow_forcing, log_operands
from pyfuzz.passes.table import COMPARISON, PEAK_FEATURES, Domain, EdgeTable, MapSymbols
from pyfuzz.passes.tabulate import add_search_aids, mark_implied, tabulate


def fast(module: Module, symbols: MapSymbols, has_checks: bool) -> EdgeTable:
    """A byte for each edge that no others imply, and for each value read from a constant table."""
    return _count(module, symbols, has_checks, allow_forcing, uses_assembly=True)


def quick(module: Module, symbols: MapSymbols, has_checks: bool) -> EdgeTable:
    """The fast build's counters, and the cmplog build's log. Inline assembly compiles slowly."""
    return _count(module, symbols, has_checks, log_operands, uses_assembly=False)


def _count(
    module: Module,
    symbols: MapSymbols,
    has_checks: bool,
    use_flags: Callable[[Flags, list[Comparison]], None],
    uses_assembly: bool,
) -> EdgeTable:
    numbering = number_edges(module)
    comparisons, flow = _comparisons(module, numbering, has_checks), Flow(module, numbering)
    implied = flow.implied_edges()
    tight = flow.tight_edges() if uses_assembly else range(numbering.count)
    table = tabulate(module, numbering, [(n.block, n.position) for n in find_lines(module)])
    table = add_search_aids(mark_implied(table, implied), module, comparisons)
    sizes = {Domain.EDGES: numbering.count - len(implied)} | find_annotations(module)
    sizes[Domain.TABLE_VALUES] = watch_tables(_counters(module, symbols, Domain.TABLE_VALUES))
    if has_checks:
        sizes[Domain.HEADROOM] = check_indexes(
            _counters(module, symbols, Domain.HEADROOM), comparisons
        )
        sizes[Domain.PEAKS] = PEAK_FEATURES * symbols.is_main  # The runtime marks them.
    use_flags(Flags(module, symbols.flags, symbols.is_imported), comparisons)
    count_edges(_counters(module, symbols, Domain.EDGES), numbering, implied, tight)
    reuse_blocks(module, symbols.is_imported)
    return table.with_domains(sizes)


def cmplog(module: Module, symbols: MapSymbols, has_checks: bool) -> EdgeTable:
    """No counters, but a log of the comparisons' operands, numbered as in the fast build."""
    comparisons = _comparisons(module, number_edges(module), has_checks)
    log_operands(Flags(module, symbols.flags, symbols.is_imported), comparisons)
    nothing = tabulate(Module(), Numbering())
    return replace(nothing, comparisons=np.zeros(len(comparisons), COMPARISON))


def exact(module: Module, symbols: MapSymbols, _has_checks: bool) -> EdgeTable:
    """The fast build's edge IDs, each with a wide counter, and a probe on each line."""
    numbering, lines = number_edges(module), find_lines(module)
    table = tabulate(module, numbering, [(line.block, line.position) for line in lines])
    count_lines(_counters(module, symbols, Domain.LINES, 4), lines)
    count_edges(_counters(module, symbols, Domain.EDGES, 4), numbering)
    return table.with_domains({Domain.EDGES: numbering.count, Domain.LINES: len(lines)})


def listing(module: Module, *_: object) -> EdgeTable:
    """The lines and branches of one file, whether or not they get linked."""
    lines = [(line.block, line.position) for line in find_lines(module)]
    return tabulate(module, number_edges(module), lines)


def sanitized(_module: Module, *_: object) -> None:
    """clang instruments this build. A file comes here only to have its entropy replaced."""


def _comparisons(module: Module, numbering: Numbering, has_checks: bool) -> list[Comparison]:
    return find_comparisons(module, numbering) + (find_bounds(module) if has_checks else [])


def _counters(module: Module, symbols: MapSymbols, domain: Domain, width: int = 1) -> CounterMap:
    return CounterMap(module, symbols.counters(domain), width, symbols.is_imported)
