"""Numbering the program's comparisons, logging their operands, and bypassing checksums.

Each has a flag byte that the engine sets: see `enum site_flag` in runtime/channel.h.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

from pyfuzz.passes.edges import Numbering
from pyfuzz.passes.ir import Block, Instruction, Module
from pyfuzz.passes.processor import LONG_DOUBLE
from pyfuzz.passes.syntax import NAME
from pyfuzz.passes.table import ComparisonKind, EdgeKind

_VALUE = rf"(%{NAME}|-?\d[\w.+-]*)"
_COMPARE = re.compile(
    rf" = ([if])cmp (?:\w+ )*?(\w+) (i\d+|float|double|{LONG_DOUBLE}) {_VALUE}, {_VALUE}"
)
_SWITCH = re.compile(rf"switch (i\d+) (%{NAME}),")
_EQUALITIES = ("eq", "ne", "oeq", "one", "ueq", "une")
_FLOAT_BYTES = {"float": 4, "double": 8, LONG_DOUBLE: 8}
_FORCED = 1

# For each string that a function compares: the indexes of the arguments that hold its pointer (`*`
# for libstdc++'s string, `&` for libc++'s) and its length (negated if a NUL also ends it, and None
# if only a NUL does).
_Side = tuple[int | str, int | None]
_STRING = "NSt7__cxx1112basic_string"
_TAG = r"(B\d+[a-z]+\d+)?"
_LIBCXX_EQUALS = rf"_ZNSt3__1(eq|ne){_TAG}I"
_LIBCXX_STRING = "NS_12basic_string"
_LIBCXX_METHOD = r"_ZNKSt3__112basic_stringIc.*(7compare|4find|5rfind|11starts_with)"
_STRING_FUNCTIONS: list[tuple[str, _Side, _Side]] = [
    (r"(mem|b)cmp", (0, 2), (1, 2)),
    (r"str(case)?(cmp|str)|strcoll", (0, None), (1, None)),
    (r"strn(case)?cmp", (0, -2), (1, -2)),
    (r"memmem", (0, 1), (2, 3)),
    (r"_ZSt(eq|ne)Ic.*EbSt17basic_string_view.*", (1, 0), (3, 2)),
    (rf"_ZSt(eq|ne)Ic.*bRK{_STRING}.*PKS\d*_", ("*0", None), (1, None)),
    (rf"_ZSt(eq|ne)Ic.*bPKT_RK{_STRING}.*", (0, None), ("*1", None)),
    (rf"_ZSt(eq|ne)Ic.*RK{_STRING}.*ES\w+_", ("*0", None), ("*1", None)),
    (rf"_ZNK{_STRING[1:]}Ic.*(7compare|4find|5rfind|11starts_with)EPKcm?", ("*0", None), (1, None)),
    (rf"{_LIBCXX_EQUALS}c.*bNS_(\w*NS_)?17basic_string_view.*", (0, 1), (2, 3)),
    (rf"{_LIBCXX_EQUALS}c.*bRK{_LIBCXX_STRING}.*PKS\w*_", ("&0", None), (1, None)),
    (rf"{_LIBCXX_EQUALS}c.*bPKT_RK{_LIBCXX_STRING}.*", (0, None), ("&1", None)),
    (
        rf"{_LIBCXX_EQUALS}(c|NS_9allocatorIc).*bRK{_LIBCXX_STRING}.*ES\w+_",
        ("&0", None),
        ("&1", None),
    ),
    (rf"{_LIBCXX_METHOD}{_TAG}EPKcm?", ("&0", None), (1, None)),
]
_STRING_DATA = {
    "*": ["{data} = load ptr, ptr {string}"],
    # The lowest bit marks a long string, which ends with its pointer. A short one's text follows.
    "&": [
        "{data}.first = load i8, ptr {string}",
        "{data}.is_long = trunc i8 {data}.first to i1",
        "{data}.field = getelementptr i8, ptr {string}, i64 16",
        "{data}.long = load ptr, ptr {data}.field",
        "{data}.short = getelementptr i8, ptr {string}, i64 1",
        "{data} = select i1 {data}.is_long, ptr {data}.long, ptr {data}.short",
    ],
}
_STRING_PATTERNS = [(re.compile(f"@(?:{name})"), a, b) for name, a, b in _STRING_FUNCTIONS]


@dataclass(frozen=True, slots=True)
class Comparison:
    """The defaults describe a call that compares strings."""

    block: Block
    instruction: Instruction
    kind: ComparisonKind
    type: str = "i8"
    operands: tuple[str, str] = ("%", "%")
    """A constant operand comes second."""
    is_equality: bool = True
    decision: int = -1
    """The first ID of the branch that ends its block, or -1."""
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
    def may_be_checksum(self) -> bool:
        is_integer = self.kind is ComparisonKind.INTEGER
        return is_integer and self.is_equality and not self.has_constant and self.width >= 2


def find_comparisons(module: Module, numbering: Numbering) -> list[Comparison]:
    decisions = {
        each.block: each.first_id
        for each in numbering.decisions
        if each.kind in (EdgeKind.BRANCH, EdgeKind.SWITCH, EdgeKind.SELECT)
    }
    string_functions: dict[str | None, bool] = {None: False}
    found = []
    for function in module.own_functions():
        for block in function.blocks:
            for instruction in block.instructions:
                if instruction.opcode in ("icmp", "fcmp", "switch"):
                    found += _of_values(block, instruction, decisions.get(block, -1))
                elif instruction.is_call:
                    callee = instruction.callee
                    if callee not in string_functions:
                        string_functions[callee] = _string_sides(instruction) is not None
                    if string_functions[callee]:
                        found.append(Comparison(block, instruction, ComparisonKind.BYTES))
    return found


def _of_values(block: Block, instruction: Instruction, decision: int) -> list[Comparison]:
    if switch := _SWITCH.match(instruction.text):
        if decision < 0 or not 8 <= int(switch[1][1:]) <= 64:
            return []
        kind = ComparisonKind.SWITCH
        return [Comparison(block, instruction, kind, switch[1], (switch[2], "0"), True, decision)]
    match = _COMPARE.search(instruction.text)
    if match is None or match[3] == "i1" or not (match[4] + match[5]).count("%"):
        return []
    family, predicate, type_name, first, second = match.groups()
    kind = ComparisonKind.FLOAT if family == "f" else ComparisonKind.INTEGER
    if family == "i" and int(type_name[1:]) > 64:
        kind = ComparisonKind.BYTES
    operands = (first, second) if first.startswith("%") else (second, first)
    is_equality = predicate in _EQUALITIES
    return [Comparison(block, instruction, kind, type_name, operands, is_equality, decision)]


def _string_sides(call: Instruction) -> tuple[_Side, _Side] | None:
    for pattern, first, second in _STRING_PATTERNS:
        if pattern.fullmatch(call.callee or ""):
            types = [each.type for each in call.arguments]
            pointers = [int(str(side[0]).lstrip("*&")) for side in (first, second)]
            lengths = [abs(side[1]) for side in (first, second) if side[1] is not None]
            # An undeclared function may be called with anything.
            wanted = dict.fromkeys(pointers, "ptr") | dict.fromkeys(lengths, "i64")
            if all(types[place : place + 1] == [name] for place, name in wanted.items()):
                return first, second
    return None


class Flags:
    """The comparisons' flag bytes, which the link places in shared memory."""

    def __init__(self, module: Module, symbol: str, is_imported: bool) -> None:
        self.module, self._symbol = module, symbol
        locality = "" if is_imported else "dso_local "
        module.lines.append(f"@{symbol} = external {locality}global [0 x i8]")

    def pointer(self, number: int) -> str:
        return f"ptr getelementptr (i8, ptr @{self._symbol}, i64 {number})"


