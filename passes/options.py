"""Telling when a branch depends on an option that no harness sets.

A setting is a global, a structure's field or a parameter. Each source lists what it writes to
them. A branch is fixed if all that the reachable code writes is constants that go the other way.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

from pyfuzz.passes.conditions import Condition, conditions_of
from pyfuzz.passes.edges import address_taken
from pyfuzz.passes.helpers import condition
from pyfuzz.passes.ir import Function, Instruction, Module, Operand
from pyfuzz.passes.origins import LOCAL
from pyfuzz.passes.positions import Position, Positions
from pyfuzz.passes.syntax import NAME, globals_in, symbol

_FIELD = re.compile(
    rf"getelementptr (?:\w+ )*\(?(%{NAME}), ptr (\S+), i\d+ 0((?:, i32 \d+)+)(?!, i)"
)
_INITIALIZER = re.compile(r"\b(?:global|constant) (?:i\d+|ptr) (-?\d+|null|@)")
_PASSING_ON = ("zext", "sext", "trunc", "freeze", "bitcast", "phi", "select", "or", "and")
_WORDS = {"null": 0, "false": 0, "true": 1}
_ENTRY_POINT = re.compile(r"main|LLVMFuzzer\w+")

Setting = tuple[Hashable, ...]
Value = int | Setting | None
"""A constant, a copy of a setting, or anything at all."""
_COMBINES: Setting = ("bits",)
"""Among values, it says that their bits may be mixed."""
_MAX_MIXED = 12
Start = tuple[str, int]
"""The file and line at which a function begins."""


class Write(NamedTuple):
    setting: Setting
    values: frozenset[Value]
    position: Position
    writer: Start | None = None
    """None for an initializer."""


class Writer(NamedTuple):
    symbol: str
    is_public: bool
    instructions: int


class SourceSettings(NamedTuple):
    tests: dict[tuple[Start, int], tuple[frozenset[Value], list[Condition | None]]]
    """By function and block: the tested value, and the condition for each outcome."""
    writes: list[Write]
    writers: dict[Start, Writer]


class Option(NamedTuple):
    """Why a branch is fixed."""

    setters: list[str]
    """The symbols of public functions that could change it, and that no harness calls."""
    fixed_at: Position | None
    """Where a harness gives it its value."""


def find_settings(module: Module) -> SourceSettings:
    """The module's locals must be in registers."""
    positions, found = Positions(module), SourceSettings({}, [], {})
    reader = _Reader(module, positions)
    for line in (
        each for each in module.lines if each.startswith("@") and " external " not in each
    ):
        if not (given := _INITIALIZER.search(line)):
            continue
        value = 1 if given[1] == "@" else _WORDS.get(given[1]) or int(given[1].replace("null", "0"))
        found.writes.append(
            Write(reader.named(globals_in(line)[0]), frozenset([value]), Position())
        )
    for function in module.functions:
        start, size = positions.of(function.debug_id)[:2], sum(1 for _ in function.instructions())
        found.writers[start] = Writer(symbol(function.name), function.linkage == "external", size)
        reader.enter(function)
        found.writes.extend(Write(*each, start) for each in reader.writes())
        for number, block in enumerate(function.blocks):
            if condition(block):
                conditions = conditions_of(block.terminator, reader.definitions)
                values = reader.values(next(filter(None, conditions)).value)
                if None not in values:
                    found.tests[start, number] = values, conditions
    return found


