"""Between the text that llvmlite prints and the model."""

import re
from collections.abc import Iterator

from pyfuzz.passes.ir import Block, Function, Instruction, Module
from pyfuzz.passes.syntax import NAME

_BLOCK_LABEL = re.compile(rf"({NAME}):")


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
