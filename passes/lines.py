"""Count each run of instructions that shares a source line and has no call inside it.

A call may never return, so what follows it cannot be inferred from what precedes it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from pyfuzz.passes.counters import CounterMap
from pyfuzz.passes.ir import Block, Function, Instruction, Module
from pyfuzz.passes.positions import Position, Positions


@dataclass(frozen=True, slots=True)
class LineProbe:
    function: Function
    block: Block
    before: Instruction
    position: Position


def find_lines(module: Module) -> list[LineProbe]:
    """The probes of all functions. Each function's first probe stands for its entry."""
    positions = Positions(module)
    return [probe for function in module.own_functions() for probe in _probes(function, positions)]


def count_lines(counters: CounterMap, probes: list[LineProbe]) -> None:
    inserted: dict[Instruction, list[Instruction]] = defaultdict(list)
    for probe_id, probe in enumerate(probes):
        inserted[probe.before] += counters.increment(probe.function, counters.declare(probe_id))
    for block in {probe.block for probe in probes}:
        block.insert_before(inserted)


def _probes(function: Function, positions: Positions) -> Iterator[LineProbe]:
    entry = function.blocks[0]
    yield LineProbe(function, entry, entry.instructions[0], positions.of(function.debug_id))
    for block in function.blocks:
        counted: tuple[str, int] | None = None
        for instruction in block.instructions[block.body_start :]:
            position = positions.of(instruction.debug_id)
            if position.line and position[:2] != counted and instruction.opcode != "unreachable":
                counted = position[:2]
                yield LineProbe(function, block, instruction, position)
            if instruction.is_musttail:  # LLVM allows nothing between it and the return.
                break
            if instruction.is_call and not (instruction.callee or "").startswith("@llvm."):
                counted = None
