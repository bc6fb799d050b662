"""Insert a counter on each numbered edge.

Each counter is a global of its own, which the assembler places inside the map. The optimiser
thus knows that counters are distinct, and one that it deletes leaves the symbol table, which
marks an edge that cannot be taken.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from pyfuzz.passes.edges import CallSite, Decision, Entry, Numbering, select_condition
from pyfuzz.passes.ir import Block, Function, Instruction, Module
from pyfuzz.passes.table import EdgeKind

_C_ALIAS_ROOT = '!{!"Simple C/C++ TBAA"}'
_CXX_ALIAS_ROOT = '!{!"Simple C++ TBAA"}'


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
        self._has_c = _C_ALIAS_ROOT in module.metadata.values()
        self._tags = {root: self._alias_tag(root) for root in (_C_ALIAS_ROOT, _CXX_ALIAS_ROOT)}

    def declare(self, first_id: int, length: int = 1) -> str:
        """A pointer to a counter, or to the first of several."""
        if self._is_imported:
            return f"getelementptr (i8, ptr @{self._symbol}, i64 {first_id * self._bytes})"
        name = f".L{self._symbol}.{first_id}"
        if name in self._declared:
            return f"@{name}"
        self._declared.add(name)
        self.module.lines += (
            f"@{name} = external dso_local global [{length} x {self._type}], align {self._bytes}",
            f'module asm ".set {name}, {self._symbol} + {first_id * self._bytes}"',
        )
        return f"@{name}"

    def index(self, result: str, first: str, offset: str) -> Instruction:
        return Instruction(f"{result} = getelementptr {self._type}, ptr {first}, i64 {offset}")

    def increment(self, function: Function, pointer: str) -> list[Instruction]:
        """Count without wrapping. Stopping one short of the maximum gives x86's `cmp; adc`."""
        old, room, step, new = (self.module.fresh_name() for _ in range(4))
        tag = self._tag(function)
        return [
            Instruction(f"{old} = load {self._type}, ptr {pointer}, !tbaa {tag}"),
            Instruction(f"{room} = icmp ult {self._type} {old}, -2"),
            Instruction(f"{step} = zext i1 {room} to {self._type}"),
            Instruction(f"{new} = add {self._type} {old}, {step}"),
            Instruction(f"store {self._type} {new}, ptr {pointer}, !tbaa {tag}"),
        ]

    def mark(self, function: Function, pointer: str) -> Instruction:
        """Note that something happened, but not how often."""
        return Instruction(f"store {self._type} 1, ptr {pointer}, !tbaa {self._tag(function)}")

    def _tag(self, function: Function) -> str:
        is_c = self._has_c and "@_Z" not in function.header
        return self._tags[_C_ALIAS_ROOT if is_c else _CXX_ALIAS_ROOT]

    def _alias_tag(self, root: str) -> str:
        """A type beside `char` in the language's alias tree: no pointer of the target's hits it."""
        parent = self.module.add_metadata(root)
        node = self.module.add_metadata(f'!{{!"pyfuzz counter", {parent}, i64 0}}')
        return self.module.add_metadata(f"!{{{node}, {node}, i64 0}}")


def surviving_ids(variables: Iterable[str], symbol: str) -> list[int]:
    """The first IDs of the counters among a module's global variables."""
    prefix = f".L{symbol}."
    return [int(name.removeprefix(prefix)) for name in variables if name.startswith(prefix)]


def count_edges(counters: CounterMap, numbering: Numbering) -> None:
    by_function: dict[Function, list[Decision]] = defaultdict(list)
    for decision in numbering.decisions:
        by_function[decision.function].append(decision)
    for function, decisions in by_function.items():
        _count_decisions(counters, function, decisions)

    slots: dict[int, str] = {}
    for entry in numbering.entries:
        if not entry.sites:
            pointer = counters.declare(entry.first_id)
            entry.function.blocks[0].prepend(counters.increment(entry.function, pointer))
            continue
        if id(entry.sites) not in slots:
            slots[id(entry.sites)] = _announce_calls(counters.module, entry.sites, len(slots))
        _count_callers(counters, entry, slots[id(entry.sites)])


