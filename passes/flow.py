"""What the control flow says about an edge: whether it needs a counter, and whether it is hot."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from pyfuzz.passes.edges import Decision, Numbering
from pyfuzz.passes.features import MAX_IMPLIED_CHAIN
from pyfuzz.passes.ir import Block, Function, Module
from pyfuzz.passes.table import EdgeKind

_CHOICES = (EdgeKind.BRANCH, EdgeKind.SWITCH)
_Choices = dict[Block, Decision]


class Flow:
    """The analysis is valid only until a pass changes the blocks."""

    def __init__(self, module: Module, numbering: Numbering) -> None:
        self._callees = {block: _callees(block) for n in module.functions for block in n.blocks}
        self._returning = self._find_returning(module)
        self._choices: dict[Function, _Choices] = defaultdict(dict)
        for decision in numbering.decisions:
            if decision.kind in _CHOICES:
                self._choices[decision.function][decision.block] = decision

    def implied_edges(self) -> dict[int, int]:
        """Map each edge that is the only way to a later decision, and always gets there, to that
        decision's first ID. The edge needs no counter: its count is the sum of the decision's.
        """
        implied, chains = {}, Counter[int]()
        for function, choices in self._choices.items():
            for edge, decision, further in self._sole_ways(function, choices):
                # Chains run forwards only, so they cannot form a circle.
                if further.first_id > edge and chains[decision.first_id] < MAX_IMPLIED_CHAIN:
                    implied[edge] = further.first_id
                    chains[further.first_id] = chains[decision.first_id] + 1
        return implied

    def tight_edges(self) -> set[int]:
        """The edges that stay within an innermost loop which calls nothing outside the program.

        It is a guess from the order of the blocks, and only speed depends on it.
        """
        tight = set()
        for function, choices in self._choices.items():
            places = {block.label: place for place, block in enumerate(function.blocks)}
            for loop in _innermost_loops(function, places):
                body = function.blocks[loop.start : loop.stop]
                if all(map(self._runs_through, body)):
                    tight |= {
                        edge
                        for decision in filter(None, map(choices.get, body))
                        for edge, label in enumerate(decision.targets, decision.first_id)
                        if places[label] in loop
                    }
        return tight

    def _sole_ways(
        self, function: Function, choices: _Choices
    ) -> Iterator[tuple[int, Decision, Decision]]:
        blocks = {block.label: block for block in function.blocks}
        arrivals = Counter(n for block in function.blocks for n in block.terminator.successors)
        for decision in choices.values():
            for edge, label in enumerate(decision.targets, decision.first_id):
                while arrivals[label] == 1 and self._runs_through(block := blocks[label]):
                    if block in choices:
                        yield edge, decision, choices[block]
                    if block in choices or block.terminator.opcode != "br":
                        break
                    label = block.terminator.successors[0]

    def _runs_through(self, block: Block) -> bool:
        return self._callees[block] <= self._returning

    def _find_returning(self, module: Module) -> set[str]:
        """The functions that cannot be left by an exit, a longjmp or an exception."""
        callers: dict[str, set[str]] = defaultdict(set)
        returning = set()
        for function in module.functions:
            name, ends = function.name, {block.terminator.opcode for block in function.blocks}
            if function.linkage in ("internal", "private") and "unreachable" not in ends:
                returning.add(name)
            for block in function.blocks:
                for callee in self._callees[block]:
                    callers[callee].add(name)
        doubtful = list(callers.keys() - returning)
        while doubtful:
            found = callers[doubtful.pop()] & returning
            returning -= found
            doubtful += found
        return returning


def _callees(block: Block) -> set[str]:
    """Inline assembly has the empty name. Intrinsics are left out, unless they can jump."""
    names = {each.callee or "" for each in block.instructions if each.is_call}
    return {each for each in names if not each.startswith("@llvm.") or ".sjlj." in each}


def _innermost_loops(function: Function, places: dict[str, int]) -> list[range]:
    ends = {
        places[label]: place
        for place, block in enumerate(function.blocks)
        for label in block.terminator.successors
        if places[label] <= place
    }
    starts = sorted(ends)
    return [
        range(start, ends[start] + 1)
        for start, following in zip(starts, [*starts[1:], len(places)], strict=False)
        if following > ends[start]
    ]
