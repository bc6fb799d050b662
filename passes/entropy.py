"""Replace the instructions that give random numbers or the time with the runtime's streams."""

import re

from pyfuzz.passes.ir import Block, Function, Instruction, Module
from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.passes.processors.interface import Reading

_RANDOM, _CLOCK = "@__pyfuzz_random", "@__pyfuzz_nanoseconds"
_METADATA_ARGUMENT = re.compile(r"(?<=\(metadata )!(\d+)")


def replace_entropy(module: Module) -> None:
    patterns = {each: re.compile(each.callee) for each in PROCESSOR.readings}
    stand_ins: dict[Reading, str] = {}
    for call in [n for each in module.functions for n in each.instructions() if _may_read(n)]:
        text = _METADATA_ARGUMENT.sub(lambda node: module.metadata[int(node[1])], call.text)
        for reading, pattern in patterns.items():
            if match := pattern.search(text):
                name = stand_ins.setdefault(reading, f"@pyfuzz.reading.{len(stand_ins)}")
                # The old attributes would say that it touches no memory.
                rest = re.sub(r"^ #\d+", "", text[match.end() :])
                call.text = f"{text[: match.start()]}{name}(){rest}"
    module.functions += (_stand_in(name, reading) for reading, name in stand_ins.items())
    for source in (_RANDOM, _CLOCK) if stand_ins else ():
        module.declare(f"i64 {source}()")


def _may_read(instruction: Instruction) -> bool:
    text = instruction.text
    return bool(instruction.result) and ("@llvm." in text or " asm " in text)


def _stand_in(name: str, reading: Reading) -> Function:
    number = result = f"i{reading.bits}"
    body = [
        f"%wide = call i64 {_RANDOM if reading.is_random else _CLOCK}()",
        f"%value = {'bitcast' if number == 'i64' else 'trunc'} i64 %wide to {number}",
    ]
    if reading.second:
        result = f"{{ {number}, {reading.second.split()[0]} }}"
        pair = f"{result} {{ {number} 0, {reading.second} }}"
        body.append(f"%pair = insertvalue {pair}, {number} %value, 0")
    body.append(f"ret {result} {'%pair' if reading.second else '%value'}")
    block = Block("%entry", list(map(Instruction, body)))
    return Function(f"define internal {result} {name}()", [block])
