"""A small model of an LLVM module, which passes read and edit.

llvmlite cannot add instructions to a parsed module, so the module is printed, held here, and
parsed again. Each object keeps its text and derives the rest on demand, so that whatever the
model does not understand passes through unchanged. Names keep their sigil: `@f`, `%5`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from pyfuzz.passes.syntax import NAME, bracketed, field_types, globals_in, split

_HEAD = re.compile(rf"(?:(%{NAME}) = )?(?:(?:must|no)?tail )?([#\w]+)")
_CALLEE = re.compile(
    rf'([@%]{NAME})\(|\basm [a-z ]*"[^"]*", "[^"]*"\(|"[^"]*"|(?:\)|\b(?:null|undef|poison))\('
)
_LABEL_OPERAND = re.compile(rf'label (%{NAME})|"[^"]*"')
_CASE = re.compile(r" i\d+ (-?\d+), label ")
_DEBUG = re.compile(r"!dbg !(\d+)")
_ATTRIBUTE_GROUP = re.compile(r'"[^"]*"| #(\d+)')
_ALIAS = re.compile(rf"(@{NAME}) = [a-z_ ]*\balias .*, ptr (@{NAME})$")
_CALL_OPCODES = frozenset({"call", "invoke", "callbr"})
_PINNED_OPCODES = frozenset({"phi", "landingpad"})


def _debug_id(text: str) -> int | None:
    match = _DEBUG.search(text, text.rfind('"') + 1)  # Attachments follow all strings.
    return int(match[1]) if match else None


class Operand(NamedTuple):
    type: str
    value: str

    @classmethod
    def parse(cls, text: str) -> Operand:
        """Read `TYPE [ATTRIBUTES] VALUE`."""
        words = split(text, " ")
        # A constant expression is an operator, its flags, and then its operands in brackets.
        start = len(words) - 1
        if words[-1].startswith("("):
            start -= 1
            while words[start] in ("inbounds", "nuw", "nusw", "nsw") or "inrange" in words[start]:
                start -= 1
        return cls(words[0], " ".join(words[start:]))


class Signature(NamedTuple):
    result: str
    parameters: tuple[str, ...]

    @classmethod
    def parse(cls, before_name: str, parameters: str) -> Signature:
        *_, previous, last = split(before_name, " ")
        if last.startswith("("):  # A variadic call spells out its function type.
            last, parameters = previous, last[1:-1]
        return cls(last, tuple(split(each, " ")[0] for each in split(parameters, ",")))


class Instruction:
    __slots__ = ("opcode", "result", "text")

    def __init__(self, text: str) -> None:
        head = _HEAD.match(text)
        if head is None:
            raise ValueError(f"not an instruction: {text}")
        self.text = text
        self.result: str | None = head[1]
        self.opcode: str = head[2]

    def __repr__(self) -> str:
        return f"Instruction({self.text!r})"

    @property
    def debug_id(self) -> int | None:
        """The metadata node that holds this instruction's source position."""
        return _debug_id(self.text)

    @property
    def operands(self) -> list[str]:
        """The comma-separated parts after the opcode, without metadata attachments."""
        head = _HEAD.match(self.text)
        assert head
        return [part for part in split(self.text[head.end() :], ",") if not part.startswith("!")]

    @property
    def is_call(self) -> bool:
        return self.opcode in _CALL_OPCODES

    @property
    def is_musttail(self) -> bool:
        return self.opcode == "call" and self.text.partition("call ")[0].endswith("musttail ")

    @property
    def callee(self) -> str | None:
        """`@f` for a direct call, `%p` for an indirect one, None for assembly or a constant."""
        return self._callee_match()[1] if self.is_call else None

    @property
    def arguments(self) -> list[Operand]:
        inside = bracketed(self.text, self._callee_match().end() - 1)
        return [Operand.parse(each) for each in split(inside, ",")]

    @property
    def signature(self) -> Signature:
        match = self._callee_match()
        return Signature.parse(self.text[: match.start()], bracketed(self.text, match.end() - 1))

    @property
    def successors(self) -> list[str]:
        """A terminator's target labels in order, once for each time that it names them."""
        return [label for label in _LABEL_OPERAND.findall(self.text) if label]

    @property
    def cases(self) -> list[int]:
        """A switch's values. Its first successor is the default, and theirs follow."""
        return [int(each) for each in _CASE.findall(self.text, self.text.index("["))]

    def beside(self, text: str) -> Instruction:
        """A new instruction at this one's source position."""
        return Instruction(text if self.debug_id is None else f"{text}, !dbg !{self.debug_id}")

    def retarget(self, labels: list[str]) -> None:
        """Replace the labels that `successors` lists."""
        remaining = iter(labels)
        self.text = _LABEL_OPERAND.sub(
            lambda match: f"label {next(remaining)}" if match[1] else match.group(), self.text
        )

    def merge_predecessors(self, old: str, new: str, count: int) -> None:
        """In a phi, let `count` of the values that came from `old` come from `new`, as one."""
        if self.opcode == "phi":
            parts = split(self.text, ",")
            found = [place for place, part in enumerate(parts) if part.endswith(f", {old} ]")]
            parts[found[0]] = parts[found[0]].removesuffix(f"{old} ]") + f"{new} ]"
            self.text = ", ".join(n for place, n in enumerate(parts) if place not in found[1:count])

    def _callee_match(self) -> re.Match[str]:
        return next(match for match in _CALLEE.finditer(self.text) if match.group()[-1] == "(")


