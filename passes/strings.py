"""Where a program compares strings: in a library's function, or in a loop of its own."""

import re
from enum import Enum
from functools import cache
from typing import NamedTuple

from pyfuzz.passes.definitions import Definitions
from pyfuzz.passes.ir import Block, Instruction
from pyfuzz.passes.processors import PROCESSOR


class Layout(Enum):
    TERMINATED = "a NUL ends it, if its length does not"
    COUNTED = "only its length ends it"
    LIBSTDCXX = "a std::string of libstdc++"
    LIBCXX = "a std::string of libc++"
    LIBSTDCXX_VIEW = "a std::string_view of libstdc++, as one value"
    LIBCXX_VIEW = "a std::string_view of libc++, as one value"
    CURSOR = "the place that a loop has come to"


class String(NamedTuple):
    layout: Layout
    pointer: str
    length: str = "-1"


class _Side(NamedTuple):
    """The arguments that hold a string."""

    layout: Layout
    pointer: int
    length: int | None = None


def _text(pointer: int, length: int | None = None) -> _Side:
    return _Side(Layout.TERMINATED, pointer, length)


def _bytes(pointer: int, length: int) -> _Side:
    return _Side(Layout.COUNTED, pointer, length)


_GNU = [_Side(Layout.LIBSTDCXX, place) for place in range(2)]
_LLVM = [_Side(Layout.LIBCXX, place) for place in range(2)]
VIEWS = {Layout.LIBSTDCXX_VIEW: 1, Layout.LIBCXX_VIEW: 0}
"""Which of its two words is the pointer. The other is the length."""


def _views(layout: Layout) -> tuple[_Side, _Side]:
    pointer = VIEWS[layout]
    if PROCESSOR.splits_pairs:
        return _bytes(pointer, 1 - pointer), _bytes(2 + pointer, 3 - pointer)
    return _Side(layout, 0), _Side(layout, 1)


_METHOD = "(7compare|4find|5rfind|11starts_with|9ends_with)"
_GNU_STRING, _GNU_OPERATOR = "NSt7__cxx1112basic_string", "_ZSt(eq|ne|lt|gt|ss)Ic.*"
_TAG = r"(B\d+[a-z]+\d+)?"
_LLVM_STRING, _LLVM_OPERATOR = "NS_12basic_string", f"_ZNSt3__1(eq|ne|lt|gt|ss){_TAG}I"
_FUNCTIONS: list[tuple[str, _Side, _Side]] = [
    (r"(mem|b)cmp", _bytes(0, 2), _bytes(1, 2)),
    (r"str(case)?(cmp|str)|strcoll", _text(0), _text(1)),
    (r"strn(case)?cmp", _text(0, 2), _text(1, 2)),
    (r"memmem", _bytes(0, 1), _bytes(2, 3)),
    (rf"{_GNU_OPERATOR}St17basic_string_view.*", *_views(Layout.LIBSTDCXX_VIEW)),
    (rf"{_GNU_OPERATOR}RK{_GNU_STRING}.*PKS\d*_", _GNU[0], _text(1)),
    (rf"{_GNU_OPERATOR}PKT_RK{_GNU_STRING}.*", _text(0), _GNU[1]),
    (rf"{_GNU_OPERATOR}RK{_GNU_STRING}.*ES\w+_", _GNU[0], _GNU[1]),
    (rf"_ZNK{_GNU_STRING[1:]}Ic.*{_METHOD}EPKcm?", _GNU[0], _text(1)),
    (rf"_ZNK{_GNU_STRING[1:]}Ic.*{_METHOD}ERKS4_m?", _GNU[0], _GNU[1]),
    (rf"{_LLVM_OPERATOR}c.*NS_(\w*NS_)?17basic_string_view.*", *_views(Layout.LIBCXX_VIEW)),
    (rf"{_LLVM_OPERATOR}c.*RK{_LLVM_STRING}.*PKS\w*_", _LLVM[0], _text(1)),
    (rf"{_LLVM_OPERATOR}c.*PKT_RK{_LLVM_STRING}.*", _text(0), _LLVM[1]),
    (rf"{_LLVM_OPERATOR}(c|NS_9allocatorIc).*RK{_LLVM_STRING}.*ES\w+_", _LLVM[0], _LLVM[1]),
    (rf"_ZNKSt3__112basic_stringIc.*{_METHOD}{_TAG}EPKcm?", _LLVM[0], _text(1)),
    (rf"_ZNKSt3__112basic_stringIc.*{_METHOD}{_TAG}ERKS5_m?", _LLVM[0], _LLVM[1]),
]

_CONVERSIONS = frozenset({"zext", "sext", "trunc"})
_ADJUSTMENTS = frozenset({"and", "or", "add", "sub"})
_MAX_STEPS = 12


def strings_of_call(call: Instruction) -> tuple[String, String] | None:
    if not (sides := _sides(call.callee or "")):
        return None
    arguments = call.arguments
    # An undeclared function may be called with anything.
    wanted = {side.pointer: "[2 x i64]" if side.layout in VIEWS else "ptr" for side in sides}
    wanted |= {side.length: "i64" for side in sides if side.length is not None}
    if any(n >= len(arguments) or arguments[n].type != name for n, name in wanted.items()):
        return None
    first, second = (
        String(layout, arguments[pointer].value, "-1" if size is None else arguments[size].value)
        for layout, pointer, size in sides
    )
    return first, second


@cache
def _sides(callee: str) -> list[_Side]:
    return next(([a, b] for name, a, b in _FUNCTIONS if re.fullmatch(name, callee[1:])), [])


def strings_of_characters(
    definitions: Definitions, operands: tuple[str, str]
) -> tuple[String, String] | None:
    """The strings from which two compared values were read, each as one character."""
    first = _cursor(definitions, operands[0])
    second = first and _cursor(definitions, operands[1])
    if not (first and second):
        return None
    return String(Layout.CURSOR, first), String(Layout.CURSOR, second)


def _cursor(definitions: Definitions, value: str | None, steps: int = _MAX_STEPS) -> str | None:
    """Follows a value back through local variables and case folding, to a byte's address."""
    if not steps or not (made := definitions.of(value)):
        return None
    block, instruction = made
    if instruction.opcode in _CONVERSIONS:
        source = instruction.text.partition(" to ")[0].rpartition(" ")[2]
    elif instruction.opcode in _ADJUSTMENTS and not instruction.operands[1].startswith("%"):
        source = instruction.operands[0].rpartition(" ")[2]
    elif instruction.opcode == "call" and len(instruction.arguments) == 1:
        source = instruction.arguments[0].value
    elif instruction.opcode == "load":
        return _loaded(definitions, block, instruction, steps - 1)
    else:
        return None
    return _cursor(definitions, source, steps - 1)


def _loaded(definitions: Definitions, block: Block, load: Instruction, steps: int) -> str | None:
    address = load.operands[1].removeprefix("ptr ")
    if not (made := definitions.of(address)):
        return None
    if made[1].opcode == "alloca":
        return _cursor(definitions, definitions.stored_before(block, load, address), steps)
    is_byte = " = load i8," in load.text
    if made[1].opcode == "getelementptr":
        kind, *_, index = made[1].operands
        if "%" in kind:  # A structure's field.
            return None
        may_fold = kind.endswith("]") or not is_byte  # The index may be the character.
        if may_fold and (folded := _cursor(definitions, index.rpartition(" ")[2], steps)):
            return folded
    return address if is_byte else None
