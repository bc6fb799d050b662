"""The passes that make each build, in order."""

from pyfuzz.passes.constructors import lower_constructors
from pyfuzz.passes.counters import CounterMap, count_edges, surviving_ids
from pyfuzz.passes.edges import number_edges
from pyfuzz.passes.ir import Module
from pyfuzz.passes.lines import count_lines, find_lines
from pyfuzz.passes.llvm import generate
from pyfuzz.passes.table import EdgeTable
from pyfuzz.passes.tabulate import mark_coverable, tabulate


def fast(module: Module) -> tuple[bytes, EdgeTable]:
    """Optimised, with a byte for each edge."""
    numbering = number_edges(module)
    table = tabulate(module, numbering)
    counters = CounterMap(module, counter_bytes=1)
    count_edges(counters, numbering)
    counters.define(numbering.count)
    lower_constructors(module)
    code = generate(module, optimise=True)
    return code.object_file, mark_coverable(table, surviving_ids(code.variables))


def exact(module: Module) -> tuple[bytes, EdgeTable]:
    """Unoptimised, with the same IDs, wide counters, and a probe on each line."""
    numbering = number_edges(module)
    lines = find_lines(module)
    table = tabulate(module, numbering, [(line.block, line.position) for line in lines])
    counters = CounterMap(module, counter_bytes=4)
    count_lines(counters, lines, first_id=numbering.count)
    count_edges(counters, numbering)
    counters.define(numbering.count + len(lines))
    lower_constructors(module)
    return generate(module, optimise=False).object_file, table


def uncounted(module: Module) -> tuple[bytes, None]:
    """For a file of the checking build that another pass had to change."""
    lower_constructors(module)
    return generate(module, optimise=False).object_file, None


def listing(module: Module) -> tuple[bytes, EdgeTable]:
    """No code, but the lines and branches of one file, whether or not they get linked."""
    lines = [(line.block, line.position) for line in find_lines(module)]
    return b"", tabulate(module, number_edges(module), lines)
