"""Write constructors and destructors as `.init_array` and `.fini_array` entries.

llvmlite would emit them as `.ctors`, which lld ignores: they would silently not run.
"""

import re

from pyfuzz.passes.ir import Module, Operand
from pyfuzz.passes.syntax import NAME, globals_in, split

_DEFAULT_PRIORITY = 65535
_SECTIONS = {"@llvm.global_ctors": ".init_array", "@llvm.global_dtors": ".fini_array"}
_KEPT = "@llvm.compiler.used"
_COMDAT = re.compile(rf" comdat\b(?:\((\${NAME})\))?")


def lower_constructors(module: Module) -> None:
    kept = _elements(module.take_line(_KEPT))
    groups = _comdat_groups(module)
    for name, section in _SECTIONS.items():
        for element in _elements(module.take_line(name)):
            priority, function, key = map(Operand.parse, split(split(element, " ")[-1][1:-1], ","))
            number = int(priority.value)
            suffix = "" if number == _DEFAULT_PRIORITY else f".{number:05}"
            # An entry must go when the linker drops the duplicate that it belongs to.
            group = f", comdat({groups[key.value]})" if key.value in groups else ""
            entry = f"@pyfuzz{section}.{len(kept)}"
            module.lines.append(
                f"{entry} = internal global ptr {function.value}, "
                f'section "{section}{suffix}"{group}, align 8'
            )
            kept.append(f"ptr {entry}")
    if kept:
        array = f"[{len(kept)} x ptr] [{', '.join(kept)}]"
        module.lines.append(f'{_KEPT} = appending global {array}, section "llvm.metadata"')


def _elements(definition: str | None) -> list[str]:
    if definition is None or "zeroinitializer" in definition:
        return []
    return split(split(split(definition, ",")[0], " ")[-1][1:-1], ",")


def _comdat_groups(module: Module) -> dict[str, str]:
    variables = (line for line in module.lines if line.startswith("@"))
    groups = {}
    for definition in (*variables, *(function.header for function in module.functions)):
        if " comdat" in definition and (match := _COMDAT.search(definition)):
            name = globals_in(definition)[0]
            groups[name] = match[1] or "$" + name[1:]
    return groups
