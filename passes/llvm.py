"""All use of llvmlite: bitcode to the model, and the model to machine code."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import llvmlite.binding as llvm

from pyfuzz.passes.ir import Block, Function, Instruction, Module
from pyfuzz.passes.syntax import NAME

_BLOCK_LABEL = re.compile(rf"({NAME}):")


@dataclass(frozen=True)
class MachineCode:
    object_file: bytes
    variables: list[str]
    """The global variables that are left after optimisation."""


def read_bitcode(
    bitcode: bytes, *others: bytes, keep_dead_code: bool = False, locals_in_registers: bool = False
) -> Module:
    """`others` are linked in, except one that defines a name again, as an archive's member may."""
    with llvm.create_context() as context, llvm.parse_bitcode(bitcode, context) as native:
        for other in others:
            with suppress(RuntimeError):
                native.link_in(llvm.parse_bitcode(other, context))
        if not keep_dead_code:
            passes = llvm.create_new_module_pass_manager()
            passes.add_global_dead_code_eliminate_pass()
            if locals_in_registers:
                passes.add_sroa_pass()
            passes.run(native, _pass_builder(_machine(level=0), level=0))
        return parse_module(str(native))


def serialize(module: Module, suffix: str) -> bytes:
    """Return bitcode if the suffix is `.bc`, or else text."""
    native = llvm.parse_assembly(print_module(module), llvm.create_context())
    return bytes(native.as_bitcode()) if suffix == ".bc" else str(native).encode()


def find_problem(module: Module) -> str | None:
    try:
        llvm.parse_assembly(print_module(module), llvm.create_context()).verify()
    except RuntimeError as error:
        return str(error)
    return None


def keep_crash_sites_apart() -> None:
    """Turn tail merging off in this process, as it would give different crashes one address."""
    llvm.set_option("pyfuzz", "-enable-tail-merge=false")


def generate(
    module: Module, *, optimise: bool, last_pass: Callable[[Module], None] | None = None
) -> MachineCode:
    """`last_pass` sees the optimised module. Calls of its `alwaysinline` functions are inlined."""
    level = 2 if optimise else 0
    machine = _machine(level)
    if last_pass and not optimise:
        last_pass(module)
    native = llvm.parse_assembly(print_module(module))
    native.verify()
    builder = _pass_builder(machine, level)
    builder.getModulePassManager().run(native, builder)
    variables = [variable.name for variable in native.global_variables]
    if last_pass and optimise:
        module = replace(parse_module(str(native)), name_prefix="late")
        native.close()
        last_pass(module)
        native = llvm.parse_assembly(print_module(module))
        passes = llvm.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.run(native, _pass_builder(machine, level))
        native.verify()
    return MachineCode(machine.emit_object(native), variables)


def _machine(level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(opt=level, reloc="pic", codemodel="small")


def _pass_builder(machine: Any, level: int) -> Any:
    return llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(level))


def parse_module(text: str) -> Module:
    module = Module()
    lines = iter(text.split("\n"))
    for line in lines:
        if line.startswith("!") and line[1].isdigit():
            number, _, node = line.partition(" = ")
            module.metadata[int(number[1:])] = node
        elif line.startswith("define "):
            module.functions.append(_parse_function(line.removesuffix(" {"), lines))
        elif line.startswith("attributes #"):
            number, _, group = line.removeprefix("attributes #").partition(" = ")
            module.attribute_groups[int(number)] = group[2:-2]
        elif line and not line.startswith(";"):
            module.lines.append(line)
    return module


def _parse_function(header: str, lines: Iterator[str]) -> Function:
    function = Function(header)
    # An unnamed entry block has no label line. It takes the number after the parameters'.
    entry = Block(f"%{sum(each.value[1:].isdigit() for each in function.parameters)}")
    function.blocks.append(entry)
    instructions = entry.instructions
    for line in lines:
        if line.startswith(("   ", "  ]")) and not line.startswith("    #dbg_"):
            instructions[-1].text += " " + line.lstrip()
        elif line.startswith(" "):
            instructions.append(Instruction(line.lstrip()))
        elif line == "}":
            break
        elif label := _BLOCK_LABEL.match(line):
            function.blocks.append(Block(f"%{label[1]}"))
            instructions = function.blocks[-1].instructions
    if not entry.instructions:
        function.blocks.remove(entry)
    return function


def print_module(module: Module) -> str:
    lines = list(module.lines)
    for function in module.functions:
        lines.append(function.header + " {")
        for block in function.blocks:
            lines.append(block.label[1:] + ":")
            lines.extend(instruction.text for instruction in block.instructions)
        lines.append("}")
    lines.extend(f"attributes #{n} = {{ {text} }}" for n, text in module.attribute_groups.items())
    lines.extend(f"!{number} = {node}" for number, node in module.metadata.items())
    return "\n".join(lines)
