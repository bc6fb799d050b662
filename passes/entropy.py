"""Replace the instructions that give random numbers or the time with the runtime's streams."""

from pyfuzz.passes.ir import Block, Function, Instruction, Module

_RANDOM, _CLOCK = "@__pyfuzz_random", "@__pyfuzz_nanoseconds"


def _random(width: int) -> tuple[str, list[str]]:
    pair = f"{{ i{width}, i32 }}"
    return pair, [
        f"%wide = call i64 {_RANDOM}()",
        f"%value = {'bitcast' if width == 64 else 'trunc'} i64 %wide to i{width}",
        f"%result = insertvalue {pair} {{ i{width} 0, i32 1 }}, i{width} %value, 0",
    ]


_CYCLES = "i64", [f"%result = call i64 {_CLOCK}()"]
_CYCLES_AND_CORE = (
    "{ i64, i32 }",
    [
        f"%now = call i64 {_CLOCK}()",
        "%result = insertvalue { i64, i32 } zeroinitializer, i64 %now, 0",
    ],
)
INTRINSICS = {
    "llvm.x86.rdtsc": _CYCLES,
    "llvm.x86.rdtscp": _CYCLES_AND_CORE,
    "llvm.readcyclecounter": _CYCLES,
} | {f"llvm.x86.{name}.{n}": _random(n) for name in ("rdrand", "rdseed") for n in (16, 32, 64)}
"""For each, its result's type and the body of its stand-in."""


def replace_entropy(module: Module) -> None:
    stand_ins = {}
    for intrinsic, (result, body) in INTRINSICS.items():
        if module.take_line(f"@{intrinsic}"):
            name = stand_ins[f"@{intrinsic}"] = f"@pyfuzz.{intrinsic}"
            block = Block("%entry", [*map(Instruction, [*body, f"ret {result} %result"])])
            module.functions.append(Function(f"define internal {result} {name}()", [block]))
    if not stand_ins:
        return
    for name in (_RANDOM, _CLOCK):
        module.declare(f"i64 {name}()")
    for function in module.functions:
        for call in function.instructions():
            if (callee := call.callee) in stand_ins:
                call.text = call.text.replace(f"{callee}(", f"{stand_ins[callee]}(", 1)
