"""All use of llvmlite: bitcode to the model, and the model to machine code."""

from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from pyfuzz.passes.ir import Module
from pyfuzz.passes.text import parse_module, print_module


@dataclass(frozen=True)
class MachineCode:
    object_file: bytes
    variables: list[str]
    """The global variables that are left after optimisation."""


def read_bitcode(bitcode: bytes, *, keep_dead_code: bool = False) -> Module:
    with llvm.create_context() as context, llvm.parse_bitcode(bitcode, context) as native:
        if not keep_dead_code:
            passes = llvm.create_new_module_pass_manager()
            passes.add_global_dead_code_eliminate_pass()
            passes.run(native, _pass_builder(_machine(level=0), level=0))
        return parse_module(str(native))


def serialize(module: Module, suffix: str) -> bytes:
    """As bitcode for `.bc`, or else as text."""
    native = llvm.parse_assembly(print_module(module), llvm.create_context())
    return bytes(native.as_bitcode()) if suffix == ".bc" else str(native).encode()


def find_problem(module: Module) -> str | None:
    try:
        llvm.parse_assembly(print_module(module), llvm.create_context()).verify()
    except RuntimeError as error:
        return str(error)
    return None


def keep_crash_sites_apart() -> None:
    """Merged tails would give different crashes one address. This holds for the whole process."""
    llvm.set_option("pyfuzz", "-enable-tail-merge=false")


def generate(module: Module, *, optimise: bool) -> MachineCode:
    level = 2 if optimise else 0
    machine = _machine(level)
    native = llvm.parse_assembly(print_module(module))
    native.verify()
    builder = _pass_builder(machine, level)
    builder.getModulePassManager().run(native, builder)
    variables = [variable.name for variable in native.global_variables]
    return MachineCode(machine.emit_object(native), variables)


def _machine(level: int) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    target = llvm.Target.from_default_triple()
    return target.create_target_machine(opt=level, reloc="pic", codemodel="small")


def _pass_builder(machine: Any, level: int) -> Any:
    return llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(level))
