"""What each source line does with memory and for its callers, by which triage groups faults."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from enum import IntFlag
from typing import NamedTuple

from pyfuzz.passes.helpers import Shape, compared, condition, never_returning, predicate
from pyfuzz.passes.ir import Block, Function, Instruction, Module, Operand
from pyfuzz.passes.origins import CONTENT, FIELD, INDEXED, OWN, PARAMETER, Origins
from pyfuzz.passes.positions import Position, Positions

_DIVISIONS = ("sdiv", "udiv", "srem", "urem")
_EXACT_BOUNDS = ("eq", "ne", "lt", "ge"), ("eq", "ne", "gt", "le")
"""The comparisons that keep their left operand, or their right, from reaching a limit."""


class Role(IntFlag):
    USES_ARGUMENTS = 1
    """It is in a helper, and its addresses, lengths and divisors come from the caller."""
    ALLOCATES = 2
    """It is in a helper, and gives the result of its call to the caller."""
    FORWARDS = 4
    """It is in a helper, and hands one of the caller's pointers on, as a wrapper of `free` does."""
    REPORTS = 8
    """It is in a helper that never returns, or that only tests a precondition."""
    IS_SHARED = 16
    """Its function is called by name from more than one place."""
    INDEXES = 32
    """It has a computed index or length, which can send an access anywhere."""
    INDEXES_BY_CONTENT = 64
    IS_BOUNDED = 128
    """It writes at a position that its function compares with a limit, with no room for error."""
    SIZED_BY_CALLER = 256
    """It allocates for the caller, who has chosen the size."""
    HAS_CHOICES = 512
    """Its function chooses between ways of working, each of which may have a bug of its own."""
    ALSO_USES_ARGUMENTS = 1024
    """It would use only its arguments, but for an object of its own."""
    IS_CALLBACK = 2048
    """Its function is never called by name, so its callers are unknown."""


class Line(NamedTuple):
    """A run is a series of lines with the same indexes, and with no decision between them."""

    roles: int = 0
    run: int = 0
    """The first line of its run, or 0 if that is itself."""
    first: int = 0
    """The first line of its run that also has the same pointers, or 0."""


Place = tuple[str, int]
Roles = dict[Place, Line]


class _Use(NamedTuple):
    """The values that decide whether one instruction faults."""

    block: Block
    instruction: Instruction
    pointers: list[str]
    numbers: list[str]


class ModuleRoles(NamedTuple):
    """What one module can tell by itself."""

    functions: list[tuple[str, Position, Roles]]
    """Each one's name, start and lines. Lines with nothing to say are left out."""
    callers: Counter[str | None]
    local: set[str]


def find_roles(module: Module) -> ModuleRoles:
    positions, dead_ends, functions = Positions(module), never_returning(module), []
    for function in module.functions:
        lines = {
            n: line for n, line in _Lines(function, dead_ends).describe(positions) if any(line)
        }
        functions.append((function.name, positions.of(function.debug_id), lines))
    callers = Counter(each.callee for n in module.functions for each in n.instructions())
    local = {each.name for each in module.functions if each.linkage != "external"}
    return ModuleRoles(functions, callers, local)


def join_roles(modules: Sequence[ModuleRoles]) -> Roles:
    """Add what depends on each function's callers, in whichever module they are."""
    found, everywhere = Roles(), Counter[str | None]()
    for module in modules:
        everywhere.update(
            {n: count for n, count in module.callers.items() if n not in module.local}
        )
    # A static function of a header, or a template, has several copies.
    copies = Counter(start for module in modules for _, start, _ in module.functions)
    for module in modules:
        for name, start, lines in module.functions:
            callers = (module.callers if name in module.local else everywhere)[name]
            shared = Role.IS_SHARED * (callers > 1 or copies[start] > 1)
            shared |= Role.IS_CALLBACK * (not callers)
            for place, line in lines.items():
                found.setdefault(place, line._replace(roles=line.roles | int(shared)))
    return found


