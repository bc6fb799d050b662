"""Finding the program's comparisons. Their order is their numbering."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pyfuzz.passes.definitions import Definitions
from pyfuzz.passes.edges import Numbering
from pyfuzz.passes.ir import Block, Instruction, Module
from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.passes.strings import String, strings_of_call, strings_of_characters
from pyfuzz.passes.syntax import NAME
from pyfuzz.passes.table import ComparisonKind, EdgeKind

_LONG_DOUBLE = PROCESSOR.long_double
_VALUE = rf"(%{NAME}|-?\d[\w.+-]*)"
_COMPARE = re.compile(
    rf" = ([if])cmp (?:\w+ )*?(\w+) (i\d+|float|double|{_LONG_DOUBLE}) {_VALUE}, {_VALUE}"
)
_SWITCH = re.compile(rf"switch (i\d+) (%{NAME}),")
_DIFFERENCE = re.compile(rf" = (?:sub|xor) (?:nsw )?i32 (%{NAME}), (%{NAME})")
_READ = re.compile(rf" = (?:[sz]ext i\d+|load i\d+, ptr) (%{NAME})")
_ELEMENT = re.compile(
    rf" = getelementptr (?:\w+ )*\[(\d+) x i(8|16|32|64)\], ptr ([@%]{NAME}), i64 0, i64 (%{NAME})"
)
_EQUALITIES = ("eq", "ne", "oeq", "one", "ueq", "une")
_FLOAT_BYTES = {"float": 4, "double": 8, _LONG_DOUBLE: 8}
_SMALL_ARRAY = 256
"""Mutation alone finds each place in one of this length."""


class Lookup(NamedTuple):
    """An array whose element is compared with a constant."""

    array: str
    length: int
    element_bytes: int
    wanted: str


@dataclass(frozen=True, slots=True)
class Comparison:
    """The defaults describe one of strings."""

    block: Block
    instruction: Instruction
    kind: ComparisonKind = ComparisonKind.BYTES
    type: str = "i8"
    operands: tuple[str, str] = ("%", "%")
    """A constant operand comes second."""
    is_equality: bool = True
    decision: int = -1
    """The first ID of the branch that ends its block, or -1."""
    strings: tuple[String, String] | None = None
    lookup: Lookup | None = None
    """The first operand is then the index, and the second one an index with the other result."""
    extent: tuple[str, str] | None = None
    """A pointer and an element type. The second operand is then how many elements fit there."""
    array_length: int = 0
    """For an index into an array of known length."""
    is_write: bool = False

    @property
    def width(self) -> int:
        return _FLOAT_BYTES.get(self.type) or -(-int(self.type[1:]) // 8)

    @property
    def has_constant(self) -> bool:
        return not self.operands[1].startswith("%")

    @property
    def is_integer_equality(self) -> bool:
        return self.kind is ComparisonKind.INTEGER and self.is_equality and not self.lookup

    @property
    def may_be_checksum(self) -> bool:
        return self.is_integer_equality and not self.has_constant and self.width >= 2


def find_comparisons(module: Module, numbering: Numbering) -> list[Comparison]:
    decisions = {
        each.block: each.first_id
        for each in numbering.decisions
        if each.kind in (EdgeKind.BRANCH, EdgeKind.SWITCH, EdgeKind.SELECT)
    }
    found: list[Comparison] = []
    for function in module.own_functions():
        definitions = Definitions(function)
        for block in function.blocks:
            for each in block.instructions:
                if each.opcode in ("icmp", "fcmp", "switch"):
                    if site := _of_values(block, each, decisions.get(block, -1)):
                        found += site, *_behind(site, definitions)
                elif strings := _strings_of(each, definitions):
                    found.append(Comparison(block, each, strings=strings))
    return found


def _strings_of(instruction: Instruction, definitions: Definitions) -> tuple[String, String] | None:
    if instruction.is_call:
        return strings_of_call(instruction)
    if instruction.opcode in ("sub", "xor") and (match := _DIFFERENCE.search(instruction.text)):
        return strings_of_characters(definitions, (match[1], match[2]))
    return None


def _of_values(block: Block, instruction: Instruction, decision: int) -> Comparison | None:
    if switch := _SWITCH.match(instruction.text):
        if decision < 0 or not 8 <= int(switch[1][1:]) <= 64:
            return None
        kind = ComparisonKind.SWITCH
        return Comparison(block, instruction, kind, switch[1], (switch[2], "0"), True, decision)
    match = _COMPARE.search(instruction.text)
    if match is None or match[3] == "i1" or not (match[4] + match[5]).count("%"):
        return None
    family, predicate, type_name, first, second = match.groups()
    kind = ComparisonKind.FLOAT if family == "f" else ComparisonKind.INTEGER
    if family == "i" and int(type_name[1:]) > 64:
        kind = ComparisonKind.BYTES
    operands = (first, second) if first.startswith("%") else (second, first)
    is_equality = predicate in _EQUALITIES
    return Comparison(block, instruction, kind, type_name, operands, is_equality, decision)


def _behind(site: Comparison, definitions: Definitions) -> Iterator[Comparison]:
    """What a test of two integers is really about: two strings, or an index."""
    if not site.is_integer_equality:
        return
    if not site.has_constant:
        if strings := strings_of_characters(definitions, site.operands):
            yield Comparison(site.block, site.instruction, strings=strings)
        return
    made = definitions.of(site.operands[0])
    while made and (read := _READ.search(made[1].text)):
        made = definitions.of(read[1])
    if made and (element := _ELEMENT.search(made[1].text)) and int(element[1]) > _SMALL_ARRAY:
        lookup = Lookup(element[3], int(element[1]), int(element[2]) // 8, site.operands[1])
        place = site.block, site.instruction, ComparisonKind.INTEGER, "i64", (element[4], "0")
        yield Comparison(*place, decision=site.decision, lookup=lookup)