class _Reader:
    def __init__(self, module: Module, positions: Positions) -> None:
        self._positions, self._escaping = positions, address_taken(module)
        local = [line for line in module.lines if re.match(r"@\S+ = (internal|private) ", line)]
        local += (each.name for each in module.functions if each.linkage != "external")
        self._local = {globals_in(each)[0] for each in local}
        self._file = min((positions.of(each.debug_id) for each in module.functions), default=None)

    def enter(self, function: Function) -> None:
        self._function = function
        self.definitions = {each.result: each for each in function.instructions()}
        own = self.named(function.name)
        self._parameters = {each.value: (*own, n) for n, each in enumerate(function.parameters)}

    def named(self, name: str) -> Setting:
        return name, self._file if name in self._local else None

    def values(self, value: str) -> frozenset[Value]:
        found: set[Value] = set()
        seen, waiting = set(), [value]
        while waiting:
            if (value := waiting.pop()) in seen:
                continue
            seen.add(value)
            step = self.definitions.get(value)
            if step and step.opcode in _PASSING_ON:
                found.update([_COMBINES] * (step.opcode in ("or", "and")))
                waiting += _sources(step)
            else:
                found.add(self._plain(value, step))
        return frozenset(found)

    def writes(self) -> Iterator[tuple[Setting, frozenset[Value], Position]]:
        anything, function = frozenset([None]), self._function
        is_called_blindly = function.name in self._escaping
        if is_called_blindly or _ENTRY_POINT.fullmatch(symbol(function.name)):
            yield from ((each, anything, Position()) for each in self._parameters.values())
        for each in function.instructions():
            position, exposed = self._positions.of(each.debug_id), []
            if each.opcode == "store":
                value, address = (Operand.parse(n).value for n in each.operands[:2])
                if setting := self._setting(address):
                    yield setting, self.values(value), position
                exposed = [value]
            elif each.is_call and (callee := each.callee):
                exposed = [argument.value for argument in each.arguments]
                if callee.startswith("@llvm.mem"):
                    yield from ((*n, position) for n in self._filled(callee, *exposed[:2]))
                    exposed = exposed[:1]
                elif not callee.startswith(("%", "@llvm.")):
                    for place, value in enumerate(exposed):
                        yield (*self.named(callee), place), self.values(value), position
            elif each.opcode not in ("load", "getelementptr", "bitcast"):
                exposed = LOCAL.findall(each.text)[1:]
            # Whoever has a setting's address can write anything to it.
            yield from ((n, anything, position) for n in map(self._setting, exposed) if n)

    def _filled(
        self, callee: str, to: str, source: str
    ) -> Iterator[tuple[Setting, frozenset[Value]]]:
        """A structure is set as a whole. That counts for each of its fields."""
        step = self.definitions.get(self._uncast(to))
        is_constant = source == "0" if "memset" in callee else source.startswith("@__const")
        if step and step.opcode == "alloca":
            yield (step.operands[0],), frozenset([0 if is_constant else None])
        elif "memcpy" in callee and not is_constant:
            # A pointer has no type, but the function's other uses of it may tell.
            steps = (each for each in self.definitions.values() if each.opcode == "getelementptr")
            fields = filter(None, (_FIELD.search(each.text) for each in steps))
            types = {each[1] for each in fields if self._uncast(each[2]) == self._uncast(to)}
            if (local := self.definitions.get(self._uncast(source))) and local.opcode == "alloca":
                types.discard(local.operands[0])  # A copy of another such brings nothing new.
            yield from (((name,), frozenset([None])) for name in types)

    def _plain(self, value: str, step: Instruction | None) -> Value:
        if step:
            is_load = step.opcode == "load"
            return self._setting(Operand.parse(step.operands[1]).value) if is_load else None
        if value.lstrip("-").isdigit():
            return int(value)
        return 1 if value.startswith("@") else _WORDS.get(value, self._parameters.get(value))

    def _uncast(self, address: str) -> str:
        """The bitcode of an older clang casts its pointers."""
        while (step := self.definitions.get(address)) and step.opcode == "bitcast":
            address = _sources(step)[0]
        return address

    def _setting(self, address: str) -> Setting | None:
        step = self.definitions.get(self._uncast(address))
        if field := _FIELD.search(
            step.text if step and step.opcode == "getelementptr" else address
        ):
            return field[1], field[3]
        return self.named(address) if address.startswith("@") else None


def _sources(step: Instruction) -> list[str]:
    """Those whose bits the result can have."""
    if step.opcode == "phi":
        return re.findall(r"\[ ([^,]+),", step.text)
    values = [each.partition(" to ")[0].split()[-1] for each in step.operands]
    if step.opcode == "and":
        return [each for each in values if each.startswith("%")]
    return values[1:] if step.opcode == "select" else values


def _with_unions(constants: list[int], are_mixed: bool) -> set[int]:
    found = set(constants)
    for constant in sorted(found)[:_MAX_MIXED] if are_mixed else ():
        found |= {each | constant for each in found}
    return found


class Options:
    def __init__(self, sources: Iterable[SourceSettings], reachable: Collection[Start]) -> None:
        self._reachable, self._all = reachable, SourceSettings({}, [], {})
        self._writes: dict[Setting, list[Write]] = defaultdict(list)
        for source in sources:
            self._all.tests.update(source.tests)
            self._all.writers.update(source.writers)
            for write in source.writes:
                self._writes[write.setting].append(write)
        writers = self._all.writers.items()
        self._harnesses = {file for (file, _), n in writers if _ENTRY_POINT.fullmatch(n.symbol)}
        live = (n for writes in self._writes.values() for n in writes if self._is_live(n))
        self._owners = {each.setting[0] for each in live}
        """With the structures that the program fills itself, and does not lay over its input."""

    def behind(self, function: Start, block: int, outcome: int) -> Option | None:
        values, conditions = self._all.tests.get((function, block), (frozenset(), []))
        if outcome >= len(conditions) or not (wanted := conditions[outcome]):
            return None
        writes = self._writes_to(values)
        live = list(filter(self._is_live, writes))
        given = {value for each in live for value in each.values} | values
        constants = [each for each in given if isinstance(each, int)]
        if None in given or any(map(wanted.holds, _with_unions(constants, _COMBINES in given))):
            return None
        if any(n[0] not in self._owners for n in given - {_COMBINES} if isinstance(n, tuple)):
            return None
        places = (each.position for each in live if each.position.file in self._harnesses)
        option = Option(self._setters(writes, wanted), min(places, default=None))
        return option if any(option) else None

    def _setters(self, writes: list[Write], wanted: Condition) -> list[str]:
        """The smallest come first, since a function that copies a whole object writes it too."""
        found = {
            self._all.writers[each.writer]
            for each in writes
            if each.writer and not self._is_live(each)
            if any(not isinstance(n, int) or wanted.holds(n) for n in each.values)
        }
        ranked = sorted(found, key=lambda each: (each.instructions, each.symbol))
        return [each.symbol for each in ranked if each.is_public]

    def _writes_to(self, values: Iterable[Value]) -> list[Write]:
        """To these settings, and to those that reachable code copies into them."""
        found: list[Write] = []
        seen, waiting = set(), list(values)
        while waiting:
            if isinstance(setting := waiting.pop(), tuple) and setting not in seen:
                seen.add(setting)
                writes = [*self._writes.get(setting, ()), *self._writes.get(setting[:1], ())]
                waiting += (n for each in writes if self._is_live(each) for n in each.values)
                found += writes
        return found

    def _is_live(self, write: Write) -> bool:
        return write.writer is None or write.writer in self._reachable
