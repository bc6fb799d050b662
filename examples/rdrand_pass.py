"""A pass of one's own: draw a hardware random number at each function's entry.

pyfuzz build examples/demo.c -o demo --pass examples/rdrand_pass.py --emit-llvm
"""

from pyfuzz.passes.ir import Instruction, Module


def run(module: Module) -> None:
    module.declare("{ i64, i32 } @llvm.x86.rdrand.64()")
    module.lines.append("@last_random = internal global i64 0")
    for function in module.own_functions():
        module.add_target_feature(function, "+rdrnd")
        pair, value = module.fresh_name(), module.fresh_name()
        function.blocks[0].prepend(
            [
                Instruction(f"{pair} = call {{ i64, i32 }} @llvm.x86.rdrand.64()"),
                Instruction(f"{value} = extractvalue {{ i64, i32 }} {pair}, 0"),
                Instruction(f"store volatile i64 {value}, ptr @last_random"),
            ]
        )
