"""Check each memory access against the redzones.

This runs after the optimiser, which has by then removed most accesses and is not hindered. A check
is a tripwire: it sends the input to the sanitized build, which decides. So it may be approximate.
"""

import re
from collections import defaultdict

from pyfuzz.passes import meters, redzones
from pyfuzz.passes.ir import Function, Instruction, Module
from pyfuzz.passes.redzones import POISON, REDZONE_BYTES
from pyfuzz.passes.syntax import NAME
from pyfuzz.passes.table import MapSymbols

RANGES = {
    **dict.fromkeys(("llvm.memcpy", "llvm.memmove", "memcpy", "memmove"), ((0, 1), 2)),
    **dict.fromkeys(("llvm.memset", "memset", "strncpy"), ((0,), 2)),
    **dict.fromkeys(("memcmp", "bcmp"), ((0, 1), 2)),
}
"""For each function that accesses whole ranges: the places of their starts, and of the length."""
_STRINGS = {"strlen": 0, "strdup": 0, "strcpy": 1, "stpcpy": 1, "strcat": 1}
_MAX_UNROLLED_BYTES, _MAX_HEADER_BYTES = 4 * REDZONE_BYTES, 64

_ACCESS = re.compile(
    rf"(?:load|store) (?:atomic )?(?:volatile )?(<\d+ x \w+>|\w+)(?: .*?)?, ptr (%{NAME})[, ]"
)
_FIELD = re.compile(rf" = getelementptr (?:\w+ )*?i8, ptr (%{NAME}), i64 (\d+)(?:,|$)")
_VECTOR = re.compile(r"<(\d+) x (\w+)>")
_SIZES = {"ptr": 8, "double": 8, "float": 4}

_HELPERS = f"""
declare preserve_mostcc void @__pyfuzz_saw_poison(ptr, ptr) cold nounwind nomerge
declare void @__pyfuzz_check_range(ptr, i64, ptr) nounwind
declare void @__pyfuzz_check_string(ptr, ptr) nounwind

define internal void @pyfuzz.check(ptr %start, i64 %offset) alwaysinline {{
  %at = getelementptr i8, ptr %start, i64 %offset
  %byte = load i8, ptr %at
  %is_poison = icmp eq i8 %byte, {POISON - 256}
  br i1 %is_poison, label %poison, label %done
poison:
  %caller = call ptr @llvm.returnaddress(i32 0)
  call preserve_mostcc void @__pyfuzz_saw_poison(ptr %at, ptr %caller)
  br label %done
done:
  ret void
}}

define internal void @pyfuzz.check_range(ptr %start, i64 %size) alwaysinline {{
  %caller = call ptr @llvm.returnaddress(i32 0)
  call void @__pyfuzz_check_range(ptr %start, i64 %size, ptr %caller)
  ret void
}}

define internal void @pyfuzz.check_string(ptr %text) alwaysinline {{
  %caller = call ptr @llvm.returnaddress(i32 0)
  call void @__pyfuzz_check_string(ptr %text, ptr %caller)
  ret void
}}
"""


def add_checks(module: Module, symbols: MapSymbols, checks_accesses: bool) -> None:
    """Calls are always checked, since that burns their fuel. The helpers must then be inlined."""
    redzones.fence_globals(module)
    for function in module.own_functions():
        _check_accesses(function, checks_accesses)
        redzones.fence_stack(module, function)
    add_meters(module, symbols)
    module.lines += (_import("stack_seal", symbols), _HELPERS, redzones.HELPERS)


def add_meters(module: Module, symbols: MapSymbols) -> None:
    """A build without checks still needs these, or long loops would seem as cheap as short ones."""
    meters.add_meters(module, is_partial=not symbols.is_main)
    for function in module.own_functions():
        _hold_calls_back(function)
    module.lines += _import("meters", symbols), meters.HELPERS


def _import(name: str, symbols: MapSymbols) -> str:
    return f"@__pyfuzz_{name} = external {'' if symbols.is_imported else 'dso_local '}global i64"