def allow_forcing(flags: Flags, comparisons: list[Comparison]) -> None:
    """Let the engine force each possible checksum test to act as if its operands were equal."""
    for number, site in enumerate(comparisons):
        if site.may_be_checksum:
            flag, bit, real = (flags.module.fresh_name() for _ in range(3))
            compare, is_eq = site.instruction, " eq " in site.instruction.text
            lines = [
                compare.text.replace(f"{compare.result} =", f"{real} =", 1),
                f"{flag} = load i8, {flags.pointer(number)}",
                f"{flag}.forced = and i8 {flag}, {_FORCED}",
                f"{bit} = icmp {'ne' if is_eq else 'eq'} i8 {flag}.forced, 0",
            ]
            site.block.insert_before({compare: map(Instruction, lines)})
            compare.text = f"{compare.result} = {'or' if is_eq else 'and'} i1 {real}, {bit}"


def log_operands(flags: Flags, comparisons: list[Comparison]) -> None:
    module = flags.module
    module.declare("void @__pyfuzz_log_values(ptr, i64, i64)")
    module.declare("void @__pyfuzz_log_wide(ptr, i128, i128)")
    module.declare("void @__pyfuzz_log_bytes(ptr, ptr, i64, ptr, i64, i32)")
    module.declare("void @__pyfuzz_log_extent(ptr, i64, ptr, i64)")
    module.declare("void @__pyfuzz_log_pointers(ptr, ptr, ptr)")
    inserted: dict[Instruction, list[Instruction]] = defaultdict(list)
    for number, site in enumerate(comparisons):
        lines: list[str] = []
        if site.extent:
            size = f"i64 ptrtoint (ptr getelementptr ({site.extent[1]}, ptr null, i64 1) to i64)"
            hook, arguments = "extent", [f"i64 {site.operands[0]}", site.extent[0], size]
        elif site.kind is ComparisonKind.POINTERS:
            hook, arguments = "pointers", [f"ptr {each}" for each in site.operands]
        elif site.kind is ComparisonKind.BYTES and site.instruction.is_call:
            hook, arguments = "bytes", _string_arguments(module, site.instruction, lines)
        else:
            hook = "wide" if site.kind is ComparisonKind.BYTES else "values"
            arguments = [_widened(module, site, each, lines) for each in site.operands]
        call = f"call void @__pyfuzz_log_{hook}({flags.pointer(number)}, {', '.join(arguments)})"
        inserted[site.instruction] += map(Instruction, (*lines, call))
    for block in {site.block for site in comparisons}:
        block.insert_before(inserted)


