"""What each function does with its arguments, by the library's IR.

A value's sources are the parameters and the structures' fields that it comes from. What is done
with it is noted for those, and then flows back through calls, and through stores into fields.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable
from itertools import count

from pyfuzz.harness.libc import ARGUMENT_USES
from pyfuzz.harness.model import Usage, Use
from pyfuzz.passes.helpers import condition, may_return, never_returning
from pyfuzz.passes.ir import Block, Function, Instruction, Module
from pyfuzz.passes.origins import LOCAL
from pyfuzz.passes.syntax import bracketed, globals_in, split

_LOAD = re.compile(r"load (?:atomic |volatile )*(\S+).*?, ptr ([^ ,]+)")
_STORE = re.compile(r"store (?:atomic |volatile )*\S+ (.+?), ptr ([^ ,]+)")
_ELEMENT = re.compile(r"getelementptr (?:inbounds |nuw |nusw )*(.+?), ptr ([^ ,]+), ([^!]*)")
_BINARY = re.compile(r"= \w+ (?:samesign )?([a-z]{2,3} (?!%))?\S+ ([^ ,]+), ([^ ,]+)")
_VIRTUAL_TABLE = re.compile(r"@_ZTV.*? x ptr\] \[")
_STRUCTURE = re.compile(r"@\S+ = [a-z_ ]*(%\S+) \{(?=.*@)")
_INTEGER = re.compile(r"-?\d+")
_PASSING = frozenset(
    {"phi", "select", "zext", "sext", "trunc", "bitcast", "freeze", "add", "sub", "or"}
)
_THROUGH_FIELDS = Use.FATAL | Use.DESCRIPTOR
"""A field serves many objects, so most of its uses say little about one value."""
_MAX_TESTED_BITS = 4
_INNER, _BYTE = "inner", "byte"
"""Sources for a pointer and for a byte that were loaded through a parameter."""

Sources = frozenset[Hashable]
_NO_SOURCES: Sources = frozenset()


class Usages:
    def __init__(self, module: Module) -> None:
        self._usages: dict[Hashable, Usage] = defaultdict(Usage)
        self._flows: set[tuple[Hashable, Hashable]] = set()
        """From a source to the parameter or the field that gets its value."""
        self._aliases, self._dead_ends = module.aliases(), never_returning(module)
        self._defined = {each.name for each in module.functions}
        self.stored: dict[Hashable, set[str]] = defaultdict(set)
        """The globals whose addresses each field or global variable is given."""
        self.called: dict[str, set[Hashable]] = defaultdict(set)
        """The fields and global variables through which each function calls."""
        for line in module.lines:
            self._read_table(line)
        for function in module.functions:
            self._read(function)
        self._propagate()

    def of(self, function: Function, index: int) -> Usage:
        return self._usages[function.name, index]

    def _read_table(self, line: str) -> None:
        """A virtual table, or a global structure that holds functions."""
        if table := _VIRTUAL_TABLE.match(line):
            places = (f"slot {each}" for each in count(-2))
        elif table := _STRUCTURE.match(line):
            places = (f"{table[1]} i32 0, i32 {each}" for each in count())
        else:
            return
        for place, member in zip(
            places, split(bracketed(line, table.end() - 1), ","), strict=False
        ):
            self.stored[place].update(globals_in(member)[:1])

    def _read(self, function: Function) -> None:
        self._function = function
        self._sources: dict[str, Sources] = {
            each.value: frozenset({(function.name, index)})
            for index, each in enumerate(function.parameters)
        }
        self._fields: dict[str, str] = {}
        self._blocks = {each.label: each for each in function.blocks}
        for block in function.blocks:
            for instruction in block.instructions:
                self._step(instruction, block)

    def _step(self, step: Instruction, block: Block) -> None:
        opcode, text, sources = step.opcode, step.text, _NO_SOURCES
        if opcode == "load" and (load := _LOAD.search(text)):
            sources = self._load(*load.groups())
        elif opcode == "store" and (store := _STORE.search(text)):
            self._store(*store.groups())
        elif opcode == "getelementptr" and (element := _ELEMENT.search(text)):
            sources = self._element(step.result or "", *element.groups())
        elif opcode in ("icmp", "and") and (binary := _BINARY.search(text)):
            sources = self._test((binary[1] or opcode).strip(), binary[2], binary[3], step)
            if binary[3] == "null" and self._ends_if_null(step, block):
                self._note([binary[2]], Use.ASSERTED)
        elif opcode == "switch":
            for usage in self._usages_of(LOCAL.findall(text)[:1]):
                usage.constants.update(step.cases)
        elif opcode in _PASSING:
            sources = sources.union(*map(self._sources_of, LOCAL.findall(text)[1:]))
        elif step.is_call:
            self._call(step, block)
        if sources and step.result:
            self._sources[step.result] = sources

    def _load(self, kind: str, address: str) -> Sources:
        self._note([address], Use.READ)
        found: set[Hashable] = set(filter(None, [self._place(address)]))
        if kind.startswith("ptr"):
            found |= {(*n[:2], _INNER) for n in self._sources_of(address) if isinstance(n, tuple)}
        elif kind == "i8":
            own = (n for n in self._sources_of(address) if isinstance(n, tuple) and not n[2:])
            found |= {(*each, _BYTE) for each in own}
        return frozenset(found)

    def _store(self, value: str, address: str) -> None:
        self._note([address], Use.WRITTEN | Use.CHANGED)
        if place := self._place(address):
            self._flows.update((source, place) for source in self._sources_of(value))
            if value.startswith("@"):
                self.stored[place].add(value)

    def _element(self, result: str, kind: str, base: str, indexes: str) -> Sources:
        variables = LOCAL.findall(indexes)
        self._note(variables, Use.INDEX)
        if not indexes.split(",")[0].endswith(" 0"):
            self._note([base] * (base not in self._fields), Use.ARRAY)
        if kind == "ptr" and not variables:  # As in a virtual call.
            self._fields[result] = f"slot {indexes.strip(', ').split()[-1]}"
        elif base in self._fields and not kind.startswith("%"):
            self._fields[result] = self._fields[base]
        elif kind.startswith("%") and not variables:
            self._fields[result] = f"{kind} {indexes.strip(', ')}"
        return self._sources_of(base)

    def _test(self, operation: str, left: str, right: str, step: Instruction) -> Sources:
        constant = int(right) if _INTEGER.fullmatch(right) else None
        if right == "null":
            self._note([left], Use.TESTED_FOR_NULL)
        elif operation not in ("eq", "ne", "and"):
            self._note([left, right], Use.ORDERED)
        elif constant is not None and operation != "and":
            for usage in self._usages_of([left]):
                usage.constants.add(constant)
        elif constant is not None and (constant % 2**32).bit_count() <= _MAX_TESTED_BITS:
            for usage in self._usages_of([left]):
                usage.masks.add((constant % 2**32, step.debug_id or 0))
        elif operation == "and":
            return self._sources_of(left)
        return _NO_SOURCES

    def _ends_if_null(self, test: Instruction, block: Block) -> bool:
        if condition(block) != test.result:
            return False
        label = block.terminator.successors[" ne " in test.text]
        return any(each.callee in self._dead_ends for each in self._blocks[label].instructions)

    def _call(self, call: Instruction, block: Block) -> None:
        callee = self._aliases.get(call.callee or "", call.callee or "")
        if callee.startswith("%"):
            self.called[self._function.name] |= self._sources_of(callee)
            if not may_return(self._function, block, self._dead_ends):
                self._note([callee], Use.FATAL)
        elif not self._sources.keys().isdisjoint(LOCAL.findall(call.text)):
            known = ARGUMENT_USES.get(callee[1:].removeprefix("llvm.").partition(".")[0], ())
            values = [each.value for each in call.arguments]
            for index, value in enumerate(values if callee in self._defined else ()):
                self._flows.update((each, (callee, index)) for each in self._sources_of(value))
            for value, uses in zip(values, known, strict=False):
                self._note([value], uses)

    def _place(self, address: str) -> str:
        """The field or the global variable at an address, if it is one."""
        return address if address.startswith("@") else self._fields.get(address, "")

    def _sources_of(self, value: str) -> Sources:
        return self._sources.get(value, _NO_SOURCES)

    def _usages_of(self, values: Iterable[str]) -> list[Usage]:
        return [self._usages[each] for value in values for each in self._sources_of(value)]

    def _note(self, values: Iterable[str], uses: Use) -> None:
        for usage in self._usages_of(values):
            usage.uses |= uses

    def _propagate(self) -> None:
        givers: dict[Hashable, list[tuple[Hashable, Use]]] = defaultdict(list)
        for source, taker in self._flows:
            if isinstance(taker, tuple):
                givers[taker].append((source, ~Use.NONE))
            elif isinstance(source, tuple):  # From field to field, all would soon be joined.
                givers[taker].append((source, _THROUGH_FIELDS))
        for node in {*self._usages, *(source for source, _ in self._flows)}:
            if isinstance(node, tuple) and node[-1] == _INNER:
                givers[node].append((node[:2], Use.CHANGED))
        for node, usage in list(self._usages.items()):
            if isinstance(node, tuple) and node[-1] == _BYTE and 0 in usage.constants:
                self._usages[node[:2]].uses |= Use.STRING
        waiting = list(self._usages)
        while waiting:
            taken = self._usages[node := waiting.pop()]
            for source, passing in givers.get(node, ()):
                if _absorb(self._usages[source], taken, passing):
                    waiting.append(source)


def _absorb(usage: Usage, other: Usage, passing: Use) -> bool:
    """Tells whether that adds anything."""
    before = usage.uses, len(usage.masks), len(usage.constants)
    usage.uses |= other.uses & passing
    if passing is not Use.CHANGED:
        usage.masks |= other.masks
        usage.constants |= other.constants
    return before != (usage.uses, len(usage.masks), len(usage.constants))