def library_name(call: Instruction) -> str:
    """The callee's name, without the types that an intrinsic's carries."""
    name = (call.callee or "")[1:]
    return ".".join(name.split(".")[:2]) if name.startswith("llvm.") else name


def _check_accesses(function: Function, checks_accesses: bool) -> None:
    """A check is left out if every way to it has made the same one, with no call in between."""
    pointers = _Pointers(function)
    sources: dict[str, list[str]] = defaultdict(list)
    for block in function.blocks:
        for label in block.terminator.successors:
            sources[label].append(block.label)
    made: dict[str, set[str]] = {}
    for block in function.blocks:
        before = [made.get(label, set()) for label in sources[block.label]]
        checked = set.intersection(*before) if before else set()
        code: list[Instruction] = []
        for each in block.instructions:
            wanted = _checks_for_call(each) if each.is_call else []
            is_access = checks_accesses and each.opcode in ("load", "store")
            if is_access and (access := _ACCESS.search(each.text)):
                wanted = pointers.checks_for(access[2], access[1], checked)
            code += (each.beside(f"call void @pyfuzz.{n}") for n in wanted if n not in checked)
            code.append(each)
            checked.update(wanted)
            if each.is_call and not (each.callee or "@llvm.").startswith("@llvm."):
                checked.clear()  # It may free a block.
        block.instructions, made[block.label] = code, checked


class _Pointers:
    """What a function's code tells about the pointers in it."""

    def __init__(self, function: Function) -> None:
        self._safe: set[str | None] = set()
        """Constant offsets into local variables, and pyfuzz's own counters."""
        self._fields: dict[str | None, tuple[str, int]] = {}
        for each in function.instructions():
            if each.opcode == "alloca" or "@.L__pyfuzz" in each.text or "@pyfuzz." in each.text:
                self._safe.add(each.result)
            elif each.opcode == "getelementptr" and (field := _FIELD.search(each.text)):
                self._fields[each.result] = field[1], int(field[2])

    def checks_for(self, pointer: str, type_name: str, checked: set[str]) -> list[str]:
        """One check of a structure finds a use after free, so its other fields can go without.

        Numbers near the start get theirs, since they may be a header that is read from the input.
        """
        base, offset = self._fields.get(pointer, (pointer, 0))
        is_covered = base in checked and (type_name == "ptr" or offset >= _MAX_HEADER_BYTES)
        if base in self._safe or is_covered:
            return []
        checked.add(base)
        return [f"check(ptr {pointer}, i64 {_size(type_name) - 1})"]


def _checks_for_call(call: Instruction) -> list[str]:
    name = library_name(call)
    if name not in RANGES and name not in _STRINGS:
        return []
    # A function without a prototype may be called with any arguments.
    arguments = dict(enumerate(call.arguments))
    pointers = {place: each.value for place, each in arguments.items() if each.type == "ptr"}
    if name in _STRINGS:
        return [f"check_string(ptr {pointers[n]})" for n in pointers if n == _STRINGS[name]]
    places, length = RANGES[name][0], arguments.get(RANGES[name][1])
    if length is None or length.type != "i64":
        return []
    starts = [pointers[place] for place in places if place in pointers]
    if not length.value.isdigit() or int(length.value) > _MAX_UNROLLED_BYTES:
        return [f"check_range(ptr {start}, i64 {length.value})" for start in starts]
    offsets = range(int(length.value) - 1, -1, -REDZONE_BYTES)
    return [f"check(ptr {start}, i64 {offset})" for start in starts for offset in offsets]


def _size(type_name: str) -> int:
    if vector := _VECTOR.fullmatch(type_name):
        return int(vector[1]) * _size(vector[2]) if vector[2] != "i1" else 1
    is_integer = type_name[0] == "i" and type_name[1:].isdigit()
    return max(1, int(type_name[1:]) // 8) if is_integer else _SIZES.get(type_name, 1)


def _hold_calls_back(function: Function) -> None:
    """Inlining a helper splits its block, and an `alloca` must stay in the first one."""
    code, end = function.blocks[0].instructions, function.frame_end
    code[:end] = sorted(code[:end], key=lambda each: each.text.startswith("call void @pyfuzz."))