def _widened(module: Module, site: Comparison, value: str, lines: list[str]) -> str:
    """Convert an operand to `i64`, or to `i128` if it is wider. A float gives a double's bits."""

    def convert(opcode: str, source: str, target: str) -> str:
        name = module.fresh_name()
        lines.append(f"{name} = {opcode} {source} to {target}")
        return f"{target} {name}"

    typed = f"{site.type} {value}"
    if site.kind is ComparisonKind.FLOAT:
        if site.type != "double":
            typed = convert("fpext" if site.type == "float" else "fptrunc", typed, "double")
        return convert("bitcast", typed, "i64")
    bits, wanted = int(site.type[1:]), 128 if site.kind is ComparisonKind.BYTES else 64
    if bits == wanted:
        return typed
    return convert("zext" if bits < wanted else "trunc", typed, f"i{wanted}")


def _string_arguments(module: Module, call: Instruction, lines: list[str]) -> list[str]:
    sides, values = _string_sides(call), [each.value for each in call.arguments]
    assert sides
    arguments: list[str] = []
    for place, length in sides:
        pointer = values[int(str(place).lstrip("*&"))]
        if isinstance(place, str):
            name = module.fresh_name()
            lines += (each.format(data=name, string=pointer) for each in _STRING_DATA[place[0]])
            pointer = name
        arguments += f"ptr {pointer}", f"i64 {-1 if length is None else values[abs(length)]}"
    ends_at_nul = sides[0][1] is None or sides[0][1] < 0
    return [*arguments, f"i32 {int(ends_at_nul)}"]
