"""Measure loops and recursion, for runtime/meters.c."""

import re
from collections import defaultdict
from collections.abc import Iterator

from pyfuzz.passes.ir import Block, Function, Instruction, Module

_ITERATIONS_PER_BURN = 32
"""A function counts its iterations in a register, since a count in memory would slow loops down."""
_OWN = re.compile(r"@(llvm\.|pyfuzz\.|__pyfuzz_)|$")

HELPERS = f"""
declare preserve_mostcc void @__pyfuzz_out_of_fuel() cold nounwind nomerge

define internal void @pyfuzz.iterate(ptr %counter) alwaysinline {{
  %before = load i32, ptr %counter
  %after = add i32 %before, {2**32 // _ITERATIONS_PER_BURN}
  store i32 %after, ptr %counter
  %has_wrapped = icmp eq i32 %after, 0
  br i1 %has_wrapped, label %burn, label %done, !prof !{{!"branch_weights", i32 1, i32 1000}}
burn:
  %old = load i64, ptr @__pyfuzz_meters
  %new = sub i64 %old, {_ITERATIONS_PER_BURN}
  store i64 %new, ptr @__pyfuzz_meters
  %is_dry = icmp slt i64 %new, 0
  br i1 %is_dry, label %dry, label %done
dry:
  call preserve_mostcc void @__pyfuzz_out_of_fuel()
  br label %done
done:
  ret void
}}

define internal void @pyfuzz.note_depth() alwaysinline {{
  %frame = call ptr @llvm.addressofreturnaddress.p0()
  %field = getelementptr ptr, ptr @__pyfuzz_meters, i64 1
  %lowest = load ptr, ptr %field
  %is_lower = icmp ult ptr %frame, %lowest
  br i1 %is_lower, label %lower, label %done, !prof !{{!"branch_weights", i32 1, i32 1000}}
lower:
  store ptr %frame, ptr %field
  br label %done
done:
  ret void
}}
"""


def add_meters(module: Module, is_partial: bool) -> None:
    recursive = _may_recurse(module, is_partial)
    for function in module.own_functions():
        counter, headers = module.fresh_name(), _loop_headers(function)
        first: list[str] = []
        for header in headers:
            placed = next(
                (each for each in header.instructions if each.debug_id), header.terminator
            )
            header.prepend([placed.beside(f"call void @pyfuzz.iterate(ptr {counter})")])
        if headers:
            first += f"{counter} = alloca i32", f"store i32 0, ptr {counter}"
        if function.name in recursive:
            first.append("call void @pyfuzz.note_depth()")
        function.blocks[0].prepend(list(map(Instruction, first)))


def _loop_headers(function: Function) -> set[Block]:
    """The targets of back edges in a depth-first search. Every cycle has one."""
    blocks = {block.label: block for block in function.blocks}
    headers: set[Block] = set()
    is_open: dict[Block, bool] = {}
    path: list[tuple[Block, Iterator[str]]] = []
    block: Block | None = function.blocks[0]
    while block or path:
        if block is None:
            is_open[path.pop()[0]] = False
        elif block not in is_open:
            is_open[block] = True
            path.append((block, iter(block.terminator.successors)))
        elif is_open[block]:
            headers.add(block)
        block = blocks.get(next(path[-1][1], "")) if path else None
    return headers


def _may_recurse(module: Module, is_partial: bool) -> set[str]:
    """The functions that lead to a cycle of calls, or to a call that may close one.

    Those are the indirect calls, and in a partial module also the calls that leave it.
    """
    defined = {function.name for function in module.functions}
    callees: dict[str, set[str]] = {}
    callers: dict[str, list[str]] = defaultdict(list)
    for function in module.functions:
        called = {each.callee or "" for each in function.instructions() if each.is_call}
        callees[function.name] = {
            name
            for name in called
            if name in defined or name[:1] == "%" or (is_partial and not _OWN.match(name))
        }
        for name in callees[function.name]:
            callers[name].append(function.name)
    leaves = [name for name in callees if not callees[name]]
    while leaves:
        for caller in callers[leaf := leaves.pop()]:
            callees[caller].remove(leaf)
            if not callees[caller]:
                leaves.append(caller)
    return {name for name in callees if callees[name]}
