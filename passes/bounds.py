"""The places where a value from the input can cause an error, described as comparisons.

Each compares the value with the one that would fail: an index with its array's length, a divisor
with zero. The solver then aims at them as it does at branches. This runs before the optimiser,
while the types still give the arrays' lengths.
"""

import re
from collections.abc import Iterator

from pyfuzz.passes.checks import RANGES, library_name
from pyfuzz.passes.comparisons import Comparison
from pyfuzz.passes.counters import CounterMap
from pyfuzz.passes.ir import Block, Function, Instruction, Module, Operand
from pyfuzz.passes.syntax import NAME
from pyfuzz.passes.table import ComparisonKind

_ALLOCATION_SIZES = {
    "malloc": (0,),
    "calloc": (0, 1),
    "realloc": (1,),
    "_Znwm": (0,),
    "_Znam": (0,),
}
_WRAPPING_SIZE = str(2**32 - 2)
"""Too much to allocate, and next to the sizes that wrap around when something is added."""
_MIN_WATCHED_LENGTH = 8

_FLAGS = re.compile(r"^(?:(?:inbounds|nuw|nusw) )*")
_ARRAY = re.compile(r"\[(\d+) x ")
_ADDRESS = re.compile(rf"(?:load|store) .*, ptr (%{NAME}),")
_DIVISION = re.compile(rf" = [su](?:div|rem) (?:exact )?(i(?:8|16|32|64)) .*, (%{NAME})")
_POINTERS = re.compile(rf" = icmp \w+ ptr (%{NAME}), (%{NAME})")

_HELPER = """
declare preserve_mostcc void @__pyfuzz_bad_index(ptr) cold nounwind nomerge
  memory(inaccessiblemem: readwrite)

define internal void @pyfuzz.check_index(i64 %index, i64 %length) alwaysinline {
  %is_inside = icmp ult i64 %index, %length
  br i1 %is_inside, label %done, label %outside
outside:
  %caller = call ptr @llvm.returnaddress(i32 0)
  call preserve_mostcc void @__pyfuzz_bad_index(ptr %caller)
  br label %done
done:
  ret void
}
"""


def find_bounds(module: Module) -> list[Comparison]:
    fields = {name: len(types) for name, types in module.structures().items()}
    return [site for function in module.own_functions() for site in _sites(function, fields)]


def check_indexes(counters: CounterMap, sites: list[Comparison]) -> int:
    """Check each index into an array of known length. Returns the number of headroom features.

    A write's headroom is its distance from the array's end. It has a feature for each power of two.
    """
    module, features = counters.module, 0
    module.lines.append(_HELPER)
    owners = {block: function for function in module.own_functions() for block in function.blocks}
    for site in sites:
        if not site.array_length:
            continue
        index, length = site.operands[0], site.array_length
        code = [Instruction(f"call void @pyfuzz.check_index(i64 {index}, i64 {site.operands[1]})")]
        if site.is_write and length >= _MIN_WATCHED_LENGTH:
            inside, room, zeros, bucket, pointer = (module.fresh_name() for _ in range(5))
            first = counters.declare(features, length.bit_length())
            features += length.bit_length()
            code += (
                Instruction(f"{inside} = call i64 @llvm.umin.i64(i64 {index}, i64 {length - 1})"),
                Instruction(f"{room} = sub i64 {length}, {inside}"),
                Instruction(f"{zeros} = call i64 @llvm.ctlz.i64(i64 {room}, i1 true)"),
                Instruction(f"{bucket} = sub i64 63, {zeros}"),
                counters.index(pointer, first, bucket),
                counters.mark(owners[site.block], pointer),
            )
        site.block.insert_before({site.instruction: code})
    return features


def _sites(function: Function, fields: dict[str, int]) -> Iterator[Comparison]:
    parts = {
        each: [_FLAGS.sub("", part) for part in each.operands]
        for each in function.instructions()
        if each.opcode == "getelementptr"
    }
    # The last field of a structure may be a flexible array in disguise.
    trailing = {
        each.result
        for each, (type_name, _, *indexes) in parts.items()
        if type_name in fields and indexes[1:] == [f"i32 {fields[type_name] - 1}"]
    }
    accessed = _accessed_pointers(function, parts)
    for block in function.blocks:
        for each in block.instructions:
            if each in parts:
                yield from _of_element(block, each, parts[each], trailing, accessed)
            elif each.is_call:
                yield from _of_call(block, each)
            elif each.opcode == "icmp" and (pointers := _POINTERS.search(each.text)):
                operands = pointers[1], pointers[2]
                yield Comparison(block, each, ComparisonKind.POINTERS, "i64", operands, False)
            elif each.opcode[1:] in ("div", "rem") and (division := _DIVISION.search(each.text)):
                yield Comparison(block, each, ComparisonKind.BOUND, division[1], (division[2], "0"))


def _accessed_pointers(function: Function, parts: dict[Instruction, list[str]]) -> dict[str, bool]:
    """The pointers that are read or written through, at any offset, and whether each is written."""
    accessed: dict[str, bool] = {}
    for each in reversed(list(function.instructions())):
        if each.opcode in ("load", "store") and (address := _ADDRESS.search(each.text)):
            accessed[address[1]] = accessed.get(address[1], False) or each.opcode == "store"
        elif (
            each in parts and each.result in accessed and parts[each][2:3] in (["i32 0"], ["i64 0"])
        ):
            base = parts[each][1].removeprefix("ptr ")
            accessed[base] = accessed.get(base, False) or accessed[each.result]
    return accessed


def _of_element(
    block: Block,
    element: Instruction,
    parts: list[str],
    trailing: set[str | None],
    accessed: dict[str, bool],
) -> Iterator[Comparison]:
    type_name, base, *indexes = parts
    if not indexes or not indexes[-1].startswith("i64 %") or not base.startswith("ptr "):
        return
    index, array = indexes[-1].removeprefix("i64 "), _ARRAY.match(type_name)
    shared = block, element, ComparisonKind.BOUND, "i64"
    if len(indexes) == 1:
        yield Comparison(*shared, (index, "0"), False, extent=(base, type_name))
    elif array and indexes[:-1] == ["i64 0"]:
        length = int(array[1])
        if length > 1 and base.removeprefix("ptr ") not in trailing:
            # The address just past the end may be taken, though not accessed.
            operands = index, str(length + (element.result not in accessed))
            is_write = accessed.get(element.result or "", False)
            yield Comparison(*shared, operands, False, array_length=length, is_write=is_write)
        else:
            yield Comparison(
                *shared, (index, "0"), False, extent=(base, type_name[array.end() : -1])
            )


def _of_call(block: Block, call: Instruction) -> Iterator[Comparison]:
    name = library_name(call)
    if name not in RANGES and name not in _ALLOCATION_SIZES:
        return
    arguments, shared = dict(enumerate(call.arguments)), (block, call, ComparisonKind.BOUND, "i64")
    starts, lengths = (
        (RANGES[name][0], RANGES[name][1:]) if name in RANGES else ((), _ALLOCATION_SIZES[name])
    )
    for length in (arguments.get(place, Operand("", "")) for place in lengths):
        if length.type == "i64" and length.value.startswith("%"):
            if not starts:
                yield Comparison(*shared, (length.value, _WRAPPING_SIZE), False)
            for start in (arguments[place] for place in starts if arguments[place].type == "ptr"):
                extent = f"ptr {start.value}", "i8"
                yield Comparison(*shared, (length.value, "0"), False, extent=extent)
