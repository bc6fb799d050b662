"""What a value must be for a branch to go one way: a case, a number, some bits or a string."""

import json
import operator
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from pyfuzz.passes.ir import Block, Instruction, Module, Operand
from pyfuzz.passes.syntax import NAME, globals_in, unescape

_TEST = re.compile(rf" = icmp (?:\w+ )*?([su]?)(\w\w) (i\d+|ptr) (%{NAME}|-?\d+), (%{NAME}|-?\w+)")
_MASK = re.compile(rf" = and i\d+ (%{NAME}), (-?\d+)")
_LITERAL = re.compile(r'\bconstant \[\d+ x i8\] c"([^"]*)"')
_COMPARES_TEXT = re.compile(r"cmp|^@_ZN?St\w*?(eq|ne)[BI]|7compare")
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITE = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_MIRRORED = str.maketrans("<>", "><")
_HOLDS: dict[str, Callable[[int, int], object]] = {
    **{sign: getattr(operator, name) for name, sign in _RELATIONS.items()},
    "case": operator.eq,
}
_SMALL = 1 << 16
"""A number that is further below 0 is more likely an unsigned one."""


class Condition(NamedTuple):
    """It holds if `value & mask` stands in the relation to the constant."""

    value: str
    relation: str
    constant: int
    mask: int = -1

    def holds(self, number: int) -> bool:
        return bool(_HOLDS[self.relation](number & self.mask, self.constant))

    def negated(self) -> Condition:
        return self._replace(relation=_OPPOSITE[self.relation])


class Wanted(NamedTuple):
    relation: str
    """One of `case`, `==`, `>=`, `<=` and `bits`."""
    value: int | str
    """A string has one character for each byte."""

    def encode(self) -> str:
        return f"{self.relation} {json.dumps(self.value)}"

    @classmethod
    def decode(cls, text: str) -> Wanted | None:
        relation, _, value = text.partition(" ")
        return cls(relation, json.loads(value)) if text else None


def definitions_in(block: Block) -> dict[str | None, Instruction]:
    return {each.result: each for each in block.instructions}


def conditions_of(
    end: Instruction, definitions: Mapping[str | None, Instruction]
) -> list[Condition | None]:
    """For each outcome of a `br`, `select` or `switch`."""
    kind, value = Operand.parse(end.operands[0])
    if end.opcode == "switch":
        return [None, *(Condition(value, "case", _natural(each, kind)) for each in end.cases)]
    condition = _tested(Condition(value, "!=", 0), definitions)
    return [condition, condition.negated()]


def _tested(known: Condition, definitions: Mapping[str | None, Instruction]) -> Condition:
    """Follow a test against 0 back to the comparison that it is the result of."""
    step, inner = definitions.get(known.value), None
    if step is None:
        return known
    if mask := _MASK.search(step.text):
        return known._replace(value=mask[1], mask=int(mask[2]))
    if known.constant or known.relation not in ("==", "!="):
        return known
    if test := _TEST.search(step.text):
        inner = _compared(*test.groups())
    elif step.opcode in ("zext", "sext", "trunc"):
        inner = Condition(step.operands[0].partition(" to ")[0].split()[-1], "!=", 0)
    elif step.opcode == "xor" and step.operands[1] == "true":
        inner = Condition(step.operands[0].split()[-1], "==", 0)
    elif (step.callee or "").startswith("@llvm.expect"):
        inner = Condition(step.arguments[0].value, "!=", 0)
    if inner is None:
        return known
    return _tested(inner if known.relation == "!=" else inner.negated(), definitions)


def _compared(sign: str, predicate: str, kind: str, left: str, right: str) -> Condition | None:
    relation = _RELATIONS[predicate]
    if not left.startswith("%"):
        left, right, relation = right, left, relation.translate(_MIRRORED)
    if right == "null":
        return Condition(left, relation, 0)
    if not right.lstrip("-").isdigit():
        return None
    numbers = {"s": int(right), "u": int(right) % (1 << _bits(kind))}
    return Condition(left, relation, numbers.get(sign, _natural(int(right), kind)))


def _bits(kind: str) -> int:
    return int(kind[1:]) if kind != "ptr" else 64


def _natural(number: int, kind: str) -> int:
    return number % (1 << _bits(kind)) if number < -_SMALL else number


class WantedValues:
    def __init__(self, module: Module) -> None:
        literals = ((line, _LITERAL.search(line)) for line in module.lines if line[0] == "@")
        self._literals = {globals_in(line)[0]: match[1] for line, match in literals if match}

    def of(self, block: Block, end: Instruction) -> list[Wanted | None]:
        """For each outcome. Nothing is said of a plain test for truth or for null."""
        definitions = definitions_in(block)
        conditions = conditions_of(end, definitions)
        return [each and self._wanted(each, definitions.get(each.value)) for each in conditions]

    def _wanted(self, condition: Condition, source: Instruction | None) -> Wanted | None:
        _, relation, constant, mask = condition
        if relation == "case" or (relation == "==" and constant):
            return Wanted(relation, constant)
        if relation not in ("==", "!="):
            step = {">": 1, "<": -1}.get(relation, 0)
            return Wanted(f"{relation[0]}=", constant + step) if constant and mask == -1 else None
        if mask != -1:
            return Wanted("bits", mask) if relation == "!=" and not constant and mask > 0 else None
        if source and not constant and (call := _COMPARES_TEXT.search(source.callee or "")):
            text = self._literal(source)
            if text is not None and (relation == "!=") == (call[1] == "eq"):
                return Wanted("==", text)
        return None

    def _literal(self, call: Instruction) -> str | None:
        values = [each.value for each in call.arguments]
        for text in filter(None, map(self._literals.get, values)):
            data = unescape(text)
            data = data[: int(values[-1])] if values[-1].isdigit() else data.removesuffix(b"\0")
            return data.decode("latin-1")
        return None
