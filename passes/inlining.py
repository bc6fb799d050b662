"""Code that builds only once its functions are inlined."""

import re
from collections.abc import Callable

from pyfuzz.passes.ir import Function, Instruction, Module
from pyfuzz.passes.positions import Positions

_INLINE_DEFINITION = re.compile(
    r'^define available_externally (?:dso_local )?(?:hidden |protected )?(?![^@\n]*@"?_Z)',
    re.MULTILINE,
)
_CONSTRAINTS = re.compile(r' asm [a-z ]*"[^"]*", "([^"]*)"')
_IMMEDIATE = re.compile(r"[insI-PeZ]+")


def inline_names(source: bytes) -> list[str]:
    """Roughly, the functions that a source defines as inline, also through a macro."""
    heads = re.findall(rb"(?:inline|INLINE)[^;{}]{1,400}\{", source)
    return [name.decode() for head in heads for name in re.findall(rb"\b(\w+)\s*\(", head)]


def keep_inline_bodies(ir: str) -> str:
    """A C99 `inline` function need have no other definition, so its body becomes a static one."""
    return _INLINE_DEFINITION.sub("define internal ", ir)


def define_inline_functions(module: Module, is_system_file: Callable[[str], bool]) -> None:
    """The system's libraries define their own, whose edges are not the target's."""
    positions = Positions(module)
    for function in module.functions:
        is_inline = function.linkage == "available_externally"
        if is_inline and not is_system_file(positions.of(function.debug_id).file or "/usr/lib/"):
            function.header = keep_inline_bodies(function.header)


def inline_immediate_operands(module: Module) -> None:
    """Probes can make a function too large to inline, though its assembly needs a constant."""
    found = {each for each in module.functions if any(map(_needs_constant, each.instructions()))}
    forced: set[Function] = set()
    while found:
        forced |= found
        names = {function.name for function in found}
        inline = (n for n in module.functions if "inlinehint" in module.attributes(n))
        found = {
            n for n in inline if any(each.callee in names for each in n.instructions())
        } - forced
    for function in module.functions:
        if function in forced and "noinline" not in (attributes := module.attributes(function)):
            module.set_attributes(function, [*attributes, "alwaysinline"])


def _needs_constant(call: Instruction) -> bool:
    if " asm " not in call.text or not (match := _CONSTRAINTS.search(call.text)):
        return False
    listed = match[1].split(",")
    passed = [each for each in listed if "*" in each or not each.startswith(("=", "~", "!"))]
    pairs = zip(passed, call.arguments, strict=False)
    return any(_IMMEDIATE.fullmatch(kind) and each.value.startswith("%") for kind, each in pairs)
