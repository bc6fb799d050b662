"""Send the program's calls to the allocator through the runtime, which reuses freed blocks.

Only calls change. A function's address stays what it is, since other modules may compare it.
"""

import re
from collections.abc import Collection

from pyfuzz.passes.edges import address_taken
from pyfuzz.passes.ir import Block, Instruction, Module, Signature

_LINKAGE = re.compile(r"^define (?:(?:weak|linkonce)(?:_odr)? )?")
_C = {
    "@malloc": Signature("ptr", ("i64",)),
    "@calloc": Signature("ptr", ("i64", "i64")),
    "@realloc": Signature("ptr", ("ptr", "i64")),
    "@free": Signature("void", ("ptr",)),
}
_OPERATORS = {
    "@_Znwm": Signature("ptr", ("i64",)),
    "@_ZdlPv": Signature("void", ("ptr",)),
    "@_ZdlPvm": Signature("void", ("ptr", "i64")),
}


def weaken_allocator(module: Module, names: Collection[str]) -> None:
    """The target's own `malloc` gives way if the link has one that checks the heap."""
    for function in module.functions:
        if function.name[1:] in names and function.linkage == "external":
            function.header = _LINKAGE.sub("define weak ", function.header)


def reuse_blocks(module: Module, is_library: bool) -> None:
    """A library may be loaded by a program that has no C++ operators to pass calls on to."""
    defined = {function.name for function in module.functions} | module.aliases().keys()
    if not defined.isdisjoint(_C | _OPERATORS):
        return
    signatures = _C if is_library else _C | _OPERATORS
    escaping = address_taken(module)
    by_pointer = {signatures[name]: name for name in _C if name in escaping}
    called = set(by_pointer.values())
    for function in module.own_functions():
        for block in function.blocks:
            for call in [each for each in block.instructions if each.is_call]:
                callee = call.callee or ""
                if callee in signatures:
                    called.add(callee)
                    call.text = call.text.replace(f"{callee}(", f"{_stand_in(callee)}(", 1)
                elif callee.startswith("%") and call.signature in by_pointer:
                    _divert(module, block, call, by_pointer[call.signature])
    for name in sorted(called):
        result, parameters = signatures[name]
        module.declare(f"{result} {_stand_in(name)}({', '.join(parameters)})")
    # The runtime's own references are weak, and would pull nothing from a library.
    module.lines += (
        f"@pyfuzz.needs{name[1:]} = weak constant ptr {name}" for name in sorted(called - _C.keys())
    )


def _stand_in(name: str) -> str:
    return f"@__pyfuzz_freelist_{name[1:]}"


def _divert(module: Module, block: Block, call: Instruction, name: str) -> None:
    pointer, is_it, chosen = call.callee, module.fresh_name(), module.fresh_name()
    at = block.instructions.index(call)
    block.instructions[at:at] = [
        Instruction(f"{is_it} = icmp eq ptr {pointer}, {name}"),
        Instruction(f"{chosen} = select i1 {is_it}, ptr {_stand_in(name)}, ptr {pointer}"),
    ]
    call.text = call.text.replace(f"{pointer}(", f"{chosen}(", 1)
