"""Insert a counter on each numbered edge."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from pyfuzz.passes.counters import CounterMap
from pyfuzz.passes.edges import CallSite, Decision, Entry, Numbering, select_condition
from pyfuzz.passes.ir import Block, Function, Instruction, Module, Operand
from pyfuzz.passes.table import EdgeKind

_MAX_CASE_SPAN = 256


class _Probe(NamedTuple):
    pointer: str
    is_tight: bool


def count_edges(
    counters: CounterMap,
    numbering: Numbering,
    implied: Collection[int] = (),
    tight: Collection[int] = (),
) -> None:
    """The `implied` edges get no counter, and the counters after them close the gaps."""
    skipped = sorted(implied)

    def declare(edge: int, length: int = 1) -> str:
        return counters.declare(edge - bisect_left(skipped, edge), length)

    probes: dict[int, _Probe] = {}
    by_function: dict[Function, list[Decision]] = defaultdict(list)
    for decision in numbering.decisions:
        by_function[decision.function].append(decision)
        for edge, _ in enumerate(decision.targets, decision.first_id):
            if edge not in implied:
                probes[edge] = _Probe(declare(edge), edge in tight)
    for function, decisions in by_function.items():
        _count_decisions(counters, function, decisions, probes)

    slots: dict[int, str] = {}
    for entry in numbering.entries:
        pointer = declare(entry.first_id, 1 + len(entry.sites))
        if not entry.sites:
            entry.function.blocks[0].prepend(counters.increment(entry.function, pointer))
            continue
        if id(entry.sites) not in slots:
            slots[id(entry.sites)] = _announce_calls(counters.module, entry.sites, len(slots))
        _count_callers(counters, entry, pointer, slots[id(entry.sites)])


def _count_decisions(
    counters: CounterMap, function: Function, decisions: list[Decision], probes: dict[int, _Probe]
) -> None:
    blocks = {block.label: block for block in function.blocks}
    arrivals = Counter(label for each in function.blocks for label in each.terminator.successors)
    # These edges cannot be split, so their target picks the counter by where it was reached from.
    unsplittable: dict[str, dict[str, str]] = defaultdict(dict)

    for decision in decisions:
        if decision.kind is EdgeKind.SELECT:
            _count_select(counters, decision, probes)
            continue
        labels = list(decision.targets)
        if decision.kind is EdgeKind.SWITCH:
            for outcomes in _cases_that_share(decision):
                shared = _count_cases(counters, decision, outcomes, probes, blocks)
                for outcome in outcomes:
                    labels[outcome] = shared
        for outcome, label in enumerate(decision.targets):
            probe = probes.get(decision.first_id + outcome)
            if not probe or labels[outcome] != label:
                continue
            if arrivals[label] == 1:
                blocks[label].prepend(counters.increment(function, *probe))
            elif decision.kind in (EdgeKind.JUMP, EdgeKind.UNWIND):
                unsplittable[label][decision.block.label] = probe.pointer
            else:
                code = counters.increment(function, *probe)
                labels[outcome] = _split_edge(counters.module, decision, blocks[label], code)
        if labels != decision.targets:
            decision.instruction.retarget(labels)

    if unsplittable:
        _count_by_origin(counters, function, unsplittable)


def _count_select(counters: CounterMap, decision: Decision, probes: dict[int, _Probe]) -> None:
    pointers = [probes[decision.first_id + n].pointer for n in (0, 1)]
    chosen, condition = counters.module.fresh_name(), select_condition(decision.instruction)
    at = decision.block.instructions.index(decision.instruction)
    decision.block.instructions[at:at] = [
        Instruction(f"{chosen} = select i1 {condition}, ptr {pointers[0]}, ptr {pointers[1]}"),
        *counters.increment(decision.function, chosen),
    ]


def _cases_that_share(switch: Decision) -> list[dict[int, int]]:
    """Group the cases that share a target and have close values, each as {outcome: value}."""
    groups: dict[str, dict[int, int]] = defaultdict(dict)
    if int(Operand.parse(switch.instruction.operands[0]).type[1:]) > 64:
        return []
    for outcome, value in enumerate(switch.instruction.cases, start=1):
        groups[switch.targets[outcome]][outcome] = value
    return [
        group
        for group in groups.values()
        if len(group) > 1 and max(group.values()) - min(group.values()) < _MAX_CASE_SPAN
    ]


def _count_cases(
    counters: CounterMap,
    switch: Decision,
    cases: dict[int, int],
    probes: dict[int, _Probe],
    blocks: dict[str, Block],
) -> str:
    """Look the counter up in a table. A block for each case would make the jump hard to predict."""
    module, table = counters.module, f"@pyfuzz.cases.{switch.first_id + min(cases)}"
    pointers = {value: probes[switch.first_id + n].pointer for n, value in cases.items()}
    values = range(min(pointers), max(pointers) + 1)
    entries = ", ".join(f"ptr {pointers.get(value, 'null')}" for value in values)
    module.lines.append(f"{table} = private constant [{len(values)} x ptr] [{entries}]")
    chosen = Operand.parse(switch.instruction.operands[0])
    offset, index, entry, pointer = (module.fresh_name() for _ in range(4))
    widening = "zext" if int(chosen.type[1:]) < 64 else "bitcast"
    lookup = [
        Instruction(f"{offset} = sub {chosen.type} {chosen.value}, {values.start}"),
        Instruction(f"{index} = {widening} {chosen.type} {offset} to i64"),
        Instruction(f"{entry} = getelementptr ptr, ptr {table}, i64 {index}"),
        Instruction(f"{pointer} = load ptr, ptr {entry}"),
        *counters.increment(switch.function, pointer),
    ]
    return _split_edge(module, switch, blocks[switch.targets[min(cases)]], lookup, len(cases))


def _split_edge(
    module: Module, decision: Decision, target: Block, code: list[Instruction], edges: int = 1
) -> str:
    """Add a block with `code` on `edges` of the decision's edges to `target`. Returns its label."""
    block = Block(module.fresh_name(), [*code, Instruction(f"br label {target.label}")])
    decision.function.blocks.append(block)
    for instruction in target.instructions[: target.body_start]:
        instruction.merge_predecessors(decision.block.label, block.label, edges)
    return block.label


