"""The library's code: what each function can reach, and what it returns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

from pyfuzz.harness import model
from pyfuzz.harness.model import Behaviour, Constant, Form, Kind
from pyfuzz.harness.usage import Usages
from pyfuzz.passes import llvm
from pyfuzz.passes.helpers import condition
from pyfuzz.passes.ir import Function, Instruction, Module, Operand
from pyfuzz.passes.positions import Positions
from pyfuzz.passes.processors import PROCESSOR
from pyfuzz.passes.syntax import NAME, globals_in, symbol

_STANDARD = re.compile(r"@_Z(?:N?K?S[tabsiod]|NK?9__gnu_cxx)")
_INCOMING = re.compile(rf"\[ ([^ ,]+), (%{NAME}) \]")
_THROW = re.compile(rb"\bthrow [\w:]+[({]")
_INTEGER = re.compile(r"-?\d+")
_THROWS, _JUMPS = 1, 2
"""The lowest bits of a reach stand for a `throw`, and for a `longjmp` or an indirect call."""
_MAX_RESULT_DEPTH, _REGISTER_BYTES = 4, 8
_NULL_TEST_VOTES = 5
"""What a function returns after it has met a null pointer is very likely its failure."""


class Code:
    def __init__(self, bitcode: Sequence[Path], texts: Mapping[str, bytes]) -> None:
        """`texts` are its files, by their paths."""
        self._lines = cache(lambda path: texts.get(path, b"").split(b"\n"))
        # This stands for the inline functions, which have no code until they are used.
        self._may_throw = any(map(_THROW.search, texts.values()))
        contents = list(map(Path.read_bytes, bitcode))
        module = llvm.read_bitcode(*contents, locals_in_registers=True) if contents else Module()
        self._module, self._positions = module, Positions(module)
        self._functions = {each.name: each for each in module.functions}
        for alias, name in module.aliases().items():
            if name in self._functions:
                self._functions[alias] = self._functions[name]
        self._by_symbol = {symbol(name): each for name, each in self._functions.items()}
        self.instructions = sum(len(n.instructions) for it in module.functions for n in it.blocks)
        self._next_bit = 2
        self._results: dict[str, tuple[Counter[int], bool, bool]] = {}

    @cached_property
    def exported(self) -> set[str]:
        return {name for name, each in self._by_symbol.items() if each.linkage == "external"}

    @cached_property
    def used(self) -> set[str]:
        """The symbols that the library itself refers to."""
        return {symbol(name) for names in self._mentions.values() for name in names}

    def describe(self, function: model.Function, bits: Mapping[str, int]) -> None:
        """Fill in its behaviour and its parameters' usage, or its obstacle.

        `bits` are the public constants that have one bit set.
        """
        defined = self._by_symbol.get(function.symbol)
        if defined is None or (defined.linkage != "external" and not function.inline_lines):
            if function.inline_lines:
                reach = self._fresh_bits(function.inline_lines // 2 + 1)
                function.behaviour = Behaviour(reach, computes_result=True, throws=self._may_throw)
            else:
                function.obstacle = function.obstacle or "is not defined in these sources"
            return
        votes, computes, calls = self._returned(defined, _MAX_RESULT_DEPTH)
        reach = self._reaches[defined.name]
        failure = max(votes, key=votes.__getitem__, default=None)
        exits = bool(reach & _THROWS), bool(reach & _JUMPS)
        reach &= ~(_THROWS | _JUMPS)
        function.behaviour = Behaviour(reach, set(votes), failure, computes, not calls, *exits)
        for parameter, index in _places(function, defined):
            parameter.usage = self._usages.of(defined, index)
            if parameter.type.kind in (Kind.INTEGER, Kind.ENUM):
                parameter.flags = self._named_bits(parameter.usage.masks, bits)

    def _named_bits(self, masks: set[tuple[int, int]], bits: Mapping[str, int]) -> list[Constant]:
        named = set()
        for mask, node in masks:
            file, line, _ = self._positions.of(node or None)
            text = b"".join(self._lines(file)[line - 1 : line]).decode(errors="replace")
            named |= {(bits[n], n) for n in re.findall(r"\w+", text) if bits.get(n, 0) & mask}
        return [Constant(name, value) for value, name in sorted(named)]

    @cached_property
    def _usages(self) -> Usages:
        return Usages(self._module)

    @cached_property
    def _mentions(self) -> dict[str, set[str]]:
        mentions = {
            name: {each for step in function.instructions() for each in globals_in(step.text)}
            for name, function in self._functions.items()
        }
        for line in self._module.lines:
            if line.startswith("@") and len(names := globals_in(line)) > 1:
                mentions.setdefault(names[0], set()).update(names[1:])
        return mentions

    @cached_property
    def _reaches(self) -> dict[str, int]:
        """A function that is stored in a field counts for those who call through that field."""
        stored, reaches = self._usages.stored, dict.fromkeys(self._mentions, 0)
        links = {name: set(mentions) for name, mentions in self._mentions.items()}
        for name in links.keys() - self._functions.keys():
            links[name] -= self._stored_functions if name.startswith("@_ZTV") else set()
        for function in self._module.functions:
            name = function.name
            called = {each.callee for each in function.instructions() if each.is_call}
            links[name] -= self._stored_functions - called
            links[name].update(*(stored.get(each, ()) for each in self._usages.called[name]))
            if any(each and (each.startswith("%") or "longjmp" in each) for each in called):
                reaches[name] = _JUMPS
            if not _STANDARD.match(name):
                decisions = sum(
                    len(n.terminator.successors) for n in function.blocks if condition(n)
                )
                decisions += sum(each.opcode == "select" for each in function.instructions())
                reaches[name] |= self._fresh_bits(decisions + 1) | ("@__cxa_throw" in links[name])
        users: dict[str, list[str]] = {name: [] for name in reaches}
        for name, linked in links.items():
            for each in linked & users.keys():
                users[each].append(name)
        waiting = set(reaches)
        while waiting:
            changed, waiting = waiting, set()
            for name in changed:
                for user in users[name]:
                    if (joined := reaches[user] | reaches[name]) != reaches[user]:
                        reaches[user] = joined
                        waiting.add(user)
        return reaches

    @cached_property
    def _stored_functions(self) -> set[str]:
        return set().union(*self._usages.stored.values()) & self._functions.keys()

    def _fresh_bits(self, count: int) -> int:
        self._next_bit += count
        return ((1 << count) - 1) << (self._next_bit - count)

    def _returned(self, function: Function, depth: int) -> tuple[Counter[int], bool, bool]:
        """Votes for each constant as the failure, and whether it returns other values or calls'."""
        if function.name in self._results:
            return self._results[function.name]
        votes: Counter[int] = Counter()
        computes = calls = False
        self._results[function.name] = votes, computes, calls  # For recursion.
        definitions = {each.result: each for each in function.instructions() if each.result}
        after_null = set(_after_null_tests(function, definitions))
        for value, label in _returned_values(function, definitions):
            step = definitions.get(value)
            callee = self._functions.get(step.callee or "") if step else None
            if _INTEGER.fullmatch(value):
                votes[int(value)] += _NULL_TEST_VOTES if label in after_null else 1
            elif callee and depth:
                theirs, also_computes, also_calls = self._returned(callee, depth - 1)
                votes += theirs
                computes, calls = computes or also_computes, calls or also_calls
            elif value != "null":
                computes, calls = True, calls or bool(step and step.is_call)
        self._results[function.name] = votes, computes, calls
        return votes, computes, calls


