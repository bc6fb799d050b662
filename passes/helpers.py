"""Telling a helper by its code, and never by its name.

A helper is small, takes no decision of its own about the data, and works on what it was handed.
"""

from functools import cached_property

from pyfuzz.passes.ir import Block, Function, Instruction, Module, Operand
from pyfuzz.passes.origins import CONTENT, FIELD, LOCAL, PARAMETER, Origins

_MAX_DECISIONS, _MAX_WRAPPER_DECISIONS = 8, 16
"""A wrapper of the allocator may also keep accounts, and log."""
_MAX_CONTENT_DECISIONS = 2
"""Enough for a loop that copies or compares strings."""
_PASSING_ON = ("xor", "trunc", "zext", "sext")


class Shape:
    """What one function's decisions say about its job."""

    def __init__(self, function: Function, origins: Origins, dead_ends: set[str]) -> None:
        self._function, self._origins, self._dead_ends = function, origins, dead_ends
        self._decisions = [block for block in function.blocks if condition(block)]
        self.may_wrap = len(self._decisions) <= _MAX_WRAPPER_DECISIONS

    @cached_property
    def is_simple(self) -> bool:
        """Whether it is too small to be parsing anything."""
        on_content = (self._inputs(each) & CONTENT for each in self._judgements)
        is_small = len(self._decisions) <= _MAX_DECISIONS
        return is_small and sum(map(bool, on_content)) <= _MAX_CONTENT_DECISIONS

    @cached_property
    def trusts_caller(self) -> bool:
        """A function that checks bounds itself is to blame if they are wrong."""
        return self.is_simple and not any(map(self._checks_bound, self._judgements))

    @cached_property
    def has_choices(self) -> bool:
        """A loop is no choice, nor is leaving early."""
        return not all(self._is_loop(each) or self._gives_up(each) for each in self._judgements)

    @cached_property
    def only_asserts(self) -> bool:
        """What it decides once it can no longer return does not count."""
        decisions = self._decisions if self.is_simple else []
        live = [each for each in decisions if may_return(self._function, each, self._dead_ends)]
        return bool(live) and all(map(self._asserts, live))

    @cached_property
    def results(self) -> set[str]:
        """The pointers that are returned or written to an out-parameter, and their sources."""
        origins, waiting, given = self._origins, [], set()
        for each in self._function.instructions() if self.may_wrap else ():
            if each.text.startswith("ret ptr"):
                waiting.append(Operand.parse(each.operands[0]).value)
            elif each.text.startswith("store ptr"):
                value, address = (Operand.parse(n).value for n in each.operands[:2])
                waiting += [value] * origins.is_parameter(address)
        while waiting:
            if (value := waiting.pop()) not in given:
                given.add(value)
                step = origins.definitions.get(value)
                if step and step.opcode in ("phi", "select", "getelementptr"):
                    waiting += origins.used_by(value)
                elif step and step.is_call:  # As in `return checked(malloc(size))`.
                    waiting += [each.value for each in step.arguments if each.type == "ptr"]
        return given

    @cached_property
    def _judgements(self) -> list[Block]:
        """The decisions, without the tests for null."""
        return [each for each in self._decisions if "null" not in self._compared(each)]

    def _test(self, block: Block) -> Instruction | None:
        """The comparison that decides where the block goes, through negations and hints."""
        step = self._origins.definitions.get(condition(block))
        while step and step.result and step.opcode != "icmp":
            used = self._origins.used_by(step.result)
            is_hint = (step.callee or "").startswith("@llvm.expect")
            if len(used) != 1 or not (is_hint or step.opcode in _PASSING_ON):
                return None
            step = self._origins.definitions.get(used[0])
        return step

    def _compared(self, block: Block) -> list[str]:
        test = self._test(block)
        return compared(test) if test else [condition(block), "0"]

    def _is_ordered(self, block: Block) -> bool:
        test = self._test(block)
        return test is not None and predicate(test) not in ("eq", "ne")

    def _inputs(self, block: Block) -> int:
        left, right = map(self._origins.of, self._compared(block))
        return left | right

    def _is_loop(self, block: Block) -> bool:
        blocks, place = self._function.blocks, self._function.blocks.index(block)
        is_head = any(block.label in each.terminator.successors for each in blocks[place:])
        return is_head or any(each.label in block.terminator.successors for each in blocks[:place])

    def _gives_up(self, block: Block) -> bool:
        """Whether one side of a branch does nothing."""
        sides = (n for n in self._function.blocks if n.label in block.terminator.successors)
        is_idle = any(len(each.instructions) == 1 and not condition(each) for each in sides)
        return is_idle and block.terminator.opcode == "br"

    def _checks_bound(self, block: Block) -> bool:
        if self._is_loop(block):
            return False
        if self._gives_up(block) and self._is_only_tested(self._compared(block)[0]):
            return True
        if not self._is_ordered(block):
            return False
        is_bound = self._gives_up(block) and self._compared(block)[1] not in ("0", "1")
        return is_bound or bool(self._inputs(block) & FIELD)

    def _is_only_tested(self, value: str) -> bool:
        """Whether it is a length that the function looks at, and then does not apply."""
        origins, length = self._origins, self._origins.uncast(value)
        users = (n for n in self._function.instructions() if length in LOCAL.findall(n.text))
        return origins.is_parameter(length) and all(each.opcode == "icmp" for each in users)

    def _asserts(self, block: Block) -> bool:
        """A parameter must be true, not be negative, or fit another value of the caller's."""
        left, right = map(self._origins.uncast, self._compared(block))
        if right in ("0", "null"):
            test = self._test(block)
            is_flag = not test or predicate(test) in ("eq", "ne", "lt")
            is_flag &= block.terminator.opcode == "br"
            return is_flag and self._origins.is_parameter(left)
        origins = {self._origins.of(left), self._origins.of(right)}
        return PARAMETER in origins and origins <= {PARAMETER, FIELD}


def never_returning(module: Module) -> set[str]:
    """The functions that cannot return, whether or not they are declared so."""
    ends = {
        block.instructions[-2].callee or ""
        for function in module.functions
        for block in function.blocks
        if block.terminator.opcode == "unreachable" and len(block.instructions) > 1
    }
    ends = {"@__cxa_throw", *ends} - {"", *(each.name for each in module.functions)}
    small = [each for each in module.functions if len(each.blocks) <= 4 * _MAX_DECISIONS]
    while found := [each for each in small if not may_return(each, each.blocks[0], ends)]:
        ends.update(each.name for each in found)
        small = [each for each in small if each.name not in ends]
    return ends


def condition(block: Block) -> str:
    """The value on which the block branches, or nothing."""
    end = block.terminator
    is_decision = end.opcode == "switch" or end.text.startswith("br i1 %")
    return Operand.parse(end.operands[0]).value if is_decision else ""


def compared(test: Instruction) -> list[str]:
    left, right = test.operands
    return [left.split()[-1], right]


def predicate(test: Instruction) -> str:
    """As in `eq` or `lt`, without the sign."""
    return test.operands[0].split()[0][-2:]


def may_return(function: Function, start: Block, ends: set[str]) -> bool:
    blocks, waiting = {each.label: each for each in function.blocks}, [start.label]
    while waiting:
        block = blocks.pop(waiting.pop(), None)
        if block and not any(each.callee in ends for each in block.instructions):
            if block.terminator.opcode == "ret":
                return True
            waiting += block.terminator.successors
    return False
