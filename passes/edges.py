"""Find every decision of the whole program, and give each of its edges an ID.

IDs are dense and follow the order of the module, so they never collide and are the same from
build to build. Edges with no alternative get none: they follow from the decisions before them.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from pyfuzz.passes.ir import Block, Function, Instruction, Module, Signature
from pyfuzz.passes.syntax import globals_in
from pyfuzz.passes.table import EdgeKind

MIN_PAIR_BUDGET = 65_536
"""The limit on (indirect call, callee) pairs. It rises to the number of all other edges."""

_TERMINATOR_KINDS = {
    "br": EdgeKind.BRANCH,
    "switch": EdgeKind.SWITCH,
    "indirectbr": EdgeKind.JUMP,
    "callbr": EdgeKind.JUMP,
    "invoke": EdgeKind.UNWIND,
}


@dataclass(frozen=True, slots=True)
class Decision:
    """An instruction with several outcomes, whose IDs count up from `first_id`."""

    kind: EdgeKind
    function: Function
    block: Block
    instruction: Instruction
    first_id: int
    targets: list[str]
    """The label that each outcome leads to."""


@dataclass(frozen=True, slots=True)
class CallSite:
    function: Function
    block: Block
    instruction: Instruction


@dataclass(frozen=True, slots=True)
class Entry:
    """A function that can be entered other than by a direct call.

    `first_id + 1 + n` is the call from `sites[n]`, and `first_id` is any other way in.
    """

    function: Function
    first_id: int
    sites: list[CallSite]


@dataclass
class Numbering:
    decisions: list[Decision] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    count: int = 0
    unpaired_sites: int = 0
    """The number of indirect calls over the pair budget. Only their callees' entries count."""

    def reserve(self, ids: int) -> int:
        self.count += ids
        return self.count - ids


def number_edges(module: Module) -> Numbering:
    numbering = Numbering()
    functions = module.own_functions()
    sites: dict[Signature, list[CallSite]] = defaultdict(list)
    for function in functions:
        for block in function.blocks:
            for instruction in block.instructions:
                if outcomes := _outcomes(block, instruction):
                    kind, targets = outcomes
                    first_id = numbering.reserve(len(targets))
                    numbering.decisions.append(
                        Decision(kind, function, block, instruction, first_id, targets)
                    )
                if (instruction.callee or "").startswith("%"):
                    sites[instruction.signature].append(CallSite(function, block, instruction))
    _number_entries(numbering, functions, address_taken(module), sites)
    return numbering


def _outcomes(block: Block, instruction: Instruction) -> tuple[EdgeKind, list[str]] | None:
    if instruction.opcode == "select":
        scalar = select_condition(instruction) is not None
        return (EdgeKind.SELECT, [block.label] * 2) if scalar else None
    kind = _TERMINATOR_KINDS.get(instruction.opcode)
    if kind is None:
        return None
    targets = instruction.successors
    if kind is EdgeKind.UNWIND:
        return kind, targets[1:]
    if kind is EdgeKind.JUMP:
        targets = list(dict.fromkeys(targets))
    return (kind, targets) if len(targets) > 1 else None


def select_condition(select: Instruction) -> str | None:
    """The condition of a `select`, or None if it is a vector of them."""
    first = select.operands[0]
    return None if "x i1>" in first else first.partition("i1 ")[2]


def address_taken(module: Module) -> set[str]:
    aliases = module.aliases()
    taken: set[str] = set()
    for line in module.lines:
        if line.startswith("@"):
            defined, *mentioned = globals_in(line)
            if defined not in aliases or " internal " not in line:
                taken.update(mentioned)
    for function in module.functions:
        for instruction in function.instructions():
            if mentioned := globals_in(instruction.text):
                taken.update(mentioned[1:] if mentioned[0] == instruction.callee else mentioned)
    return {aliases.get(name, name) for name in taken}


def _number_entries(
    numbering: Numbering,
    functions: list[Function],
    escaping: set[str],
    sites: dict[Signature, list[CallSite]],
) -> None:
    """Pair each indirect call with each address-taken function of its signature."""
    callees: dict[Signature, list[Function]] = defaultdict(list)
    for function in functions:
        if function.name in escaping:
            callees[function.signature].append(function)
        elif function.linkage == "external":
            numbering.entries.append(Entry(function, numbering.reserve(1), []))

    # Pairs grow with the square of the program, so the largest groups get no pairs.
    budget = max(MIN_PAIR_BUDGET, numbering.count)
    for signature in sorted(callees, key=lambda each: len(callees[each]) * len(sites[each])):
        callers = sites[signature]
        budget -= len(callers) * len(callees[signature])
        if budget < 0:
            numbering.unpaired_sites += len(callers)
            callers = []
        for function in callees[signature]:
            numbering.entries.append(Entry(function, numbering.reserve(1 + len(callers)), callers))
