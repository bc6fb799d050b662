"""Make a bad integer division trap, on a processor that would carry on.

The trap is UBSan's for a division, which the runtime takes for SIGFPE.
"""

import re

from pyfuzz.passes.ir import Instruction, Module

_OPCODES = frozenset({"sdiv", "srem", "udiv", "urem"})
_OPERANDS = re.compile(r"(?:exact )?i(\d+) (.+)")
_HELPERS = """
define internal void @pyfuzz.check_division(i1 %is_bad) alwaysinline {
  br i1 %is_bad, label %bad, label %done
bad:
  call void @llvm.ubsantrap(i8 3) nomerge
  unreachable
done:
  ret void
}
"""


def trap_divisions(module: Module) -> None:
    for function in module.functions:
        for block in function.blocks:
            divisions = (each for each in block.instructions if each.opcode in _OPCODES)
            if checks := {each: _check(module, each) for each in divisions}:
                block.insert_before(checks)
    module.lines.append(_HELPERS)


def _check(module: Module, division: Instruction) -> list[Instruction]:
    """Vectors, and divisions by a harmless constant, get none."""
    typed, divisor = division.operands
    scalar = _OPERANDS.fullmatch(typed.strip())
    if not scalar or (divisor.lstrip("-").isdigit() and divisor not in ("0", "-1")):
        return []
    bits, dividend, bad = int(scalar[1]), scalar[2], module.fresh_name()
    is_signed = division.opcode.startswith("s")
    lines = [
        f"{bad}.zero = icmp eq i{bits} {divisor}, 0",
        f"{bad}.least = icmp eq i{bits} {dividend}, {-(1 << bits - 1)}",
        f"{bad}.negates = icmp eq i{bits} {divisor}, -1",
        f"{bad}.overflow = and i1 {bad}.least, {bad}.negates",
        f"{bad} = or i1 {bad}.zero, {f'{bad}.overflow' if is_signed else 'false'}",
        f"call void @pyfuzz.check_division(i1 {bad})",
    ]
    return list(map(division.beside, lines))