def _count_by_origin(
    counters: CounterMap, function: Function, pointers: dict[str, dict[str, str]]
) -> None:
    module = counters.module
    uncounted = module.fresh_name()
    function.blocks[0].prepend([Instruction(f"{uncounted} = alloca i64")])
    incoming: dict[str, list[str]] = defaultdict(list)
    for block in function.blocks:
        for label in block.terminator.successors:
            if label in pointers:
                pointer = pointers[label].get(block.label, uncounted)
                incoming[label].append(f"[ {pointer}, {block.label} ]")
    for block in function.blocks:
        if block.label in incoming:
            chosen = module.fresh_name()
            phi = Instruction(f"{chosen} = phi ptr {', '.join(incoming[block.label])}")
            block.instructions.insert(0, phi)
            block.prepend(counters.increment(function, chosen))


def _announce_calls(module: Module, sites: list[CallSite], group: int) -> str:
    """Make each call store its number in a global, which the callees of its signature read."""
    slot = f"@pyfuzz.caller.{group}"
    module.lines.append(f"{slot} = internal global i64 0")
    for number, site in enumerate(sites, start=1):
        instructions, call = site.block.instructions, site.instruction
        at = instructions.index(call)
        if call.opcode == "call" and not call.is_musttail:
            # A callee outside the module does not clear the number, so the caller must.
            instructions.insert(at + 1, Instruction(f"store i64 0, ptr {slot}"))
        instructions.insert(at, Instruction(f"store i64 {number}, ptr {slot}"))
    return slot


def _count_callers(counters: CounterMap, entry: Entry, first: str, slot: str) -> None:
    caller, pointer = counters.module.fresh_name(), counters.module.fresh_name()
    entry.function.blocks[0].prepend(
        [
            Instruction(f"{caller} = load i64, ptr {slot}"),
            Instruction(f"store i64 0, ptr {slot}"),
            counters.index(pointer, first, caller),
            *counters.increment(entry.function, pointer),
        ]
    )
