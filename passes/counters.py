"""The counters of a map, and the instructions that count.

Each counter is a global of its own, which the assembler places inside the map. The optimiser
thus knows that counters are distinct, and one that it deletes leaves the symbol table, which
marks an edge that cannot be taken.
"""

from collections.abc import Iterable

from pyfuzz.passes.features import MAX_COUNT
from pyfuzz.passes.ir import Function, Instruction, Module
from pyfuzz.passes.processors import PROCESSOR

_C_ALIAS_ROOT = '!{!"Simple C/C++ TBAA"}'
_CXX_ALIAS_ROOT = '!{!"Simple C++ TBAA"}'

# Inline assembly takes half as many instructions as LLVM's own code. But only LLVM's code can keep
# a counter in a register, and in a tight loop the memory access would limit the speed.
_IN_MEMORY = (
    f"call void asm {PROCESSOR.saturating_increment}"
    "(ptr elementtype(i8) {pointer}, ptr elementtype(i8) {pointer}) "
    "nounwind willreturn memory(argmem: readwrite), !tbaa {tag}"
)


class CounterMap:
    """The module's counters, and the code that counts."""

    def __init__(self, module: Module, symbol: str, counter_bytes: int, is_imported: bool) -> None:
        """A shared library imports its part of the map from the program."""
        self.module = module
        self._symbol, self._is_imported = symbol, is_imported
        self._declared: set[str] = set()
        if is_imported:
            module.lines.append(f"@{symbol} = external global [0 x i8]")
        self._bytes = counter_bytes
        self._type = f"i{8 * counter_bytes}"
        self._most = (1 << 8 * counter_bytes) - 2
        self._has_c = _C_ALIAS_ROOT in module.metadata.values()
        self._tags = {root: self._alias_tag(root) for root in (_C_ALIAS_ROOT, _CXX_ALIAS_ROOT)}

    def declare(self, place: int, length: int = 1) -> str:
        """A pointer to a counter, or to the first of several."""
        if self._is_imported:
            return f"getelementptr (i8, ptr @{self._symbol}, i64 {place * self._bytes})"
        name = f".L{self._symbol}.{place}"
        if name in self._declared:
            return f"@{name}"
        self._declared.add(name)
        self.module.lines += (
            f"@{name} = external dso_local global [{length} x {self._type}], align {self._bytes}",
            f'module asm ".set {name}, {self._symbol} + {place * self._bytes}"',
        )
        return f"@{name}"

    def index(self, result: str, first: str, offset: str) -> Instruction:
        return Instruction(f"{result} = getelementptr {self._type}, ptr {first}, i64 {offset}")

    def increment(
        self, function: Function, pointer: str, is_tight: bool = False
    ) -> list[Instruction]:
        """Count without wrapping. Stopping one short of the maximum allows an add with carry."""
        tag = self._tag(function)
        if self._bytes == 1 and PROCESSOR.saturating_increment and not is_tight:
            return [Instruction(_IN_MEMORY.format(pointer=pointer, most=MAX_COUNT, tag=tag))]
        old, room, step, new = (self.module.fresh_name() for _ in range(4))
        return [
            Instruction(f"{old} = load {self._type}, ptr {pointer}, !tbaa {tag}"),
            Instruction(f"{room} = icmp ult {self._type} {old}, {self._most}"),
            Instruction(f"{step} = zext i1 {room} to {self._type}"),
            Instruction(f"{new} = add {self._type} {old}, {step}"),
            Instruction(f"store {self._type} {new}, ptr {pointer}, !tbaa {tag}"),
        ]

    def mark(self, function: Function, pointer: str) -> Instruction:
        """Set a counter to 1, which records that something happened but not how often."""
        return Instruction(f"store {self._type} 1, ptr {pointer}, !tbaa {self._tag(function)}")

    def _tag(self, function: Function) -> str:
        is_c = self._has_c and "@_Z" not in function.header
        return self._tags[_C_ALIAS_ROOT if is_c else _CXX_ALIAS_ROOT]

    def _alias_tag(self, root: str) -> str:
        """Make a TBAA type that is a sibling of `char`, so no pointer of the target aliases it."""
        parent = self.module.add_metadata(root)
        node = self.module.add_metadata(f'!{{!"pyfuzz counter", {parent}, i64 0}}')
        return self.module.add_metadata(f"!{{{node}, {node}, i64 0}}")


def surviving_places(variables: Iterable[str], symbol: str) -> list[int]:
    """The map indexes of the counters that are left among a module's global variables."""
    prefix = f".L{symbol}."
    return [int(name.removeprefix(prefix)) for name in variables if name.startswith(prefix)]