def _returned_values(
    function: Function, definitions: dict[str, Instruction]
) -> Iterator[tuple[str, str]]:
    """Each value with the block that it comes from, in the order of the source."""
    ends = (each for each in function.blocks if each.terminator.opcode == "ret")
    waiting = [(Operand.parse(n.terminator.operands[0]).value, n.label) for n in ends]
    found, seen = [], set()
    while waiting:
        value, label = waiting.pop()
        step = definitions.get(value)
        if step is None or step.opcode not in ("phi", "select"):
            found.append((value, label))
        elif value not in seen:
            seen.add(value)
            chosen = [(Operand.parse(n).value, label) for n in step.operands[1:]]
            waiting += _INCOMING.findall(step.text) if step.opcode == "phi" else chosen
    order = {block.label: index for index, block in enumerate(function.blocks)}
    return iter(sorted(found, key=lambda each: order[each[1]]))


def _after_null_tests(function: Function, definitions: dict[str, Instruction]) -> Iterable[str]:
    """The blocks that follow straight on finding a null pointer."""
    blocks = {each.label: each for each in function.blocks}
    for block in function.blocks:
        test = definitions.get(condition(block))
        if test and test.opcode == "icmp" and test.operands[-1] == "null":
            yield (label := block.terminator.successors[" ne " in test.text])
            if len(further := blocks[label].terminator.successors) == 1:
                yield from further if len(blocks[label].instructions) == 1 else ()


def _places(function: model.Function, defined: Function) -> list[tuple[model.Parameter, int]]:
    """Each parameter's index in the IR, where a small structure may take two."""
    index = int(" sret(" in defined.header) + (function.form is Form.CONSTRUCTOR)
    places = []
    for parameter in function.parameters:
        is_object = parameter.type.kind in (Kind.RECORD, Kind.VIEW)
        places += [(parameter, index)] * (not is_object)
        is_pair = is_object and _REGISTER_BYTES < parameter.type.size <= 2 * _REGISTER_BYTES
        index += 1 + (is_pair and PROCESSOR.splits_pairs)
    return places if index == len(defined.parameters) else []
