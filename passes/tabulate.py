"""Describe a numbered module in an edge table, before any pass has changed it."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from pyfuzz.passes import table as records
from pyfuzz.passes.comparisons import Comparison
from pyfuzz.passes.conditions import WantedValues
from pyfuzz.passes.constants import find_tokens
from pyfuzz.passes.edges import Decision, Numbering
from pyfuzz.passes.features import FeatureMap
from pyfuzz.passes.ir import Block, Function, Instruction, Module
from pyfuzz.passes.positions import Position, Positions
from pyfuzz.passes.references import References, Row
from pyfuzz.passes.syntax import symbol
from pyfuzz.passes.table import ComparisonKind, EdgeKind, EdgeTable, pack_texts

_MEMORY_OPCODES = frozenset({"load", "store", "atomicrmw", "cmpxchg"})


def tabulate(
    module: Module, numbering: Numbering, lines: Iterable[tuple[Block, Position]] = ()
) -> EdgeTable:
    return _Tabulator(module).table(numbering, lines)


def add_search_aids(table: EdgeTable, module: Module, comparisons: list[Comparison]) -> EdgeTable:
    """Describe the comparisons, and gather the dictionary."""
    case_values, rows = np.zeros(len(table.edges), np.int64), []
    users = find_tokens(module)
    owners = {block: function for function in module.own_functions() for block in function.blocks}
    blocks = {block: number for number, block in enumerate(owners)}
    for site in comparisons:
        cases = site.instruction.cases if site.kind is ComparisonKind.SWITCH else []
        case_values[site.decision + 1 : site.decision + 1 + len(cases)] = cases
        traits = site.is_equality, site.has_constant, site.may_be_checksum
        rows.append((site.kind, site.width, blocks[site.block], site.decision, len(cases), *traits))
        if site.kind is ComparisonKind.INTEGER and site.has_constant and site.is_equality:
            cases = [int(site.operands[1])]
        for word in (word for value in cases for word in _as_words(value)):
            users[word].add(owners[site.block])
    numbers = {function: number for number, function in enumerate(module.own_functions())}
    uses = sorted((token, numbers[n]) for token, some in enumerate(users.values()) for n in some)
    return replace(
        table,
        comparisons=np.array(rows, records.COMPARISON),
        case_values=case_values,
        token_bytes=np.frombuffer(b"".join(users), np.uint8),
        token_ends=np.cumsum([len(token) for token in users], dtype=np.int64),
        token_uses=np.array(uses, records.TOKEN_USE),
    )


def _as_words(value: int) -> list[bytes]:
    """A compared constant as an input would hold it, if it is a character or a magic number."""
    if ord("!") <= value <= ord("~"):
        return [bytes([value])]
    bits = 32 if abs(value) < 1 << 31 else 64
    magic = (value % (1 << bits)).to_bytes(8, "little").rstrip(b"\0")
    return [magic, magic[::-1]] if len(magic.replace(b"\0", b"").replace(b"\xff", b"")) > 2 else []


def mark_implied(table: EdgeTable, implied: dict[int, int]) -> EdgeTable:
    return replace(table, implied=np.array(list(implied.items()), records.IMPLIED))


def mark_coverable(table: EdgeTable, surviving: list[int]) -> EdgeTable:
    """Note which edges are left, given the counters that survived optimisation."""
    edges = table.edges
    coverable = FeatureMap(table).edges_taken(np.array(surviving, np.intp))
    # A callee's pairs share its entry's symbol, and each also needs its caller to be alive.
    pairs = edges["kind"] == EdgeKind.CALL
    caller_lives = table.reached_blocks(coverable)[edges["source"][pairs]]
    coverable[pairs] = coverable[edges["decision"][pairs]] & caller_lives
    return replace(table, coverable=coverable)


class _Tabulator:
    def __init__(self, module: Module) -> None:
        self._module, self._positions = module, Positions(module)
        self._aliases = module.aliases()
        self._files: dict[str, int] = {"": 0}
        self._functions = {each: n for n, each in enumerate(module.own_functions())}
        blocks = (block for function in self._functions for block in function.blocks)
        self._blocks = {block: n for n, block in enumerate(blocks)}
        self._labels = {
            function: {block.label: self._blocks[block] for block in function.blocks}
            for function in self._functions
        }

    def table(self, numbering: Numbering, lines: Iterable[tuple[Block, Position]]) -> EdgeTable:
        functions = [
            (*self._place(self._positions.of(each.debug_id))[:2], self._blocks[each.blocks[0]])
            for each in self._functions
        ]
        blocks = [self._block(each, block) for each in self._functions for block in each.blocks]
        edges = [row for decision in numbering.decisions for row in self._outcomes(decision)]
        edges += self._entries(numbering)
        probes = [(self._blocks[block], *self._place(where)[:2]) for block, where in lines]
        references = References(self._module, list(self._functions), self._blocks)
        wanted = self._wanted(numbering)
        return EdgeTable(
            files=np.array(list(self._files)),
            names=pack_texts(symbol(function.name) for function in self._functions),
            functions=np.array(functions, records.FUNCTION),
            blocks=np.array(blocks, records.BLOCK),
            edges=np.array(edges, records.EDGE),
            flows=np.array(self._flows(numbering), records.LINK),
            calls=np.array(self._calls(), records.LINK),
            lines=np.array(probes, records.LINE),
            coverable=np.ones(len(edges), np.bool_),
            unpaired_sites=numbering.unpaired_sites,
            globals=np.array(references.globals, records.GLOBAL),
            global_names=pack_texts(references.names),
            mentions=np.array(references.mentions, records.MENTION),
            members=np.array(references.members, records.MEMBER),
            wanted=pack_texts(wanted + [""] * (len(edges) - len(wanted))),
        )

    def _wanted(self, numbering: Numbering) -> list[str]:
        values, texts = WantedValues(self._module), []
        for each in numbering.decisions:
            if each.kind in (EdgeKind.JUMP, EdgeKind.UNWIND):
                texts += [""] * len(each.targets)
            else:
                texts += (n.encode() if n else "" for n in values.of(each.block, each.instruction))
        return texts

    def _place(self, position: Position) -> Row:
        return self._files.setdefault(position.file, len(self._files)), *position[1:]

    def _first_known(self, function: Function, instructions: Iterable[Instruction]) -> Row:
        for instruction in instructions:
            if (position := self._positions.of(instruction.debug_id)).line:
                return self._place(position)
        return self._place(self._positions.of(function.debug_id))

    def _block(self, function: Function, block: Block) -> Row:
        file, line, _ = self._first_known(function, block.instructions)
        accesses = sum(each.opcode in _MEMORY_OPCODES for each in block.instructions)
        return self._functions[function], file, line, len(block.instructions), accesses

    def _outcomes(self, decision: Decision) -> list[Row]:
        function, block = decision.function, decision.block
        candidates = [decision.instruction]
        if decision.kind is EdgeKind.BRANCH:
            # A branch carries its statement's position, and its condition the operand's own.
            candidates = block.instructions[-2:]
        place = self._first_known(function, candidates)
        head = decision.kind, self._functions[function], self._blocks[block]
        labels = self._labels[function]
        return [(*head, labels[label], decision.first_id, *place) for label in decision.targets]

    def _entries(self, numbering: Numbering) -> list[Row]:
        rows: list[Row] = []
        for entry in numbering.entries:
            tail = self._blocks[entry.function.blocks[0]], entry.first_id
            place = self._first_known(entry.function, ())
            rows.append((EdgeKind.ENTRY, self._functions[entry.function], -1, *tail, *place))
            for site in entry.sites:
                head = EdgeKind.CALL, self._functions[site.function], self._blocks[site.block]
                rows.append((*head, *tail, *self._first_known(site.function, [site.instruction])))
        return rows

    def _flows(self, numbering: Numbering) -> list[Row]:
        decided = {n.instruction for n in numbering.decisions if n.kind is not EdgeKind.UNWIND}
        return [
            (self._blocks[block], labels[label])
            for function, labels in self._labels.items()
            for block in function.blocks
            if block.terminator not in decided
            for label in block.terminator.successors[:1]
        ]

    def _calls(self) -> list[Row]:
        entries = {each.name: self._blocks[each.blocks[0]] for each in self._functions}
        entries |= {name: entries[to] for name, to in self._aliases.items() if to in entries}
        return [
            (number, entries[callee])
            for block, number in self._blocks.items()
            for instruction in block.instructions
            if (callee := instruction.callee) in entries
        ]
