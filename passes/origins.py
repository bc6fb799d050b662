"""Where the values of one function come from. Its locals must have been put in registers."""

import re
from collections.abc import Hashable

from pyfuzz.passes.ir import Function, Instruction, Operand
from pyfuzz.passes.syntax import NAME

# A value's origin is a set of these bits.
PARAMETER = 1
FIELD = 2
"""State that was loaded: a structure's member, a pointer, or a counter behind a pointer."""
CONTENT = 4
"""An array's element, or what a call has made of one."""
OWN = 8
"""The function's own choice: a local object, a call's pointer, a null pointer or a verdict."""
INDEXED = 16
"""An address with an index that is more than a constant or a loop's counter."""

LOCAL = re.compile(rf"%{NAME}")
_CASTS = frozenset({"sext", "zext", "trunc", "bitcast", "ptrtoint", "freeze"})
_CHOICES = frozenset({"alloca", "inttoptr", "icmp", "fcmp", "landingpad"})
_NARROW = ("i8", "i16")


class Origins:
    def __init__(self, function: Function) -> None:
        self.definitions = {each.result: each for each in function.instructions() if each.result}
        self._origins = dict.fromkeys((each.value for each in function.parameters), PARAMETER)
        known = self.definitions.keys() | self._origins.keys()
        self._used = {
            name: [used for used in LOCAL.findall(each.text)[1:] if used in known]
            for name, each in self.definitions.items()
        }
        while self._propagate():
            pass

    def of(self, value: str) -> int:
        return OWN if value == "null" else self._origins.get(value, 0)

    def used_by(self, value: str) -> list[str]:
        """The local values from which this one is made."""
        return self._used.get(value, [])

    def is_parameter(self, value: str) -> bool:
        return value.startswith("%") and value not in self.definitions

    def indexes(self, address: str) -> list[Hashable]:
        """The roots of the variable indexes that lead to an address."""
        step = self.definitions.get(address)
        if step is None or step.opcode != "getelementptr":
            return []
        used, has_local_base = self._used[address], "ptr %" in step.text
        further = self.indexes(used[0]) if has_local_base else []
        return [*map(self.root, used[has_local_base:]), *further]

    def is_member(self, address: str) -> bool:
        step = self.definitions.get(address)
        return bool(step and step.opcode == "getelementptr" and _is_member(step))

    def uncast(self, value: str) -> str:
        while (step := self.definitions.get(value)) and step.opcode in _CASTS and self._used[value]:
            value = self._used[value][0]
        return value

    def variable(self, value: str) -> Hashable:
        """A key that is equal for two readings of one variable."""
        step = self.definitions.get(value := self.uncast(value))
        return self.root(value) if step and step.opcode == "load" else value

    def root(self, value: str) -> Hashable:
        """A key that is equal for values which differ only by constants."""
        step = self.definitions.get(value := self.uncast(value))
        if step is None:
            return value if value.startswith(("%", "@")) else None
        used = self._used[value]
        if step.opcode == "load" and used and self.is_member(used[0]):
            member = self.definitions[used[0]].operands
            return member[0], *member[2:], *map(self.root, self._used[used[0]])
        if step.opcode == "load" and used and self.is_parameter(used[0]) and "i8," not in step.text:
            return "*", used[0]
        if step.opcode in ("getelementptr", "add", "sub") and used:
            return self.root(used[0]) if len(used) == 1 else tuple(map(self.root, used))
        return value

    def _propagate(self) -> bool:
        has_changed = False
        for name, step in self.definitions.items():
            old = self._origins.get(name, 0)
            if (new := old | self._derive(step, self._used[name])) != old:
                self._origins[name], has_changed = new, True
        return has_changed

    def _is_field_of_parameter(self, step: Instruction, used: list[str]) -> bool:
        """Some processors pass a small structure as integers, its pointers included."""
        if step.opcode != "inttoptr" or not used:
            return False
        source = self.definitions.get(used[0])
        return source.opcode == "extractvalue" if source else True

    def _derive(self, step: Instruction, used: list[str]) -> int:
        if step.opcode in _CHOICES and not self._is_field_of_parameter(step, used):
            return OWN
        origins = [self._origins.get(each, 0) for each in used]
        if step.opcode == "select" and len(used) > 1:
            origins = origins[1:]
        merged = 0
        for each in origins:
            merged |= each
        if step.opcode == "load":
            kind = Operand.parse(step.operands[0]).value
            is_scalar = kind == "ptr" or (kind not in _NARROW and not merged & INDEXED)
            is_state = is_scalar or not used or self.is_member(used[0])
            return (FIELD if is_state else CONTENT) | merged & (OWN | CONTENT)
        if step.is_call:
            if (step.callee or "").startswith("@llvm."):
                return merged
            return OWN if step.signature.result == "ptr" else CONTENT
        if step.opcode == "getelementptr":
            has_local_base = "ptr %" in step.text
            return merged | INDEXED * any(origins[has_local_base:])
        return merged | OWN * (" null" in step.text)


def _is_member(step: Instruction) -> bool:
    element, *_ = operands = step.operands
    return len(operands) > 3 and element.split()[-1].startswith("%")
