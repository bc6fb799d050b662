"""Replace the instructions that give random numbers or the time with the runtime's streams."""

from pyfuzz.passes.ir import Block, Function, Instruction, Module
from pyfuzz.passes.processor import CLOCK_INTRINSICS, RANDOM_INTRINSICS

_RANDOM, _CLOCK = "@__pyfuzz_random", "@__pyfuzz_nanoseconds"


def _random(width: int) -> tuple[str, list[str]]:
    pair = f"{{ i{width}, i32 }}"
    return pair, [
        f"%wide = call i64 {_RANDOM}()",
        f"%value = {'bitcast' if width == 64 else 'trunc'} i64 %wide to i{width}",
        f"%result = insertvalue {pair} {{ i{width} 0, i32 1 }}, i{width} %value, 0",
    ]


def _clock(gives_core: bool) -> tuple[str, list[str]]:
    if not gives_core:
        return "i64", [f"%result = call i64 {_CLOCK}()"]
    paired = "%result = insertvalue { i64, i32 } zeroinitializer, i64 %now, 0"
    return "{ i64, i32 }", [f"%now = call i64 {_CLOCK}()", paired]


def replace_entropy(module: Module) -> None:
    definitions = {name: _clock(gives_core) for name, gives_core in CLOCK_INTRINSICS.items()}
    definitions |= {name: _random(width) for name, width in RANDOM_INTRINSICS.items()}
    stand_ins = {}
    for intrinsic, (result, body) in definitions.items():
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