@dataclass(slots=True, eq=False)
class Block:
    label: str
    instructions: list[Instruction] = field(default_factory=list)

    @property
    def terminator(self) -> Instruction:
        return self.instructions[-1]

    @property
    def body_start(self) -> int:
        """The index after the phis and landing pad, which must stay first."""
        opcodes = (instruction.opcode for instruction in self.instructions)
        return next(index for index, opcode in enumerate(opcodes) if opcode not in _PINNED_OPCODES)

    def prepend(self, instructions: list[Instruction]) -> None:
        """Insert as early as the block allows."""
        start = self.body_start
        self.instructions[start:start] = instructions

    def insert_before(self, code: Mapping[Instruction, Iterable[Instruction]]) -> None:
        """Insert each value of `code` before its key, if that instruction is in this block."""
        self.instructions = [new for old in self.instructions for new in (*code.get(old, ()), old)]


@dataclass(slots=True, eq=False)
class Function:
    header: str
    """The `define` line, without its brace."""
    blocks: list[Block] = field(default_factory=list)

    @property
    def name(self) -> str:
        return globals_in(self.header)[0]

    @property
    def linkage(self) -> str:
        word = self.header.split(" ", 2)[1]
        return word if word in ("internal", "private", "available_externally") else "external"

    @property
    def parameters(self) -> list[Operand]:
        return [Operand.parse(each) for each in split(self._parameter_text(), ",")]

    @property
    def signature(self) -> Signature:
        return Signature.parse(self.header.partition(self.name)[0], self._parameter_text())

    @property
    def debug_id(self) -> int | None:
        return _debug_id(self.header)

    @property
    def frame_end(self) -> int:
        """The index in the first block after the last `alloca` of a fixed size."""
        places = enumerate(self.blocks[0].instructions, start=1)
        allocas = ((place, each) for place, each in places if each.opcode == "alloca")
        return max((n for n, each in allocas if "%" not in "".join(each.operands[1:])), default=0)

    def instructions(self) -> Iterator[Instruction]:
        for block in self.blocks:
            yield from block.instructions

    def split_header(self) -> tuple[str, str]:
        """The header up to the end of the parameters, and what follows."""
        before, middle, after = self.header.partition(f"{self.name}({self._parameter_text()})")
        return before + middle, after

    def _parameter_text(self) -> str:
        return bracketed(self.header, self.header.index(self.name) + len(self.name))


@dataclass(eq=False)
class Module:
    lines: list[str] = field(default_factory=list)
    """Types, global variables, declarations and whatever else has no field of its own."""
    functions: list[Function] = field(default_factory=list)
    attribute_groups: dict[int, str] = field(default_factory=dict)
    metadata: dict[int, str] = field(default_factory=dict)
    uncounted: set[Function] = field(default_factory=set)
    """The functions that --include and --exclude leave out."""
    name_prefix: str = "pf"
    """Of fresh names. A module that has been through passes before needs another."""
    _serial: Iterator[int] = field(default_factory=count)

    def fresh_name(self) -> str:
        """An unused name for a value or a block."""
        return f"%{self.name_prefix}.{next(self._serial)}"

    def add_metadata(self, text: str) -> str:
        number = next(reversed(self.metadata), -1) + 1
        self.metadata[number] = text
        return f"!{number}"

    def declare(self, prototype: str) -> None:
        """Declare a function, as in `i32 @f(ptr)`, unless the module has it already."""
        name = globals_in(prototype)[0]
        if all(function.name != name for function in self.functions):
            self.lines.append(self.take_line(name) or f"declare {prototype}")

    def attributes(self, function: Function) -> list[str]:
        groups = [group for group in _ATTRIBUTE_GROUP.findall(function.header) if group]
        return split(self.attribute_groups[int(groups[0])], " ") if groups else []

    def add_target_feature(self, function: Function, feature: str) -> None:
        """Let a function use more of the processor, as in `+rdrnd`."""
        key, attributes = '"target-features"=', self.attributes(function)
        old = [each.removeprefix(key).strip('"') for each in attributes if each.startswith(key)]
        others = [each for each in attributes if not each.startswith(key)]
        self.set_attributes(function, [*others, f'{key}"{",".join([*old, feature])}"'])

    def set_attributes(self, function: Function, attributes: list[str]) -> None:
        number = next(reversed(self.attribute_groups), -1) + 1
        self.attribute_groups[number] = " ".join(attributes)
        head, tail = function.split_header()
        words = [word for word in split(tail, " ") if not word.startswith("#")]
        place = sum(word.endswith("unnamed_addr") for word in words[:1])
        function.header = " ".join([head, *words[:place], f"#{number}", *words[place:]])

    def aliases(self) -> dict[str, str]:
        matches = (_ALIAS.match(line) for line in self.lines if " alias " in line)
        return {match[1]: match[2] for match in matches if match}

    def take_line(self, name: str) -> str | None:
        """Remove and return the definition of a global variable, or a function's declaration."""
        for index, line in enumerate(self.lines):
            if name in line and line.startswith(("@", "declare ")) and globals_in(line)[0] == name:
                return self.lines.pop(index)
        return None

    def structures(self) -> dict[str, list[str]]:
        """The types of the fields of each named structure."""
        named = (line.partition(" = type ") for line in self.lines if line.startswith("%"))
        return {name: field_types(body) for name, _, body in named}

    def own_functions(self) -> list[Function]:
        """The functions whose bodies this module emits and a pass may add code to."""
        return [
            function
            for function in self.functions
            if function.linkage != "available_externally"
            and function not in self.uncounted
            and "naked" not in self.attributes(function)
        ]
