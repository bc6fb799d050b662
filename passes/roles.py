"""What each source line does for its function's callers, so that triage can look past helpers.

A helper is known by its code and never by its name. It is small, takes no decision of its own
about the data, and works on what it was handed.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from enum import IntFlag
from typing import NamedTuple

from pyfuzz.passes.ir import Block, Function, Instruction, Module, Operand
from pyfuzz.passes.origins import CONTENT, FIELD, INDEXED, OWN, PARAMETER, Origins
from pyfuzz.passes.positions import Positions
from pyfuzz.passes.syntax import globals_in

_MAX_DECISIONS = 8
_MAX_CONTENT_DECISIONS = 2
"""Enough for a loop that copies or compares strings."""
_DIVISIONS = ("sdiv", "udiv", "srem", "urem")


class Role(IntFlag):
    USES_ARGUMENTS = 1
    """It is in a helper, and its addresses, lengths and divisors come from the caller."""
    ALLOCATES = 2
    """It is in a helper, and gives the result of its call to the caller."""
    REPORTS = 4
    """It is in a helper that never returns, or that only tests a precondition."""
    IS_SHARED = 8
    """Its function has more than one caller."""
    INDEXES = 16
    """It has a computed index or length, which can send an access anywhere."""
    INDEXES_BY_CONTENT = 32


class Line(NamedTuple):
    roles: int = 0
    first: int = 0
    """The first of the lines that run over one object with no decision between them, or 0."""


Roles = dict[tuple[str, int], Line]


class _Use(NamedTuple):
    """The values that decide whether one instruction faults."""

    block: Block
    instruction: Instruction
    pointers: list[str]
    numbers: list[str]


def find_roles(module: Module) -> Roles:
    """By file and line. Lines with nothing to say are left out."""
    positions, dead_ends, found = Positions(module), _never_returning(module), Roles()
    callers = Counter(name for line in module.lines for name in 2 * globals_in(line)[1:])
    for function in module.functions:
        for each in function.instructions():
            for name in globals_in(each.text):
                callers[name] += 1 if each.callee == name else 2  # Pointers hide its callers.
    # A static function of a header, or a template, has several copies.
    starts = {function: positions.of(function.debug_id) for function in module.functions}
    copies = Counter(starts.values())
    for function in module.functions:
        is_shared = callers[function.name] > 1 or copies[starts[function]] > 1
        for place, line in _Analysis(function, dead_ends).lines(positions):
            found.setdefault(place, Line(int(line.roles | Role.IS_SHARED * is_shared), line.first))
    return {
        place: line for place, line in found.items() if line != (Role.IS_SHARED, 0) and any(line)
    }


class _Analysis:
    def __init__(self, function: Function, dead_ends: set[str]) -> None:
        self._function, self._dead_ends, self._origins = function, dead_ends, Origins(function)
        self._blocks = {block.label: block for block in function.blocks}
        decisions = [block for block in function.blocks if _condition(block)]
        self._is_small = len(decisions) <= _MAX_DECISIONS
        tests = [(block, self._test(block)) for block in decisions] if self._is_small else []
        judged = [(block, test) for block, test in tests if not _is_null_test(test)]
        on_content = sum(bool(self._inputs(block, test) & CONTENT) for block, test in judged)
        self._reads_little = self._is_small and on_content <= _MAX_CONTENT_DECISIONS
        self._trusts_caller = self._reads_little and not any(self._checks(*n) for n in judged)
        self._only_asserts = bool(tests) and all(self._is_precondition(n) for _, n in tests)

    def lines(self, positions: Positions) -> Iterator[tuple[tuple[str, int], Line]]:
        uses: dict[tuple[str, int], list[_Use]] = defaultdict(list)
        for use in self._uses():
            uses[positions.of(use.instruction.debug_id)[:2]].append(use)
        returned = self._given_to_caller() if self._reads_little else set()
        runs: dict[Hashable, int] = {}
        for place, here in uses.items():
            roles = self._addressing(here)
            calls = [each.instruction for each in here if each.instruction.is_call]
            if any(each.result in returned for each in calls):
                roles |= Role.ALLOCATES
            is_dead_end = self._reads_little and self._function.name in self._dead_ends
            if is_dead_end or (self._only_asserts and any(map(self._ends, calls))):
                roles |= Role.REPORTS
            run = self._run(here)
            first = runs.setdefault((place[0], run), place[1]) if run else place[1]
            yield place, Line(roles, first * (first != place[1]))

    def _uses(self) -> Iterator[_Use]:
        for block in self._function.blocks:
            for each in block.instructions:
                if each.opcode in ("load", "store"):
                    yield _Use(block, each, [Operand.parse(each.operands[1]).value], [])
                elif each.opcode in _DIVISIONS:
                    yield _Use(block, each, [], [each.operands[1]])
                elif each.is_call and not _is_harmless(each.callee or ""):
                    pointers = [value for kind, value in each.arguments if kind == "ptr"]
                    numbers = [value for kind, value in each.arguments if kind != "ptr"]
                    yield _Use(block, each, pointers, numbers)

    def _addressing(self, uses: list[_Use]) -> Role:
        origin = lengths = 0
        for use in [each for each in uses if each.pointers] or uses:
            for pointer in use.pointers:
                is_local = pointer in self._origins.definitions and not self._origins.used_by(
                    pointer
                )
                if use.instruction.is_call or not is_local:
                    origin |= self._origins.of(pointer)
            for number in use.numbers:
                lengths |= self._origins.of(number)
        origin |= lengths | INDEXED * bool(lengths)
        is_handed = origin & (PARAMETER | FIELD) and not origin & (OWN | CONTENT)
        has_caller = bool(self._function.parameters)
        holds = {
            Role.USES_ARGUMENTS: is_handed and has_caller and self._trusts_caller,
            Role.INDEXES: origin & INDEXED,
            Role.INDEXES_BY_CONTENT: origin & INDEXED and origin & CONTENT,
        }
        return Role(sum(role for role in holds if holds[role]))

    def _run(self, uses: list[_Use]) -> Hashable:
        """Equal for the lines of one block that use the same arrays at constant distances."""
        origins = self._origins
        elements = [each for each in uses if not all(map(origins.is_member, each.pointers))]
        roots = {origins.root(n) for each in elements for n in (*each.pointers, *each.numbers)}
        blocks = {each.block for each in uses}
        return (
            (uses[0].block, frozenset(roots - {None}))
            if roots - {None} and len(blocks) == 1
            else None
        )

    def _given_to_caller(self) -> set[str]:
        """The pointers that are returned or written to an out-parameter, and their sources."""
        origins, waiting, given = self._origins, [], set()
        for each in self._function.instructions():
            if each.text.startswith("ret ptr"):
                waiting.append(Operand.parse(each.operands[0]).value)
            elif each.text.startswith("store ptr"):
                value, address = (Operand.parse(n).value for n in each.operands[:2])
                is_parameter = address not in origins.definitions and address.startswith("%")
                waiting += [value] * is_parameter
        while waiting:
            if (value := waiting.pop()) not in given:
                given.add(value)
                step = origins.definitions.get(value)
                if step and step.opcode in ("phi", "select", "getelementptr"):
                    waiting += origins.used_by(value)
                elif step and step.is_call:  # As in `return checked(malloc(size))`.
                    waiting += [n.value for n in step.arguments if n.type == "ptr"]
        return given

    def _test(self, block: Block) -> Instruction | None:
        """The comparison that decides where the block goes, through negations and hints."""
        step = self._origins.definitions.get(_condition(block))
        while step and step.result and step.opcode != "icmp":
            used = self._origins.used_by(step.result)
            is_hint = (step.callee or "").startswith("@llvm.expect")
            if len(used) != 1 or not (is_hint or step.opcode in ("xor", "trunc", "zext", "sext")):
                return None
            step = self._origins.definitions.get(used[0])
        return step

    def _inputs(self, block: Block, test: Instruction | None) -> int:
        values = _compared(test) if test else [_condition(block)]
        return self._origins.of(values[0]) | self._origins.of(values[-1])

    def _checks(self, block: Block, test: Instruction | None) -> bool:
        """Whether the function checks bounds itself, and so is to blame if they are wrong."""
        if self._inputs(block, test) & FIELD:
            return not self._is_loop(block) and bool(test and _is_ordered(test))
        is_bound = test and _is_ordered(test) and _compared(test)[1] not in ("0", "1")
        exits = (self._blocks[label] for label in block.terminator.successors)
        return bool(is_bound) and not self._is_loop(block) and any(map(_does_nothing, exits))

    def _is_loop(self, block: Block) -> bool:
        earlier = {each.label for each in self._function.blocks[: self._place(block) + 1]}
        later = self._function.blocks[self._place(block) :]
        is_head = any(block.label in each.terminator.successors for each in later)
        return is_head or not earlier.isdisjoint(block.terminator.successors)

    def _place(self, block: Block) -> int:
        return self._function.blocks.index(block)

    def _is_precondition(self, test: Instruction | None) -> bool:
        """A parameter must be true, or must fit another value that the caller knows."""
        if test is None:
            return self._only_flags()
        values = list(map(self._origins.uncast, _compared(test)))
        origins = list(map(self._origins.of, values))
        if values[1] in ("0", "null"):
            return (
                not _is_ordered(test) and origins[0] == PARAMETER and not self._is_made(values[0])
            )
        return PARAMETER in origins and all(each in (PARAMETER, FIELD) for each in origins)

    def _only_flags(self) -> bool:
        conditions = filter(None, map(_condition, self._function.blocks))
        return all(self._origins.of(each) == PARAMETER for each in conditions) and all(
            each.terminator.opcode != "switch" for each in self._function.blocks
        )

    def _is_made(self, value: str) -> bool:
        return value in self._origins.definitions

    def _ends(self, call: Instruction) -> bool:
        return call.callee in self._dead_ends


def _never_returning(module: Module) -> set[str]:
    """Whether or not they are declared so."""
    ends = {
        block.instructions[-2].callee or ""
        for function in module.functions
        for block in function.blocks
        if block.terminator.opcode == "unreachable" and len(block.instructions) > 1
    }
    ends = {"@__cxa_throw", *ends} - {""} - {each.name for each in module.functions}
    open_functions = [each for each in module.functions if len(each.blocks) <= 4 * _MAX_DECISIONS]
    while found := [each for each in open_functions if not _may_return(each, ends)]:
        ends.update(each.name for each in found)
        open_functions = [each for each in open_functions if each.name not in ends]
    return ends


def _may_return(function: Function, ends: set[str]) -> bool:
    blocks, waiting = {each.label: each for each in function.blocks}, [function.blocks[0].label]
    while waiting:
        block = blocks.pop(waiting.pop(), None)
        if block and not any(each.callee in ends for each in block.instructions):
            if block.terminator.opcode == "ret":
                return True
            waiting += block.terminator.successors
    return False


def _condition(block: Block) -> str:
    """The value on which the block branches, or nothing."""
    end = block.terminator
    is_decision = end.opcode == "switch" or end.text.startswith("br i1 %")
    return Operand.parse(end.operands[0]).value if is_decision else ""


def _compared(test: Instruction) -> list[str]:
    return [test.operands[0].split()[-1], test.operands[1]]


def _is_ordered(test: Instruction) -> bool:
    return test.operands[0].split()[0] not in ("eq", "ne")


def _is_null_test(test: Instruction | None) -> bool:
    return test is not None and "null" in _compared(test)


def _does_nothing(block: Block) -> bool:
    return len(block.instructions) == 1 and not _condition(block)


def _is_harmless(callee: str) -> bool:
    return callee.startswith("@llvm.") and not callee.startswith(("@llvm.mem", "@llvm.trap"))
