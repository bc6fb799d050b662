"""Trying every token at the end of each entry that takes a table-driven parser to a new state.

A trimmed entry ends where it became new, and the parser may accept one token in hundreds there.
"""

import numpy as np

from pyfuzz.executor.outcome import Outcome
from pyfuzz.passes.table import Domain
from pyfuzz.search import tuning
from pyfuzz.search.budget import Pay, Share
from pyfuzz.search.rng import draw
from pyfuzz.search.stages.stage import Result, SolvingStage
from pyfuzz.search.state import State
from pyfuzz.search.vocabulary import cuts

_MAX_INPUT_BYTES, _MAX_TOKENS = 256, 1024


class TokenStage(SolvingStage):
    name, share = "tokens", Share(tuning.TOKENS_SHARE, Pay.BY_WORK)

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._random = np.random.default_rng(draw(state.rng))
        self._table_values = state.feedback.features.domains[Domain.TABLE_VALUES]
        self._waiting: list[int] = []
        self._cuts = [each[: state.config.max_length] for each in cuts(state.table.tokens)]

    def on_entry(self, index: int, outcome: Outcome, has_new_feature: bool) -> None:
        entry, values = self.state.corpus.entries[index], self._table_values
        is_unfinished = outcome.errors and len(entry.data) <= _MAX_INPUT_BYTES
        if has_new_feature and is_unfinished and entry.stage and not self._cuts:
            features = entry.novelty.features
            if ((values.start <= features) & (features < values.stop)).any():
                self._waiting.append(index)

    def step(self) -> Result | None:
        state = self.state
        if self._cuts:  # The vocabulary learns the true keywords among these from the finds.
            count = state.runner.channel.load(self._cuts)
            result = self.evaluate(count, 0, 0)
            del self._cuts[:count]
            return result
        if not self._waiting:
            return None
        parent, tokens = self._waiting.pop(), state.havoc.vocabulary.everyday_tokens
        data, chosen = state.corpus[parent], self._random.permutation(len(tokens))[:_MAX_TOKENS]
        limit = state.corpus.length_limit.for_parent(len(data), growth=_MAX_INPUT_BYTES)
        inputs = [(b"%b %b " % (data, tokens[n]))[:limit] for n in chosen.tolist()]
        return self.evaluate(state.runner.channel.load(inputs), parent, 0)
