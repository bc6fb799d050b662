"""Fence the program's stack and global objects with redzones. runtime/redzones.c has the layout."""

import re

from pyfuzz.passes.ir import Function, Instruction, Module
from pyfuzz.passes.syntax import NAME, field_types, split

POISON = 0x9D
REDZONE_BYTES = 24
_SEAL_BYTES, _SEAL, _SEAL_EPOCH, _SEAL_LENGTH_SHIFT = 8, 0x005EA1C0DE00005A, 1 << 24, 8
_SEALED_LENGTH = REDZONE_BYTES << _SEAL_LENGTH_SHIFT
_FENCE_BYTES = REDZONE_BYTES + _SEAL_BYTES
_MAX_ZEROED_ELEMENTS = 1 << 16
"""A fence would move a larger array of zeros from .bss into the file."""

_GLOBAL = re.compile(
    rf"(@{NAME} = (?:internal|private|dso_local) (?:\w*unnamed_addr )?(?:global|constant)) (.*)"
)
_SETJMP = re.compile(r"i32 @_*(sig)?setjmp\(")

HELPERS = f"""
declare preserve_mostcc void @__pyfuzz_redzone_overwritten(ptr) cold nounwind nomerge

define internal void @pyfuzz.fence(ptr %start, ptr %end) alwaysinline {{
  %current = load i64, ptr @__pyfuzz_stack_seal
  %seal = add i64 %current, {_SEALED_LENGTH}
  %first = getelementptr i8, ptr %start, i64 -{_FENCE_BYTES}
  %before = getelementptr i8, ptr %start, i64 -{REDZONE_BYTES}
  %last = getelementptr i8, ptr %end, i64 {REDZONE_BYTES}
  store volatile i64 %seal, ptr %first, align 1
  call void @llvm.memset.p0.i64(ptr %before, i8 {POISON - 256}, i64 {REDZONE_BYTES}, i1 true)
  call void @llvm.memset.p0.i64(ptr %end, i8 {POISON - 256}, i64 {REDZONE_BYTES}, i1 true)
  store volatile i64 %seal, ptr %last, align 1
  ret void
}}

; A redzone that has changed shows a write by code without checks, such as sprintf.
define internal void @pyfuzz.unfence(ptr %start, ptr %end) alwaysinline {{
  %byte = load volatile i8, ptr %end
  %first = getelementptr i8, ptr %start, i64 -{_FENCE_BYTES}
  call void @llvm.memset.p0.i64(ptr %first, i8 0, i64 {_FENCE_BYTES}, i1 true)
  call void @llvm.memset.p0.i64(ptr %end, i8 0, i64 {_FENCE_BYTES}, i1 true)
  %is_whole = icmp eq i8 %byte, {POISON - 256}
  br i1 %is_whole, label %done, label %overwritten
overwritten:
  call preserve_mostcc void @__pyfuzz_redzone_overwritten(ptr null)
  br label %done
done:
  ret void
}}

; An exception or a longjmp skips the frames' own clean-up.
define internal void @pyfuzz.unwound(i32 %has_jumped) alwaysinline {{
  %old = load i64, ptr @__pyfuzz_stack_seal
  %is_return = icmp eq i32 %has_jumped, 0
  %step = select i1 %is_return, i64 0, i64 {_SEAL_EPOCH}
  %new = add i64 %old, %step
  store i64 %new, ptr @__pyfuzz_stack_seal
  ret void
}}
"""


def fence_globals(module: Module) -> None:
    """The redzone follows the object, so its name keeps its address."""
    fence = f"[{REDZONE_BYTES} x i8]"
    escaped = f"\\{POISON:02X}" * REDZONE_BYTES
    poison = f'{fence} c"{escaped}", i64 {_SEAL + _SEALED_LENGTH}'
    structures = module.structures()
    for index, line in enumerate(module.lines):
        match = _GLOBAL.match(line)
        if not match or line.startswith("@pyfuzz.") or ', section "' in line[-200:]:
            continue
        value, *attributes = split(match[2], ",")
        type_name = split(value, " ")[0]
        is_zero = value.endswith(" zeroinitializer")
        is_vast = is_zero and _elements(type_name, structures) > _MAX_ZEROED_ELEMENTS
        if _is_aggregate(type_name) and not is_vast and "align" in "".join(attributes):
            fenced = f"<{{ {type_name}, {fence}, i64 }}> <{{ {value}, {poison} }}>"
            module.lines[index] = ", ".join([f"{match[1]} {fenced}", *attributes])


def fence_stack(module: Module, function: Function) -> None:
    """Only objects of a fixed size get fences."""
    for block in function.blocks:
        code: list[Instruction] = []
        for each in block.instructions:
            # Without these markers, no two objects share a place on the stack.
            if not (each.opcode == "call" and "@llvm.lifetime." in each.text):
                code.append(each)
            if each.opcode == "landingpad":
                code.append(Instruction("call void @pyfuzz.unwound(i32 1)"))
            elif each.opcode == "call" and each.result and _SETJMP.search(each.text):
                code.append(Instruction(f"call void @pyfuzz.unwound(i32 {each.result})"))
        block.instructions = code
    if any(each.is_musttail for each in function.instructions()):
        return

    entry, objects = function.blocks[0], []
    for at in reversed(range(function.frame_end)):
        if (alloca := entry.instructions[at]).opcode != "alloca":
            continue
        type_name, *rest = alloca.operands
        if _is_aggregate(type_name) and len(rest) == 1:
            before = max(_FENCE_BYTES, int(rest[0].removeprefix("align ")))
            whole, start, end = module.fresh_name(), alloca.result, module.fresh_name()
            fenced = f"<{{ [{before} x i8], {type_name}, [{_FENCE_BYTES} x i8] }}>"
            entry.instructions[at : at + 1] = [
                Instruction(f"{whole} = alloca {fenced}, {rest[0]}"),
                Instruction(f"{start} = getelementptr i8, ptr {whole}, i64 {before}"),
                Instruction(f"{end} = getelementptr {type_name}, ptr {start}, i64 1"),
                Instruction(f"call void @pyfuzz.fence(ptr {start}, ptr {end})"),
            ]
            objects.append(f"(ptr {start}, ptr {end})")
    for block in function.blocks:
        if block.terminator.opcode == "ret":
            block.instructions[-1:-1] = (
                Instruction(f"call void @pyfuzz.unfence{n}") for n in objects
            )


def _elements(type_name: str, structures: dict[str, list[str]]) -> int:
    """How many scalars a value of the type holds."""
    if array := re.fullmatch(r"\[(\d+) x (.*)\]", type_name):
        return int(array[1]) * _elements(array[2], structures)
    is_literal = type_name.startswith(("{", "<{"))
    fields = field_types(type_name) if is_literal else structures.get(type_name)
    return sum(_elements(each, structures) for each in fields) if fields else 1


def _is_aggregate(type_name: str) -> bool:
    return type_name.startswith(("[", "{", "<{", "%"))
