"""Deciding which inputs join the corpus."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pyfuzz.executor.executor import EVERY_OUTCOME, BatchOptions
from pyfuzz.executor.outcome import MAX_ERRORS, Outcome, Reporting, Status
from pyfuzz.passes.features import Numbers
from pyfuzz.passes.table import Records
from pyfuzz.search import tuning
from pyfuzz.search.jit import Integers
from pyfuzz.search.messages import OVERSIZED, SEED, SYNC, Entry
from pyfuzz.search.scheduler import NOBODY
from pyfuzz.search.state import State
from pyfuzz.search.trim import trim

if TYPE_CHECKING:
    from pyfuzz.search.stages.stage import Stage

_LIMIT_COSTS = {
    Status.TIMEOUT: tuning.TIMEOUT_COST,
    Status.OUT_OF_MEMORY: tuning.OUT_OF_MEMORY_COST,
}
_FALLBACK_SEEDS = (b"", b"0", b"A" * 16, bytes(16), b"\n")
"""The first is for a start with no seeds, and the others for when that one fails."""


class Evaluation(NamedTuple):
    completed: int
    cost: float
    readings: Records
    rewards: dict[int, float]
    """For each find, by its place in the batch."""


NOTHING = Evaluation(0, 0, np.zeros(0, np.void), {})


class Evaluator:
    def __init__(self, state: State, stages: Sequence[Stage]) -> None:
        self._state, self._stages = state, stages
        self._runner, self._feedback, self._checksums = (
            state.runner,
            state.feedback,
            state.checksums,
        )
        self._batches = self._finds = self._last_find = 0
        self._is_warm = False

    @property
    def fruitless(self) -> int:
        """The executions since the last new feature."""
        return self._runner.executions - self._last_find

    def evaluate(self, parents: Integers, stage: Stage) -> Evaluation:
        """Run the batch in the channel, which has one input for each parent, and keep its finds."""
        state, runner, channel = self._state, self._runner, self._runner.channel
        if state.post_process:
            inputs = [state.post_process(channel.input(n)) for n in range(len(parents))]
            parents = parents[: channel.load(inputs)]
        self._batches += 1
        forced = self._checksums.sites if self._batches % tuning.UNFORCED_EVERY else []
        parents_fuel = int(state.corpus.records["fuel"][parents].max(initial=0))
        fuel = max(runner.usual_fuel, tuning.PARENT_FUEL_MARGIN * parents_fuel)
        runner.limits = runner.limits._replace(fuel=fuel)
        options = runner.limits._replace(reporting=Reporting.NOVEL, forced=forced)
        outcomes = runner.run_batch(len(parents), options)
        parents = parents[: runner.executor.completed]
        readings = channel.readings[: len(parents)].copy()
        for each in self._stages:
            each.on_batch(parents, outcomes)
        charged = parents if stage.charges_parents else np.full(len(parents), NOBODY)
        cost = state.scheduler.charge(
            charged, readings["work"].copy(), channel.sizes, runner.base_cost
        )
        for outcome in outcomes:
            if outcome.status >= Status.CRASH:
                penalty = _LIMIT_COSTS.get(outcome.status, tuning.CRASH_COST)
                state.scheduler.penalise(parents[outcome.index], penalty)

        rewards = {}
        for data, outcome in [
            (channel.input(n.index), n) for n in outcomes if n.status is Status.OK
        ]:
            if not stage.keeps_hit_counts and not self._feedback.has_new_feature(outcome):
                self._feedback.forget(self._feedback.sought(outcome))
            elif find := self._calibrate(data, outcome, forced):
                entry = Entry(find[0], stage.name, state.corpus[parents[outcome.index]])
                rewards[outcome.index] = 1.0 if self.admit(entry, find[1]) else tuning.BUCKET_REWARD
        repaired = self._checksums.repair_all(runner.take_forced_failures())
        if failures := [each for each in repaired if each is not None]:
            runner.run(failures, Reporting.ALL)
        return Evaluation(len(parents), cost, readings, rewards)

    def import_inputs(self, inputs: Sequence[Entry]) -> None:
        """Run inputs from outside under the user's limits. Only seeds count as executions."""
        runner, limits, corpus = self._runner, self._runner.users_limits, self._state.corpus
        self._import([each for each in inputs if each.stage == SEED], limits)
        executions, unknown = runner.executions, [n for n in inputs if n.data not in corpus]
        # The campaign's entries are sent only once, so their batches must not be cut short.
        self._import([each for each in unknown if not each.stage], EVERY_OUTCOME)
        foreign = [each for each in unknown if each.stage == SYNC]
        self._import(foreign, limits._replace(reporting=Reporting.NOVEL))
        for entry in (each for each in unknown if each.stage == OVERSIZED):
            for outcome in runner.run_batch(runner.channel.load([entry.data]), limits):
                if outcome.status is Status.OK and self._feedback.is_beyond_corpus(outcome):
                    self.admit(entry, outcome)
        runner.executions = executions

    def start_from_nothing(self) -> None:
        seeds = list(map(self._state.post_process or bytes, _FALLBACK_SEEDS))
        for data in seeds:
            self.import_inputs([Entry(data, SEED)])
            if len(self._state.corpus) or self._runner.limits.interrupted():
                return
        # Every one of them fails, but mutants of one may yet get through.
        self._add(Entry(seeds[0], SEED), np.zeros(0, np.uint32), 0)

    def admit(self, entry: Entry, outcome: Outcome) -> bool:
        """Add an entry to the corpus. Tells whether it has a feature that no other has.

        One that others have only with more errors counts as such.
        """
        novelty = self._feedback.novel(outcome)
        is_new = self._feedback.learn(novelty)
        is_cleaner = self._feedback.learn_errors(outcome)
        index = self._add(
            entry._replace(novelty=novelty),
            outcome.features,
            int(outcome.hits.sum()),
            outcome.fuel,
            outcome.errors,
        )
        if is_new:
            self._last_find = self._runner.executions
        if is_new := is_new or is_cleaner:
            self._state.havoc.study(index)
        for stage in self._stages:
            stage.on_entry(index, outcome, is_new)
        return is_new

    def _add(
        self, entry: Entry, features: Numbers, work: int, fuel: int = 0, errors: int = MAX_ERRORS
    ) -> int:
        index = self._state.corpus.add(entry, self._runner.base_cost + work + fuel, fuel, errors)
        self._state.scheduler.consider(index, features)
        if entry.stage:
            outbox = self._state.outbox
            executions = self._runner.executions - outbox.executions_reported
            outbox.report.entries.append(entry._replace(executions=executions))
        return index

    def _import(self, inputs: list[Entry], options: BatchOptions) -> None:
        runner, contents = self._runner, [each.data for each in inputs]
        if inputs and not self._is_warm and runner.executor.mode == "persistent":
            # What a harness sets up in its first call must not be credited to an input.
            self._is_warm = True
            for outcome in runner.run_batch(runner.channel.load(contents[:1]), runner.users_limits):
                self._feedback.note_reached(outcome.features)
                if outcome.status is Status.OK:
                    runner.limits = runner.limits._replace(setup_fuel=outcome.fuel)
        for start, count in runner.executor.batches(contents, options.interrupted):
            for outcome in runner.run_batch(count, options):
                entry = inputs[start + outcome.index]
                self._feedback.note_reached(outcome.features)
                if outcome.status is Status.OK:
                    self.admit(entry, outcome)
                elif entry.stage == SEED and entry.source:
                    note = f"Left {entry.source} out of the corpus: {outcome.status.words}."
                    self._state.outbox.report.notes.append(note)
        if inputs:
            self._feedback.note_reached(np.flatnonzero(runner.channel.startup))

    def _calibrate(
        self, data: bytes, outcome: Outcome, forced: Sequence[int]
    ) -> tuple[bytes, Outcome] | None:
        """Trim a find, repair its checksums, and run it twice. None if it is not new after all."""
        runner, feedback = self._runner, self._feedback
        novelty = feedback.sought(outcome)
        if not len(novelty.features):
            return None
        self._finds += 1
        is_sampled = self._finds <= tuning.FIRST_FINDS or not self._finds % tuning.CALIBRATED_EVERY
        is_major = feedback.has_new_feature(outcome) or feedback.is_cleaner(outcome)
        is_minor = len(data) <= tuning.SHORT_FIND_BYTES and not is_major
        if is_minor and not is_sampled and not forced:
            return data, outcome
        trimmed = (
            data
            if self._state.is_structured
            else trim(data, novelty, outcome.errors, runner, feedback, forced)
        )
        repaired = self._checksums.repair(trimmed) if forced else trimmed
        reruns = [] if repaired is None else runner.run_twice(repaired)
        if repaired is not None and [each.status for each in reruns] == [Status.OK] * 2:
            is_new = feedback.has_new_feature(reruns[1])
            feedback.note_unstable(reruns[0].differs_from(reruns[1]))
            if is_new or len(feedback.sought(reruns[1]).features):
                return repaired, reruns[1]
        if forced:
            feedback.forget(novelty)
            return None
        # A feature that depends on more than the input is still worth having an input for.
        return (data, outcome) if feedback.has_new_feature(outcome) or not reruns else None