class _Lines:
    def __init__(self, function: Function, dead_ends: set[str]) -> None:
        self._function, self._dead_ends, self._origins = function, dead_ends, Origins(function)
        self._shape, self._stretches = (
            Shape(function, self._origins, dead_ends),
            _stretches(function),
        )
        self._bounded = set(self._bounded_writes())

    def describe(self, positions: Positions) -> Iterator[tuple[Place, Line]]:
        by_line: dict[Place, list[_Use]] = defaultdict(list)
        for use in self._uses():
            by_line[positions.of(use.instruction.debug_id)[:2]].append(use)
        firsts: dict[Hashable, int] = {}
        for (file, line), uses in by_line.items():
            starts = (firsts.setdefault((file, key), line) for key in self._run_keys(uses))
            yield (file, line), Line(self._roles(uses), *(n * (n != line) for n in starts))

    def _uses(self) -> Iterator[_Use]:
        for block in self._function.blocks:
            for each in block.instructions:
                if each.opcode in ("load", "store"):
                    yield _Use(block, each, [Operand.parse(each.operands[1]).value], [])
                elif each.opcode in _DIVISIONS:
                    yield _Use(block, each, [], [each.operands[1]])
                elif each.is_call and not _is_harmless(each.callee or ""):
                    arguments = each.arguments
                    pointers = [value for kind, value in arguments if kind == "ptr"]
                    yield _Use(
                        block, each, pointers, [n.value for n in arguments if n.type != "ptr"]
                    )

    def _roles(self, uses: list[_Use]) -> int:
        shape, origins, origin = self._shape, self._origins, self._origin(uses)
        calls = [each for each in uses if each.instruction.is_call]
        passed = [origins.of(pointer) for each in calls for pointer in each.pointers]
        is_handed = origin & (PARAMETER | FIELD) and not origin & CONTENT
        ends = any(each.instruction.callee in self._dead_ends for each in calls)
        is_handed = is_handed and shape.trusts_caller and not ends
        is_handed = is_handed and bool(self._function.parameters)
        given = [each for each in calls if each.instruction.result in shape.results]
        sizes = {origins.of(number) for each in given for number in each.numbers}
        holds = {
            Role.USES_ARGUMENTS: is_handed and not origin & OWN,
            Role.ALSO_USES_ARGUMENTS: is_handed and origin & OWN,
            Role.ALLOCATES: given,
            Role.SIZED_BY_CALLER: sizes - {0} == {PARAMETER},
            Role.FORWARDS: shape.may_wrap and set(passed) == {PARAMETER},
            Role.REPORTS: (ends and shape.only_asserts)
            or (shape.is_simple and self._function.name in self._dead_ends),
            Role.INDEXES: origin & INDEXED,
            Role.INDEXES_BY_CONTENT: origin & INDEXED and origin & CONTENT,
            Role.IS_BOUNDED: any(each.instruction in self._bounded for each in uses),
        }
        roles = sum(role for role in holds if holds[role])
        return roles | Role.HAS_CHOICES * bool(is_handed and shape.has_choices)

    def _origin(self, uses: list[_Use]) -> int:
        """Of the line's addresses and lengths. A call without pointers only converts a value."""
        origins, addresses, lengths = self._origins, 0, 0
        for use in [each for each in uses if each.pointers] or uses:
            for pointer in use.pointers:
                is_plain_local = pointer in origins.definitions and not origins.used_by(pointer)
                if use.instruction.is_call or not is_plain_local:
                    addresses |= origins.of(pointer)
            for number in use.numbers:
                lengths |= origins.of(number)
        return addresses | lengths | INDEXED * bool(lengths)

    def _bounded_writes(self) -> Iterator[Instruction]:
        """The first write of one element at exactly a position that has been compared."""
        origins, tests = self._origins, defaultdict(set)
        for test in (each for each in self._function.instructions() if each.opcode == "icmp"):
            for value, exact in zip(compared(test), _EXACT_BOUNDS, strict=True):
                if predicate(test) in exact and not {"null", "0"} & set(compared(test)):
                    tests[origins.variable(value)].add(predicate(test))
        written = set()
        for block, write, pointers, _ in (n for n in self._uses() if _writes(n.instruction)):
            step = origins.definitions.get(pointers[0])
            is_element = step and step.opcode == "getelementptr" and write.opcode == "store"
            index = step.operands[-1].split()[-1] if step and is_element else pointers[0]
            position = origins.variable(index)
            # A copy is one element only if its pointer moves in steps that cannot miss the limit.
            kinds = tests[position] & {"eq", "ne"} if write.is_call else tests[position]
            if (
                kinds
                and index.startswith("%")
                and (self._stretches[block], position) not in written
            ):
                written.add((self._stretches[block], position))
                yield write

    def _run_keys(self, uses: list[_Use]) -> list[Hashable]:
        """What the lines of a run have in common, and then what those with one object have."""
        origins, stretches = self._origins, {self._stretches[each.block] for each in uses}
        elements = [each for each in uses if not all(map(origins.is_member, each.pointers))]
        pointers = [pointer for each in elements for pointer in each.pointers]
        if len(stretches) > 1 or not pointers:
            return []
        indexes = {origins.root(number) for each in elements for number in each.numbers}
        indexes.update(index for pointer in pointers for index in origins.indexes(pointer))
        run = *stretches, frozenset(indexes - {None})
        return [run, (run, frozenset(map(origins.root, pointers)))]


def _stretches(function: Function) -> dict[Block, str]:
    """For each block, the label of the first from which no decision leads to it."""
    arrivals = Counter(label for block in function.blocks for label in block.terminator.successors)
    firsts: dict[str, str] = {}
    for block in function.blocks:
        first, onward = firsts.setdefault(block.label, block.label), block.terminator.successors[:1]
        if onward and arrivals[onward[0]] == 1 and not condition(block):
            firsts.setdefault(onward[0], first)
    return {block: firsts[block.label] for block in function.blocks}


def _writes(instruction: Instruction) -> bool:
    return instruction.opcode == "store" or (instruction.callee or "").startswith("@llvm.mem")


def _is_harmless(callee: str) -> bool:
    return callee.startswith("@llvm.") and not callee.startswith(("@llvm.mem", "@llvm.trap"))