def _count_decisions(counters: CounterMap, function: Function, decisions: list[Decision]) -> None:
    blocks = {block.label: block for block in function.blocks}
    arrivals = Counter(label for each in function.blocks for label in each.terminator.successors)
    # These edges cannot be split, so their target picks the counter by where it was reached from.
    unsplittable: dict[str, dict[str, str]] = defaultdict(dict)

    for decision in decisions:
        pointers = [counters.declare(decision.first_id + n) for n in range(len(decision.targets))]
        if decision.kind is EdgeKind.SELECT:
            _count_select(counters, decision, pointers)
            continue
        labels = list(decision.targets)
        for outcome, (label, pointer) in enumerate(zip(decision.targets, pointers, strict=True)):
            if arrivals[label] == 1:
                blocks[label].prepend(counters.increment(function, pointer))
            elif decision.kind in (EdgeKind.JUMP, EdgeKind.UNWIND):
                unsplittable[label][decision.block.label] = pointer
            else:
                labels[outcome] = _split_edge(counters, decision, blocks[label], pointer)
        if labels != decision.targets:
            decision.instruction.retarget(labels)

    if unsplittable:
        _count_by_origin(counters, function, unsplittable)


def _count_select(counters: CounterMap, decision: Decision, pointers: list[str]) -> None:
    chosen, condition = counters.module.fresh_name(), select_condition(decision.instruction)
    at = decision.block.instructions.index(decision.instruction)
    decision.block.instructions[at:at] = [
        Instruction(f"{chosen} = select i1 {condition}, ptr {pointers[0]}, ptr {pointers[1]}"),
        *counters.increment(decision.function, chosen),
    ]


def _split_edge(counters: CounterMap, decision: Decision, target: Block, pointer: str) -> str:
    block = Block(counters.module.fresh_name(), counters.increment(decision.function, pointer))
    block.instructions.append(Instruction(f"br label {target.label}"))
    decision.function.blocks.append(block)
    for instruction in target.instructions[: target.body_start]:
        instruction.rename_predecessor(decision.block.label, block.label)
    return block.label


def _count_by_origin(
    counters: CounterMap, function: Function, pointers: dict[str, dict[str, str]]
) -> None:
    module = counters.module
    uncounted = module.fresh_name()
    function.blocks[0].prepend([Instruction(f"{uncounted} = alloca i64")])
    incoming: dict[str, list[str]] = defaultdict(list)
    for block in function.blocks:
        for label in block.terminator.successors:
            if label in pointers:
                pointer = pointers[label].get(block.label, uncounted)
                incoming[label].append(f"[ {pointer}, {block.label} ]")
    for block in function.blocks:
        if block.label in incoming:
            chosen = module.fresh_name()
            phi = Instruction(f"{chosen} = phi ptr {', '.join(incoming[block.label])}")
            block.instructions.insert(0, phi)
            block.prepend(counters.increment(function, chosen))


def _announce_calls(module: Module, sites: list[CallSite], group: int) -> str:
    """Have each call leave its number where the callees of its signature look for it."""
    slot = f"@pyfuzz.caller.{group}"
    module.lines.append(f"{slot} = internal global i64 0")
    for number, site in enumerate(sites, start=1):
        instructions, call = site.block.instructions, site.instruction
        at = instructions.index(call)
        if call.opcode == "call" and not call.is_musttail:
            # A callee outside the module does not take the number.
            instructions.insert(at + 1, Instruction(f"store i64 0, ptr {slot}"))
        instructions.insert(at, Instruction(f"store i64 {number}, ptr {slot}"))
    return slot


def _count_callers(counters: CounterMap, entry: Entry, slot: str) -> None:
    caller, pointer = counters.module.fresh_name(), counters.module.fresh_name()
    entry.function.blocks[0].prepend(
        [
            Instruction(f"{caller} = load i64, ptr {slot}"),
            Instruction(f"store i64 0, ptr {slot}"),
            counters.index(pointer, counters.declare(entry.first_id, 1 + len(entry.sites)), caller),
            *counters.increment(entry.function, pointer),
        ]
    )
