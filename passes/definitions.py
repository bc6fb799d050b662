"""Where the values of an unoptimised function come from."""

from collections import defaultdict
from functools import cached_property

from pyfuzz.passes.ir import Block, Function, Instruction

_MAX_BLOCKS = 4


class Definitions:
    def __init__(self, function: Function) -> None:
        self._function = function

    def of(self, value: str | None) -> tuple[Block, Instruction] | None:
        return self._results.get(value) if value else None

    def stored_before(self, block: Block, load: Instruction, variable: str) -> str | None:
        """What a local variable was last given, if there is only one short way to the load."""
        earlier = block.instructions[: block.instructions.index(load)]
        for _ in range(_MAX_BLOCKS):
            for each in reversed(earlier):
                if each.opcode == "store" and f", ptr {variable}," in each.text:
                    return each.operands[0].rpartition(" ")[2]
            if len(self._sources[block.label]) != 1:
                break
            (block,) = self._sources[block.label]
            earlier = block.instructions
        return None

    @cached_property
    def _results(self) -> dict[str | None, tuple[Block, Instruction]]:
        blocks = self._function.blocks
        return {each.result: (block, each) for block in blocks for each in block.instructions}

    @cached_property
    def _sources(self) -> dict[str, list[Block]]:
        sources = defaultdict(list)
        for block in self._function.blocks:
            for label in block.terminator.successors:
                sources[label].append(block)
        return sources
