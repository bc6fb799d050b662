"""Spell constructors and destructors out as `.init_array` and `.fini_array` entries.

llvmlite would emit them as `.ctors`, which lld ignores: they would silently not run.
"""

from collections import defaultdict

from pyfuzz.passes.ir import Module, Operand
from pyfuzz.passes.syntax import split

_DEFAULT_PRIORITY = 65535
_SECTIONS = {"@llvm.global_ctors": ".init_array", "@llvm.global_dtors": ".fini_array"}


def lower_constructors(module: Module) -> None:
    for name, section in _SECTIONS.items():
        line = module.take_line(name)
        if line is None or line.endswith("zeroinitializer"):
            continue
        by_priority: dict[int, list[str]] = defaultdict(list)
        for element in split(split(line, " ")[-1][1:-1], ","):
            priority, function, _ = split(split(element, " ")[-1][1:-1], ",")
            by_priority[int(Operand.parse(priority).value)].append(function)
        for priority_number, functions in by_priority.items():
            suffix = "" if priority_number == _DEFAULT_PRIORITY else f".{priority_number:05}"
            module.lines.append(
                f"@pyfuzz{section}{suffix} = weak hidden global [{len(functions)} x ptr] "
                f'[{", ".join(functions)}], section "{section}{suffix}", align 8'
            )
