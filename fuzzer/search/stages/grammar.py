"""The stage that mutates entries as trees of the user's grammar."""

from collections import deque

import numpy as np

from pyfuzz.executor.outcome import Outcome
from pyfuzz.search import tuning
from pyfuzz.search.havoc import Batch
from pyfuzz.search.jit import Integers
from pyfuzz.search.messages import SEED
from pyfuzz.search.rng import draw
from pyfuzz.search.stages.stage import MutatingStage, Result
from pyfuzz.search.state import State

_GROWTH = 256
_MAX_NOTES = 3


class GrammarStage(MutatingStage):
    name = "grammar"

    def __init__(self, state: State) -> None:
        # Lark takes time to load, and most runs have no grammar.
        from pyfuzz.corpus.parser import Parser
        from pyfuzz.search.trees import Forest

        super().__init__(state)
        grammar = state.config.grammar
        assert grammar
        self._parser, self._random = Parser(grammar), np.random.default_rng(draw(state.rng))
        self._forest = Forest(state.rng, grammar, [*state.config.tokens, *state.table.tokens])
        self._entries: list[int] = []
        """For each tree, the corpus entry that it stands for. That may be a trimmed form."""
        self._trees: dict[int, int] = {}
        self._unparsed: deque[int] = deque()
        self._own_finds: list[int] = []
        self._credit, self._notes = float(tuning.FIRST_CREDIT), 0
        self._add(0, b"", np.array([[grammar.start, 0, 0, 1]]), is_donor=False)

    @classmethod
    def applies(cls, state: State) -> bool:
        return state.config.grammar is not None

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        stage = self.state.corpus.entries[index].stage
        if stage == self.name:
            self._own_finds.append(index)
        elif has_new_feature or stage == SEED:
            self._unparsed.append(index)

    def step(self) -> Result:
        while self._unparsed and self._credit > 0 and not self.state.runner.limits.interrupted():
            self._parse(self._unparsed.popleft())
        result = super().step()
        self._credit += tuning.PARSING_SHARE * result.cost * bool(self._unparsed)
        return result

    def fill(self, parents: Integers, length_limit: int) -> int:
        """Any tree stands in for a parent that has none."""
        picks, channel = parents[:: tuning.MUTANTS_PER_PICK].tolist(), self.state.runner.channel
        others = self._random.integers(len(self._forest), size=len(picks)).tolist()
        chosen = [self._trees.get(pick, other) for pick, other in zip(picks, others, strict=True)]
        trees = np.repeat(chosen, tuning.MUTANTS_PER_PICK)[: len(parents)]
        entries = [self._entries[each] for each in chosen]
        parents[:] = np.repeat(entries, tuning.MUTANTS_PER_PICK)[: len(parents)]
        limit = self.state.corpus.length_limit.for_parent(self._forest.size(trees), _GROWTH)
        return self._forest.fill(Batch(channel.data, channel.offsets, channel.sizes), trees, limit)

    def learn(self, count: int, rewards: dict[int, float]) -> None:
        mutants = list(map(self._forest.mutant, rewards))
        for entry, (data, nodes) in zip(self._own_finds, mutants, strict=True):
            self._add(entry, data, nodes)
        self._own_finds.clear()

    def _parse(self, index: int) -> None:
        """Most finds of other stages do not fit the grammar, so only seeds get the slow parser."""
        entry = self.state.corpus.entries[index]
        is_seed = entry.stage == SEED
        self._credit -= tuning.PARSING_COST * (len(entry.data) + 8)
        if nodes := self._parser.parse(entry.data, is_thorough=is_seed):
            self._add(index, entry.data, np.array(nodes))
        elif is_seed and entry.source and (notes := self._notes) < _MAX_NOTES:
            self._notes += 1
            more = " Further ones are not named." * (notes + 1 == _MAX_NOTES)
            self.state.outbox.report.notes.append(
                f"{entry.source} does not fit the grammar, or is too long to parse, "
                f"so it is mutated only as bytes.{more}"
            )

    def _add(self, entry: int, data: bytes, nodes: Integers, is_donor: bool = True) -> None:
        self._trees[entry] = self._forest.add(data, nodes, is_donor)
        self._entries.append(entry)
