"""The stage of pyfuzz's own mutators."""

from pyfuzz.runtime import CUSTOM_MUTATOR
from pyfuzz.search.havoc import Batch
from pyfuzz.search.jit import Integers
from pyfuzz.search.stages.stage import MutatingStage
from pyfuzz.search.state import State


class HavocStage(MutatingStage):
    name = "havoc"

    @classmethod
    def applies(cls, state: State) -> bool:
        return CUSTOM_MUTATOR not in state.interface

    def fill(self, parents: Integers, length_limit: int) -> int:
        channel = self.state.runner.channel
        batch = Batch(channel.data, channel.offsets, channel.sizes)
        return self.state.havoc.fill(batch, self.state.corpus.strings, parents, length_limit)

    def learn(self, count: int, rewards: dict[int, float]) -> None:
        self.state.havoc.learn(count, rewards)
