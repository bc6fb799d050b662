"""Which functions and variables a module's code and data name, also in other modules."""

import re
from collections.abc import Iterator, Mapping

from pyfuzz.passes.ir import Block, Function, Module
from pyfuzz.passes.syntax import globals_in, symbol

_LOCAL = re.compile(r"(?:define|\S+ =) (?:internal|private) ")
_ROOT = re.compile(r"@(?:main|LLVMFuzzer\w+|__wrap_\w+|llvm\.(?:global_.tors|(?:compiler\.)?used))")
_SECTION = ', section "'

Row = tuple[int, ...]


class References:
    """The rows of an edge table's `globals`, `mentions` and `members`."""

    def __init__(self, module: Module, own: list[Function], blocks: Mapping[Block, int]) -> None:
        self._entries = {function.name: blocks[function.blocks[0]] for function in own}
        variables = {globals_in(line)[0]: line for line in module.lines if line.startswith("@")}
        self._heads = variables | {function.name: function.header for function in module.functions}
        held = {name: globals_in(line)[1:] for name, line in variables.items()}
        for function in module.functions:
            if function.name not in self._entries:
                texts = (each.text for each in function.instructions())
                held[function.name] = [name for text in texts for name in globals_in(text)]
        # Most variables are strings, which lead nowhere.
        self._plain = {name for name in variables if not held[name] and self._is_local(name)}
        self._numbers = {name: number for number, name in enumerate(self._entries)}
        self.mentions = sorted({row for block in blocks for row in self._in(block, blocks[block])})
        self.members = [
            (self._number(holder), self._number(name))
            for holder, names in held.items()
            for name in dict.fromkeys(names)
            if name not in self._plain
        ]

    @property
    def globals(self) -> list[Row]:
        return [(self._entries.get(name, -1), self._is_root(name)) for name in self._numbers]

    @property
    def names(self) -> list[str]:
        return ["" if self._is_local(name) else symbol(name) for name in self._numbers]

    def _in(self, block: Block, number: int) -> Iterator[Row]:
        for instruction in block.instructions:
            for place, name in enumerate(globals_in(instruction.text)):
                is_call = place == 0 and name == instruction.callee
                is_known = is_call and (name in self._entries or name.startswith("@llvm."))
                if not is_known and name not in self._plain:
                    yield number, self._number(name), is_call

    def _number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers))

    def _is_local(self, name: str) -> bool:
        return bool(_LOCAL.match(self._heads.get(name, "")))

    def _is_root(self, name: str) -> bool:
        """A variable in a section of its own is found by that section's bounds."""
        return bool(_ROOT.fullmatch(name)) or _SECTION in self._heads.get(name, "")[-200:]
